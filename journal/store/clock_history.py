"""How old a stored time really is, when the wall clock may have jumped since it was read.

The clock's past is kept as periods in which it ran evenly. Only their lengths count toward an age,
so whatever is in doubt is taken to be younger than it may be, and never older.
"""

from collections.abc import Iterator
from typing import Annotated, Final

import msgspec
from msgspec import Meta, Struct

from hookrun.journal.store import lock_keys
from hookrun.journal.writer.failures import stored_rows
from hookrun.journal.writer.operation import Database, Locks

# A clock that is off by less than this has not jumped.
TOLERANCE_MS: Final = 60_000
_PERIODS_KEPT: Final = 256

# The first and the last reading.
Period = tuple[int, int]


class ClockHistory(Struct, frozen=True):
    """By default, that of a clock that has always been right. The last period runs until now."""

    periods: Annotated[tuple[Period, ...], Meta(min_length=1)] = ((0, 0),)

    @property
    def last_reading(self) -> int:
        return self.periods[-1][1]

    def advanced(self, now_ms: int, passed_ms: int) -> "ClockHistory":
        """The clock shows `now_ms`, and `passed_ms` are known to have passed since it was read."""
        *earlier, (first, last) = self.periods
        expected = last + passed_ms
        if abs(now_ms - expected) <= TOLERANCE_MS:
            return ClockHistory((*earlier, (min(first, now_ms), now_ms)))
        periods = [*earlier, (first, expected)]
        if now_ms < expected:
            # It may have been turned back at any time since, and rows written by it.
            lowest = now_ms - passed_ms - TOLERANCE_MS
            periods.append((lowest, lowest))
        (_, oldest), *rest = [*periods, (now_ms, now_ms)][-_PERIODS_KEPT:]
        return ClockHistory(((min(0, oldest), oldest), *rest))

    def shown(self, now_ms: int, span_ms: int) -> Period:
        """The lowest and the highest reading of the last `span_ms`. All outside them is older."""
        lowest = highest = now_ms
        for first, last in self._newest_first(now_ms):
            lowest, highest = min(lowest, max(first, last - span_ms)), max(highest, last)
            span_ms -= last - first
            if span_ms <= 0:
                break
        return lowest, highest

    def age(self, now_ms: int, stored_ms: int) -> int:
        """How long ago the clock last showed as little as `stored_ms`."""
        age = 0
        for first, last in self._newest_first(now_ms):
            if first <= stored_ms:
                return age + max(0, last - stored_ms)
            age += last - first
        return age

    def _newest_first(self, now_ms: int) -> Iterator[Period]:
        yield min(self.periods[-1][0], now_ms), now_ms
        yield from self.periods[-2::-1]


class SaveClockHistory(Struct, frozen=True):
    history: ClockHistory
    boot: str
    uptime_ms: int

    def locks(self) -> Locks:
        return [lock_keys.CLOCK]

    def apply(self, db: Database) -> None:
        db.execute(
            "UPDATE clock_history SET periods = ?, boot = ?, uptime_ms = ?",
            [msgspec.json.encode(self.history.periods).decode(), self.boot, self.uptime_ms],
        )


@stored_rows()
def saved_clock_history(db: Database) -> SaveClockHistory:
    [(periods, boot, uptime_ms)] = db.execute("SELECT periods, boot, uptime_ms FROM clock_history")
    history = msgspec.convert({"periods": msgspec.json.decode(periods)}, ClockHistory)
    return SaveClockHistory(history, boot, uptime_ms)
