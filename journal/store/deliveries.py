"""Delivery rows: how one begins, and how one ends.

    pending -> delivering -> delivered
       ^           |
       +-----------+-------> dead_letter -> pending again, by replay

Each move is one guarded statement, and the table's CHECKs refuse a half-made one.
"""

import hashlib
from collections.abc import Mapping
from typing import Any, Final

from msgspec import Struct

from hookrun.journal.store.delivery_breakers import reset_breaker
from hookrun.journal.store.delivery_policy import DeliveryPolicy
from hookrun.journal.store.delivery_quotas import trim_receipts
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import Reason
from hookrun.protocol.deliveries import DeliveryHook

# With `finished_at`, what turns an active row into a receipt.
COMPACTED: Final = (
    "payload = NULL, next_attempt_at = NULL, lease = NULL, lease_expires_at = NULL,"
    " outcome = :outcome"
)


class Recipient(Struct, frozen=True, kw_only=True):
    """A plugin as it stood when a delivery was made out to it."""

    plugin_id: str
    version: str
    digest: str
    generation: int
    required: frozenset[str]
    permissions: frozenset[str]


def delivery_id(occurrence_id: str, hook: DeliveryHook, recipient: Recipient) -> str:
    """The same for the same executable, whenever it is worked out. It sorts as occurrences do."""
    parts = (occurrence_id, hook, recipient.plugin_id, recipient.version, recipient.digest)
    position = occurrence_id.partition("-")[0]
    return f"{position}-{hashlib.sha256(chr(0).join(parts).encode()).hexdigest()[:16]}"


def insert_delivery(
    db: Database,
    id: str,
    occurrence: int,
    hook: DeliveryHook,
    recipient: Recipient,
    payload: bytes,
    now_ms: int,
) -> None:
    db.execute(
        """INSERT INTO deliveries (
               id, occurrence, hook, plugin_id, version, digest, created_generation, required,
               permissions, status, admitted_at, next_attempt_at, kept_bytes, payload)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 'pending', ?, ?, ?, ?)""",
        [
            id,
            occurrence,
            hook,
            recipient.plugin_id,
            recipient.version,
            recipient.digest,
            recipient.generation,
            " ".join(sorted(recipient.required)),
            " ".join(sorted(recipient.permissions)),
            now_ms,
            now_ms,
            kept_bytes(hook, payload),
            payload,
        ],
    )


def kept_bytes(hook: DeliveryHook, payload: bytes) -> int:
    """A command's arguments are also kept for replay, and count toward the hard cap."""
    return len(payload) if hook == "command" else 0


def next_outcome(db: Database) -> int:
    [(number,)] = db.execute("UPDATE delivery_outcomes SET latest = latest + 1 RETURNING latest")
    return int(number)


def make_dead_letters(
    db: Database,
    where: str,
    values: Mapping[str, Any],
    reason: Reason,
    now_ms: int,
    policy: DeliveryPolicy,
) -> int:
    """Make dead letters of the active rows that match, even those being attempted."""
    matching = f"finished_at IS NULL AND {where}"
    if not db.execute(f"SELECT 1 FROM deliveries WHERE {matching}", dict(values)).fetchone():
        return 0
    ended: int = db.execute(
        f"""UPDATE deliveries SET status = 'dead_letter', reason = :reason, finished_at = :now,
            {COMPACTED} WHERE {matching}""",
        {**values, "reason": reason, "now": now_ms, "outcome": next_outcome(db)},
    ).rowcount
    trim_receipts(db, policy)
    return ended


class RetireDeliveries(Struct, frozen=True):
    """End a plugin's unfinished deliveries, inside the write that changes its policy.

    Those made out to the executable `keep`, a version and a digest, are spared.
    """

    plugin_id: str
    now_ms: int
    reason: Reason
    keep: tuple[str, str] | None = None
    policy: DeliveryPolicy = DeliveryPolicy()

    def apply(self, db: Database) -> int:
        version, digest = self.keep or (None, None)
        reset_breaker(db, self.plugin_id)
        return make_dead_letters(
            db,
            "plugin_id = :plugin AND (version, digest) IS NOT (:version, :digest)",
            {"plugin": self.plugin_id, "version": version, "digest": digest},
            Reason(self.reason),
            self.now_ms,
            self.policy,
        )
