"""Choosing whose deliveries run next, and leasing their rows."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any, Final

import msgspec
from msgspec import Struct

from hookrun.journal.drivers.interface import Rows
from hookrun.journal.store import lock_keys
from hookrun.journal.store.asking import ask_ahead
from hookrun.journal.store.clock_history import TOLERANCE_MS, ClockHistory
from hookrun.journal.store.deliveries import make_dead_letters
from hookrun.journal.store.delivery_leases import RELEASE
from hookrun.journal.store.delivery_policy import JITTER, MINUTE, DeliveryPolicy, ms
from hookrun.journal.store.delivery_quotas import UNFINISHED
from hookrun.journal.store.revisions import REVISION
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol.codes import Reason
from hookrun.protocol.deliveries import DeliveryHook
from hookrun.protocol.keys import key_range, tenant_of
from hookrun.protocol.pacing import within_share

# Queues that one claim may find empty, so that it never holds up the writer for long.
_MISSES: Final = 256
# Tenants whose old rows one claim may expire.
_EXPIRING: Final = 64
# When a cluster looks again at rows that suit no live node. One may be joining at that moment.
_LOOK_AGAIN_MS: Final = ms(5 * MINUTE)
# An event that this node's application does not declare waits for a node whose does.
_PENDING: Final = "d.plugin_id = :key AND status = 'pending'"
_SUITS: Final = """d.home IN ('', {home})
    AND (NOT emitted OR hook IN (SELECT atom FROM json_each({events})))""".format
_DELIVERABLE: Final = f"{_PENDING} AND {_SUITS(home=':node', events=':events')}"
_DUE: Final = f"""SELECT
    (SELECT next_attempt_at FROM deliveries AS d WHERE {_DELIVERABLE}
     ORDER BY next_attempt_at LIMIT 1),
    (SELECT paused_until FROM delivery_breakers WHERE plugin_id = :key),
    (SELECT min(lease_expires_at) FROM deliveries
     WHERE plugin_id = :key AND lease IS NOT NULL AND node = :node),
    EXISTS (SELECT 1 FROM deliveries WHERE plugin_id = :key AND lease IS NOT NULL AND node != :node)
"""
_DUE_ELSEWHERE: Final = f"""SELECT min((
    SELECT next_attempt_at FROM deliveries AS d
    WHERE {_PENDING} AND {_SUITS(home="other.id", events="other.events")}
    ORDER BY next_attempt_at LIMIT 1)),
    (SELECT max(min(next_attempt_at), :now + {_LOOK_AGAIN_MS}) FROM deliveries AS d
     WHERE {_PENDING})
    FROM live_nodes AS other WHERE other.id != :node"""
_LEASE: Final = f"""
    SELECT d.seq, d.id, hook, emitted, version, digest, required, permissions, attempts,
        command_id, iif(emitted, coalesce(body, payload), payload), coalesce(own.entries, '{{}}'),
        (SELECT created_at FROM tasks WHERE tasks.id = own.task_id)
    FROM deliveries AS d LEFT JOIN occurrences AS o ON o.seq = d.occurrence
    LEFT JOIN task_metadata AS own ON own.task_id = o.task_id AND own.plugin_id = d.plugin_id
    WHERE {_DELIVERABLE} AND next_attempt_at <= :now ORDER BY next_attempt_at, d.seq LIMIT :rows"""
_PAGE: Final = 32
_QUEUES: Final = f"""
    SELECT plugin_id FROM delivery_queues AS queue
    WHERE plugin_id > ? AND plugin_id <= ? AND +due <= ? AND NOT EXISTS (
        SELECT 1 FROM deliveries
        WHERE plugin_id = queue.plugin_id AND lease IS NOT NULL AND node != ?)
    ORDER BY plugin_id LIMIT {_PAGE}"""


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
    # Its tenant's, when it was taken. A node that has seen less cannot judge these rows.
    revision: int = 0


class Claimed(Struct, frozen=True):
    leases: list[DeliveryLease]
    # When to claim again, if nothing else happens before.
    next_due: int | None
    expired: int
    # Tenants that have something due, and whose queues another node had locked.
    contended: frozenset[str] = frozenset()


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
    # Tenants whose locks to wait for. Any other's is taken only if it is free.
    contended: frozenset[str] = frozenset()
    policy: DeliveryPolicy

    def locks(self) -> Locks:
        return map(lock_keys.queue, self.contended)

    def apply(self, db: Database) -> Claimed:
        now, policy = self.now_ms, self.policy
        # A running lane renews its lease by a clock that cannot jump. Another node's lease is
        # judged by no clock of ours: it ends when that node does.
        db.execute(
            f"""{RELEASE} WHERE lease IS NOT NULL AND lease_expires_at NOT BETWEEN ? AND ?
                AND node = ? AND plugin_id NOT IN (SELECT atom FROM json_each(?))""",
            [now + 1, now + ms(policy.lease), db.node, msgspec.json.encode(self.busy).decode()],
        )
        if self.clock_went_back:
            self._end_overlong_waits(db)
        queues = self._queues(db)
        expired, overdue = self._expire(db)
        contended: set[str] = set()
        leases, more = self._take_turns(db, queues, contended)
        next_due = db.execute("SELECT min(due) FROM delivery_queues WHERE due > ?", [now])
        later = [self._next_expiry(db), next_due.fetchone()[0], *self.resting.values()]
        due = now if more or overdue or contended else min(filter(None, later), default=None)
        return Claimed(leases, due, expired, frozenset(contended))

    def _expire(self, db: Database) -> tuple[int, bool]:
        """How many rows have grown too old, and whether there may be more."""
        now, policy = self.now_ms, self.policy
        too_old = "admitted_at < :oldest AND lease IS NULL"
        values: dict[str, object] = {"oldest": self.history.shown(now, ms(policy.max_age))[0]}
        found = db.execute(
            f"""SELECT DISTINCT tenant || '' FROM deliveries
                WHERE finished_at IS NULL AND {too_old} LIMIT {_EXPIRING}""",
            values,
        ).fetchall()
        if not found:
            return 0, False
        locked = {tenant: db.try_lock(lock_keys.queue(tenant)) for (tenant,) in found}
        values["tenants"] = json.dumps([tenant for tenant in locked if locked[tenant]])
        where = f"{too_old} AND tenant || '' IN (SELECT atom FROM json_each(:tenants))"
        expired = make_dead_letters(db, where, values, Reason.EXPIRED, now, policy)
        return expired, expired > 0 and len(found) == _EXPIRING

    def _take_turns(
        self, db: Database, queues: Iterator[str], contended: set[str]
    ) -> tuple[list[DeliveryLease], bool]:
        """The leases, and whether a claim made at once could give more."""
        policy, room, now = self.policy, self.policy.claim_batch, self.now_ms
        # No plugin takes a whole batch.
        share = max(1, min(policy.lease_rows, room // 2))
        leases: list[DeliveryLease] = []
        held = Counter(map(tenant_of, self.busy))
        not_due: dict[str, int | None] = {}
        for key in queues:
            tenant, free = tenant_of(key), self.lanes - len(leases)
            if free <= 0 or not room or len(not_due) >= _MISSES:
                break
            fair = not tenant or within_share(held[tenant], free, policy.workers)
            if not fair or key in self.busy or key in self.resting:
                continue
            locked = db.try_lock(lock_keys.queue(tenant))
            values = {"key": key, "node": db.node, "events": self.events, "now": now}
            state = db.execute(_DUE, values)
            rows = ask_ahead(db, _LEASE, {**values, "rows": min(share, room)})
            seen = ask_ahead(db, f"SELECT last, {REVISION} FROM plugin_generation", [tenant])
            [(first, paused_until, leased_until, taken)] = state
            due = leased_until or _not_before(first, paused_until)
            if taken:
                continue
            if due is not None and due <= now:
                if locked:
                    # A breaker that has paused is probed with one.
                    chosen = rows().fetchall()[: None if paused_until is None else 1]
                    leases.append(self._lease(db, key, chosen, *seen().fetchone()))
                    room -= len(leases[-1].deliveries)
                    held[tenant] += 1
                else:
                    contended.add(tenant)
            elif locked:
                elsewhere = db.execute(_DUE_ELSEWHERE, values).fetchone() if db.shared else ()
                times = due, *(_not_before(each, paused_until) for each in elsewhere)
                due = min((each for each in times if each is not None), default=None)
                if due is None or due > now:
                    not_due[key] = due
        for key, due in not_due.items():
            if due is None:
                db.execute("DELETE FROM delivery_queues WHERE plugin_id = ?", [key])
            else:
                db.execute("UPDATE delivery_queues SET due = ? WHERE plugin_id = ?", [due, key])
        return leases, len(leases) < self.lanes and (not room or len(not_due) >= _MISSES)

    def _queues(self, db: Database) -> Iterator[str]:
        """The keys of the plugins that may have something due, a page at a time."""

        def ask(behind: str, last: str) -> Callable[[], Rows]:
            return ask_ahead(db, _QUEUES, [behind, last, self.now_ms, db.node])

        def keys(asked: Callable[[], Rows], last: str) -> Iterator[str]:
            while page := asked().fetchall():
                yield from (key for (key,) in page)
                if len(page) < _PAGE:
                    return
                asked = ask(page[-1][0], last)

        ranges = [(self.after, "\x7f"), ("", self.after)] if self.lanes > 0 else []
        return chain(*(keys(ask(first, last), last) for first, last in ranges if first < last))

    def _end_overlong_waits(self, db: Database) -> None:
        """A wait that is longer than its maximum was stored by a clock that has been set back."""
        now, policy = self.now_ms, self.policy
        # Other nodes have gone on storing later times since this one read its clock.
        ahead = now + (TOLERANCE_MS if db.shared else 0)
        db.execute(
            """UPDATE deliveries SET next_attempt_at = :now + iif(attempts > 0, 0, delay_ms),
                   admitted_at = min(admitted_at, :now + iif(attempts > 0, 0, delay_ms))
               WHERE status = 'pending' AND plugin_id IN (SELECT plugin_id FROM delivery_queues)
               AND next_attempt_at > :ahead
               AND next_attempt_at > iif(attempts > 0, :latest, :ahead + delay_ms)""",
            {"now": now, "ahead": ahead, "latest": ahead + ms(policy.max_delay * max(JITTER))},
        )
        db.execute(
            "UPDATE delivery_breakers SET paused_until = ? WHERE paused_until > ?",
            [now, ahead + ms(policy.breaker_pause)],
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

    def _lease(
        self, db: Database, key: str, rows: list[Any], generation: int, revision: int
    ) -> DeliveryLease:
        deliveries = [LeasedDelivery(*row) for row in rows]
        token = os.urandom(8).hex()
        db.execute(
            f"""UPDATE deliveries SET status = 'delivering', lease = ?, lease_expires_at = ?,
                    node = ? WHERE seq IN ({", ".join("?" * len(deliveries))})""",
            [
                *(token, self.now_ms + ms(self.policy.lease), db.node),
                *(delivery.seq for delivery in deliveries),
            ],
        )
        return DeliveryLease(token, key, generation, deliveries, revision)


def _not_before(due: int | None, paused_until: int | None) -> int | None:
    return None if due is None else max(due, paused_until or 0)


def due_queues(db: Database, tenant: str, now_ms: int) -> set[str]:
    query = "SELECT plugin_id FROM delivery_queues WHERE plugin_id BETWEEN ? AND ? AND +due <= ?"
    return {key for (key,) in db.execute(query, [*key_range(tenant), now_ms])}


def leased_elsewhere(db: Database, tenant: str) -> bool:
    """Whether another node is delivering for the tenant. The default one stands for all."""
    query = """SELECT 1 FROM deliveries WHERE lease IS NOT NULL AND node != :node
               AND :tenant IN ('', tenant) LIMIT 1"""
    return db.shared and bool(db.execute(query, {"node": db.node, "tenant": tenant}).fetchone())


def list_every_queue(db: Database) -> None:
    """A home that is alone drops the queues of events that its application does not declare."""
    db.execute(
        f"""INSERT INTO delivery_queues SELECT plugin_id, 0 FROM delivery_ledger
            WHERE {UNFINISHED} AND row_count > 0 ON CONFLICT DO NOTHING"""
    )


class RestoreQueues(Struct, frozen=True):
    """While this home was away, others passed over the rows that only it can deliver."""

    def locks(self) -> Locks:
        return ()

    def apply(self, db: Database) -> None:
        if not db.shared:
            list_every_queue(db)
        db.execute(
            """UPDATE delivery_queues SET due = 0 WHERE due > (
                   SELECT min(next_attempt_at) FROM deliveries
                   WHERE plugin_id = delivery_queues.plugin_id AND status = 'pending')"""
        )


class ReclaimLeases(Struct, frozen=True):
    """Holding the home's lock proves that whoever took leases in its name is gone."""

    def locks(self) -> Locks:
        return ()

    def apply(self, db: Database) -> int:
        RestoreQueues().apply(db)
        return db.execute(f"{RELEASE} WHERE lease IS NOT NULL AND node = ?", [db.node]).rowcount
