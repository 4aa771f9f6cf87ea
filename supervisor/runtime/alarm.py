"""One timer for a due time that keeps moving, so that no entry has to set and cancel its own."""

from collections.abc import Callable

from hookrun.supervisor.clock import Clock, Timer


class Alarm:
    """It is only ever brought forward. Woken too early, its owner sets it again."""

    def __init__(self, clock: Clock, wake: Callable[[], None]) -> None:
        self._clock = clock
        self._wake = wake
        self._timer: Timer | None = None
        self._due = 0.0

    def ring_by(self, due: float) -> None:
        if self._timer is None or due < self._due:
            self.cancel()
            self._due = due
            self._timer = self._clock.call_later(due - self._clock.monotonic(), self._ring)

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _ring(self) -> None:
        self._timer = None
        self._wake()
