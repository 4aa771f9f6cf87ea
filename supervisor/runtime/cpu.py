"""A worker's processor time: it goes on its tenant's bill, and a long run costs it priority."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Final

from hookrun.supervisor.clock import SystemClock, cpu_time
from hookrun.supervisor.tools.waking import Alarm

if TYPE_CHECKING:
    from hookrun.supervisor.runtime.vm import Vm

# Seconds of processor time in one entry, and the nice value that they cost. It lasts for the
# worker's life, since only root may undo it.
_LONG_RUN: Final = 0.02
_LONG_LOAD: Final = 0.5
_LOW_PRIORITY: Final = 10
# How often it looks: while a named tenant's worker may still lose priority, and otherwise.
_CLOSELY: Final = 0.01
_SELDOM: Final = 1.0
_REAL_TIME: Final = SystemClock()


class CpuMeter:
    """It looks now and then while there are entries, so that a call pays nothing for it."""

    def __init__(self, pid: int, vm: Vm, charge: Callable[[float], None]) -> None:
        self.watching = False
        self._pid = pid
        self._vm = vm
        self._charge = charge
        self._charged = 0.0
        self._interval = _CLOSELY if vm.instance.tenant.prefix else _SELDOM
        # The entry that was open at the last look, and the charge when it was first seen.
        self._seen: tuple[str | None, float] = None, 0.0
        self._alarm = Alarm(_REAL_TIME, self._look)

    def watch(self) -> None:
        self.watching = True
        self._alarm.ring_by(_REAL_TIME.monotonic() + self._interval)

    def read(self) -> None:
        if (used := cpu_time(self._pid) - self._charged) > 0:
            self._charged += used
            self._charge(used)

    def close(self) -> None:
        """Before the kill: a dead process tells nothing, and its id may become another's."""
        self.read()
        self._alarm.cancel()
        self.watching, self._charged = True, float("inf")

    def _look(self) -> None:
        self.watching = False
        self.read()
        if (entry := self._vm.invocation) is None:
            return
        allowed = _LONG_LOAD if entry.phase == "load" else _LONG_RUN
        if entry.id != self._seen[0]:
            self._seen = entry.id, self._charged
        elif self._interval == _CLOSELY and self._charged - self._seen[1] >= allowed:
            self._interval = _SELDOM
            with suppress(OSError):
                usual = os.getpriority(os.PRIO_PROCESS, self._pid)
                os.setpriority(os.PRIO_PROCESS, self._pid, usual + _LOW_PRIORITY)
        self.watch()
