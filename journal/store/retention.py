"""Forgetting what is old, so that a home does not grow for ever."""

from collections.abc import Callable
from typing import Final, NamedTuple

from msgspec import Struct

from hookrun.journal.store.delivery_policy import DeliveryPolicy, ms
from hookrun.journal.store.delivery_quotas import PruneReceipts, oldest_receipt
from hookrun.journal.store.invocations import PruneInvocations
from hookrun.journal.store.occurrences import PruneOccurrences, oldest_occurrence
from hookrun.journal.writer.operation import Database, WriteOperation


class PruneTasks(Struct, frozen=True):
    """A task stays while a delivery may still read its metadata, or a finalize needs it."""

    before_ms: int
    limit: int

    def apply(self, db: Database) -> int:
        pruned: int = db.execute(
            """DELETE FROM tasks WHERE position IN (
                   SELECT position FROM tasks AS old
                   WHERE finished_at < ? AND status IN ('completed', 'error')
                   AND NOT EXISTS (
                       SELECT 1 FROM occurrences AS o JOIN deliveries ON occurrence = o.seq
                       WHERE task_id = old.id AND deliveries.status != 'delivered')
                   AND NOT EXISTS (
                       SELECT 1 FROM finalize_journal
                       WHERE task_id = old.id AND state IN ('open', 'quarantined'))
                   LIMIT ?)""",
            [self.before_ms, self.limit],
        ).rowcount
        return pruned


def _oldest_task(db: Database, since_ms: int) -> int | None:
    oldest: int | None = db.execute(
        "SELECT min(finished_at) FROM tasks WHERE finished_at >= ?", [since_ms]
    ).fetchone()[0]
    return oldest


def _oldest_invocation(db: Database, since_ms: int) -> int | None:
    row = db.execute(
        "SELECT started_at FROM invocations WHERE started_at >= ? ORDER BY seq LIMIT 1", [since_ms]
    ).fetchone()
    return row[0] if row else None


class _Rule(NamedTuple):
    setting: str
    prune: Callable[[int, int], WriteOperation[int]]
    oldest: Callable[[Database, int], int | None]


# Receipts come first, since they keep occurrences and tasks.
_RULES: Final = (
    _Rule("retention", PruneReceipts, oldest_receipt),
    _Rule("task_retention", PruneTasks, _oldest_task),
    _Rule("occurrence_retention", PruneOccurrences, oldest_occurrence),
    _Rule("invocation_retention", PruneInvocations, _oldest_invocation),
)


class Sweep(Struct, frozen=True):
    """Prune up to `limit` rows of each kind. Returns when there can next be anything to prune."""

    now_ms: int
    policy: DeliveryPolicy
    limit: int = 500

    def apply(self, db: Database) -> int:
        dues = []
        for rule in _RULES:
            keep = ms(getattr(self.policy, rule.setting))
            if rule.prune(self.now_ms - keep, self.limit).apply(db) == self.limit:
                return self.now_ms
            # Whatever is written from now on lasts at least until `now + keep`.
            oldest = rule.oldest(db, self.now_ms - keep) or self.now_ms
            dues.append(min(oldest, self.now_ms) + keep + 1)
        return min(dues)
