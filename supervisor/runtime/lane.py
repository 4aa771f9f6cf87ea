"""One plugin's FIFO of entries, and the workers that come and go to serve it."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Collection
from functools import partial
from typing import Final

from hookrun.protocol.codes import RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.messages import Entry
from hookrun.supervisor.clock import SystemClock
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import Invocation, Phase
from hookrun.supervisor.runtime.lifecycle import State
from hookrun.supervisor.runtime.runner import Runner
from hookrun.supervisor.runtime.slots import Slots
from hookrun.supervisor.runtime.vm import Services, Vm
from hookrun.supervisor.tools.waking import Alarm

STOPPING: Final = "the host is shutting down"

# About what another worker takes to start. These are real seconds, since they measure the machine.
_GROW_AFTER: Final = 0.005
_GROW_AFTER_A_FAILURE: Final = 1.0
_REAL_TIME: Final = SystemClock()
_COMING: Final = (State.WAITING, State.ACTIVATING)


class Lane:
    def __init__(self, instance: Instance, services: Services, slots: Slots) -> None:
        self.instance = instance
        self.services = services
        self.slots = slots
        # Each waiting invocation, and when its wait ends, not counting time that the host loses.
        self.queue: OrderedDict[Invocation, float] = OrderedDict()
        self._patience = Alarm(services.clock, self._expire_overdue)
        # The first always exists. The others last only as long as their workers.
        self.runners = [Runner(self, extra=False)]
        # `Loaded.imports` of the last activation.
        self.imports: list[int] | None = None
        self._growth = Alarm(_REAL_TIME, self._grow)
        self._waiting_then: Invocation | None = None

    @property
    def running(self) -> list[Invocation]:
        return [runner.running for runner in self.runners if runner.running]

    @property
    def saturated(self) -> bool:
        """Whether a call must wait for one that is running to end."""
        return len(self.running) >= self.instance.concurrency

    @property
    def served(self) -> bool:
        return any(runner.state is State.ACTIVE for runner in self.runners)

    def submit(self, invocation: Invocation) -> Vm | None:
        """Returns the worker that it has entered, if it had no need to wait."""
        if not self.queue:
            for runner in self.runners:
                if runner.try_enter(invocation):
                    return runner.vm
        self._enqueue(invocation)
        return None

    def _enqueue(self, invocation: Invocation) -> None:
        if len(self.queue) >= self.services.settings.queue_length:
            full = f"{len(self.queue)} calls are already waiting for it (workers.queue_length)"
            invocation.settle(invocation.error(RuntimeCode.QUEUE_FULL, full))
            return
        now = self.services.clock.monotonic()
        lost = self.services.lost_time.total(now)
        patience = invocation.within or self.instance.settings.timeouts.queue
        self.queue[invocation] = now + patience - lost
        self._patience.ring_by(now + patience)
        invocation.on_abort = partial(self._withdraw, invocation)
        self.hand_out()

    def hand_out(self) -> None:
        for runner in self.runners:
            runner.advance()
        self.find_workers()

    def submit_chore(self, phase: Phase, build: Callable[[str], Entry]) -> None:
        """Queue work that only matters to the workers that exist now, once for each."""
        for runner in self.runners:
            runner.submit_chore(phase, build)

    def take(self, runner: Runner) -> Invocation | None:
        """The oldest entry that this worker may run."""
        for invocation in self.queue:
            if invocation.runner in (None, runner):
                self.remove(invocation)
                return invocation
        return None

    def remove(self, invocation: Invocation) -> None:
        del self.queue[invocation]
        if not self.queue:
            self._patience.cancel()

    def waiters(self) -> list[Invocation]:
        """Those that any worker may run."""
        return [each for each in self.queue if each.runner is None]

    def find_workers(self) -> None:
        """Ask for the workers that the queue needs, or stop asking."""
        watched = self._waiting_then and self.runners[0].state is State.ACTIVE
        if watched and self.queue and next(reversed(self.queue)).runner is None:
            return
        if not any(each.runner is None for each in self.queue):
            for runner in list(self.runners):
                runner.withdraw()
        elif self.served:
            if self._waiting_then is None and self.instance.concurrency > 1:
                self._watch_queue(_GROW_AFTER)
        elif not any(runner.state in _COMING for runner in self.runners):
            self._start(1)

    def activation_failed(self, error: HookError) -> None:
        self.imports = None
        if self.served:
            self._growth.cancel()
            self._watch_queue(_GROW_AFTER_A_FAILURE)
        else:
            # Everyone who waited for this activation shares its outcome.
            for waiter in self.waiters():
                waiter.share(error, activating=True)

    def _expire_overdue(self) -> None:
        now = self.services.clock.monotonic()
        lost = self.services.lost_time.total(now)
        for invocation, due in list(self.queue.items()):
            if due + lost <= now and invocation in self.queue:
                self._expire(invocation)
        if self.queue:
            self._patience.ring_by(min(self.queue.values()) + lost)

    def _expire(self, invocation: Invocation) -> None:
        waited = f"{self.instance.settings.timeouts.queue:g} s (timeouts.queue)"
        if invocation.within:
            waited = f"{invocation.within:g} s (its hook's timeout)"
        if all(runner.vm is None for runner in self.runners):
            cap = self.slots.cap
            why = f"waited {waited} for one of the host's {cap} workers (workers.max_active)"
            invocation.abort(invocation.error(RuntimeCode.CAP_EXCEEDED, why))
        else:
            what = "behind its other calls" if self.served else "for its worker to start"
            invocation.abort(invocation.error(RuntimeCode.QUEUE_TIMEOUT, f"waited {waited} {what}"))

    def evacuate(self, code_if_running: str, code_if_queued: str, reason: str) -> None:
        for invocation in list(self.queue):
            invocation.abort(invocation.error(code_if_queued, reason))
        for running in self.running:
            if running.phase != "deactivate":
                running.abort(running.error(code_if_running, reason))

    def dismiss(self, *, deactivate: bool = True) -> None:
        for runner in list(self.runners):
            runner.dismiss(deactivate=deactivate)

    async def gone(self) -> None:
        for runner in list(self.runners):
            await runner.gone()

    def _start(self, wanted: int) -> None:
        for _ in range(wanted):
            if self.runners[0].state is State.INACTIVE:
                self.runners[0].demand()
            elif len(self.runners) < self.instance.concurrency:
                self.runners.append(extra := Runner(self, extra=True))
                extra.demand()

    def _watch_queue(self, seconds: float) -> None:
        self._waiting_then = next((each for each in self.queue if each.runner is None), None)
        self._growth.ring_by(_REAL_TIME.monotonic() + seconds)

    def _grow(self) -> None:
        """Add workers if the same call is waiting still. A queue that moves needs none."""
        stuck, self._waiting_then = self._waiting_then in self.queue, None
        if stuck and self.served:
            coming = sum(runner.state in _COMING for runner in self.runners)
            self._start(min(len(self.waiters()), self.instance.concurrency) - coming)
        # Else whichever worker becomes ready, or ends an entry, looks again.
        if not stuck:
            self.find_workers()

    def _withdraw(self, invocation: Invocation, why: HookError) -> None:
        self.remove(invocation)
        invocation.settle(why)
        self.find_workers()


async def close_lanes(lanes: Collection[Lane], budget: float = 0) -> None:
    """Abort what is left, give `onDeactivate` its turn, and kill whatever outlasts `budget`."""
    for lane in lanes:
        lane.evacuate(RuntimeCode.SHUTTING_DOWN, RuntimeCode.SHUTTING_DOWN, STOPPING)
    for lane in lanes:
        lane.dismiss(deactivate=budget > 0)
    if living := [runner for lane in lanes for runner in lane.runners if runner.vm]:
        gone = asyncio.gather(*(runner.gone() for runner in living))
        await asyncio.wait([gone], timeout=budget)
        for runner in living:
            if runner.vm:
                runner.vm.kill()
        await gone
