"""The scale of a chart of calls and failures."""

import math
from typing import NamedTuple

from hookrun.supervisor import Activity


class Chart(NamedTuple):
    hours: list[Activity]

    @property
    def calls(self) -> int:
        return sum(hour.calls for hour in self.hours)

    @property
    def failures(self) -> int:
        return sum(hour.failures for hour in self.hours)

    @property
    def top(self) -> int:
        """A round number, whose half is whole."""
        most = max(2, *(hour.calls for hour in self.hours))
        power: int = 10 ** int(math.log10(most))
        return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= most)

    def height(self, count: int) -> float:
        """Out of 100. One failure among a million calls must still show."""
        return round(max(100 * count / self.top, 2), 2) if count else 0
