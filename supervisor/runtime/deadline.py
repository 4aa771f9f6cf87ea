"""An entry's time budget. Waiting on a host job that makes progress is charged elsewhere."""

from collections.abc import Callable

from hookrun.supervisor.clock import Clock, cpu_time


class Deadline:
    _earned = 0.0
    _mark = (0.0, 0.0)

    def __init__(self, clock: Clock, due: float, allowance: float, pid: int) -> None:
        self._clock = clock
        self._due = due
        self._allowance = allowance
        self._pid = pid

    @property
    def due(self) -> float:
        return self._due + min(self._earned, self._allowance)

    @property
    def allowance_spent(self) -> bool:
        return self._earned >= self._allowance

    def meter(self) -> Callable[[], None]:
        began = self._now()

        def progress() -> None:
            # Jobs share one mark, so two that overlap do not earn the same second twice.
            since, now = max(began, self._mark), self._now()
            self._mark = now
            self._earned += max(0.0, (now[0] - since[0]) - max(0.0, now[1] - since[1]))

        return progress

    def _now(self) -> tuple[float, float]:
        return self._clock.monotonic(), cpu_time(self._pid)
