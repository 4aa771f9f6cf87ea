"""Runs the retention sweep at start-up, and then whenever something has grown old."""

import logging
from typing import Final

from hookrun.journal.store.delivery_policy import HOUR, DeliveryPolicy
from hookrun.journal.store.retention import Sweep
from hookrun.journal.writer.writer import Writer
from hookrun.protocol.errors import HookError
from hookrun.supervisor.clock import Clock, sleep, unix_ms

# Rows that grow old within this of each other go in one sweep.
_LEAST_INTERVAL: Final = HOUR

_logger = logging.getLogger("hookrun.delivery")


async def sweep_for_ever(writer: Writer, policy: DeliveryPolicy, clock: Clock) -> None:
    while True:
        now = unix_ms(clock)
        try:
            due = await writer.write(Sweep(now, policy))
        except HookError as error:
            _logger.error("Old rows could not be pruned: %s", error)
            due = now + 1
        if due > now:
            delay = max((due - now) / 1000, _LEAST_INTERVAL) - (unix_ms(clock) - now) / 1000
            await sleep(clock, max(delay, 0))
