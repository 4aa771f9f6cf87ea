"""How deliveries come to be: an event is stored, and made out to each of its recipients."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from hookrun.journal.store.deliveries import (
    Recipient,
    delivery_id,
    insert_delivery,
    kept_bytes,
    make_dead_letters,
)
from hookrun.journal.store.delivery_policy import DeliveryPolicy
from hookrun.journal.store.delivery_quotas import exhausted_quota
from hookrun.journal.store.delivery_reports import require_delivery
from hookrun.journal.store.delivery_tombstones import record_rejection
from hookrun.journal.store.occurrences import insert_occurrence
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import PostCode, Reason
from hookrun.protocol.deliveries import Delivery
from hookrun.protocol.dto import DeliveryEnvelope
from hookrun.protocol.errors import HookError


class Event(Struct, frozen=True, kw_only=True):
    name: str
    # What, beside its name, decides who hears of it.
    topic: str
    # What it is about, as the columns of its occurrence.
    subject: Mapping[str, Any]
    # Each delivery's payload is made from this. None if no plugin could be given it.
    body: bytes | None
    occurred_at: int


class Admitted(Struct, frozen=True):
    occurrence_id: str
    delivery_ids: list[str]
    # By plugin, the quota that had no room for its delivery.
    refused: dict[str, str]


class AdmitEvent(Struct, frozen=True, kw_only=True):
    """The occurrence, and for each recipient either a delivery or the record of its refusal."""

    event: Event
    recipients: tuple[Recipient, ...]
    payload: Callable[[bytes, DeliveryEnvelope], bytes]
    now_ms: int
    policy: DeliveryPolicy

    def apply(self, db: Database) -> Admitted:
        event, now, policy = self.event, self.now_ms, self.policy
        name, body, at = event.name, event.body, event.occurred_at
        seq, occurrence_id = insert_occurrence(db, occurred_at=at, body=body, **event.subject)
        admitted = Admitted(occurrence_id, [], {})
        for recipient in self.recipients:
            plugin_id, id = recipient.plugin_id, delivery_id(occurrence_id, name, recipient)
            if body is None:
                insert_delivery(db, id, seq, name, recipient, b"", now)
                make_dead_letters(db, "id = :id", {"id": id}, Reason.MALFORMED, now, policy)
                continue
            envelope = DeliveryEnvelope(id=id, occurrence_id=occurrence_id, occurred_at=at)
            payload = self.payload(body, envelope)
            kept = kept_bytes(name, payload)
            if quota := exhausted_quota(db, policy, plugin_id, len(payload), kept_bytes=kept):
                record_rejection(db, plugin_id, name, occurrence_id, now)
                admitted.refused[plugin_id] = quota
            else:
                insert_delivery(db, id, seq, name, recipient, payload, now)
                admitted.delivery_ids.append(id)
        return admitted


def queue_is_full(quota: str) -> str:
    return f"its queue is full (delivery.{quota}); `hookctl deliveries list` shows what is waiting"


def enqueued_under(db: Database, command_id: str, key: str | None) -> Delivery | None:
    found = db.execute(
        """SELECT d.id FROM occurrences AS o JOIN deliveries AS d ON d.occurrence = o.seq
           WHERE command_id = ? AND key = ? ORDER BY replayed_as IS NOT NULL""",
        [command_id, key],
    ).fetchone()
    return require_delivery(db, found[0]) if found else None


class EnqueueCommand(Struct, frozen=True):
    """A key seen before returns its delivery. A full queue refuses: the caller is there to hear."""

    admission: AdmitEvent
    key: str | None

    def apply(self, db: Database) -> Delivery:
        if earlier := enqueued_under(db, self.admission.event.topic, self.key):
            return earlier
        admitted = self.admission.apply(db)
        for plugin_id, quota in admitted.refused.items():
            raise HookError(
                PostCode.ADMISSION_REJECTED,
                f"nothing was queued: {queue_is_full(quota)}",
                plugin_id=plugin_id,
                details={"reason": str(Reason.QUEUE_CAPACITY), "quota": quota},
            )
        return require_delivery(db, admitted.delivery_ids[0])
