"""Admits entries to lanes, and refuses a nested call that could never be served."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, Final

from msgspec import Raw, structs

from hookrun.journal.writer.cells import CellStatus
from hookrun.protocol.codes import CommandCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import id_of, tenant_of
from hookrun.protocol.messages import ConfigChanged, Loaded, LocaleChanged, RunCommand, RunHook
from hookrun.protocol.status import WorkerStatus
from hookrun.supervisor.runtime import activation
from hookrun.supervisor.runtime.failures import check_budget
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import Invocation
from hookrun.supervisor.runtime.lane import STOPPING, Lane, close_lanes
from hookrun.supervisor.runtime.lifecycle import State
from hookrun.supervisor.runtime.recorder import Recorder, SpannedTrace, Trace
from hookrun.supervisor.runtime.slots import Slots
from hookrun.supervisor.runtime.vm import Services, Vm
from hookrun.supervisor.tools.threads import in_thread
from hookrun.supervisor.tracing import tracer

# For each plugin whose running entry has calls outstanding, the plugins that it is calling.
Waits = Mapping[str, Collection[str]]

NESTED_CALLS: Final = 8


class Runtime:
    def __init__(self, services: Services, recorder: Recorder) -> None:
        self.trace: Callable[..., Trace] = partial(Trace, recorder)
        # False while a cluster's node may have missed a change. Its open lanes have been shut.
        self.is_current: Callable[[], bool] = lambda: True
        self._recorder = recorder
        recorder.after_batch = self._look_for_tracer
        self._look_for_tracer()
        self._services = services
        self._slots = Slots(services.settings.max_active, services.clock)
        self._closed = False

    async def run(
        self,
        trace: Trace,
        message: RunHook | RunCommand,
        *,
        timeout: str | float | None = None,
        scope: object = None,
        ceiling: frozenset[str] | None = None,
        on_overrun: Callable[[str, HookError], None] | None = None,
    ) -> Raw:
        """Run one entry in its plugin's lane. Cancelling the caller aborts it.

        `timeout` is a key under `timeouts`, or the seconds after which the caller goes on whatever
        the entry does. `on_overrun` hears of a plugin that proves to be at fault only afterwards.
        """
        instance, parent = trace.instance, trace.parent
        if self._closed or not (instance.admitting and (instance.lane or self.is_current())):
            raise self._refusal(trace)
        if instance.tenant.limits.cpu_per_minute:
            check_budget(instance, self._services.clock.monotonic())
        if ceiling is not None and not ceiling >= instance.plugin.permissions:
            available = self._services.capabilities.available(ceiling)
            message = structs.replace(message, available=available)
        invocation = Invocation(
            instance,
            "hook" if isinstance(message, RunHook) else "command",
            message,
            timeout=timeout if isinstance(timeout, str) else None,
            subject=trace.subject,
            scope=scope,
            ceiling=ceiling,
            parent=parent,
        )
        if parent:
            self._check_nesting(parent, invocation)
            parent.children |= {invocation}
        if isinstance(timeout, float):
            invocation.within, invocation.on_overrun = timeout, on_overrun
            invocation.due = trace.began + timeout - self._services.lost_time.total(trace.began)
        trace.invocation = invocation
        if vm := (instance.lane or self._open_lane(instance)).submit(invocation):
            vm.poll()
        return await invocation.result()

    async def trial(self, instance: Instance) -> Loaded:
        """Load a bundle in a worker of its own, where it can call nothing."""
        vm = Vm(self._services, instance, lambda: None)
        try:
            return await activation.load(self._services, vm)
        finally:
            await vm.destroy()

    def prestart(self, instance: Instance | None) -> None:
        """Activate a plugin that asks to start with the host."""
        if not instance or instance.tenant.prefix or self._closed:
            return
        if instance.admitting and instance.plugin.runnable:  # noqa: SIM102
            if not {"*", "onStartup"}.isdisjoint(instance.plugin.manifest.activation_events):
                first = (instance.lane or self._open_lane(instance)).runners[0]
                # Unless that would cost another plugin its worker.
                if first.state is State.INACTIVE and self._slots.free:
                    first.demand()

    def config_changed(self, instance: Instance, changes: list[dict[str, Any]]) -> None:
        if changes and instance.lane:
            instance.lane.submit_chore("configChanged", partial(ConfigChanged, changes=changes))

    async def set_language(self, tag: str) -> None:
        self._services.language = tag
        for lane in self._lanes():
            locale = await in_thread(activation.read_locale, lane.instance.plugin, tag)
            if self._services.language == tag:  # Or a later change has overtaken this one.
                lane.submit_chore("localeChanged", partial(LocaleChanged, locale=locale))

    def workers(self) -> list[WorkerStatus]:
        return [
            WorkerStatus(
                plugin_id=lane.instance.id,
                tenant=lane.instance.tenant.name,
                state=runner.state.value,
                pid=runner.vm.pid if runner.vm else None,
                running=runner.running.name if runner.running else None,
                queued=0 if position else len(lane.queue),
            )
            for lane in sorted(self._lanes(), key=lambda lane: lane.instance.key)
            for position, runner in enumerate(
                r for r in lane.runners if r.state is not State.INACTIVE
            )
        ]

    async def flush_records(self) -> None:
        """Store the records and the usage so far, that of running workers included."""
        for runner in self._slots.holders:
            if runner.vm:
                runner.vm.read_cpu()
        await self._recorder.flush()

    async def close(self, budget: float) -> None:
        self._closed = True
        await close_lanes(self._lanes(), budget)

    def _look_for_tracer(self) -> None:
        """Between batches of records, so that a call pays nothing for the question."""
        if found := tracer():
            self.trace = partial(SpannedTrace, found, {}, self._recorder)
            self._recorder.after_batch = None

    def _lanes(self) -> list[Lane]:
        """Those that have a worker, or are waiting for one."""
        return [*{runner.lane: None for runner in (*self._slots.holders, *self._slots.waiting)}]

    def _open_lane(self, instance: Instance) -> Lane:
        lane = instance.lane = Lane(instance, self._services, self._slots)
        instance.held.push_async_callback(close_lanes, [lane])
        return lane

    def _refusal(self, trace: Trace) -> HookError:
        if self._closed:
            code, reason = RuntimeCode.SHUTTING_DOWN, STOPPING
        elif not self.is_current():
            code, reason = (
                RuntimeCode.GENERATION_STALE,
                "this node is out of touch with its cluster",
            )
        elif trace.instance.cell.status is CellStatus.UNCERTAIN:
            code, reason = RuntimeCode.GENERATION_STALE, "its last change is not yet confirmed"
        else:
            code, reason = RuntimeCode.ADMISSION_CLOSED, "is being changed; try again"
        return HookError(code, reason, task_id=trace.subject).about(trace.instance.id)

    def _check_nesting(self, parent: Invocation, call: Invocation) -> None:
        parent.check_live()
        caller, callee = parent.instance.key, call.instance.key
        check_nesting(parent, callee)
        running = [runner.running for runner in self._slots.holders if runner.vm]
        waits: defaultdict[str, set[str]] = defaultdict(set)
        for entry in filter(None, running):
            # A plugin with a worker to spare keeps nobody waiting.
            if (lane := entry.instance.lane) and lane.saturated:
                waits[entry.instance.key] |= {child.instance.key for child in entry.children}
        if _closes_cycle(waits, caller, callee) and caller in waits:
            cycle = f"{call.instance.id} is itself waiting for {parent.instance.id}"
            refusal = call.error(RuntimeCode.REENTRANT_CALL, cycle)
            refusal.retryable = True  # Two chains that crossed may not cross again.
            raise refusal
        # One holder that waits on nothing will finish, and its slot unblocks the rest.
        blocked = (entry and (entry is parent or entry.children) for entry in running)
        if not self._slots.free and all(blocked):
            full = f"all {self._slots.cap} workers await a nested call (workers.max_active)"
            raise call.error(RuntimeCode.CAP_EXCEEDED, full)


def check_nesting(parent: Invocation, callee: str) -> None:
    if callee in parent.chain:
        own = [id_of(key) for key in (*parent.chain, callee) if tenant_of(key) == tenant_of(callee)]
        raise HookError(RuntimeCode.REENTRANT_CALL, f"{' > '.join(own)} would enter a plugin twice")
    if len(parent.chain) > NESTED_CALLS:
        raise HookError(CommandCode.CHAIN_TOO_DEEP, f"calls may nest {NESTED_CALLS} deep")


def _closes_cycle(waits: Waits, caller: str, callee: str) -> bool:
    seen, frontier = {callee}, [callee]
    while frontier:
        for awaited in waits.get(frontier.pop(), ()):
            if awaited not in seen:
                seen.add(awaited)
                frontier.append(awaited)
    return caller in seen
