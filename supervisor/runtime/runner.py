"""One of a lane's workers, from asking for a slot to being reaped."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextvars import Context
from typing import TYPE_CHECKING, Final

from hookrun.protocol.codes import RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.messages import Entry, RunLifecycle, RunTimers
from hookrun.supervisor.runtime import activation
from hookrun.supervisor.runtime.invocation import Invocation, Phase
from hookrun.supervisor.runtime.lifecycle import TRANSITIONS, State, Trigger
from hookrun.supervisor.runtime.vm import Vm
from hookrun.supervisor.tools.waking import Alarm

if TYPE_CHECKING:
    from hookrun.supervisor.runtime.lane import Lane

# Keeps a zero interval from spinning the supervisor.
_SHORTEST_TIMER: Final = 0.01

_logger = logging.getLogger("hookrun.runtime")


class Runner:
    def __init__(self, lane: Lane, *, extra: bool) -> None:
        self.lane = lane
        self.extra = extra
        self.tenant = lane.instance.tenant.prefix
        self.state = State.INACTIVE
        self.vm: Vm | None = None
        self.started = self.idle_since = 0.0
        self._services = services = lane.services
        self._clock = services.clock
        self._slots = lane.slots
        self._life: asyncio.Task[None] | None = None
        self._wake = asyncio.Event()
        self._deactivate = False
        self._idle_alarm = Alarm(services.clock, self._check_idle)
        self._guest_alarm = Alarm(services.clock, self._run_timers)

    @property
    def running(self) -> Invocation | None:
        return self.vm.invocation if self.vm else None

    @property
    def idle(self) -> bool:
        return self.state is State.ACTIVE and not self.running

    @property
    def leaving(self) -> bool:
        return self.state is State.QUIESCING or (self.state is State.FAULTED and not self._needed)

    @property
    def _needed(self) -> bool:
        """After a crash the slot is kept for the queue, in which a nested call may be waiting."""
        return len(self.lane.runners) == 1 and bool(self.lane.waiters())

    def try_enter(self, invocation: Invocation) -> bool:
        vm, ours = self.vm, invocation.runner in (None, self)
        if vm and ours and self.state is State.ACTIVE and not vm.invocation:
            vm.enter(invocation)
            return True
        return False

    def submit_chore(self, phase: Phase, build: Callable[[str], Entry]) -> None:
        if self.state in (State.ACTIVATING, State.ACTIVE):
            chore = Invocation(self.lane.instance, phase, build(self._services.next_id()))
            chore.runner = self
            chore.outcome.add_done_callback(lambda outcome: self._report(outcome.result()))
            self.lane.submit(chore)

    def demand(self) -> None:
        self._move(Trigger.DEMAND)
        self._slots.request(self)

    def withdraw(self) -> None:
        if self.state is State.WAITING:
            self._move(Trigger.WITHDRAW)
            self._leave()

    def dismiss(self, *, deactivate: bool = True) -> None:
        """Let the running entry end, run `onDeactivate` if asked to, then kill the worker."""
        if self.state is State.ACTIVATING:
            assert self._life is not None
            self._move(Trigger.STOP)
            self._life.cancel()
        elif self.state is State.ACTIVE:
            self._move(Trigger.STOP)
            self._deactivate = deactivate
            self._wake.set()
        elif not deactivate:
            self._deactivate = False
            if self.vm and self.running and self.running.phase == "deactivate":
                self.vm.kill()

    async def gone(self) -> None:
        if self._life:
            await asyncio.wait([self._life])

    def take_slot(self) -> None:
        self._move(Trigger.SLOT)
        self.started = self._clock.monotonic()
        self.vm = Vm(self._services, self.lane.instance, self._vm_changed)
        # Every later caller's capability calls inherit this context, so it is not the first one's.
        self._life = asyncio.create_task(self._live(self.vm), context=Context())
        self._life.add_done_callback(self._reaped)

    def advance(self) -> None:
        """Take the next step that the state allows."""
        vm = self.vm
        if self.state is State.QUIESCING:
            self._wake.set()
        elif vm is None or self.state is not State.ACTIVE:
            return
        elif vm.fault:
            self._move(Trigger.FAULT)
            self._wake.set()
        elif not vm.invocation:
            self._serve(vm)

    def _serve(self, vm: Vm) -> None:
        if vm.timer_due is not None:
            delay = max(vm.timer_due, _SHORTEST_TIMER)
            self._guest_alarm.ring_by(self._clock.monotonic() + delay)
        if vm.entries and self._slots.waiting and self.lane.queue and self._slots.is_wanted(self):
            self.dismiss()
            return
        while self.lane.queue and not vm.invocation and (invocation := self.lane.take(self)):
            vm.enter(invocation)
        if vm.invocation:
            if self.lane.queue:
                vm.offer_more(self)
        else:
            self.idle_since = self._clock.monotonic()
            self._idle_alarm.ring_by(self.idle_since + self._services.settings.idle)

    def _vm_changed(self) -> None:
        self.advance()
        if self.lane.queue or self._slots.waiting:
            self.lane.find_workers()
            if self.idle:
                self._slots.rebalance()

    def _move(self, trigger: Trigger) -> None:
        self.state = TRANSITIONS[self.state, trigger]

    async def _live(self, vm: Vm) -> None:
        try:
            await self._activate(vm)
            while not vm.fault and (self.state is State.ACTIVE or vm.invocation):
                self._wake.clear()
                await self._wake.wait()
            if vm.fault:
                self._report(HookError(*vm.fault))
            elif self._deactivate:
                leave = RunLifecycle(self._services.next_id(), "deactivate")
                await activation.run_alone(vm, "deactivate", leave)
        except Exception as error:
            self._faulted(error)
        finally:
            await vm.destroy()

    async def _activate(self, vm: Vm) -> None:
        lane = self.lane
        loaded = await activation.load(self._services, vm, lane.imports, extra=self.extra)
        lane.imports = loaded.imports
        if loaded.has_activate_handler:
            greet = RunLifecycle(self._services.next_id(), "activate")
            await activation.run_alone(vm, "activate", greet)
        if vm.fault:  # Or the queue would start one doomed worker after another.
            raise HookError(*vm.fault)
        for invocation in lane.queue:
            invocation.activation_time = self._clock.monotonic() - self.started
        vm.entries = 0
        self._move(Trigger.READY)
        self._vm_changed()

    def _faulted(self, error: Exception) -> None:
        if not isinstance(error, HookError):
            _logger.error("the worker of %s failed", self.lane.instance.id, exc_info=error)
            error = HookError(RuntimeCode.BOOT_FAILED, f"could not start: {error}")
        self._report(error)
        if self.state is State.ACTIVATING:
            self._move(Trigger.FAULT)
            self.lane.activation_failed(error)

    def _reaped(self, _: object) -> None:
        self._idle_alarm.cancel()
        self._guest_alarm.cancel()
        self.vm = self._life = None
        for chore in [waiter for waiter in self.lane.queue if waiter.runner is self]:
            self.lane.remove(chore)
        keeps_slot = self.state is State.FAULTED and self._needed
        self._move(Trigger.REAPED)
        if not keeps_slot:
            self._leave()
        self.lane.find_workers()

    def _leave(self) -> None:
        if self.extra:
            self.lane.runners.remove(self)
        self._slots.release(self)

    def _run_timers(self) -> None:
        now, lane = self._clock.monotonic(), self.lane
        if debt := lane.instance.tenant.spend_cpu(0, now):
            self._guest_alarm.ring_by(now + debt)
        elif not any(each.phase == "timers" and each.runner is self for each in lane.queue):
            self.submit_chore("timers", RunTimers)

    def _check_idle(self) -> None:
        if self.idle and self.vm and self.vm.timer_due is None:
            due = self.idle_since + self._services.settings.idle
            if due > self._clock.monotonic():
                self._idle_alarm.ring_by(due)
            else:
                self.dismiss()

    def _report(self, outcome: object) -> None:
        """A failure that no caller is waiting to hear goes to the plugin's log."""
        if isinstance(outcome, HookError):
            fields = {"code": outcome.code, **outcome.details}
            self.lane.instance.log.host("error", outcome.message, fields)
