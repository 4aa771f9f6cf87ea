"""The `delivery` table of the settings. Durations are seconds.

Each tenant has every quota to itself. Those of an application's events can be raised, and the rest
only lowered.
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
    lease: Annotated[float, Meta(ge=30, le=10 * MINUTE)] = 2 * MINUTE
    claim_batch: Annotated[int, Meta(ge=1, le=256)] = 64
    workers: Annotated[int, Meta(ge=1, le=32)] = 8

    attempts: Annotated[int, Meta(ge=1, le=32)] = 12
    max_age: Annotated[float, Meta(ge=HOUR, le=30 * DAY)] = 7 * DAY
    base_delay: Annotated[float, Meta(ge=0.1, le=MINUTE)] = 1
    # Its least value is the greatest `base_delay`, so it is never below it.
    max_delay: Annotated[float, Meta(ge=MINUTE, le=DAY)] = HOUR

    breaker_threshold: Annotated[int, Meta(ge=1, le=100)] = 5
    breaker_window: Annotated[float, Meta(ge=MINUTE, le=HOUR)] = 10 * MINUTE
    breaker_pause: Annotated[float, Meta(ge=MINUTE, le=DAY)] = 15 * MINUTE

    # Likewise, each global quota starts where the per-plugin one ends, so it always covers it.
    plugin_active_rows: Annotated[int, Meta(ge=1, le=1_000)] = 1_000
    plugin_active_bytes: Annotated[int, Meta(ge=2 * MIB, le=64 * MIB)] = 64 * MIB
    active_rows: Annotated[int, Meta(ge=1_000, le=10_000)] = 10_000
    active_bytes: Annotated[int, Meta(ge=64 * MIB, le=512 * MIB)] = 512 * MIB
    plugin_receipt_rows: Annotated[int, Meta(ge=1, le=4_000)] = 4_000
    plugin_receipt_bytes: Annotated[int, Meta(ge=MIB, le=4 * MIB)] = 4 * MIB
    receipt_rows: Annotated[int, Meta(ge=4_000, le=40_000)] = 40_000
    receipt_bytes: Annotated[int, Meta(ge=4 * MIB, le=40 * MIB)] = 40 * MIB

    event_rows: Annotated[int, Meta(ge=1, le=100_000_000)] = 100_000
    event_bytes: Annotated[int, Meta(ge=MIB, le=1024 * 1024 * MIB)] = 512 * MIB

    budget_bytes: Annotated[int, Meta(ge=2 * MIB, le=1024 * MIB)] = 1024 * MIB
    core_reserve_bytes: Annotated[int, Meta(ge=128 * MIB)] = 128 * MIB
    capacity_bytes: int = (1024 + 128) * MIB

    retention: Annotated[float, Meta(ge=DAY, le=90 * DAY)] = 30 * DAY
    task_retention: Annotated[float, Meta(ge=DAY, le=3650 * DAY)] = 90 * DAY
    occurrence_retention: Annotated[float, Meta(ge=DAY, le=3650 * DAY)] = 90 * DAY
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
