"""The ledger of rows and bytes, and the pruning that keeps receipts within their share.

Triggers charge the ledger, so no statement can forget to.
"""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, Final, NamedTuple

from msgspec import Struct

from hookrun.journal.drivers.interface import Rows
from hookrun.journal.store import lock_keys
from hookrun.journal.store.asking import ask_ahead
from hookrun.journal.store.clock_history import Period
from hookrun.journal.store.delivery_policy import DeliveryPolicy
from hookrun.journal.store.tenants import ask_limits, tenant_limits
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol.keys import DEFAULT_TENANT, key_range, tenant_of
from hookrun.protocol.limits import MIB
from hookrun.protocol.tenants import Limits

ROW_CHARGE: Final = 512
_TOTALS_ROWS: Final = 8192
UNFINISHED: Final = "pool IN ('active', 'events')"
_FINISHED: Final = "pool IN ('receipts', 'event_receipts', 'dead_events')"
# A command's arguments count toward the hard cap instead.
_CHARGE: Final = "bytes + iif(pool = 'dead_events', kept_bytes, 0)"
_CHOSEN: Final = "seq IN (SELECT CAST(atom AS BIGINT) FROM json_each(?))"


class _Room(NamedTuple):
    """What a pool of receipts may hold: for each plugin, and for the whole tenant."""

    own_rows: int
    own_bytes: int
    rows: int
    bytes: int


def exhausted_quota(
    db: Database, policy: DeliveryPolicy, key: str, payload_bytes: int, kept_bytes: int = 0
) -> str | None:
    """The setting that one more post-hook or queued command would exceed, if any."""
    tenant = tenant_of(key)
    own_rows, own_bytes, rows, size, everything = db.execute(
        """SELECT total(row_count) FILTER (WHERE pool = 'active' AND plugin_id = :key),
                  total(bytes) FILTER (WHERE pool = 'active' AND plugin_id = :key),
                  total(row_count) FILTER (WHERE pool = 'active'),
                  total(bytes) FILTER (WHERE pool = 'active'), total(bytes + kept_bytes)
           FROM delivery_ledger WHERE tenant = :tenant AND pool IN ('active', 'receipts')""",
        {"key": key, "tenant": tenant},
    ).fetchone()
    charge = ROW_CHARGE + payload_bytes
    cap = "budget_bytes" if policy.hard_cap == policy.budget_bytes else "capacity_bytes"
    pending = tenant_limits(db, tenant).pending if tenant else None
    quotas = (
        ("pending", rows + 1, math.inf if pending is None else pending),
        ("plugin_active_rows", own_rows + 1, policy.plugin_active_rows),
        ("plugin_active_bytes", own_bytes + charge, policy.plugin_active_bytes),
        ("active_rows", rows + 1, policy.active_rows),
        ("active_bytes", size + charge, policy.active_bytes),
        (cap, everything + charge + kept_bytes, policy.hard_cap),
    )
    return next((name for name, wanted, limit in quotas if wanted > limit), None)


class EventRoom:
    """What a tenant's queue has left for the application's events. It is read once."""

    def __init__(self, db: Database, policy: DeliveryPolicy, tenant: str) -> None:
        self._policy = policy
        self._limits = ask_limits(db, tenant)
        self._used = ask_ahead(
            db,
            """SELECT total(row_count), total(bytes + kept_bytes) FROM delivery_ledger
               WHERE tenant = ? AND pool = 'events'""",
            [tenant],
        )
        self._left: tuple[int, int] | None = None

    def take(self, size: int) -> str | None:
        """Count one more delivery, before it is inserted. Returns any limit that it exceeds."""
        if self._left is None:
            most_rows, most_bytes = _event_quota(self._policy, self._limits())
            [(rows, held)] = self._used()
            self._left = most_rows - rows, most_bytes - held
        rows, room = self._left = self._left[0] - 1, self._left[1] - ROW_CHARGE - size
        return "pending" if rows < 0 else "pending_mb" if room < 0 else None


def _event_quota(policy: DeliveryPolicy, limits: Limits) -> tuple[int, int]:
    return (
        policy.event_rows if limits.pending is None else limits.pending,
        policy.event_bytes if limits.pending_mb is None else limits.pending_mb * MIB,
    )


def ask_receipts(db: Database, tenant: str) -> Callable[[], Rows]:
    return ask_ahead(
        db,
        f"""SELECT pool, plugin_id, row_count, {_CHARGE} FROM delivery_ledger
            WHERE tenant = ? AND {_FINISHED} ORDER BY pool""",
        [tenant],
    )


def trim_receipts(
    db: Database, policy: DeliveryPolicy, tenant: str, asked: Callable[[], Rows] | None = None
) -> None:
    """Roll up the oldest receipts until every quota holds. Active rows are never touched."""
    ledger = asked or ask_receipts(db, tenant)
    while excess := _excess(db, policy, tenant, ledger().fetchall()):
        pool, keys, rows, size = excess
        # The oldest of all are among the oldest of each, which the index has in order.
        wanted = max(rows, -(-size // ROW_CHARGE))
        oldest = sorted(row for key in keys for row in _oldest(db, pool, key, wanted))
        doomed = []
        for _, seq, charge in oldest:
            if rows <= 0 and size <= 0:
                break
            doomed.append(seq)
            rows, size = rows - 1, size - charge
        if doomed:
            roll_up(db, doomed)
        else:
            _rebuild_ledger(db, tenant)
        ledger = ask_receipts(db, tenant)


def _room(db: Database, policy: DeliveryPolicy, tenant: str, pool: str) -> _Room:
    if pool != "dead_events":
        own = policy.plugin_receipt_rows, policy.plugin_receipt_bytes
        return _Room(*own, policy.receipt_rows, policy.receipt_bytes)
    # They can be replayed, so a tenant whose queue is kept short still has room for them.
    rows, size = _event_quota(policy, tenant_limits(db, tenant))
    room = max(rows, policy.event_rows), max(size, policy.event_bytes)
    return _Room(*room, *room)


def _excess(
    db: Database, policy: DeliveryPolicy, tenant: str, ledger: list[Any]
) -> tuple[str, list[str], int, int] | None:
    """A pool that is over a quota, whose receipts those are, and by how many rows and bytes."""
    for pool, group in groupby(ledger, itemgetter(0)):
        room, used = _room(db, policy, tenant, pool), list(group)
        for _, key, rows, size in used:
            if rows > room.own_rows or size > room.own_bytes:
                return pool, [key], rows - room.own_rows, size - room.own_bytes
        rows = sum(row[2] for row in used) - room.rows
        size = sum(row[3] for row in used) - room.bytes
        if rows > 0 or size > 0:
            return pool, [row[1] for row in used], rows, size
    return None


def _oldest(db: Database, pool: str, key: str, limit: int) -> Iterable[tuple[int, int, int]]:
    return db.execute(
        f"""SELECT finished_at, seq, {_CHARGE} FROM deliveries
            WHERE plugin_id = ? AND pool = ? AND finished_at IS NOT NULL
            ORDER BY finished_at, seq LIMIT ?""",
        [key, pool, limit],
    ).fetchall()


def roll_up(db: Database, receipts: Sequence[int]) -> None:
    chosen = [json.dumps(receipts)]
    counted = db.execute(
        f"""SELECT plugin_id || '', count(*) - count(reason), count(reason), sum(attempts)
            FROM deliveries WHERE {_CHOSEN} GROUP BY 1""",
        chosen,
    ).fetchall()
    for key, *counts in counted:
        add_to_totals(db, key, *counts)
    db.execute(f"DELETE FROM deliveries WHERE {_CHOSEN}", chosen)


def add_to_totals(
    db: Database, key: str, delivered: int, dead_lettered: int, attempts: int
) -> None:
    """A tenant's bare prefix stands for all of its plugins that found the table full."""
    tenant = tenant_of(key)
    db.execute(
        """INSERT INTO delivery_totals AS sums VALUES (iif(
               EXISTS (SELECT 1 FROM delivery_totals WHERE plugin_id = ?)
               OR (SELECT count(*) FROM delivery_totals WHERE plugin_id BETWEEN ? AND ?) < ?,
               ?, ?), ?, ?, ?)
           ON CONFLICT (plugin_id) DO UPDATE SET delivered = sums.delivered + excluded.delivered,
               dead_lettered = sums.dead_lettered + excluded.dead_lettered,
               attempts = sums.attempts + excluded.attempts""",
        [key, *key_range(tenant), _TOTALS_ROWS, key, tenant, delivered, dead_lettered, attempts],
    )


def _rebuild_ledger(db: Database, tenant: str) -> None:
    actual = db.execute(
        """SELECT tenant, pool, plugin_id, count(*), sum(bytes), sum(kept_bytes)
           FROM deliveries WHERE tenant = ? GROUP BY tenant, pool, plugin_id""",
        [tenant],
    ).fetchall()
    # A ledger that is already right costs no write.
    if set(actual) != set(db.execute("SELECT * FROM delivery_ledger WHERE tenant = ?", [tenant])):
        db.execute("DELETE FROM delivery_ledger WHERE tenant = ?", [tenant])
        for row in actual:
            db.execute("INSERT INTO delivery_ledger VALUES (?, ?, ?, ?, ?, ?)", row)


class RecountQuotas(Struct, frozen=True):
    """Recount the default tenant's ledger, and apply quotas that were lowered since.

    Another's follows at its next delivery, so that a start costs the same with any number.
    """

    policy: DeliveryPolicy

    def locks(self) -> Locks:
        return [lock_keys.queue(DEFAULT_TENANT)]

    def apply(self, db: Database) -> None:
        _rebuild_ledger(db, DEFAULT_TENANT)
        trim_receipts(db, self.policy, DEFAULT_TENANT)


class PruneReceipts(Struct, frozen=True):
    period: Period
    limit: int

    def apply(self, db: Database) -> int:
        old = (self._of_free_tenants(db) if db.shared else self._plugin_by_plugin(db)).fetchall()
        if old:
            roll_up(db, [seq for (seq,) in old])
        return len(old)

    def _plugin_by_plugin(self, db: Database) -> Rows:
        """Only a cluster has an index of all receipts by age."""
        return db.execute(
            """SELECT seq FROM delivery_ledger AS ledger CROSS JOIN deliveries AS d
               WHERE d.plugin_id = ledger.plugin_id AND d.pool = ledger.pool
               AND finished_at BETWEEN ? AND ? LIMIT ?""",
            [*self.period, self.limit],
        )

    def _of_free_tenants(self, db: Database) -> Rows:
        found = old_receipts(db, self.period, self.limit)
        locked = {tenant: db.try_lock(lock_keys.queue(tenant)) for tenant in {*found.values()}}
        # One may have been replayed before its tenant was locked.
        return db.execute(
            f"SELECT seq FROM deliveries WHERE {_CHOSEN} AND coalesce(finished_at, ?) <= ?",
            [
                json.dumps([seq for seq, tenant in found.items() if locked[tenant]]),
                *(self.period[1] + 1, self.period[1]),
            ],
        )


def old_receipts(db: Database, period: Period, limit: int) -> dict[int, str]:
    """The tenant of each of a cluster's oldest, by its number."""
    query = """SELECT seq, tenant FROM deliveries WHERE finished_at BETWEEN ? AND ?
               ORDER BY finished_at LIMIT ?"""
    return dict(db.execute(query, [*period, limit]))


def oldest_receipt(db: Database, since_ms: int) -> int | None:
    oldest: int | None = db.execute(
        "SELECT min(finished_at) FROM deliveries WHERE finished_at >= ?"
        if db.shared
        else f"""SELECT min((
                SELECT min(finished_at) FROM deliveries
                WHERE plugin_id = ledger.plugin_id AND pool = ledger.pool AND finished_at >= ?))
            FROM delivery_ledger AS ledger WHERE {_FINISHED}""",
        [since_ms],
    ).fetchone()[0]
    return oldest
