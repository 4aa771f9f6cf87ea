"""SQLite's failures, put in words that say what to do and blame no plugin."""

import errno
import json
import sqlite3
from typing import Final

import msgspec

from hookrun.journal.drivers.interface import Database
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

# Damage for which SQLite, or Python's binding, has no code of its own.
_DAMAGE_MESSAGES: Final = ("Could not decode to UTF-8", "malformed JSON", "unsupported file format")

_ADVICE: Final = {
    StorageCode.FULL: "The disk that holds the home is full ({}). Free some space and try again.",
    StorageCode.LOCKED: (
        "Another program has locked the home's database ({}). Close it and try again."
    ),
    StorageCode.CORRUPT: (
        "The home's database is damaged ({}). Stop hookrun and keep the home. Run `hookctl "
        "restore` on an empty one, or salvage hookrun.db with the sqlite3 shell's .recover."
    ),
    StorageCode.UNAVAILABLE: (
        "The home's database cannot be read or written ({}). Check the disk, its free space, "
        "the home's permissions and the limit on open files, then try again."
    ),
}


def storage_cause(error: BaseException) -> StorageCode | None:
    """What is wrong with the storage; None if the error is not the storage's."""
    if isinstance(error, OSError):
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        return StorageCode.FULL if full else StorageCode.UNAVAILABLE
    undecodable = isinstance(error, UnicodeDecodeError | msgspec.DecodeError | json.JSONDecodeError)
    if undecodable or (
        isinstance(error, sqlite3.Error) and str(error).startswith(_DAMAGE_MESSAGES)
    ):
        return StorageCode.CORRUPT
    # The low byte of an extended result code is the primary one.
    return _SQLITE_CAUSES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)


def storage_error(error: BaseException, db: Database | None = None) -> HookError:
    """With `db`, an error that has no known cause is a bug only if the database is sound."""
    if cause := storage_cause(error):
        explained = HookError(cause, _ADVICE[cause].format(_brief(error)))
    elif db and (damage := find_damage(db)):
        explained = damage
    else:
        message = f"A database operation failed ({error!r}). This is a bug in hookrun."
        explained = HookError(HostCode.INTERNAL, message)
    explained.__cause__ = error
    return explained


def find_damage(db: Database, pragma: str = "integrity_check(1)") -> HookError | None:
    try:
        (finding,) = db.execute(f"PRAGMA {pragma}").fetchone()
    except (sqlite3.Error, UnicodeDecodeError) as error:
        return storage_error(error)
    return None if finding == "ok" else damaged_database(finding)


def damaged_database(why: object) -> HookError:
    return HookError(StorageCode.CORRUPT, _ADVICE[StorageCode.CORRUPT].format(_brief(why)))


def _brief(why: object) -> str:
    # The binding quotes the text that it cannot decode, which may be a secret.
    return " ".join(str(why).partition(" with text '")[0].split())[:200]
