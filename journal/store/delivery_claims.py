"""Choosing whose deliveries run next, and leasing their rows."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Final

import msgspec
from msgspec import Struct

from hookrun.journal.store.clock_history import ClockHistory
from hookrun.journal.store.deliveries import make_dead_letters
from hookrun.journal.store.delivery_leases import RELEASE
from hookrun.journal.store.delivery_policy import JITTER, DeliveryPolicy, ms
from hookrun.journal.store.delivery_quotas import UNFINISHED
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import Reason
from hookrun.protocol.deliveries import DeliveryHook
from hookrun.protocol.keys import key_range, tenant_of
from hookrun.protocol.pacing import within_share

# Also the most deliveries to one plugin that a crash can repeat.
LEASE_ROWS: Final = 8
# Queues that one claim may find empty, so that it never holds up the writer for long.
_MISSES: Final = 256
# An event that the owner's application does not declare waits for an owner whose does.
_DELIVERABLE: Final = """plugin_id = :key AND status = 'pending'
    AND (NOT emitted OR hook IN (SELECT value FROM json_each(:events)))"""


class LeasedDelivery(Struct, frozen=True):
    """A claimed row, as stored: nothing in it has been validated."""

    seq: int
    id: str
    hook: DeliveryHook
    emitted: bool
    version: str
    digest: str
    required: str
    permissions: str
    attempts: int
    command_id: str | None
    payload: bytes
    # The plugin's metadata, as JSON, on the task that has the occurrence's task id now.
    metadata: str
    task_created_at: int | None


class DeliveryLease(Struct, frozen=True):
    token: str
    key: str
    # The latest of any plugin when it was taken. A later change may have ended its rows.
    generation: int
    deliveries: list[LeasedDelivery]


class Claimed(Struct, frozen=True):
    leases: list[DeliveryLease]
    # When to claim again, if nothing else happens before.
    next_due: int | None
    expired: int


class ClaimDue(Struct, frozen=True, kw_only=True):
    """Lease the due rows of up to `lanes` plugins, taking them in turn from behind `after`."""

    lanes: int
    after: str
    # Plugins whose lane is running, and plugins to leave alone until some time.
    busy: frozenset[str] = frozenset()
    resting: Mapping[str, int] = {}
    # The names of the application's events, as JSON.
    events: str = "[]"
    now_ms: int
    history: ClockHistory = ClockHistory()
    clock_went_back: bool = False
    policy: DeliveryPolicy

    def apply(self, db: Database) -> Claimed:
        now, policy = self.now_ms, self.policy
        # A running lane renews its lease by a clock that cannot jump.
        db.execute(
            f"""{RELEASE} WHERE lease IS NOT NULL AND lease_expires_at NOT BETWEEN ? AND ?
                AND plugin_id NOT IN (SELECT value FROM json_each(?))""",
            [now + 1, now + ms(policy.lease), msgspec.json.encode(self.busy).decode()],
        )
        too_old = {"oldest": self.history.shown(now, ms(policy.max_age))[0]}
        expired = make_dead_letters(
            db, "admitted_at < :oldest AND lease IS NULL", too_old, Reason.EXPIRED, now, policy
        )
        if self.clock_went_back:
            self._end_overlong_waits(db)
        leases, more = self._take_turns(db)
        (next_due,) = db.execute(
            "SELECT min(due) FROM delivery_queues WHERE due > ?", [now]
        ).fetchone()
        later = [now if more else next_due, self._next_expiry(db), *self.resting.values()]
        return Claimed(leases, min(filter(None, later), default=None), expired)

    def _take_turns(self, db: Database) -> tuple[list[DeliveryLease], bool]:
        """The leases, and whether a claim made at once could give more."""
        policy, room = self.policy, self.policy.claim_batch
        # No plugin takes a whole batch.
        share = max(1, min(LEASE_ROWS, room // 2))
        leases: list[DeliveryLease] = []
        held = Counter(map(tenant_of, self.busy))
        not_due: dict[str, int | None] = {}
        for key in self._queues(db):
            tenant, free = tenant_of(key), self.lanes - len(leases)
            if free <= 0 or not room or len(not_due) >= _MISSES:
                break
            fair = not tenant or within_share(held[tenant], free, policy.workers)
            if not fair or key in self.busy or key in self.resting:
                continue
            due, probing = self._due(db, key)
            if due is None or due > self.now_ms:
                not_due[key] = due
            else:
                leases.append(self._lease(db, key, 1 if probing else min(share, room)))
                room -= len(leases[-1].deliveries)
                held[tenant] += 1
        for key, due in not_due.items():
            if due is None:
                db.execute("DELETE FROM delivery_queues WHERE plugin_id = ?", [key])
            else:
                db.execute("UPDATE delivery_queues SET due = ? WHERE plugin_id = ?", [due, key])
        return leases, len(leases) < self.lanes and (not room or len(not_due) >= _MISSES)

    def _queues(self, db: Database) -> Iterator[str]:
        """The keys of the plugins that may have something due, a page at a time."""
        query = """SELECT plugin_id FROM delivery_queues WHERE plugin_id > ? AND plugin_id <= ?
                   AND +due <= ? ORDER BY plugin_id LIMIT 32"""
        for first, last in ((self.after, "\x7f"), ("", self.after)):
            behind = first
            while page := db.execute(query, [behind, last, self.now_ms]).fetchall():
                yield from (key for (key,) in page)
                (behind,) = page[-1]

    def _due(self, db: Database, key: str) -> tuple[int | None, bool]:
        """When the plugin can next be tried, if ever, and whether that probes an open breaker."""
        first, paused_until, leased_until = db.execute(
            f"""SELECT (SELECT next_attempt_at FROM deliveries WHERE {_DELIVERABLE}
                        ORDER BY next_attempt_at LIMIT 1),
                    (SELECT paused_until FROM delivery_breakers WHERE plugin_id = :key),
                    (SELECT min(lease_expires_at) FROM deliveries
                     WHERE plugin_id = :key AND lease IS NOT NULL)""",
            {"key": key, "events": self.events},
        ).fetchone()
        due = None if first is None else max(first, paused_until or 0)
        return leased_until or due, paused_until is not None

    def _end_overlong_waits(self, db: Database) -> None:
        """A wait that is longer than its maximum was stored by a clock that has been set back."""
        now, policy = self.now_ms, self.policy
        db.execute(
            """UPDATE deliveries SET next_attempt_at = :now + iif(attempts, 0, delay_ms),
                   admitted_at = min(admitted_at, :now + iif(attempts, 0, delay_ms))
               WHERE status = 'pending' AND plugin_id IN (SELECT plugin_id FROM delivery_queues)
               AND next_attempt_at > :now
               AND next_attempt_at > iif(attempts, :latest, :now + delay_ms)""",
            {"now": now, "latest": now + ms(policy.max_delay * max(JITTER))},
        )
        db.execute(
            "UPDATE delivery_breakers SET paused_until = ? WHERE paused_until > ?",
            [now, now + ms(policy.breaker_pause)],
        )

    def _next_expiry(self, db: Database) -> int | None:
        oldest = db.execute(
            """SELECT admitted_at FROM deliveries WHERE finished_at IS NULL AND lease IS NULL
               ORDER BY admitted_at LIMIT 1"""
        ).fetchone()
        if not oldest:
            return None
        left = ms(self.policy.max_age) - self.history.age(self.now_ms, oldest[0])
        return self.now_ms + max(0, left) + 1

    def _lease(self, db: Database, key: str, rows: int) -> DeliveryLease:
        deliveries = [
            LeasedDelivery(*row)
            for row in db.execute(
                f"""SELECT d.seq, d.id, hook, emitted, version, digest, required, permissions,
                        attempts, command_id, iif(emitted, coalesce(body, payload), payload),
                        coalesce(own.entries, '{{}}'),
                        (SELECT created_at FROM tasks WHERE tasks.id = own.task_id)
                    FROM deliveries AS d LEFT JOIN occurrences AS o ON o.seq = d.occurrence
                    LEFT JOIN task_metadata AS own
                        ON own.task_id = o.task_id AND own.plugin_id = d.plugin_id
                    WHERE d.{_DELIVERABLE} AND next_attempt_at <= :now
                    ORDER BY next_attempt_at, d.seq LIMIT :rows""",
                {"key": key, "events": self.events, "now": self.now_ms, "rows": rows},
            )
        ]
        token = os.urandom(8).hex()
        db.execute(
            f"""UPDATE deliveries SET status = 'delivering', lease = ?, lease_expires_at = ?
                WHERE seq IN ({", ".join("?" * len(deliveries))})""",
            [
                token,
                self.now_ms + ms(self.policy.lease),
                *(delivery.seq for delivery in deliveries),
            ],
        )
        (generation,) = db.execute("SELECT last FROM plugin_generation").fetchone()
        return DeliveryLease(token, key, generation, deliveries)


def due_queues(db: Database, tenant: str, now_ms: int) -> set[str]:
    query = "SELECT plugin_id FROM delivery_queues WHERE plugin_id BETWEEN ? AND ? AND +due <= ?"
    return {key for (key,) in db.execute(query, [*key_range(tenant), now_ms])}


class ReclaimLeases(Struct, frozen=True):
    """Holding the home's lock proves that whoever took these leases is gone."""

    def apply(self, db: Database) -> int:
        # The last owner dropped the queues that held only events it did not know.
        db.execute(
            f"""INSERT OR IGNORE INTO delivery_queues
                SELECT plugin_id, 0 FROM delivery_ledger WHERE {UNFINISHED} AND row_count > 0"""
        )
        db.execute(
            """UPDATE delivery_queues SET due = 0 WHERE due > (
                   SELECT min(next_attempt_at) FROM deliveries
                   WHERE plugin_id = delivery_queues.plugin_id AND status = 'pending')"""
        )
        return db.execute(f"{RELEASE} WHERE lease IS NOT NULL").rowcount
