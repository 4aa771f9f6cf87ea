"""Admits entries to lanes, and changes a plugin's policy behind a barrier."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import Raw, structs

from hookrun.journal.writer.cells import Cell, CellStatus
from hookrun.protocol.codes import RuntimeCode, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.messages import ConfigChanged, Entry, LocaleChanged
from hookrun.protocol.status import WorkerStatus
from hookrun.supervisor.registry import InstalledPlugin, Registry
from hookrun.supervisor.runtime import activation, deadlock
from hookrun.supervisor.runtime.invocation import Artifact, Invocation, Phase, Standing
from hookrun.supervisor.runtime.lane import Lane
from hookrun.supervisor.runtime.lifecycle import State
from hookrun.supervisor.runtime.locale import read_locale
from hookrun.supervisor.runtime.recorder import Recorder, Trace
from hookrun.supervisor.runtime.services import Services
from hookrun.supervisor.runtime.slots import Slots
from hookrun.supervisor.runtime.vm import Vm
from hookrun.supervisor.settings.runtime import PluginSettings, Timeouts
from hookrun.supervisor.tools.threads import in_thread

_STOPPING = "the host is shutting down"


class PolicyChange:
    def __init__(self, publish: Callable[[InstalledPlugin | None], None]) -> None:
        # Makes the new generation the one in force; None uninstalls.
        self.publish = publish


class Runtime:
    def __init__(
        self,
        services: Services,
        registry: Registry,
        recorder: Recorder,
        timeouts: Timeouts,
        overrides: Mapping[str, PluginSettings],
    ) -> None:
        self.trace = recorder.trace
        self._services = services
        self._registry = registry
        self._timeouts = timeouts
        self._overrides = overrides
        self._slots = Slots(services.settings.max_active, services.clock)
        self._lanes: dict[str, Lane] = {}
        self._barriers: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._prestarting = False
        self._closed = False

    async def run(
        self,
        trace: Trace,
        phase: Phase,
        message: Entry,
        *,
        artifact: Artifact | None = None,
        ceiling: frozenset[str] | None = None,
    ) -> Raw:
        """Run one entry in its plugin's lane. Cancelling the caller aborts it."""
        lane, parent = self._admit(trace), trace.parent
        if ceiling is not None and not ceiling >= trace.plugin.permissions:
            available = self._services.capabilities.available(ceiling)
            message = structs.replace(message, available=available)
        invocation = Invocation(
            trace.id,
            lane.standing,
            phase,
            message,
            task_id=trace.task_id,
            artifact=artifact,
            ceiling=ceiling,
            parent=parent,
        )
        if parent:
            self._check_nesting(parent, invocation)
            parent.children.add(invocation)
        lane.submit(invocation)
        try:
            outcome = await invocation.outcome
        except asyncio.CancelledError:
            invocation.abandon()
            raise
        finally:
            trace.time(invocation)
        if isinstance(outcome, HookError):
            raise outcome
        return outcome

    def withdraw(self, plugin_id: str, phase: Phase, code: str, reason: str) -> None:
        """Fail the plugin's entries of one kind that have not begun."""
        if lane := self._lanes.get(plugin_id):
            for waiter in [each for each in lane.queue if each.phase == phase]:
                waiter.abort(waiter.error(code, reason))

    async def settled(self, plugin_id: str) -> InstalledPlugin | None:
        """The plugin as it is once no policy change is under way, if it can run."""
        async with self._barriers[plugin_id]:
            plugin = self._registry.get(plugin_id)
        return plugin if plugin and plugin.runnable else None

    @asynccontextmanager
    async def policy_change(
        self, plugin_id: str, *, forced: bool = False
    ) -> AsyncIterator[PolicyChange]:
        """Close admission, end the worker, and hold both cells pending while the body writes.

        `forced` skips `onDeactivate`, for a change that takes away the plugin's trust.
        """
        async with self._barriers[plugin_id]:
            if lane := self._lanes.get(plugin_id):
                reason = "was upgraded, disabled or had its permissions changed meanwhile"
                lane.evacuate(RuntimeCode.GENERATION_STALE, RuntimeCode.ADMISSION_CLOSED, reason)
                lane.dismiss(farewell=not forced)
                await lane.gone()
            for prepare in self._registry.before_change:
                await prepare(plugin_id)
            async with (
                self._registry.changing,
                _pending(self._registry.cell_of(plugin_id), self._registry.cell),
            ):
                self._lanes.pop(plugin_id, None)
                yield PolicyChange(lambda plugin: self._registry.publish(plugin_id, plugin))
        if self._prestarting and (plugin := self._registry.get(plugin_id)):
            self._prestart(plugin)

    async def trial(self, plugin: InstalledPlugin) -> None:
        """Load a bundle in a worker of its own, where it can call nothing and leave no log."""
        services = replace(self._services, logs=None)
        vm = Vm(services, self.standing(plugin), lambda: None)
        try:
            await activation.load(services, vm)
        finally:
            await vm.destroy()

    def config_changed(self, plugin_id: str, changes: list[dict[str, Any]]) -> None:
        if changes and (lane := self._lanes.get(plugin_id)):
            lane.submit_chore("configChanged", lambda entry_id: ConfigChanged(entry_id, changes))

    async def set_language(self, tag: str) -> None:
        language = self._services.language
        language.tag = tag
        for lane in [lane for lane in self._lanes.values() if lane.vm]:
            locale = await in_thread(read_locale, lane.standing.plugin, tag)
            if language.tag == tag:  # Or a later change has overtaken this one.
                lane.submit_chore("localeChanged", partial(LocaleChanged, locale=locale))

    async def reconfigure(
        self, timeouts: Timeouts, overrides: Mapping[str, PluginSettings]
    ) -> None:
        """New timeouts apply from the next entry. A new host list is a policy change."""
        before, unset = self._overrides, PluginSettings()
        self._timeouts, self._overrides = timeouts, overrides
        self._registry.narrow(overrides)
        for plugin_id in list(self._lanes):
            if before.get(plugin_id, unset).hosts != overrides.get(plugin_id, unset).hosts:
                # `onDeactivate` must not get a turn with hosts that are being taken away.
                async with self.policy_change(plugin_id, forced=True) as change:
                    change.publish(self._registry.get(plugin_id))
            elif lane := self._lanes.get(plugin_id):
                lane.standing = replace(lane.standing, timeouts=self._timeouts_of(plugin_id))
                if lane.vm:
                    lane.vm.standing = lane.standing

    def start(self) -> None:
        """Activate the plugins that ask to start with the host, now and after a change."""
        self._prestarting = True
        for plugin in self._registry.snapshot().plugins.values():
            self._prestart(plugin)

    def workers(self) -> list[WorkerStatus]:
        return [
            WorkerStatus(
                plugin_id=plugin_id,
                state=lane.state.value,
                pid=lane.vm.pid if lane.vm else None,
                running=lane.running.phase if lane.running else None,
                queued=len(lane.queue),
            )
            for plugin_id, lane in sorted(self._lanes.items())
            if lane.state is not State.INACTIVE
        ]

    async def close(self, budget: float) -> None:
        """Abort what is left, give `onDeactivate` its turn, and kill whatever outlasts `budget`."""
        self._closed, self._prestarting = True, False
        lanes = list(self._lanes.values())
        for lane in lanes:
            lane.evacuate(RuntimeCode.SHUTTING_DOWN, RuntimeCode.SHUTTING_DOWN, _STOPPING)
        for lane in lanes:
            lane.dismiss()
        gone = asyncio.gather(*(lane.gone() for lane in lanes))
        await asyncio.wait([gone], timeout=budget)
        for lane in lanes:
            if lane.vm:
                lane.vm.kill()
        await gone

    def standing(self, plugin: InstalledPlugin) -> Standing:
        claim = self._registry.claim(plugin.id)
        return Standing(plugin, self._registry.reach(plugin), claim, self._timeouts_of(plugin.id))

    def _timeouts_of(self, plugin_id: str) -> Timeouts:
        override = self._overrides.get(plugin_id)
        return override.timeouts if override else self._timeouts

    def _admit(self, trace: Trace) -> Lane:
        plugin = trace.plugin
        current = self._registry.get(plugin.id)
        if self._closed:
            code, reason = RuntimeCode.SHUTTING_DOWN, _STOPPING
        elif (
            self._barriers[plugin.id].locked()
            or current is None
            or current.generation != plugin.generation
        ):
            code, reason = RuntimeCode.ADMISSION_CLOSED, "is being changed; try again"
        elif (lane := self._lane(current)).standing.claim.cell.status is CellStatus.READY:
            return lane
        else:
            code, reason = RuntimeCode.GENERATION_STALE, "its last change is in doubt; restart"
        raise HookError(code, reason, plugin_id=plugin.id, task_id=trace.task_id, retryable=True)

    def _lane(self, plugin: InstalledPlugin) -> Lane:
        lane = self._lanes.get(plugin.id)
        if lane is None:
            lane = self._lanes[plugin.id] = Lane(self.standing(plugin), self._services, self._slots)
        return lane

    def _prestart(self, plugin: InstalledPlugin) -> None:
        wanted = not {"*", "onStartup"}.isdisjoint(plugin.manifest.activation_events)
        if wanted and plugin.runnable and not self._barriers[plugin.id].locked():
            self._lane(plugin).prestart()

    def _check_nesting(self, parent: Invocation, call: Invocation) -> None:
        parent.check_live()
        caller, callee = parent.plugin.id, call.plugin.id
        holders = {each.standing.plugin.id: each for each in self._lanes.values() if each.vm}
        waits = {
            plugin_id: {child.plugin.id for child in lane.running.children}
            for plugin_id, lane in holders.items()
            if lane.running
        }
        if callee in parent.chain or deadlock.closes_cycle(waits, caller, callee):
            cycle = f"{callee} is itself waiting for {caller}"
            raise call.error(
                RuntimeCode.REENTRANT_CALL, cycle, retryable=callee not in parent.chain
            )
        waits.setdefault(caller, set()).add(callee)
        if not self._slots.free and deadlock.starves(waits, holders):
            full = f"all {self._slots.cap} workers await a nested call (workers.max_active)"
            raise call.error(RuntimeCode.CAP_EXCEEDED, full)


@asynccontextmanager
async def _pending(*cells: Cell) -> AsyncIterator[None]:
    """Cells that the body did not publish go back as they were, unless the outcome is unknown."""
    try:
        for cell in cells:
            await cell.invalidate()
        yield
    except HookError as error:
        for cell in cells:
            if error.code == StorageCode.OUTCOME_UNKNOWN and cell.status is CellStatus.PENDING:
                cell.mark_uncertain()
        raise
    finally:
        for cell in cells:
            cell.restore()
