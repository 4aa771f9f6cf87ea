"""Occurrences and deliveries, as the public API returns them."""

from typing import Any, Literal

from hookrun.protocol.codes import PostCode, Reason
from hookrun.protocol.dto import PostHook
from hookrun.protocol.records import Record
from hookrun.protocol.tasks import Notice, TaskError

# The name of an event, or "command".
DeliveryHook = str
DeliveryStatus = Literal["pending", "delivering", "delivered", "dead_letter"]


class Occurrence(Record, frozen=True, kw_only=True):
    """A task ended. Ids sort in commit order, and work as `after=` even once pruned."""

    id: str
    task_id: str
    status: Literal["completed", "error"]
    file_path: str | None
    error: TaskError | None
    occurred_at: int


class Delivery(Record, frozen=True, kw_only=True):
    """One event, post-hook call or queued command, owed to one plugin."""

    id: str
    plugin_id: str
    plugin_version: str
    hook: DeliveryHook
    status: DeliveryStatus
    attempts: int
    # A post-hook has these two, an event the second and perhaps a key,
    task_id: str | None
    occurrence_id: str | None
    # and a queued command these.
    command_id: str | None
    key: str | None
    category: PostCode | None
    reason: Reason | None
    last_error: Notice | None
    created_at: int
    next_attempt_at: int | None
    finished_at: int | None
    # The delivery that took this dead letter to a newer version of the plugin.
    replayed_as: str | None
    # The application's event, while this is a dead letter.
    payload: Any = None


# What `emit` begins a key with when it makes one up, in order to repeat itself safely.
OWN_KEY = "hookrun-emit-"


class Emitted(Record, frozen=True, kw_only=True):
    """An event that is on disk, with a delivery for each subscriber.

    One that was written on the application's `connection` has no id or deliveries yet.
    """

    id: str
    deliveries: list[str]
    # The plugins for which the queue had no room. Each has a dead letter, which can be replayed.
    full: list[str]
    # Its key had been used before, so nothing was stored, and this describes the earlier event.
    repeated: bool = False


class Drained(Record, frozen=True, kw_only=True):
    """What the attempts made during a drain came to, and how many deliveries wait for a retry."""

    delivered: int
    failed: int
    dead_letters: int
    remaining: int
    next_attempt_at: int | None


class SkippedReplay(Record, frozen=True, kw_only=True):
    """Dead letters of one plugin that stay dead, all for the same cause."""

    plugin_id: str
    reason: Reason
    message: str
    ids: list[str]


class Replayed(Record, frozen=True, kw_only=True):
    # The deliveries that are now pending.
    ids: list[str]
    skipped: list[SkippedReplay]


class Rejection(Record, frozen=True, kw_only=True):
    """Post-hook calls that a full queue refused. They were never made, and never will be.

    Old days merge into a roll-up with no `day` or `hook`, and old plugins into one with no
    `plugin_id` either.
    """

    plugin_id: str | None
    hook: PostHook | None
    reason: Reason
    day: str | None
    count: int
    first_occurrence_id: str
    last_occurrence_id: str
    first_at: int
    last_at: int


class DeliveryCounts(Record, frozen=True, kw_only=True):
    pending: int = 0
    delivering: int = 0
    # Pending after at least one attempt.
    retrying: int = 0
    # Those that can still be listed and replayed.
    dead_letters: int = 0
    # These four cover the home's whole life, pruned receipts included.
    delivered: int = 0
    dead_lettered: int = 0
    rejected: int = 0
    attempts: int = 0
    active_bytes: int = 0


class PluginDeliveries(DeliveryCounts, frozen=True, kw_only=True):
    plugin_id: str
    # When its open breaker allows the next probe.
    paused_until: int | None = None


class DeliverySummary(DeliveryCounts, frozen=True, kw_only=True):
    oldest_pending_at: int | None = None
    next_attempt_at: int | None = None
    plugins: list[PluginDeliveries] = []
    # What an operator should know, each with what to do about it.
    warnings: list[Notice] = []
