"""Notices when the wall clock jumps, by comparing it with clocks that cannot."""

import time
from pathlib import Path
from typing import Final

from hookrun.journal.store.clock_history import ClockHistory, SaveClockHistory, saved_clock_history
from hookrun.journal.store.delivery_policy import HOUR, ms
from hookrun.journal.store.store import Store
from hookrun.supervisor.clock import Clock, unix_ms

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_SAVE_EVERY: Final = ms(HOUR)


class ClockWatch:
    """It sets no timer: whoever stores a time, or judges one, has it look."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._boot = BOOT_ID.read_text().strip() if BOOT_ID.exists() else ""
        # Since it was last reset. The last owner's clock may have been ahead too.
        self.went_back = True
        self._looked_at: float | None = None

    async def open(self) -> None:
        self._saved = await self._store.read(saved_clock_history)
        self._history = self._saved.history

    def look(self) -> ClockHistory:
        """Its last reading is the time now."""
        now, monotonic, uptime = unix_ms(self._clock), self._clock.monotonic(), _uptime_ms()
        saved, before = self._saved, self._history
        if self._looked_at is not None:
            passed = ms(monotonic - self._looked_at)
        elif not (saved.boot and self._boot):
            passed = 0
        elif saved.boot == self._boot:
            passed = uptime - saved.uptime_ms
        else:
            # For how long the machine was off, there is only the wall clock's word.
            passed = min(uptime, now - before.last_reading)
        history = self._history = before.advanced(now, max(0, passed))
        self._looked_at = monotonic
        self.went_back |= now < before.last_reading
        jumped = history.periods[:-1] != before.periods[:-1]
        if jumped or saved.boot != self._boot or now - saved.history.last_reading > _SAVE_EVERY:
            self._saved = SaveClockHistory(history, self._boot, uptime)
            self._store.writer.submit(self._saved)
        return history


def _uptime_ms() -> int:
    return ms(time.clock_gettime(time.CLOCK_BOOTTIME))
