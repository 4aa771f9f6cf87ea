"""Admits entries to lanes, and refuses a nested call that could never be served."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from msgspec import Raw, structs

from hookrun.journal.writer.cells import CellStatus
from hookrun.protocol.codes import RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.messages import ConfigChanged, LocaleChanged, RunCommand, RunHook
from hookrun.protocol.status import WorkerStatus
from hookrun.supervisor.runtime import activation
from hookrun.supervisor.runtime.instance import Instance, PluginKey
from hookrun.supervisor.runtime.invocation import Invocation
from hookrun.supervisor.runtime.lane import STOPPING, Lane, close_lanes
from hookrun.supervisor.runtime.lifecycle import State
from hookrun.supervisor.runtime.recorder import Recorder, Trace
from hookrun.supervisor.runtime.slots import Slots
from hookrun.supervisor.runtime.vm import Services, Vm
from hookrun.supervisor.tools.threads import in_thread

# For each plugin whose running entry has calls outstanding, the plugins that it is calling.
Waits = Mapping[PluginKey, Collection[PluginKey]]


class Runtime:
    def __init__(self, services: Services, recorder: Recorder) -> None:
        self.trace = recorder.trace
        self._services = services
        self._slots = Slots(services.settings.max_active, services.clock)
        self._lanes: set[Lane] = set()
        self._closed = False

    async def run(
        self,
        trace: Trace,
        message: RunHook | RunCommand,
        *,
        timeout: str | None = None,
        scope: object = None,
        ceiling: frozenset[str] | None = None,
    ) -> Raw:
        """Run one entry in its plugin's lane. Cancelling the caller aborts it."""
        instance, parent = trace.instance, trace.parent
        if self._closed or not instance.admitting:
            raise self._refusal(trace)
        if ceiling is not None and not ceiling >= instance.plugin.permissions:
            available = self._services.capabilities.available(ceiling)
            message = structs.replace(message, available=available)
        invocation = Invocation(
            instance,
            "hook" if isinstance(message, RunHook) else "command",
            message,
            timeout=timeout,
            subject=trace.subject,
            scope=scope,
            ceiling=ceiling,
            parent=parent,
        )
        if parent:
            self._check_nesting(parent, invocation)
            parent.children.add(invocation)
        (instance.lane or self._open_lane(instance)).submit(invocation)
        try:
            return await invocation.result()
        finally:
            trace.time(invocation)

    async def trial(self, instance: Instance) -> None:
        """Load a bundle in a worker of its own, where it can call nothing."""
        vm = Vm(self._services, instance, lambda: None)
        try:
            await activation.load(self._services, vm)
        finally:
            await vm.destroy()

    def prestart(self, instance: Instance | None) -> None:
        """Activate a plugin that asks to start with the host."""
        if instance and instance.admitting and instance.plugin.runnable and not self._closed:  # noqa: SIM102
            if not {"*", "onStartup"}.isdisjoint(instance.plugin.manifest.activation_events):
                (instance.lane or self._open_lane(instance)).prestart()

    def config_changed(self, instance: Instance, changes: list[dict[str, Any]]) -> None:
        if changes and instance.lane:
            instance.lane.submit_chore("configChanged", partial(ConfigChanged, changes=changes))

    async def set_language(self, tag: str) -> None:
        self._services.language = tag
        for lane in [lane for lane in self._lanes if lane.vm]:
            locale = await in_thread(activation.read_locale, lane.instance.plugin, tag)
            if self._services.language == tag:  # Or a later change has overtaken this one.
                lane.submit_chore("localeChanged", partial(LocaleChanged, locale=locale))

    def workers(self) -> list[WorkerStatus]:
        return [
            WorkerStatus(
                plugin_id=lane.instance.id,
                state=lane.state.value,
                pid=lane.vm.pid if lane.vm else None,
                running=lane.running.name if lane.running else None,
                queued=len(lane.queue),
            )
            for lane in sorted(self._lanes, key=lambda lane: lane.instance.key)
            if lane.state is not State.INACTIVE
        ]

    async def close(self, budget: float) -> None:
        self._closed = True
        await close_lanes(list(self._lanes), budget)

    def _open_lane(self, instance: Instance) -> Lane:
        lane = instance.lane = Lane(instance, self._services, self._slots)
        self._lanes.add(lane)
        instance.held.callback(self._lanes.discard, lane)
        instance.held.push_async_callback(close_lanes, [lane])
        return lane

    def _refusal(self, trace: Trace) -> HookError:
        if self._closed:
            code, reason = RuntimeCode.SHUTTING_DOWN, STOPPING
        elif trace.instance.cell.status is CellStatus.UNCERTAIN:
            code, reason = RuntimeCode.GENERATION_STALE, "its last change is not yet confirmed"
        else:
            code, reason = RuntimeCode.ADMISSION_CLOSED, "is being changed; try again"
        return HookError(code, reason, task_id=trace.subject).about(trace.instance.id)

    def _check_nesting(self, parent: Invocation, call: Invocation) -> None:
        parent.check_live()
        caller, callee = parent.instance.key, call.instance.key
        holders = [lane for lane in self._slots.holders if lane.vm]
        waits = {
            lane.instance.key: {child.instance.key for child in lane.running.children}
            for lane in holders
            if lane.running
        }
        if callee in parent.chain or _closes_cycle(waits, caller, callee):
            cycle = f"{callee.plugin_id} is itself waiting for {caller.plugin_id}"
            refusal = call.error(RuntimeCode.REENTRANT_CALL, cycle)
            # Two chains that crossed may not cross again.
            refusal.retryable = callee not in parent.chain
            raise refusal
        waits.setdefault(caller, set()).add(callee)
        # One holder that waits on nothing will finish, and its slot unblocks the rest.
        if not self._slots.free and all(waits.get(lane.instance.key) for lane in holders):
            full = f"all {self._slots.cap} workers await a nested call (workers.max_active)"
            raise call.error(RuntimeCode.CAP_EXCEEDED, full)


def _closes_cycle(waits: Waits, caller: PluginKey, callee: PluginKey) -> bool:
    seen, frontier = {callee}, [callee]
    while frontier:
        for awaited in waits.get(frontier.pop(), ()):
            if awaited not in seen:
                seen.add(awaited)
                frontier.append(awaited)
    return caller in seen
