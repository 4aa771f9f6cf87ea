"""A bounded count of the candidates that a quota refused.

Buckets only ever merge, so the counts add up to every rejection there has been.
"""

import time
from collections.abc import Sequence
from typing import Any, Final

from hookrun.journal.writer.failures import stored_rows
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import Reason
from hookrun.protocol.deliveries import Rejection

DAILY_BUCKETS: Final = 32
BUCKETS: Final = 8192


def record_rejection(
    db: Database, plugin_id: str, hook: str, occurrence_id: str, at_ms: int
) -> None:
    reason = Reason.QUEUE_CAPACITY
    day = time.strftime("%Y-%m-%d", time.gmtime(at_ms // 1000))
    tally = (1, occurrence_id, occurrence_id, at_ms, at_ms)
    if _add(db, (plugin_id, reason, day, hook), tally) > 1:
        return
    for bucket in db.execute(
        """SELECT * FROM delivery_tombstones WHERE plugin_id = ? AND reason = ? AND day != ''
           ORDER BY day DESC, hook LIMIT ? OFFSET ?""",
        [plugin_id, reason, BUCKETS, DAILY_BUCKETS],
    ).fetchall():
        _merge(db, bucket, into=plugin_id)
    while _bucket_count(db) > BUCKETS:
        # Only a roll-up that already exists frees a bucket; failing that, the overflow does.
        bucket = db.execute(
            """SELECT * FROM delivery_tombstones WHERE plugin_id != ''
               ORDER BY last_at LIMIT 1"""
        ).fetchone()
        has_roll_up = db.execute(
            "SELECT 1 FROM delivery_tombstones WHERE plugin_id = ? AND reason = ? AND day = ''",
            bucket[:2],
        ).fetchone()
        _merge(db, bucket, into=bucket[0] if bucket[2] and has_roll_up else "")


def _bucket_count(db: Database) -> int:
    count: int = db.execute(
        "SELECT count(*) FROM delivery_tombstones WHERE plugin_id != ''"
    ).fetchone()[0]
    return count


def _merge(db: Database, bucket: Sequence[Any], *, into: str) -> None:
    db.execute(
        "DELETE FROM delivery_tombstones WHERE (plugin_id, reason, day, hook) = (?, ?, ?, ?)",
        bucket[:4],
    )
    _add(db, (into, bucket[1], "", ""), bucket[4:])


def _add(db: Database, key: Sequence[str], tally: Sequence[Any]) -> int:
    [(count,)] = db.execute(
        """INSERT INTO delivery_tombstones AS held VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
           ON CONFLICT (plugin_id, reason, day, hook) DO UPDATE SET
               count = held.count + excluded.count,
               first_occurrence_id = min(held.first_occurrence_id, excluded.first_occurrence_id),
               last_occurrence_id = max(held.last_occurrence_id, excluded.last_occurrence_id),
               first_at = min(held.first_at, excluded.first_at),
               last_at = max(held.last_at, excluded.last_at)
           RETURNING count""",
        [*key, *tally],
    )
    return int(count)


@stored_rows()
def list_rejections(db: Database, plugin_id: str | None = None) -> list[Rejection]:
    rows = db.execute(
        """SELECT * FROM delivery_tombstones WHERE plugin_id = coalesce(?, plugin_id)
           ORDER BY last_at, plugin_id""",
        [plugin_id],
    )
    return [
        Rejection(
            plugin_id=plugin or None,
            reason=Reason(reason),
            day=day or None,
            hook=hook or None,
            count=count,
            first_occurrence_id=first_id,
            last_occurrence_id=last_id,
            first_at=first_at,
            last_at=last_at,
        )
        for plugin, reason, day, hook, count, first_id, last_id, first_at, last_at in rows
    ]
