"""How deliveries come to be: an event is stored, and made out to each of its recipients."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from hookrun.journal.store import lock_keys
from hookrun.journal.store.deliveries import (
    NewDelivery,
    Recipient,
    delivery_id,
    make_dead_letters,
)
from hookrun.journal.store.delivery_policy import DeliveryPolicy
from hookrun.journal.store.delivery_quotas import EventRoom
from hookrun.journal.store.delivery_reports import require_delivery
from hookrun.journal.store.delivery_tombstones import record_rejection
from hookrun.journal.store.occurrences import forget_unheard, insert_occurrence
from hookrun.journal.store.tenants import KeepTenant
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol.codes import PostCode, Reason
from hookrun.protocol.deliveries import OWN_KEY, Delivery, Emitted
from hookrun.protocol.dto import DeliveryEnvelope
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import DEFAULT_TENANT, hookctl, id_of


class NewEvent(Struct, frozen=True, kw_only=True):
    name: str
    tenant: str = DEFAULT_TENANT
    # What, beside its name, decides who hears of it.
    topic: str
    # What it is about, as the columns of its occurrence.
    subject: Mapping[str, Any]
    # Each delivery's payload is made from this. None if no plugin could be given it.
    body: bytes | None
    occurred_at: int
    delay_ms: int = 0

    @property
    def emitted(self) -> bool:
        return bool(self.subject["kind"] == "event")


class Admitted(Struct, frozen=True):
    occurrence: int
    occurrence_id: str
    delivery_ids: list[str]
    # By plugin id, the quota that had no room for its delivery.
    refused: dict[str, str]


class AdmitEvent(Struct, frozen=True, kw_only=True):
    """The occurrence, and for each recipient either a delivery or the record of its refusal."""

    event: NewEvent
    recipients: tuple[Recipient, ...]
    payload: Callable[[bytes, DeliveryEnvelope], bytes]
    now_ms: int
    policy: DeliveryPolicy

    def locks(self) -> Locks:
        return [lock_keys.queue(self.event.tenant)]

    def apply(self, db: Database) -> Admitted:
        event, now, policy = self.event, self.now_ms, self.policy
        name, body, at, emitted = event.name, event.body, event.occurred_at, event.emitted
        room = EventRoom(db, policy, event.tenant) if emitted and self.recipients else None
        seq, occurrence_id = insert_occurrence(
            db, tenant=event.tenant, occurred_at=at, body=body, **event.subject
        )
        admitted = Admitted(seq, occurrence_id, [], {})
        never: dict[str, Reason] = {}
        for recipient in self.recipients:
            id = delivery_id(occurrence_id, name, recipient, emitted=emitted)
            envelope = DeliveryEnvelope(id=id, occurrence_id=occurrence_id, occurred_at=at)
            delivery = NewDelivery(
                id=id,
                occurrence=seq,
                hook=name,
                recipient=recipient,
                payload=b"" if body is None else self.payload(body, envelope),
                emitted=emitted,
                delay_ms=event.delay_ms,
            )
            if body is None:
                never[id] = Reason.MALFORMED
            elif quota := (
                room.take(delivery.kept_bytes) if room else delivery.exhausted_quota(db, policy)
            ):
                admitted.refused[id_of(recipient.key)] = quota
                if not emitted:
                    record_rejection(db, recipient.key, name, occurrence_id, now)
                    continue
                never[id] = Reason.QUEUE_CAPACITY
            else:
                admitted.delivery_ids.append(id)
            delivery.insert(db, now)
        # Last, because trimming a receipt may take the occurrence with it.
        for id, reason in never.items():
            make_dead_letters(db, "id = :id", {"id": id}, reason, now, policy)
        return admitted


class EmitEvent(Struct, frozen=True):
    """An application's event. A key seen before changes nothing."""

    admission: AdmitEvent
    tenant: KeepTenant

    def locks(self) -> Locks:
        return self.admission.locks()

    def apply(self, db: Database) -> Emitted:
        event = self.admission.event
        key = event.subject["key"]
        if earlier := _emitted_under(db, event.tenant, event.name, key):
            return earlier
        admitted = self.admission.apply(db)
        keyed = key is not None and not key.startswith(OWN_KEY)
        if self.admission.recipients or keyed:
            self.tenant.apply(db)
        if not self.admission.recipients:
            forget_unheard(db, admitted.occurrence, keep_key=keyed)
        return Emitted(
            id=admitted.occurrence_id, deliveries=admitted.delivery_ids, full=[*admitted.refused]
        )


def _emitted_under(db: Database, tenant: str, name: str, key: str | None) -> Emitted | None:
    query = "SELECT seq, id FROM occurrences WHERE tenant = ? AND event = ? AND key = ?"
    if key is None or not (found := db.execute(query, [tenant, name, key]).fetchone()):
        return None
    rows = db.execute(
        "SELECT id, plugin_id, reason = ? FROM deliveries WHERE occurrence = ? ORDER BY seq",
        [Reason.QUEUE_CAPACITY, found[0]],
    ).fetchall()
    return Emitted(
        id=found[1],
        deliveries=[id for id, _, full in rows if not full],
        full=[id_of(plugin) for _, plugin, full in rows if full],
        repeated=True,
    )


def queue_is_full(quota: str, tenant: str = DEFAULT_TENANT) -> str:
    setting = quota if quota.startswith("pending") else f"delivery.{quota}"
    command = hookctl("deliveries list", tenant)
    return f"its queue is full ({setting}); {command} shows what is waiting"


def enqueued_under(db: Database, tenant: str, command_id: str, key: str | None) -> Delivery | None:
    found = db.execute(
        """SELECT d.id FROM occurrences AS o JOIN deliveries AS d ON d.occurrence = o.seq
           WHERE o.tenant = ? AND command_id = ? AND key = ? ORDER BY replayed_as IS NOT NULL""",
        [tenant, command_id, key],
    ).fetchone()
    return require_delivery(db, tenant, found[0]) if found else None


class EnqueueCommand(Struct, frozen=True):
    """A key seen before returns its delivery. A full queue refuses: the caller is there to hear."""

    admission: AdmitEvent
    key: str | None

    def locks(self) -> Locks:
        return self.admission.locks()

    def apply(self, db: Database) -> Delivery:
        event = self.admission.event
        if earlier := enqueued_under(db, event.tenant, event.topic, self.key):
            return earlier
        admitted = self.admission.apply(db)
        for plugin_id, quota in admitted.refused.items():
            raise HookError(
                PostCode.ADMISSION_REJECTED,
                f"nothing was queued: {queue_is_full(quota, event.tenant)}",
                plugin_id=plugin_id,
                details={"reason": str(Reason.QUEUE_CAPACITY), "quota": quota},
            )
        return require_delivery(db, event.tenant, admitted.delivery_ids[0])
