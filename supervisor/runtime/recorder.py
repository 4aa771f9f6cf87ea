"""Start and finish records of invocations, written in batches that no caller awaits."""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from types import TracebackType
from typing import TYPE_CHECKING, Any

from hookrun.journal.store.invocations import SaveInvocations
from hookrun.journal.store.tenants import AddUsage
from hookrun.journal.writer.writer import Writer
from hookrun.protocol.codes import Fault, HookCode, HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.invocations import Outcome
from hookrun.protocol.keys import id_of, tenant_of
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import Invocation
from hookrun.supervisor.tracing import Attributes, describe

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

_BATCH_SECONDS = 0.1
# While the writer is stalled, records past this many are dropped rather than held.
_BACKLOG = 50_000

_logger = logging.getLogger("hookrun.invocations")


class Trace:
    """A record in the making. Leaving its `with` block finishes it."""

    outcome: Outcome = "running"
    error_code: str | None = None
    # Set once it has been submitted.
    invocation: Invocation | None = None
    queue_time = activation_time = run_time = duration = 0.0
    patches = metadata_ops = args_bytes = result_bytes = 0

    def __init__(
        self,
        recorder: Recorder,
        instance: Instance,
        entry: str,
        subject: str | None = None,
        parent: Invocation | None = None,
    ) -> None:
        self.id = recorder.next_id()
        self.instance = instance
        self.plugin = instance.plugin
        self.subject = subject
        # A task that an application's command left behind starts a chain of its own.
        self.parent = None if parent is None or parent.ended else parent
        self._entry = entry
        self._recorder = recorder
        self.started_at = recorder.clock.time()
        self.began = recorder.clock.monotonic()

    def __enter__(self) -> Trace:
        self._recorder.note(self)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        recorder, invocation = self._recorder, self.invocation
        self.duration = duration = recorder.clock.monotonic() - self.began
        if invocation:
            # Not kept, since it holds the payload.
            self.invocation, started = None, invocation.started
            self.queue_time = waited = duration if started is None else started - self.began
            self.run_time = duration - waited
            if invocation.activation_time:
                self.activation_time = min(invocation.activation_time, waited)
        used = recorder.usage[self.instance.key]
        used.calls += 1
        if error is None:
            self.outcome = "ok"
        elif isinstance(error, asyncio.CancelledError):
            self.outcome = "cancelled"
        elif not isinstance(error, HookError):
            self.outcome, self.error_code = "failed", HostCode.INTERNAL
        elif error.code == HookCode.CIRCUIT_OPEN:
            self.outcome, self.error_code = "skipped", error.code
            used.calls -= 1
        else:
            self.outcome, self.error_code = "failed", error.code
            used.failures += error.fault is Fault.PLUGIN
        recorder.note(self)

    def row(self) -> tuple[object, ...]:
        manifest, chain = self.plugin.manifest, self.parent.chain if self.parent else ()
        roles, key = manifest.hooks, self.instance.key
        caller = id_of(chain[-1]) if chain and tenant_of(chain[-1]) == tenant_of(key) else None
        return (
            self.id, key, manifest.version, self._entry, roles.get(self._entry),
            self.subject, caller, len(chain),
            int(self.started_at * 1000), self.outcome, self.error_code,
            self.queue_time * 1e3, self.activation_time * 1e3,
            self.run_time * 1e3, self.duration * 1e3,
            self.patches, self.metadata_ops, self.args_bytes, self.result_bytes,
        )  # fmt: skip


class SpannedTrace(Trace):
    """One that is also an OpenTelemetry span."""

    def __init__(self, tracer: Tracer, running: dict[str, Span], *arguments: Any) -> None:
        """`running` is by invocation id: a plugin's call to another shares no context with it."""
        super().__init__(*arguments)
        self._tracer = tracer
        self._running = running

    def __enter__(self) -> Trace:
        from opentelemetry.trace import set_span_in_context

        outer = self._running.get(self.parent.id) if self.parent else None
        kind = "command" if self._entry in self.plugin.manifest.commands else "hook"
        self._running[self.id] = self._tracer.start_span(
            f"{kind} {self._entry}", set_span_in_context(outer) if outer else None
        )
        return super().__enter__()

    def __exit__(self, kind: object, error: BaseException | None, at: TracebackType | None) -> None:
        super().__exit__(kind, error, at)
        span = self._running.pop(self.id)
        attributes: Attributes = {
            "plugin.id": self.instance.id,
            "plugin.version": self.plugin.version,
            "tenant": self.instance.tenant.name,
            "task.id": self.subject,
            "invocation.id": self.id,
            "outcome": "rejected" if self.error_code == HookCode.REJECTED else self.outcome,
            "queue_ms": self.queue_time * 1e3,
            "activation_ms": self.activation_time * 1e3,
        }
        describe(span, attributes, self.error_code if attributes["outcome"] == "failed" else None)
        span.end()


class _Used:
    calls = failures = 0
    cpu_seconds = 0.0


class Recorder:
    def __init__(self, writer: Writer, clock: Clock, next_id: Callable[[], str]) -> None:
        self.clock = clock
        self.next_id = next_id
        # By key, what is not yet stored.
        self.usage: defaultdict[str, _Used] = defaultdict(_Used)
        self.after_batch: Callable[[], None] | None = None
        self._writer = writer
        self._unwritten: dict[Trace, None] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._writing: Future[Any] | None = None

    def note(self, trace: Trace) -> None:
        if len(self._unwritten) < _BACKLOG:
            self._unwritten[trace] = None
        if self._timer is None:
            self._schedule()

    def note_cpu(self, instance: Instance, seconds: float) -> None:
        self.usage[instance.key].cpu_seconds += seconds
        if self._timer is None:
            self._schedule()

    async def flush(self) -> None:
        self._write()
        if self._writing:
            await asyncio.wait([asyncio.wrap_future(self._writing)])

    def _schedule(self) -> None:
        # Real time: batching is no decision that a test's clock should be able to hold up.
        self._timer = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._ring)

    def _ring(self) -> None:
        if self._writing and not self._writing.done():
            self._schedule()
        else:
            self._write()

    def _write(self) -> None:
        if self._timer:
            self._timer.cancel()
        traces, self._unwritten, self._timer = self._unwritten, {}, None
        usage, self.usage = self.usage, defaultdict(_Used)
        if usage:
            rows = [(key, it.calls, it.failures, it.cpu_seconds) for key, it in usage.items()]
            self._writing = self._writer.submit(AddUsage(rows, unix_ms(self.clock)))
        if traces:
            self._writing = self._writer.submit(SaveInvocations([each.row() for each in traces]))
            self._writing.add_done_callback(_warn_if_lost)
        if self.after_batch:
            self.after_batch()


def _warn_if_lost(written: Future[Any]) -> None:
    if error := written.result().error:
        _logger.warning("a batch of invocation records was not saved: %s", error)
