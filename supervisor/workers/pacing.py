"""How much of the supervisor's attention one worker may take.

Each entry that the supervisor opens pays for ordinary work, however fast entries follow one
another. What a worker says beyond that comes out of a reserve that only time refills.
"""

from typing import Final, NamedTuple

from hookrun.protocol.limits import MIB


class Rate(NamedTuple):
    per_entry: int
    per_second: int
    reserve: int


MESSAGES: Final = Rate(per_entry=256, per_second=10_000, reserve=2048)
# The reserve holds the largest attachment, in base64.
BYTES: Final = Rate(per_entry=4 * MIB, per_second=32 * MIB, reserve=96 * MIB)


class Allowance:
    """A token bucket that may go into debt, since a cost is known only once it is incurred."""

    def __init__(self, rate: Rate, now: float) -> None:
        self._rate = rate
        self._left: float = rate.reserve
        self._counted_at = now

    def open_entry(self) -> None:
        self._left += self._rate.per_entry

    def spend(self, amount: int, now: float) -> float:
        """Return the seconds until the debt, if any, is paid off."""
        _, per_second, reserve = self._rate
        self._left = min(self._left + (now - self._counted_at) * per_second, reserve) - amount
        self._counted_at = now
        return 0.0 if self._left >= 0 else -self._left / per_second
