"""The `delivery` table of the settings. Durations are seconds.

Each tenant has every quota to itself. Those of an application's events can be raised, and the rest
only lowered. The least `max_delay` is the greatest `base_delay`, and each quota of all plugins
starts where that of one ends, so no pair can be set the wrong way round.
"""

from typing import Annotated, Final

from msgspec import Meta, Struct

from hookrun.protocol.limits import MIB
from hookrun.protocol.pacing import Backoff

MINUTE: Final = 60
HOUR: Final = 60 * MINUTE
DAY: Final = 24 * HOUR
JITTER: Final = (0.75, 1.25)


def ms(seconds: float) -> int:
    return round(seconds * 1000)


class DeliveryPolicy(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # The seconds for which a claimed delivery is held. A running hook renews it, and a restart does
    # not wait for it.
    lease: Annotated[float, Meta(ge=30, le=10 * MINUTE)] = 2 * MINUTE
    # The deliveries that are claimed at once, over all plugins.
    claim_batch: Annotated[int, Meta(ge=1, le=256)] = 64
    # Of those, the most for one plugin, which is also how many of its deliveries a crash can
    # repeat. More makes a backlog drain faster, above all in a cluster.
    lease_rows: Annotated[int, Meta(ge=1, le=128)] = 8
    # The plugins that are served at once.
    workers: Annotated[int, Meta(ge=1, le=32)] = 8

    # The failed attempts after which a delivery becomes a dead letter.
    attempts: Annotated[int, Meta(ge=1, le=32)] = 12
    # The age in seconds at which it becomes one.
    max_age: Annotated[float, Meta(ge=HOUR, le=30 * DAY)] = 7 * DAY
    # The seconds before the first retry. Each later wait is twice the last.
    base_delay: Annotated[float, Meta(ge=0.1, le=MINUTE)] = 1
    # The longest such wait.
    max_delay: Annotated[float, Meta(ge=MINUTE, le=DAY)] = HOUR

    # The failures within `breaker_window` that pause a plugin's deliveries.
    breaker_threshold: Annotated[int, Meta(ge=1, le=100)] = 5
    # The seconds over which they are counted.
    breaker_window: Annotated[float, Meta(ge=MINUTE, le=HOUR)] = 10 * MINUTE
    # The seconds that the pause lasts.
    breaker_pause: Annotated[float, Meta(ge=MINUTE, le=DAY)] = 15 * MINUTE

    # The unfinished deliveries of one plugin's post-hooks and commands.
    plugin_active_rows: Annotated[int, Meta(ge=1, le=1_000)] = 1_000
    # Their size.
    plugin_active_bytes: Annotated[int, Meta(ge=2 * MIB, le=64 * MIB)] = 64 * MIB
    # The same for all plugins together.
    active_rows: Annotated[int, Meta(ge=1_000, le=10_000)] = 10_000
    # Their size.
    active_bytes: Annotated[int, Meta(ge=64 * MIB, le=512 * MIB)] = 512 * MIB
    # One plugin's receipts, which are what is kept of finished deliveries.
    plugin_receipt_rows: Annotated[int, Meta(ge=1, le=4_000)] = 4_000
    # Their size.
    plugin_receipt_bytes: Annotated[int, Meta(ge=MIB, le=4 * MIB)] = 4 * MIB
    # The same for all plugins together.
    receipt_rows: Annotated[int, Meta(ge=4_000, le=40_000)] = 40_000
    # Their size.
    receipt_bytes: Annotated[int, Meta(ge=4 * MIB, le=40 * MIB)] = 40 * MIB

    # The unfinished deliveries of an application's events.
    event_rows: Annotated[int, Meta(ge=1, le=100_000_000)] = 100_000
    # Their size.
    event_bytes: Annotated[int, Meta(ge=MIB, le=1024 * 1024 * MIB)] = 512 * MIB

    # All that the deliveries of post-hooks and commands may hold.
    budget_bytes: Annotated[int, Meta(ge=2 * MIB, le=1024 * MIB)] = 1024 * MIB
    # The part of `capacity_bytes` that they may never use.
    core_reserve_bytes: Annotated[int, Meta(ge=128 * MIB)] = 128 * MIB
    # The room that you allow the database. It must exceed the reserve by 2 MiB.
    capacity_bytes: int = (1024 + 128) * MIB

    # The seconds for which receipts and events' keys are kept.
    retention: Annotated[float, Meta(ge=DAY, le=90 * DAY)] = 30 * DAY
    # The same for finished tasks, of which at most 1,000,000 are kept. One stays while a delivery
    # or a dead letter is about it.
    task_retention: Annotated[float, Meta(ge=DAY, le=3650 * DAY)] = 90 * DAY
    # The same for the records of tasks' endings.
    occurrence_retention: Annotated[float, Meta(ge=DAY, le=3650 * DAY)] = 90 * DAY
    # The same for the record of each hook and command, of which at most 100,000 are kept.
    invocation_retention: Annotated[float, Meta(ge=DAY, le=3650 * DAY)] = 14 * DAY

    def __post_init__(self) -> None:
        if self.hard_cap < 2 * MIB:
            raise ValueError("`capacity_bytes` must exceed `core_reserve_bytes` by at least 2 MiB")

    @property
    def hard_cap(self) -> int:
        """The most bytes that deliveries may hold. The rest is kept for tasks and journals."""
        return min(self.budget_bytes, self.capacity_bytes - self.core_reserve_bytes)

    def retry_delay(self, attempt: int, jitter: float) -> float:
        """Seconds to wait after the `attempt`th has failed."""
        least, most = JITTER
        delay = Backoff(self.base_delay, self.max_delay).delay(attempt)
        return delay * min(max(jitter, least), most)
