"""Storage failures, put in words that say what to do and blame no plugin."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from hookrun.journal.drivers.sqlite_errors import damaged_database, storage_cause, storage_error
from hookrun.protocol.codes import StorageCode
from hookrun.protocol.errors import HookError

__all__ = [
    "damaged_database",
    "outcome_unknown",
    "storage_cause",
    "storage_error",
    "storage_errors",
    "stored_rows",
]


@contextmanager
def storage_errors() -> Iterator[None]:
    """Around code that reads the database. PostgreSQL's driver raises only our own errors."""
    try:
        yield
    except sqlite3.Error as error:
        raise storage_error(error) from error


@contextmanager
def stored_rows() -> Iterator[None]:
    """Around code that turns rows into values. A row that SQLite accepts may still be damaged."""
    try:
        yield
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise damaged_database(error) from error


def outcome_unknown(why: object) -> HookError:
    return HookError(
        StorageCode.OUTCOME_UNKNOWN,
        f"The database did not confirm a write ({why}), so it may or may not be stored. "
        "Check on it, then look at the current state before repeating the request.",
    )
