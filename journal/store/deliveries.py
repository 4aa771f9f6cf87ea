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

from hookrun.journal.store import lock_keys
from hookrun.journal.store.delivery_breakers import reset_breaker
from hookrun.journal.store.delivery_policy import DeliveryPolicy
from hookrun.journal.store.delivery_quotas import (
    EventRoom,
    exhausted_quota,
    trim_receipts,
)
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol.codes import Reason
from hookrun.protocol.deliveries import DeliveryHook
from hookrun.protocol.keys import tenant_of

# With `finished_at`, what turns an active row into a receipt.
# The number that `draw_outcome` drew last.
OUTCOME: Final = "(SELECT latest FROM delivery_outcomes)"
COMPACTED: Final = (
    "payload = NULL, next_attempt_at = NULL, lease = NULL, lease_expires_at = NULL,"
    f" outcome = {OUTCOME}"
)
FILE_PERMISSIONS: Final = ("fs.task.read", "fs.task.write", "ffmpeg")


class Recipient(Struct, frozen=True, kw_only=True):
    """A plugin as it stood when a delivery was made out to it."""

    key: str
    version: str
    digest: str
    generation: int
    required: frozenset[str]
    permissions: frozenset[str]


def delivery_id(
    occurrence_id: str, hook: DeliveryHook, recipient: Recipient, *, emitted: bool = False
) -> str:
    """The same whenever it is worked out, and it sorts as occurrences do.

    An application's event keeps it through an upgrade. Anything else is owed to one executable.
    """
    executable = () if emitted else (recipient.version, recipient.digest)
    parts = (occurrence_id, hook, recipient.key, *executable)
    position = occurrence_id.partition("-")[0]
    return f"{position}-{hashlib.sha256(chr(0).join(parts).encode()).hexdigest()[:16]}"


class NewDelivery(Struct, frozen=True, kw_only=True):
    id: str
    occurrence: int
    hook: DeliveryHook
    recipient: Recipient
    # What a post-hook or a command is given. An event is read from its occurrence.
    payload: bytes
    emitted: bool = False
    delay_ms: int = 0

    @property
    def stored_payload(self) -> bytes:
        return b"" if self.emitted else self.payload

    @property
    def kept_bytes(self) -> int:
        """What its occurrence keeps for it alone."""
        return len(self.payload) if self.emitted or self.hook == "command" else 0

    def exhausted_quota(
        self, db: Database, policy: DeliveryPolicy, *, replay: bool = False
    ) -> str | None:
        """The setting that it would exceed, if any."""
        if self.emitted:
            return EventRoom(db, policy, tenant_of(self.recipient.key)).take(self.kept_bytes)
        # A dead letter's arguments have been counted all along.
        kept = 0 if replay else self.kept_bytes
        return exhausted_quota(db, policy, self.recipient.key, len(self.payload), kept)

    def insert(self, db: Database, now_ms: int) -> None:
        recipient, due = self.recipient, now_ms + self.delay_ms
        db.execute(
            """INSERT INTO deliveries (
                   id, occurrence, tenant, hook, emitted, plugin_id, version, digest,
                   created_generation, required, permissions, status, delay_ms, admitted_at,
                   next_attempt_at, kept_bytes, payload, home)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'pending', ?, ?, ?, ?, ?, ?)""",
            [
                *(self.id, self.occurrence, tenant_of(recipient.key), self.hook, self.emitted),
                *(recipient.key, recipient.version, recipient.digest, recipient.generation),
                " ".join(sorted(recipient.required)),
                " ".join(sorted(recipient.permissions)),
                *(self.delay_ms, due, due, self.kept_bytes, self.stored_payload, self._home(db)),
            ],
        )

    def _home(self, db: Database) -> str:
        """A plugin that may read a task's file has to run where the task ended."""
        if self.emitted or self.recipient.permissions.isdisjoint(FILE_PERMISSIONS):
            return ""
        [(home,)] = db.execute("SELECT home FROM occurrences WHERE seq = ?", [self.occurrence])
        return str(home)


def draw_outcome(db: Database) -> None:
    """Drawn under the lock of a tenant's queue, so that its numbers are in commit order."""
    db.execute("UPDATE delivery_outcomes SET latest = latest + 1")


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
    draw_outcome(db)
    tenants = db.execute(
        f"""UPDATE deliveries SET status = 'dead_letter', reason = :reason, finished_at = :now,
            {COMPACTED} WHERE {matching} RETURNING tenant""",
        {**values, "reason": reason, "now": now_ms},
    ).fetchall()
    for (tenant,) in set(tenants):
        trim_receipts(db, policy, tenant)
    return len(tenants)


class RetireDeliveries(Struct, frozen=True):
    """End a plugin's unfinished deliveries, inside the write that changes its policy.

    With `keep`, the version and digest of an upgrade, an application's events go to that version.
    """

    key: str
    now_ms: int
    reason: Reason
    keep: tuple[str, str] | None = None
    policy: DeliveryPolicy = DeliveryPolicy()

    def locks(self) -> Locks:
        return [lock_keys.queue(self.key)]

    def apply(self, db: Database) -> int:
        version, digest = self.keep or ("", "")
        values = {"key": self.key, "version": version, "digest": digest}
        # Named status by status, so that each uses its index and no other tenant's row is read.
        others = """seq IN (
            SELECT seq FROM deliveries WHERE plugin_id = :key AND status = 'pending'
            UNION ALL SELECT seq FROM deliveries WHERE plugin_id = :key AND lease IS NOT NULL)
            AND (version, digest) != (:version, :digest)"""
        reset_breaker(db, self.key)
        if self.keep:
            moved = f"UPDATE deliveries SET version = :version, digest = :digest WHERE {others}"
            db.execute(f"{moved} AND emitted", values)
        return make_dead_letters(db, others, values, Reason(self.reason), self.now_ms, self.policy)
