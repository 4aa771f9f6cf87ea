"""The `invocations` table."""

from collections.abc import Sequence
from typing import Final, NamedTuple

import msgspec

from hookrun.journal.store import lock_keys
from hookrun.journal.store.clock_history import Period
from hookrun.journal.store.pages import Pager
from hookrun.journal.writer.failures import stored_rows
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol.invocations import InvocationRecord, Outcome
from hookrun.protocol.keys import DEFAULT_TENANT, id_of, key_range, plugin_key

INVOCATIONS_KEPT: Final = 100_000

_COLUMNS = InvocationRecord.__struct_fields__
_AT_THE_END = _COLUMNS[_COLUMNS.index("outcome") :]
_NUMBERS: dict[object, str] = {int: "BIGINT", float: "DOUBLE PRECISION"}
_VALUES = ", ".join(
    f"CAST(json_extract(value, '$[{at}]') AS {_NUMBERS.get(field.type, 'TEXT')})"
    for at, field in enumerate(msgspec.structs.fields(InvocationRecord))
)
# One statement for the whole batch: each trip out of SQLite would take the GIL from the loop.
_SAVE = f"""
    INSERT INTO invocations (node, {", ".join(_COLUMNS)})
    SELECT ?, {_VALUES} FROM json_each(?) WHERE true
    ON CONFLICT (id) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _AT_THE_END)}
"""


class SaveInvocations(msgspec.Struct, frozen=True):
    # Each holds the fields of an InvocationRecord, in order.
    rows: Sequence[tuple[object, ...]]

    def locks(self) -> Locks:
        return ()

    def apply(self, db: Database) -> None:
        db.execute(_SAVE, [db.node, msgspec.json.encode(self.rows).decode()])
        if not db.try_lock(lock_keys.OLD_INVOCATIONS):
            return
        # A little more than was added, so that a table far past its bound stalls no write.
        db.execute(
            """DELETE FROM invocations WHERE seq IN (
                   SELECT seq FROM invocations WHERE outcome != 'running'
                   AND seq <= (SELECT max(seq) FROM invocations) - ? ORDER BY seq LIMIT ?)""",
            [INVOCATIONS_KEPT, len(self.rows) + 500],
        )


class InterruptInvocations(msgspec.Struct, frozen=True):
    """At start-up, whatever is still running died with the previous owner."""

    def locks(self) -> Locks:
        return ()

    def apply(self, db: Database) -> None:
        db.execute(
            "UPDATE invocations SET outcome = 'interrupted' WHERE outcome = 'running' AND node = ?",
            [db.node],
        )


class PruneInvocations(msgspec.Struct, frozen=True):
    period: Period
    limit: int

    def apply(self, db: Database) -> int:
        """Rows are in order of time, so only the oldest `limit` need a look."""
        pruned: int = db.execute(
            """DELETE FROM invocations WHERE started_at BETWEEN ? AND ? AND outcome != 'running'
               AND seq IN (SELECT seq FROM invocations ORDER BY seq LIMIT ?)""",
            [*self.period, self.limit],
        ).rowcount
        return pruned


def any_running(db: Database) -> bool:
    query = "SELECT 1 FROM invocations WHERE outcome = 'running' AND node = ? LIMIT 1"
    return bool(db.execute(query, [db.node]).fetchone())


@stored_rows()
def list_invocations(
    db: Database,
    *,
    tenant: str = DEFAULT_TENANT,
    plugin_id: str | None = None,
    task_id: str | None = None,
    outcome: Outcome | None = None,
    after: str | None = None,
    limit: int,
) -> list[InvocationRecord]:
    first, last = key_range(tenant)
    filters = {
        "plugin_id >= ?": first,
        "plugin_id <= ?": last,
        "plugin_id = ?": None if plugin_id is None else plugin_key(tenant, plugin_id),
        "task_id = ?": task_id,
        "outcome = ?": outcome,
    }
    pager = Pager(f"SELECT {', '.join(_COLUMNS)} FROM invocations", "seq", _place)
    rows = pager.page(db, filters, after, limit)
    records = [InvocationRecord(**dict(zip(_COLUMNS, row, strict=True))) for row in rows]
    return [msgspec.structs.replace(each, plugin_id=id_of(each.plugin_id)) for each in records]


def _place(db: Database, id: str) -> int | None:
    found = db.execute("SELECT seq FROM invocations WHERE id = ?", [id]).fetchone()
    return found[0] if found else None


class CallFigures(NamedTuple):
    plugin_id: str
    entry: str
    outcome: str
    calls: int
    # Means, apart from the last.
    queue_ms: float
    activation_ms: float
    run_ms: float
    duration_ms: float
    longest_ms: float


def invocation_figures(db: Database, since_ms: int) -> list[CallFigures]:
    """The default tenant's. Rows are in order of time, so this reads no older one."""
    rows = db.execute(
        """SELECT plugin_id, entry, outcome, count(*), avg(queue_ms), avg(activation_ms),
                  avg(run_ms), avg(duration_ms), max(duration_ms)
           FROM invocations WHERE seq > coalesce(
               (SELECT seq FROM invocations WHERE started_at < ? ORDER BY seq DESC LIMIT 1), 0)
           AND plugin_id BETWEEN ? AND ? GROUP BY plugin_id, entry, outcome""",
        [since_ms, *key_range(DEFAULT_TENANT)],
    )
    return [CallFigures(*row) for row in rows]
