import asyncio
import heapq
import itertools


class ManualTimer:
    def __init__(self, callback):
        self.loop = asyncio.get_running_loop()
        self.callback = callback

    def cancel(self):
        self.callback = None

    def fire(self):
        if self.callback:
            self.callback()


class ManualClock:
    """A clock that moves only when told to."""

    def __init__(self, start=1_800_000_000.0):
        self.now = start
        self._timers = []
        self._order = itertools.count()

    def time(self):
        return self.now

    def monotonic(self):
        return self.now

    def call_later(self, delay, callback):
        timer = ManualTimer(callback)
        heapq.heappush(self._timers, (self.now + delay, next(self._order), timer))
        self.advance(0)
        return timer

    def advance(self, seconds):
        """Move on, and hand each timer that fell due to its loop."""
        self.now += seconds
        while self._timers and self._timers[0][0] <= self.now:
            timer = heapq.heappop(self._timers)[2]
            if timer.callback and not timer.loop.is_closed():
                timer.loop.call_soon_threadsafe(timer.fire)
