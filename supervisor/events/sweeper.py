"""Runs the retention sweep at start-up, and then whenever rows have grown old or many."""

import logging
from typing import Final

from hookrun.journal.store.delivery_policy import HOUR, DeliveryPolicy
from hookrun.journal.store.retention import Sweep
from hookrun.journal.store.store import Store
from hookrun.protocol.errors import HookError
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.events.clock_watch import ClockWatch
from hookrun.supervisor.tools.waking import WakeLoop

# Rows that grow old within this of each other go in one sweep.
_LEAST_INTERVAL: Final = HOUR
COMMITS_PER_SWEEP: Final = 10_000

_logger = logging.getLogger("hookrun.delivery")


class Sweeper:
    def __init__(
        self, store: Store, policy: DeliveryPolicy, clock: Clock, watch: ClockWatch
    ) -> None:
        self._store = store
        self._policy = policy
        self._clock = clock
        self._watch = watch
        self._commits = 0
        self.loop = WakeLoop("The retention sweep", clock, self._sweep)

    def count_commit(self) -> None:
        self._commits += 1
        if self._commits % COMMITS_PER_SWEEP == 0:
            self.loop.wake()

    async def _sweep(self) -> float | None:
        began, history = self._clock.monotonic(), self._watch.look()
        now = history.last_reading
        sweep = Sweep(now, self._policy, history)
        try:
            if self._store.shared:
                sweep = await self._store.read(sweep.for_cluster)
            due = await self._store.writer.write(sweep)
        except HookError as error:
            _logger.error("Old rows could not be pruned: %s", error)
            due = now + 1
        if due <= now:
            self.loop.wake()
        return max((due - now) / 1000, _LEAST_INTERVAL) - (self._clock.monotonic() - began)
