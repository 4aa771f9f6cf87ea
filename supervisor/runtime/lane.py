"""One plugin's FIFO of entries, and the worker that comes and goes to serve it."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable, Collection
from contextvars import Context
from functools import partial

from hookrun.protocol.codes import RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.messages import Entry, RunLifecycle, RunTimers
from hookrun.supervisor.clock import Timer
from hookrun.supervisor.runtime import activation
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import Invocation, Phase
from hookrun.supervisor.runtime.lifecycle import TRANSITIONS, Event, State
from hookrun.supervisor.runtime.slots import Slots
from hookrun.supervisor.runtime.vm import Services, Vm
from hookrun.supervisor.tools.waking import Alarm

# These belong to one worker's state, so they never outlive it or start another.
_CHORES: set[Phase] = {"timers", "configChanged", "localeChanged"}
# Keeps a zero interval from spinning the supervisor.
_SHORTEST_TIMER = 0.01

STOPPING = "the host is shutting down"

_logger = logging.getLogger("hookrun.runtime")


class Lane:
    def __init__(self, instance: Instance, services: Services, slots: Slots) -> None:
        self.instance = instance
        self.state = State.INACTIVE
        self.vm: Vm | None = None
        # Each waiting invocation, with the timer that bounds its wait.
        self.queue: OrderedDict[Invocation, Timer] = OrderedDict()
        self._services = services
        self._clock = services.clock
        self._slots = slots
        self._life: asyncio.Task[None] | None = None
        self._wake = asyncio.Event()
        self._deactivate = False
        self._imports: list[int] | None = None
        self.idle_since = 0.0
        self._idle_alarm = Alarm(services.clock, self._check_idle)
        self._guest_alarm = Alarm(services.clock, self._run_timers)

    @property
    def running(self) -> Invocation | None:
        return self.vm.invocation if self.vm else None

    @property
    def idle(self) -> bool:
        return self.state is State.ACTIVE and not self.running and not self.queue

    @property
    def leaving(self) -> bool:
        return self.state is State.QUIESCING or (self.state is State.FAULTED and not self.queue)

    def submit(self, invocation: Invocation) -> None:
        vm = self.vm
        if vm and self.state is State.ACTIVE and not vm.invocation and not self.queue:
            vm.enter(invocation)
            return
        if len(self.queue) >= self._services.settings.queue_length:
            full = f"{len(self.queue)} calls are already waiting for it (workers.queue_length)"
            invocation.settle(invocation.error(RuntimeCode.QUEUE_FULL, full))
            return
        expire = partial(self._expire, invocation)
        self.queue[invocation] = self._clock.call_later(
            self.instance.settings.timeouts.queue, expire
        )
        invocation.on_abort = partial(self._withdraw, invocation)
        self._advance()

    def submit_chore(self, phase: Phase, build: Callable[[str], Entry]) -> None:
        """Queue work that only matters to the worker that exists now."""
        if self.state in (State.ACTIVATING, State.ACTIVE):
            message = build(self._services.next_id())
            chore = Invocation(self.instance, phase, message)
            chore.outcome.add_done_callback(lambda outcome: self._report(outcome.result()))
            self.submit(chore)

    def prestart(self) -> None:
        """Activate ahead of demand, unless that would cost another plugin its worker."""
        if self.state is State.INACTIVE and self._slots.free:
            self._move(Event.DEMAND)
            self._slots.request(self)

    def evacuate(self, code_if_running: str, code_if_queued: str, reason: str) -> None:
        for invocation in list(self.queue):
            invocation.abort(invocation.error(code_if_queued, reason))
        if (running := self.running) and running.phase != "deactivate":
            running.abort(running.error(code_if_running, reason))

    def dismiss(self, *, deactivate: bool = True) -> None:
        """Let the running entry end, run `onDeactivate` if asked to, then kill the worker."""
        if self.state is State.ACTIVATING:
            assert self._life is not None
            self._move(Event.STOP)
            self._life.cancel()
        elif self.state is State.ACTIVE:
            self._move(Event.STOP)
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
        self._move(Event.SLOT)
        self.vm = Vm(self._services, self.instance, self._advance)
        # Every later caller's capability calls inherit this context, so it is not the first one's.
        self._life = asyncio.create_task(self._live(self.vm), context=Context())
        self._life.add_done_callback(self._reaped)

    def _move(self, event: Event) -> None:
        self.state = TRANSITIONS[self.state, event]

    def _advance(self) -> None:
        """Take the next step that the state allows. Called after anything changes."""
        vm = self.vm
        if vm and self.state is State.ACTIVE:
            if vm.fault:
                self._move(Event.FAULT)
                self._wake.set()
                return
            if vm.invocation:
                return
            if vm.timer_due is not None:
                delay = max(vm.timer_due, _SHORTEST_TIMER)
                self._guest_alarm.ring_by(self._clock.monotonic() + delay)
            while self.queue and not vm.invocation:
                invocation, wait = self.queue.popitem(last=False)
                wait.cancel()
                vm.enter(invocation)
            if not vm.invocation:
                self._rest()
        elif self.state is State.QUIESCING:
            self._wake.set()
        elif self.state is State.INACTIVE and self.queue:
            self._move(Event.DEMAND)
            self._slots.request(self)
        elif self.state is State.WAITING and not self.queue:
            self._move(Event.WITHDRAW)
            self._slots.release(self)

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
        began = self._clock.monotonic()
        loaded = await activation.load(self._services, vm, self._imports)
        self._imports = loaded.imports
        if loaded.has_activate_handler:
            greet = RunLifecycle(self._services.next_id(), "activate")
            await activation.run_alone(vm, "activate", greet)
        if vm.fault:  # Or the queue would start one doomed worker after another.
            raise HookError(*vm.fault)
        for invocation in self.queue:
            invocation.activation_time = self._clock.monotonic() - began
        self._move(Event.READY)
        self._advance()

    def _faulted(self, error: Exception) -> None:
        if not isinstance(error, HookError):
            _logger.error("the worker of %s failed", self.instance.plugin.id, exc_info=error)
            error = HookError(RuntimeCode.BOOT_FAILED, f"could not start: {error}")
        self._report(error)
        if self.state is State.ACTIVATING:
            self._move(Event.FAULT)
            self._imports = None
            # Everyone who waited for this activation shares its outcome.
            for waiter in list(self.queue):
                waiter.share(error, activating=True)

    def _reaped(self, _: object) -> None:
        self._idle_alarm.cancel()
        self._guest_alarm.cancel()
        self.vm = self._life = None
        for chore in [waiter for waiter in self.queue if waiter.phase in _CHORES]:
            self.queue.pop(chore).cancel()
        # After a crash the slot is kept for the queue, in which a nested call may be waiting.
        keeps_slot = self.state is State.FAULTED and self.queue
        self._move(Event.REAPED)
        if not keeps_slot:
            self._slots.release(self)
        self._advance()

    def _expire(self, invocation: Invocation) -> None:
        waited = f"waited {self.instance.settings.timeouts.queue:g} s (timeouts.queue)"
        if self.state is State.WAITING:
            why = f"{waited} while all {self._slots.cap} workers were busy (workers.max_active)"
            invocation.abort(invocation.error(RuntimeCode.CAP_EXCEEDED, why))
        else:
            why = f"{waited} behind its other calls"
            invocation.abort(invocation.error(RuntimeCode.QUEUE_TIMEOUT, why))

    def _withdraw(self, invocation: Invocation, why: HookError) -> None:
        self.queue.pop(invocation).cancel()
        invocation.settle(why)
        if self.state is State.WAITING:
            self._advance()

    def _run_timers(self) -> None:
        if not any(waiter.phase == "timers" for waiter in self.queue):
            self.submit_chore("timers", RunTimers)

    def _rest(self) -> None:
        self.idle_since = self._clock.monotonic()
        self._idle_alarm.ring_by(self.idle_since + self._services.settings.idle)
        if self._slots.waiting:
            self._slots.rebalance()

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
            self.instance.log.host("error", outcome.message, fields)


async def close_lanes(lanes: Collection[Lane], budget: float = 0) -> None:
    """Abort what is left, give `onDeactivate` its turn, and kill whatever outlasts `budget`."""
    for lane in lanes:
        lane.evacuate(RuntimeCode.SHUTTING_DOWN, RuntimeCode.SHUTTING_DOWN, STOPPING)
    for lane in lanes:
        lane.dismiss(deactivate=budget > 0)
    if living := [lane for lane in lanes if lane.vm]:
        gone = asyncio.gather(*(lane.gone() for lane in living))
        await asyncio.wait([gone], timeout=budget)
        for lane in living:
            if lane.vm:
                lane.vm.kill()
        await gone
