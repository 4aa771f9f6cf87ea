"""Sums over the tables, for status and metrics."""

from typing import NamedTuple, get_args

from hookrun.journal.writer.operation import Database
from hookrun.protocol.finalize import EntryState


class Calls(NamedTuple):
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


def invocation_figures(db: Database, since_ms: int) -> list[Calls]:
    """Rows are in order of time, so this reads back only as far as `since_ms`."""
    rows = db.execute(
        """SELECT plugin_id, entry, outcome, count(*), avg(queue_ms), avg(activation_ms),
                  avg(run_ms), avg(duration_ms), max(duration_ms)
           FROM invocations WHERE seq > coalesce(
               (SELECT seq FROM invocations WHERE started_at < ? ORDER BY seq DESC LIMIT 1), 0)
           GROUP BY plugin_id, entry, outcome""",
        [since_ms],
    )
    return [Calls(*row) for row in rows]


def finalize_figures(db: Database) -> dict[str, int]:
    counted = db.execute("SELECT state, count(*) FROM finalize_journal GROUP BY state")
    return dict.fromkeys(get_args(EntryState), 0) | dict(counted.fetchall())
