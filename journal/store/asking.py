"""Saves round trips to a cluster's database, at no cost to a home's own."""

from collections.abc import Callable
from functools import partial

from hookrun.journal.drivers.interface import Database, Rows, Values


def ask_ahead(db: Database, sql: str, values: Values = ()) -> Callable[[], Rows]:
    """A query whose rows may be wanted later in this write. Call the result to have them.

    PostgreSQL is sent it with the next round trip, and SQLite runs it only when it is called. So
    nothing that is written in between may change its answer.
    """
    if not db.shared:
        return partial(db.execute, sql, values)
    rows = db.execute(sql, values)
    return lambda: rows
