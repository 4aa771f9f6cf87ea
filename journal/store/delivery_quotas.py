"""The ledger of rows and bytes, and the pruning that keeps receipts within their share.

Triggers charge the ledger, so no statement can forget to.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Final

from msgspec import Struct

from hookrun.journal.store.clock_history import Period
from hookrun.journal.store.delivery_policy import DeliveryPolicy
from hookrun.journal.writer.operation import Database

ROW_CHARGE: Final = 512
_TOTALS_ROWS: Final = 8192


def exhausted_quota(
    db: Database, policy: DeliveryPolicy, plugin_id: str, payload_bytes: int, kept_bytes: int = 0
) -> str | None:
    """The setting that one more active row would exceed, if any."""
    own_rows, own_bytes, rows, size, everything = db.execute(
        """SELECT total(row_count) FILTER (WHERE active AND plugin_id = :id),
                  total(bytes) FILTER (WHERE active AND plugin_id = :id),
                  total(row_count) FILTER (WHERE active), total(bytes) FILTER (WHERE active),
                  total(bytes + kept_bytes)
           FROM delivery_ledger""",
        {"id": plugin_id},
    ).fetchone()
    charge = ROW_CHARGE + payload_bytes
    cap = "budget_bytes" if policy.hard_cap == policy.budget_bytes else "capacity_bytes"
    quotas = (
        ("plugin_active_rows", own_rows + 1, policy.plugin_active_rows),
        ("plugin_active_bytes", own_bytes + charge, policy.plugin_active_bytes),
        ("active_rows", rows + 1, policy.active_rows),
        ("active_bytes", size + charge, policy.active_bytes),
        (cap, everything + charge + kept_bytes, policy.hard_cap),
    )
    return next((name for name, wanted, limit in quotas if wanted > limit), None)


def trim_receipts(db: Database, policy: DeliveryPolicy) -> None:
    """Roll up the oldest receipts until every quota holds. Active rows are never touched."""
    while excess := _excess(db, policy):
        plugin_ids, rows, size = excess
        # The oldest of all are among the oldest of each, which the index has in order.
        wanted = max(rows, -(-size // ROW_CHARGE))
        oldest = sorted(row for each in plugin_ids for row in _oldest(db, each, wanted))
        doomed = []
        for _, seq, charge in oldest:
            if rows <= 0 and size <= 0:
                break
            doomed.append(seq)
            rows, size = rows - 1, size - charge
        if doomed:
            _roll_up(db, doomed)
        else:
            _rebuild_ledger(db)


def _excess(db: Database, policy: DeliveryPolicy) -> tuple[list[str], int, int] | None:
    """Whose receipts are over a quota, and by how many rows and bytes."""
    used = db.execute(
        "SELECT plugin_id, row_count, bytes FROM delivery_ledger WHERE NOT active"
    ).fetchall()
    for plugin_id, rows, size in used:
        if rows > policy.plugin_receipt_rows or size > policy.plugin_receipt_bytes:
            return (
                [plugin_id],
                rows - policy.plugin_receipt_rows,
                size - policy.plugin_receipt_bytes,
            )
    rows = sum(row[1] for row in used) - policy.receipt_rows
    size = sum(row[2] for row in used) - policy.receipt_bytes
    return ([row[0] for row in used], rows, size) if rows > 0 or size > 0 else None


def _oldest(db: Database, plugin_id: str, limit: int) -> Iterable[tuple[int, int, int]]:
    return db.execute(
        """SELECT finished_at, seq, bytes FROM deliveries
           WHERE plugin_id = ? AND finished_at IS NOT NULL ORDER BY finished_at, seq LIMIT ?""",
        [plugin_id, limit],
    ).fetchall()


def _roll_up(db: Database, receipts: Sequence[int]) -> None:
    chosen = [json.dumps(receipts)]
    counted = db.execute(
        """SELECT plugin_id, sum(status = 'delivered'), sum(status = 'dead_letter'), sum(attempts)
           FROM deliveries WHERE seq IN (SELECT value FROM json_each(?)) GROUP BY +plugin_id""",
        chosen,
    ).fetchall()
    for plugin_id, *counts in counted:
        add_to_totals(db, plugin_id, *counts)
    db.execute("DELETE FROM deliveries WHERE seq IN (SELECT value FROM json_each(?))", chosen)


def add_to_totals(
    db: Database, plugin_id: str, delivered: int, dead_lettered: int, attempts: int
) -> None:
    (has_room,) = db.execute(
        """SELECT EXISTS (SELECT 1 FROM delivery_totals WHERE plugin_id = ?)
               OR (SELECT count(*) FROM delivery_totals) < ?""",
        [plugin_id, _TOTALS_ROWS],
    ).fetchone()
    db.execute(
        """INSERT INTO delivery_totals VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET
               delivered = delivered + excluded.delivered,
               dead_lettered = dead_lettered + excluded.dead_lettered,
               attempts = attempts + excluded.attempts""",
        [plugin_id if has_room else "", delivered, dead_lettered, attempts],
    )


def _rebuild_ledger(db: Database) -> None:
    actual = db.execute(
        """SELECT plugin_id, active, count(*), sum(bytes), sum(kept_bytes)
           FROM deliveries GROUP BY plugin_id, active"""
    ).fetchall()
    # A ledger that is already right costs no write.
    if set(actual) != set(db.execute("SELECT * FROM delivery_ledger")):
        db.execute("DELETE FROM delivery_ledger")
        for row in actual:
            db.execute("INSERT INTO delivery_ledger VALUES (?, ?, ?, ?, ?)", row)


class RecountQuotas(Struct, frozen=True):
    """Recount the ledger from the table, and apply quotas that were lowered since."""

    policy: DeliveryPolicy

    def apply(self, db: Database) -> None:
        _rebuild_ledger(db)
        trim_receipts(db, self.policy)


class PruneReceipts(Struct, frozen=True):
    period: Period
    limit: int

    def apply(self, db: Database) -> int:
        old = db.execute(
            """SELECT seq FROM deliveries WHERE finished_at BETWEEN ? AND ?
               AND plugin_id IN (SELECT plugin_id FROM delivery_ledger) LIMIT ?""",
            [*self.period, self.limit],
        ).fetchall()
        if old:
            _roll_up(db, [seq for (seq,) in old])
        return len(old)


def oldest_receipt(db: Database, since_ms: int) -> int | None:
    oldest: int | None = db.execute(
        """SELECT min((SELECT min(finished_at) FROM deliveries
                       WHERE plugin_id = ledger.plugin_id AND finished_at >= ?))
           FROM delivery_ledger AS ledger WHERE NOT active""",
        [since_ms],
    ).fetchone()[0]
    return oldest
