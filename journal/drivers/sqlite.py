"""SQLite: connections to the database file.

Nothing else may open the file, its `-wal` or its `-shm`: closing any descriptor of a file drops
all the locks that the process holds on it, SQLite's included.
"""

import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Final, Self

from hookrun.journal.drivers.interface import Lock, Values
from hookrun.journal.drivers.sqlite_errors import find_damage, storage_cause, storage_error
from hookrun.protocol.codes import HostCode, StorageCode
from hookrun.protocol.errors import HookError

BUSY_TIMEOUT: Final = 5.0
# The first with STRICT tables.
OLDEST_SQLITE: Final = (3, 37)
# Only the slower check compares the indexes with their tables.
_THOROUGH_PAGES: Final = 16_384

_WRITING: Final = """
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA foreign_keys = ON;
PRAGMA recursive_triggers = ON;
PRAGMA temp_store = MEMORY;
PRAGMA journal_size_limit = 16777216;
"""


@cache
def require_sqlite() -> None:
    with closing(sqlite3.connect(":memory:")) as probe:
        options = {option for (option,) in probe.execute("PRAGMA compile_options")}
    version = sqlite3.sqlite_version_info
    has_json = "OMIT_JSON" not in options if version >= (3, 38) else "ENABLE_JSON1" in options
    if version < OLDEST_SQLITE or not has_json:
        raise HookError(
            HostCode.HOME_UNUSABLE,
            f"hookrun needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or later with its JSON "
            f"functions, and this Python has {sqlite3.sqlite_version}"
            f"{'' if has_json else ' without them'}. Use a Python that has a newer one.",
        )


class Sqlite:
    node = ""
    shared = False
    may_install = True

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.conn = connection
        # Bound here, so that no statement pays for a call through Python.
        self.execute = connection.execute
        self.executemany = connection.executemany
        self.prepare_commit: Callable[[], None] = lambda: None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def in_transaction(self) -> bool:
        return self.conn.in_transaction

    def begin(self, locks: Iterable[Lock]) -> None:
        self.prepare_commit()
        self.execute("BEGIN IMMEDIATE")

    def savepoint(self, sender: object) -> None:
        self.execute("SAVEPOINT write")

    def insert(self, sql: str, values: Values, key: str) -> int:
        return self.execute(sql, values).lastrowid or 0

    def try_lock(self, lock: Lock) -> bool:
        return True

    def may_have_committed(self, error: BaseException) -> bool:
        # A full disk stops SQLite before the commit frame is whole. After any other error that
        # ends the transaction, the frame may be on disk.
        full = not isinstance(error, OSError) and storage_cause(error) is StorageCode.FULL
        return not (self.in_transaction or full)

    def explain(self, error: BaseException) -> HookError:
        return storage_error(error, self)

    def rollback(self) -> None:
        self.conn.rollback()

    def table_names(self) -> list[str]:
        rows = self.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")
        return [name for (name,) in rows]

    def check_pages(self) -> HookError | None:
        (pages,) = self.execute("PRAGMA page_count").fetchone()
        return find_damage(self, f"{'integrity' if pages <= _THOROUGH_PAGES else 'quick'}_check(1)")

    def close(self) -> None:
        self.conn.close()


def connect(path: Path, *, writing: bool, busy_timeout: float = BUSY_TIMEOUT) -> Sqlite:
    """Open a file that exists. Transactions begin only where we say so."""
    connection = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode={'rw' if writing else 'ro'}",
        uri=True,
        timeout=busy_timeout,
        isolation_level=None,
        check_same_thread=False,
        cached_statements=256,
    )
    try:
        if writing:
            connection.executescript(_WRITING)
        return Sqlite(connection)
    except BaseException as error:
        connection.close()
        # SQLite's complaint about a damaged schema quotes it.
        if isinstance(error, UnicodeDecodeError):
            raise storage_error(error) from error
        raise


class _ThreadReader:
    """A holder that dies when its thread ends."""

    def __init__(self, db: Sqlite) -> None:
        self.db = db


class DatabaseFile:
    """The file we opened, as opposed to whatever has its name now."""

    node = ""
    shared = False
    batch = 256

    def __init__(self, path: Path) -> None:
        self.path = path
        self._identity = os.stat(path)
        self._replaced = False
        self._local = threading.local()
        self._readers: set[Sqlite] = set()
        self._guard = threading.RLock()
        self._closed = False

    def connect(self, busy_timeout: float) -> Sqlite:
        self.verify()
        db = connect(self.path, writing=True, busy_timeout=busy_timeout)
        db.prepare_commit = self.verify
        return db

    def reader(self) -> Sqlite:
        reader: _ThreadReader | None = getattr(self._local, "reader", None)
        if reader is None or self._closed:
            reader = self._local.reader = self._new_reader()
        return reader.db

    def close_readers(self) -> None:
        with self._guard:
            self._closed = True
            while self._readers:
                self._readers.pop().close()

    def verify(self) -> None:
        """Writes to a file that lost its name would be acknowledged, and never seen again."""
        try:
            self._replaced |= not os.path.samestat(self._identity, os.stat(self.path))
        except (FileNotFoundError, NotADirectoryError):
            self._replaced = True
        if self._replaced:
            raise HookError(
                StorageCode.REPLACED,
                f"{self.path} was moved, deleted or replaced while hookrun was running. "
                "Nothing more is written to it; restart hookrun.",
            )

    def close(self) -> None:
        """Fold the WAL. SQLite does as the last connection closes, but only if it may write."""
        # Whatever stays in the WAL is safe there, and the next owner reads it.
        with suppress(OSError, sqlite3.Error, HookError):
            self.verify()
            if os.path.exists(f"{self.path}-wal"):
                with closing(connect(self.path, writing=True, busy_timeout=0)) as db:
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _new_reader(self) -> _ThreadReader:
        with self._guard:
            if self._closed:
                raise HookError(StorageCode.CLOSED, "The home has been closed.")
            try:
                reader = _ThreadReader(connect(self.path, writing=False))
            except sqlite3.Error as error:
                raise storage_error(error) from error
            self._readers.add(reader.db)
        weakref.finalize(reader, self._close_reader, reader.db, os.getpid()).atexit = False
        return reader

    def _close_reader(self, db: Sqlite, pid: int) -> None:
        # A fork ends the other threads too, and the child must not touch what they held.
        if pid == os.getpid():
            with self._guard:
                self._readers.discard(db)
                db.close()
