"""The time as the database tells it, so that every node stores and judges the same times."""

import time
from typing import Final

from hookrun.supervisor.clock import SystemClock

# The database tells whole milliseconds.
_ROUNDING: Final = 0.001


class DatabaseClock(SystemClock):
    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def time(self) -> float:
        return time.monotonic() + self._offset

    def set(self, shown: float, asked: float, answered: float) -> None:
        """The database's clock read `shown` between those two readings of `monotonic`.

        It moves no further than it must, so it ends up as exact as the quickest answer was.
        """
        least, most = shown - answered - _ROUNDING, shown - asked + _ROUNDING
        self._offset = min(max(self._offset, least), most)
