"""Forgetting what is old or too much, so that a home does not grow for ever."""

import json
from collections.abc import Callable
from functools import partial
from typing import Final, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from hookrun.journal.store import lock_keys
from hookrun.journal.store.clock_history import ClockHistory, Period
from hookrun.journal.store.delivery_policy import DAY, DeliveryPolicy, ms
from hookrun.journal.store.delivery_quotas import PruneReceipts, old_receipts, oldest_receipt
from hookrun.journal.store.invocations import PruneInvocations
from hookrun.journal.store.occurrences import (
    ENDINGS,
    KEYED_EVENTS,
    PruneOccurrences,
    oldest_occurrence,
)
from hookrun.journal.writer.operation import Database, Locks, WriteOperation

# Of finished tasks, and of their endings, however young they are.
ENDINGS_KEPT: Final = 1_000_000
_END_OF_TIME: Final = 2**62
# In a cluster each row may need a lock, and PostgreSQL has room for few.
_SHARED_LIMIT: Final = 200
_OLD_TASK: Final = """finished_at BETWEEN ? AND ? AND status IN ('completed', 'error')
    AND NOT EXISTS (
        SELECT 1 FROM occurrences AS o JOIN deliveries ON occurrence = o.seq
        WHERE task_id = tasks.id AND deliveries.status != 'delivered')
    AND NOT EXISTS (
        SELECT 1 FROM finalize_journal
        WHERE task_id = tasks.id AND state IN ('open', 'quarantined'))"""


class PruneTasks(Struct, frozen=True):
    """A task stays while a delivery may still read its metadata, or a finalize needs it."""

    period: Period
    limit: int

    def apply(self, db: Database) -> int:
        query = f"SELECT position, id FROM tasks WHERE {_OLD_TASK} LIMIT ?"
        if not (found := db.execute(query, [*self.period, self.limit]).fetchall()):
            return 0
        locked = {position: db.try_lock(lock_keys.task(id)) for position, id in found}
        # One may have been tried again before it was locked.
        return db.execute(
            f"""DELETE FROM tasks WHERE {_OLD_TASK}
                AND position IN (SELECT CAST(atom AS BIGINT) FROM json_each(?))""",
            [*self.period, json.dumps([position for position in locked if locked[position]])],
        ).rowcount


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
    prune: Callable[[Period, int], WriteOperation[int]]
    oldest: Callable[[Database, int], int | None]
    # Its rows' times, unless their number is bounded as they are written.
    times: str | None = None


_TASK_TIMES: Final = "SELECT finished_at FROM tasks WHERE finished_at IS NOT NULL"
_OCCURRENCE_TIMES: Final = "SELECT occurred_at FROM occurrences WHERE task_id IS NOT NULL"
# Receipts come first, since they keep occurrences and tasks.
_RULES: Final = (
    _Rule("retention", PruneReceipts, oldest_receipt),
    _Rule(
        "task_retention",
        PruneTasks,
        _oldest_task,
        _TASK_TIMES,
    ),
    _Rule(
        "occurrence_retention",
        partial(PruneOccurrences, ENDINGS),
        partial(oldest_occurrence, ENDINGS),
        _OCCURRENCE_TIMES,
    ),
    _Rule(
        "retention",
        partial(PruneOccurrences, KEYED_EVENTS),
        partial(oldest_occurrence, KEYED_EVENTS),
    ),
    _Rule("invocation_retention", PruneInvocations, _oldest_invocation),
)


class Sweep(Struct, frozen=True):
    """Prune up to `limit` rows of each kind. Returns when there can next be anything to prune."""

    now_ms: int
    policy: DeliveryPolicy
    history: ClockHistory = ClockHistory()
    limit: int = 500
    # Those whose locks to wait for. Any other's receipts are pruned only if its lock is free.
    tenants: frozenset[str] = frozenset()

    def for_cluster(self, db: Database) -> "Sweep":
        """It waits for the tenants with the oldest receipts, since a busy one is never free."""
        lowest, _ = self.history.shown(self.now_ms, ms(self.policy.retention))
        old = old_receipts(db, (-_END_OF_TIME, lowest - 1), _SHARED_LIMIT)
        return replace(self, limit=_SHARED_LIMIT, tenants=frozenset(old.values()))

    def locks(self) -> Locks:
        return lock_keys.SWEEP, lock_keys.OLD_INVOCATIONS, *map(lock_keys.queue, self.tenants)

    def apply(self, db: Database) -> int:
        now, waits = self.now_ms, []
        for rule in _RULES:
            keep = ms(getattr(self.policy, rule.setting))
            lowest, highest = self.history.shown(now, keep)
            if rule.times:
                last_kept = f"{rule.times} ORDER BY 1 DESC LIMIT 1 OFFSET {ENDINGS_KEPT - 1}"
                lowest = max([lowest, *(at for (at,) in db.execute(last_kept))])
            # The second holds what a clock wrote that was ahead, and has long been corrected.
            old = ((-_END_OF_TIME, lowest - 1), (highest + ms(DAY), _END_OF_TIME))
            if sum(rule.prune(period, self.limit).apply(db) for period in old) >= self.limit:
                return now
            # Whatever is written from now on lasts at least until `now + keep`.
            waits.append(keep - self.history.age(now, rule.oldest(db, lowest) or now))
        return now + max(0, min(waits)) + 1
