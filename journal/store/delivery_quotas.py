"""The ledger of rows and bytes, and the pruning that keeps receipts within their share.

Triggers charge the ledger, so no statement can forget to.
"""

import json
import math
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Final, NamedTuple

from msgspec import Struct

from hookrun.journal.store.clock_history import Period
from hookrun.journal.store.delivery_policy import DeliveryPolicy
from hookrun.journal.store.tenants import tenant_limits
from hookrun.journal.writer.operation import Database
from hookrun.protocol.keys import DEFAULT_TENANT, key_range, tenant_of
from hookrun.protocol.limits import MIB

ROW_CHARGE: Final = 512
_TOTALS_ROWS: Final = 8192
UNFINISHED: Final = "pool IN ('active', 'events')"
_FINISHED: Final = "pool IN ('receipts', 'event_receipts', 'dead_events')"
# A command's arguments count toward the hard cap instead.
_CHARGE: Final = "bytes + iif(pool = 'dead_events', kept_bytes, 0)"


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


def exhausted_event_quota(db: Database, policy: DeliveryPolicy, key: str, size: int) -> str | None:
    """The limit that one more delivery of an application's event would exceed, if any."""
    tenant = tenant_of(key)
    rows, held = db.execute(
        """SELECT total(row_count), total(bytes + kept_bytes) FROM delivery_ledger
           WHERE tenant = ? AND pool = 'events'""",
        [tenant],
    ).fetchone()
    most_rows, most_bytes = _event_quota(db, policy, tenant)
    if rows >= most_rows:
        return "pending"
    return "pending_mb" if held + ROW_CHARGE + size > most_bytes else None


def _event_quota(db: Database, policy: DeliveryPolicy, tenant: str) -> tuple[int, int]:
    limits = tenant_limits(db, tenant)
    return (
        policy.event_rows if limits.pending is None else limits.pending,
        policy.event_bytes if limits.pending_mb is None else limits.pending_mb * MIB,
    )


def trim_receipts(db: Database, policy: DeliveryPolicy, tenant: str) -> None:
    """Roll up the oldest receipts until every quota holds. Active rows are never touched."""
    while excess := _excess(db, policy, tenant):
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
            _roll_up(db, doomed)
        else:
            _rebuild_ledger(db, tenant)


def _room(db: Database, policy: DeliveryPolicy, tenant: str, pool: str) -> _Room:
    if pool != "dead_events":
        own = policy.plugin_receipt_rows, policy.plugin_receipt_bytes
        return _Room(*own, policy.receipt_rows, policy.receipt_bytes)
    # They can be replayed, so a tenant whose queue is kept short still has room for them.
    rows, size = _event_quota(db, policy, tenant)
    room = max(rows, policy.event_rows), max(size, policy.event_bytes)
    return _Room(*room, *room)


def _excess(
    db: Database, policy: DeliveryPolicy, tenant: str
) -> tuple[str, list[str], int, int] | None:
    """A pool that is over a quota, whose receipts those are, and by how many rows and bytes."""
    ledger = db.execute(
        f"""SELECT pool, plugin_id, row_count, {_CHARGE} FROM delivery_ledger
            WHERE tenant = ? AND {_FINISHED} ORDER BY pool""",
        [tenant],
    ).fetchall()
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


def _roll_up(db: Database, receipts: Sequence[int]) -> None:
    chosen = [json.dumps(receipts)]
    counted = db.execute(
        """SELECT plugin_id, sum(status = 'delivered'), sum(status = 'dead_letter'), sum(attempts)
           FROM deliveries WHERE seq IN (SELECT value FROM json_each(?)) GROUP BY +plugin_id""",
        chosen,
    ).fetchall()
    for key, *counts in counted:
        add_to_totals(db, key, *counts)
    db.execute("DELETE FROM deliveries WHERE seq IN (SELECT value FROM json_each(?))", chosen)


def add_to_totals(
    db: Database, key: str, delivered: int, dead_lettered: int, attempts: int
) -> None:
    """A tenant's bare prefix stands for all of its plugins that found the table full."""
    tenant = tenant_of(key)
    (has_room,) = db.execute(
        """SELECT EXISTS (SELECT 1 FROM delivery_totals WHERE plugin_id = ?)
               OR (SELECT count(*) FROM delivery_totals WHERE plugin_id BETWEEN ? AND ?) < ?""",
        [key, *key_range(tenant), _TOTALS_ROWS],
    ).fetchone()
    db.execute(
        """INSERT INTO delivery_totals VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET
               delivered = delivered + excluded.delivered,
               dead_lettered = dead_lettered + excluded.dead_lettered,
               attempts = attempts + excluded.attempts""",
        [key if has_room else tenant, delivered, dead_lettered, attempts],
    )


def _rebuild_ledger(db: Database, tenant: str) -> None:
    actual = db.execute(
        """SELECT tenant, pool, plugin_id, count(*), sum(bytes), sum(kept_bytes)
           FROM deliveries WHERE tenant = ? GROUP BY pool, plugin_id""",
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

    def apply(self, db: Database) -> None:
        _rebuild_ledger(db, DEFAULT_TENANT)
        trim_receipts(db, self.policy, DEFAULT_TENANT)


class PruneReceipts(Struct, frozen=True):
    period: Period
    limit: int

    def apply(self, db: Database) -> int:
        old = db.execute(
            """SELECT seq FROM delivery_ledger CROSS JOIN deliveries USING (plugin_id, pool)
               WHERE finished_at BETWEEN ? AND ? LIMIT ?""",
            [*self.period, self.limit],
        ).fetchall()
        if old:
            _roll_up(db, [seq for (seq,) in old])
        return len(old)


def oldest_receipt(db: Database, since_ms: int) -> int | None:
    oldest: int | None = db.execute(
        f"""SELECT min((
                SELECT min(finished_at) FROM deliveries
                WHERE plugin_id = ledger.plugin_id AND pool = ledger.pool AND finished_at >= ?))
            FROM delivery_ledger AS ledger WHERE {_FINISHED}""",
        [since_ms],
    ).fetchone()[0]
    return oldest
