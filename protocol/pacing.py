"""How often something may be tried: rate limits, back-offs, breakers, shares and polling.

They are told the time, in any one unit, so the same rules serve in memory and in the database.
"""

import os
from collections.abc import Callable
from typing import NamedTuple


class RateLimiter:
    """A token bucket. It may go into debt, since some costs are known only once incurred."""

    def __init__(self, per_second: float, reserve: float) -> None:
        self._per_second = per_second
        self._reserve = self._left = reserve
        self._counted_at = float("-inf")

    def grant(self, amount: float) -> None:
        self._left += amount

    def allows(self, amount: float, now: float) -> bool:
        """Spend `amount`, however large, unless less than one token is left."""
        self.spend(0, now)
        if allowed := self._left >= 1:
            self._left -= amount
        return allowed

    def spend(self, amount: float, now: float) -> float:
        """Returns the seconds until the debt, if any, is paid off."""
        refilled = self._left + (now - self._counted_at) * self._per_second
        self._left, self._counted_at = min(refilled, self._reserve) - amount, now
        return 0.0 if self._left >= 0 else -self._left / self._per_second


class Backoff(NamedTuple):
    first: float
    longest: float
    factor: float = 2.0

    def delay(self, failures: int) -> float:
        """The wait after so many failures in a row."""
        return min(self.longest, self.first * self.factor ** min(failures - 1, 64))


class BreakerRule(NamedTuple):
    """`threshold` failures within `window` open a breaker for `pause`."""

    threshold: int
    window: float
    pause: float


class Breaker(NamedTuple):
    """Closed while `paused_until` is None, open until then, and half open afterwards."""

    failures: tuple[float, ...] = ()
    paused_until: float | None = None

    def is_open(self, now: float) -> bool:
        return self.paused_until is not None and now < self.paused_until

    def after_failure(self, now: float, rule: BreakerRule) -> "Breaker":
        recent = (*(at for at in self.failures if now - rule.window < at <= now), now)
        if self.paused_until is None and len(recent) < rule.threshold:
            return Breaker(recent)
        return Breaker(paused_until=now + rule.pause)


def within_share(held: int, free: int, total: int) -> bool:
    """Whether a named tenant that holds so many of some workers may have one more.

    It is sure of a quarter. It gets more only while another quarter stays free, since nothing can
    be taken back from a call that is running.
    """
    return held < max(1, total // 4) or free > total // 4


class Polling:
    """Waiting for another process without going to sleep, for as long as that keeps paying.

    Waking costs more than a short call takes, and leaves the caches cold. It gives its core to
    whoever else can run. While cores are short, or calls are far apart, it only wastes time, so
    each miss doubles the rest from it.
    """

    SECONDS = 250e-6
    _LONGEST_REST = 256

    def __init__(
        self,
        ready: Callable[[int], object],
        clock: Callable[[], float],
        seconds: float | None = None,
    ) -> None:
        """`ready(0)` says at once whether there is something to read."""
        self._ready = ready
        self._clock = clock
        self._seconds = seconds or self.SECONDS
        self._rest = self._resting = 0

    def arrived(self) -> bool:
        if self._resting:
            self._resting -= 1
            return False
        ready, clock = self._ready, self._clock
        end = clock() + self._seconds
        while not ready(0):
            os.sched_yield()
            if clock() > end:
                self._rest = self._resting = min(2 * self._rest + 1, self._LONGEST_REST)
                return False
        self._rest //= 2
        return True
