"""OpenTelemetry. A process sets its provider once, so each test runs a function in a new one."""

import asyncio
import sys
from contextlib import suppress

from hookrun.supervisor import App, BlockingSupervisor, Rejected, connect_blocking
from support.shop import FORMS, install, open_shop, script
from support.shortages import in_child

APP = App("shop")
PRICE, CREATED = APP.hook("price", int), APP.event("created", int)
SOURCE = """
const handle = (n) => {
  if (n === 1) throw new Error("a private message");
  if (n === 2) reject("no");
};
on("price", handle);
on("created", handle);
"""


def set_up():
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return provider.get_tracer("shop"), exporter


async def trace_a_request(home, form, tracer, exporter):
    exporter.clear()
    async with open_shop(home, APP, form, settings={"delivery": {"attempts": 1}}) as host:
        await install(acme := host.tenant("acme"), "sale", SOURCE)
        with tracer.start_as_current_span("request") as request:
            for number in range(3):
                with suppress(Rejected):
                    await acme.run(PRICE, number)
            [delivery] = (await acme.emit(CREATED, 1)).deliveries
        await acme.deliveries.drain()
    spans = exporter.get_finished_spans()
    hooks = [span for span in spans if span.name == "hook price"]
    assert [span.attributes["hookrun.outcome"] for span in hooks] == ["ok", "failed", "rejected"]
    assert [span.status.is_ok for span in hooks] == [True, False, True]
    assert {span.parent.span_id for span in hooks} == {request.context.span_id}, form
    assert hooks[1].attributes["error.type"] == "plugin.runtime.fault"
    assert hooks[0].attributes["hookrun.plugin.id"] == "acme.sale"
    assert hooks[0].attributes["hookrun.tenant"] == "acme"

    [attempt] = [span for span in spans if span.name == "deliver created"]
    [handler] = [span for span in spans if span.name == "hook created"]
    assert (attempt.parent, handler.parent.span_id) == (None, attempt.context.span_id)
    assert attempt.attributes["hookrun.delivery.id"] == delivery
    assert attempt.attributes["hookrun.delivery.attempt"] == 1
    assert attempt.attributes["hookrun.delivery.status"] == "dead_letter"
    assert not attempt.status.is_ok
    assert "private" not in "".join(span.to_json() for span in spans)


def in_every_form(folder):
    tracing = set_up()
    for form in FORMS:
        asyncio.run(trace_a_request(f"{folder}/{form}", form, *tracing))


def until_it_is_set_up(home):
    with BlockingSupervisor(home, app=APP, listen=True) as host:
        host.plugins.install(script("sale", SOURCE), approve=True)
        for api in (host, connect_blocking(home)):
            api.run(PRICE, 0)
            api.emit(CREATED, 0)
            api.deliveries.drain()
        assert "opentelemetry" not in sys.modules
        _, exporter = set_up()
        host.usage()  # It is noticed when records are next written.
        host.run(PRICE, 0)
    assert [span.name for span in exporter.get_finished_spans()] == ["hook price"]


def test_hooks_join_the_callers_trace_and_a_delivery_begins_its_own(tmp_path):
    in_child(in_every_form, tmp_path)


def test_none_of_it_is_loaded_until_the_application_sets_it_up(tmp_path):
    in_child(until_it_is_set_up, tmp_path)
