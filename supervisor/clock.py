"""Time as an input, so that a week of retries can be tested at once."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    def time(self) -> float:
        """Unix seconds. Called from any thread."""

    def monotonic(self) -> float:
        """Seconds that never run backwards."""

    def call_later(self, delay: float, callback: Callable[[], object]) -> Timer:
        """Run `callback` on the running event loop once `delay` seconds have passed."""


class SystemClock:
    # Not methods: every call reads them several times.
    monotonic = staticmethod(time.monotonic)
    time = staticmethod(time.time)

    def call_later(self, delay: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(delay, callback)


async def sleep(clock: Clock, seconds: float) -> None:
    rung = asyncio.Event()
    alarm = clock.call_later(seconds, rung.set)
    try:
        await rung.wait()
    finally:
        alarm.cancel()


def unix_ms(clock: Clock) -> int:
    return int(clock.time() * 1000)


def cpu_time(pid: int) -> float:
    """Seconds that a process has computed, by the kernel's word. 0 once it is dead."""
    try:
        # The clock that `clock_getcpuclockid` would give.
        return time.clock_gettime((~pid << 3) | 2)
    except OSError:
        return 0.0
