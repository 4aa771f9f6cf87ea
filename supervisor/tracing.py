"""OpenTelemetry, if the application has set it up. Until then none of it is imported."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer, TracerProvider

Attributes = dict[str, str | int | float | None]


def tracer() -> Tracer | None:
    api = sys.modules.get("opentelemetry.trace")
    # Another thread may be importing it. This name is defined after those that are used here.
    if api is None or not hasattr(api, "use_span"):
        return None
    provider = api.get_tracer_provider()
    unset = isinstance(provider, api.ProxyTracerProvider | api.NoOpTracerProvider)
    return None if unset else _tracer_of(provider)


@lru_cache(maxsize=1)
def _tracer_of(provider: TracerProvider) -> Tracer:
    return provider.get_tracer("hookrun")


def describe(span: Span, attributes: Attributes, error_code: str | None = None) -> None:
    """An error's message stays out: it is a plugin's text, and may hold a payload."""
    from opentelemetry.trace import StatusCode

    span.set_attributes({f"hookrun.{key}": it for key, it in attributes.items() if it is not None})
    if error_code:
        span.set_attribute("error.type", str(error_code))
        span.set_status(StatusCode.ERROR)


def current_parent() -> str | None:
    """The current span as a W3C `traceparent`, for another process. Baggage stays here."""
    if tracer() is None:
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier.get("traceparent")


@contextmanager
def under(parent: str | None) -> Iterator[None]:
    """Spans that start inside are children of `parent`, or with None begin a trace."""
    if tracer() is None:
        yield
        return
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier = {"traceparent": parent} if parent else {}
    token = context.attach(TraceContextTextMapPropagator().extract(carrier, context.Context()))
    try:
        yield
    finally:
        context.detach(token)
