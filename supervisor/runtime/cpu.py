"""A worker's processor time: it goes on its tenant's bill, and a long run costs it priority."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Final

from hookrun.supervisor.clock import SystemClock, cpu_time
from hookrun.supervisor.tools.waking import Alarm

# Seconds of processor time in one entry, and the nice value that they cost. It lasts for the
# worker's life, since only root may undo it.
LONG_RUN: Final = 0.02
_LONG_LOAD: Final = 0.5
_LOW_PRIORITY: Final = 10
_REAL_TIME: Final = SystemClock()


class CpuMeter:
    def __init__(self, pid: int, charge: Callable[[float], None], *, may_lose_priority: bool):
        self._pid = pid
        self._charge = charge
        self._charged = 0.0
        self._allowed = 0.0
        self._watching = may_lose_priority
        self._alarm = Alarm(_REAL_TIME, self._look)

    def entry_opened(self, *, loading: bool) -> None:
        if self._watching:
            self._allowed = _LONG_LOAD if loading else LONG_RUN
            self._alarm.ring_by(_REAL_TIME.monotonic() + self._allowed)

    def entry_closed(self) -> None:
        self._allowed = 0.0
        self.read()

    def read(self) -> None:
        if (used := cpu_time(self._pid) - self._charged) > 0:
            self._charged += used
            self._charge(used)

    def close(self) -> None:
        """Before the kill: a dead process tells nothing, and its id may become another's."""
        self.read()
        self._alarm.cancel()
        self._watching, self._charged = False, float("inf")

    def _look(self) -> None:
        if not self._allowed:
            return
        if cpu_time(self._pid) - self._charged < self._allowed:
            self._alarm.ring_by(_REAL_TIME.monotonic() + LONG_RUN)
            return
        self._watching = False
        with suppress(OSError):
            usual = os.getpriority(os.PRIO_PROCESS, self._pid)
            os.setpriority(os.PRIO_PROCESS, self._pid, usual + _LOW_PRIORITY)
