"""An entry's time budget. It is not charged for a host job's time, or for time the host lost."""

import asyncio
from collections.abc import Callable
from typing import Final

from hookrun.supervisor.clock import Clock, SystemClock, Timer, cpu_time
from hookrun.supervisor.tools.waking import Alarm

_BEAT_SECONDS: Final = 0.25
# A loop that is merely busy runs a timer within this.
_ON_TIME: Final = 0.25


class LostTime:
    """Seconds in which the supervisor did not run: it was stopped, or its loop was blocked.

    A guest can neither be answered nor heard then. A heartbeat notices, while any entry is open.
    It is also the clock for limits on a guest's calls, whose timers wait out what was lost.
    """

    def __init__(self, clock: Clock) -> None:
        # An injected clock jumps on purpose.
        self._measuring = isinstance(clock, SystemClock)
        self._clock = clock
        # How many are open, in all workers.
        self.entries = 0
        self._lost = 0.0
        self._beat_due: float | None = None

    def total(self, now: float) -> float:
        late = 0.0 if self._beat_due is None else now - self._beat_due
        return self._lost + late if late > _ON_TIME else self._lost

    def time(self) -> float:
        return self._clock.time()

    def monotonic(self) -> float:
        return self._clock.monotonic()

    def call_later(self, delay: float, callback: Callable[[], object]) -> Timer:
        def ring() -> None:
            now = self.monotonic()
            if (due := began + delay + self.total(now) - lost) > now:
                alarm.ring_by(due)
            else:
                callback()

        began, alarm = self.monotonic(), Alarm(self._clock, ring)
        lost = self.total(began)
        alarm.ring_by(began + delay)
        return alarm

    def entry_opened(self) -> None:
        self.entries += 1
        if self._beat_due is None and self._measuring:
            self._beat()

    def _beat(self) -> None:
        now = self._clock.monotonic()
        self._lost, self._beat_due = self.total(now), None
        if self.entries:
            self._beat_due = now + _BEAT_SECONDS
            asyncio.get_running_loop().call_later(_BEAT_SECONDS, self._beat)


class Deadline:
    # Seconds that the guest spent waiting for a job of the host's.
    earned = 0.0
    _mark = (0.0, 0.0)

    def __init__(self, lost: LostTime, due: float, allowance: float, pid: int) -> None:
        """`due` is by a clock that stands still while the host loses time."""
        self._lost = lost
        self._due = due
        self._allowance = allowance
        self._pid = pid

    def due(self, now: float) -> float:
        return self._due + self._lost.total(now) + min(self.earned, self._allowance)

    @property
    def allowance_spent(self) -> bool:
        return self.earned >= self._allowance

    def meter(self) -> Callable[[], None]:
        began = self._now()

        def progress() -> None:
            # Jobs share one mark, so two that overlap do not earn the same second twice.
            since, now = max(began, self._mark), self._now()
            self._mark = now
            self.earned += max(0.0, (now[0] - since[0]) - max(0.0, now[1] - since[1]))

        return progress

    def _now(self) -> tuple[float, float]:
        return self._lost.monotonic(), cpu_time(self._pid)
