"""Work that runs when something happens or falls due, and costs nothing in between."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Final

from hookrun.supervisor.clock import Clock, Timer

_SECONDS_AFTER_A_FAILURE: Final = 5.0

_logger = logging.getLogger("hookrun")


class Alarm:
    """One timer for a due time that keeps moving.

    It is only ever brought forward. Woken too early, its owner sets it again.
    """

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


class WakeLoop:
    """Runs `step` once for any number of wakes, and again if one came meanwhile.

    `step` returns the seconds until it is next due, or None.
    """

    def __init__(self, name: str, clock: Clock, step: Callable[[], Awaitable[float | None]]):
        self.woken = False
        self.closed = False
        self.task: asyncio.Task[None] | None = None
        self._name = name
        self._clock = clock
        self._step = step
        self._alarm = Alarm(clock, self.wake)

    def wake(self) -> None:
        self.woken = True
        if not (self.task or self.closed):
            # It works for nobody in particular, so it inherits no caller's context.
            self.task = asyncio.create_task(self._run(), name=self._name, context=Context())

    def wake_within(self, seconds: float) -> None:
        if not self.closed:
            self._alarm.ring_by(self._clock.monotonic() + max(seconds, 0))

    def stop(self) -> None:
        """Begin no further step."""
        self.closed = True
        self._alarm.cancel()

    async def close(self) -> None:
        self.stop()
        if self.task:
            await asyncio.wait([self.task])

    async def _run(self) -> None:
        try:
            while self.woken and not self.closed:
                self.woken = False
                self._alarm.cancel()
                try:
                    delay = await self._step()
                except Exception:
                    _logger.exception("%s failed, and will be tried again", self._name)
                    delay = _SECONDS_AFTER_A_FAILURE
                if delay is not None:
                    self.wake_within(delay)
        finally:
            self.task = None
