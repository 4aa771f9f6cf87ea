"""Storage failures, put in words that say what to do and blame no plugin."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from hookrun.protocol.codes import HostCode, StorageCode
from hookrun.protocol.errors import HookError

_SQLITE_CAUSES: Final = {
    sqlite3.SQLITE_FULL: StorageCode.FULL,
    sqlite3.SQLITE_BUSY: StorageCode.LOCKED,
    sqlite3.SQLITE_LOCKED: StorageCode.LOCKED,
    sqlite3.SQLITE_PROTOCOL: StorageCode.LOCKED,
    sqlite3.SQLITE_CORRUPT: StorageCode.CORRUPT,
    sqlite3.SQLITE_NOTADB: StorageCode.CORRUPT,
    sqlite3.SQLITE_IOERR: StorageCode.UNAVAILABLE,
    sqlite3.SQLITE_CANTOPEN: StorageCode.UNAVAILABLE,
    sqlite3.SQLITE_READONLY: StorageCode.UNAVAILABLE,
    sqlite3.SQLITE_PERM: StorageCode.UNAVAILABLE,
    sqlite3.SQLITE_NOMEM: StorageCode.UNAVAILABLE,
}

_ADVICE: Final = {
    StorageCode.FULL: "The disk that holds the home is full ({}). Free some space and try again.",
    StorageCode.LOCKED: (
        "Another program has locked the home's database ({}). Close it and try again."
    ),
    StorageCode.CORRUPT: (
        "The home's database is damaged ({}). Stop hookrun, keep a copy of the home, then restore "
        "hookrun.db from a backup or salvage it with the sqlite3 shell's .recover."
    ),
    StorageCode.UNAVAILABLE: (
        "The home's database cannot be read or written ({}). Check the disk, its free space and "
        "the home's permissions, then try again."
    ),
}


def storage_cause(error: BaseException) -> StorageCode | None:
    """What is wrong with the storage; None if the error is not the storage's."""
    if isinstance(error, OSError):
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        return StorageCode.FULL if full else StorageCode.UNAVAILABLE
    # The low byte of an extended result code is the primary one.
    return _SQLITE_CAUSES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)


def storage_error(error: BaseException) -> HookError:
    if cause := storage_cause(error):
        message = _ADVICE[cause].format(error)
        explained = HookError(cause, message)
    else:
        message = f"A database operation failed ({error!r}). This is a bug in hookrun."
        explained = HookError(HostCode.INTERNAL, message)
    explained.__cause__ = error
    return explained


@contextmanager
def storage_errors() -> Iterator[None]:
    """Turn SQLite's errors into ours, around code that reads the database."""
    try:
        yield
    except sqlite3.Error as error:
        raise storage_error(error) from error


def outcome_unknown(why: object) -> HookError:
    return HookError(
        StorageCode.OUTCOME_UNKNOWN,
        f"The home's database did not confirm a write ({why}), so it may or may not be stored. "
        "Check the disk, then look at the current state before repeating the request.",
    )
