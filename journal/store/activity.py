"""The `activity` table: calls and failures for each hour of the last week."""

from collections.abc import Sequence
from typing import Final

from hookrun.journal.store.delivery_policy import HOUR, ms
from hookrun.journal.writer.failures import stored_rows
from hookrun.journal.writer.operation import Database
from hookrun.protocol.invocations import ACTIVITY_HOURS, Activity

# The subjects that sum up all plugins. There are several, so that nodes seldom wait for one row.
EVERY_PLUGIN: Final = ("*", "*~")


def add_activity(db: Database, now_ms: int, rows: Sequence[tuple[str, int, int]]) -> None:
    """Each row is a plugin's key, its calls and its failures."""
    if not (rows := [row for row in rows if row[1]]):
        return
    hour = now_ms // ms(HOUR)
    total = (f"*{db.node[:1]}", sum(row[1] for row in rows), sum(row[2] for row in rows))
    db.executemany(
        """INSERT INTO activity AS old VALUES (?, ?, ?, ?, ?)
           ON CONFLICT (subject, slot) DO UPDATE SET hour = excluded.hour,
               calls = excluded.calls + iif(old.hour = excluded.hour, old.calls, 0),
               failures = excluded.failures + iif(old.hour = excluded.hour, old.failures, 0)""",
        [(key, hour % ACTIVITY_HOURS, hour, *counts) for key, *counts in [total, *rows]],
    )


@stored_rows()
def list_activity(
    db: Database, subjects: tuple[str, str], now_ms: int, hours: int
) -> list[Activity]:
    """`subjects` are the bounds of a `BETWEEN`."""
    last = now_ms // ms(HOUR)
    wanted = range(last - hours + 1, last + 1)
    rows = db.execute(
        """SELECT hour, sum(calls), sum(failures) FROM activity
           WHERE subject BETWEEN ? AND ? AND hour >= ? GROUP BY hour""",
        [*subjects, wanted.start],
    )
    found = {hour: (calls, failures) for hour, calls, failures in rows}
    return [
        Activity(at=hour * ms(HOUR), calls=calls, failures=failures)
        for hour in wanted
        for calls, failures in [found.get(hour, (0, 0))]
    ]
