"""Connections to the database file.

Nothing else may open the file, its `-wal` or its `-shm`: closing any descriptor of a file drops
all the locks that the process holds on it, SQLite's included.
"""

import os
import sqlite3
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Final

from hookrun.journal.writer.cells import Cell, CellStatus
from hookrun.journal.writer.failures import storage_error
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import HostCode, StorageCode
from hookrun.protocol.errors import HookError

BUSY_TIMEOUT: Final = 5.0
# The first with STRICT tables.
OLDEST_SQLITE: Final = (3, 37)

_WRITING: Final = """
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA foreign_keys = ON;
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


def connect(path: Path, *, writing: bool, busy_timeout: float = BUSY_TIMEOUT) -> Database:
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
        return Database(connection, execute_plugins=False)
    except BaseException as error:
        connection.close()
        # SQLite's complaint about a damaged schema quotes it.
        if isinstance(error, UnicodeDecodeError):
            raise storage_error(error) from error
        raise


class DatabaseFile:
    """The file we opened, as opposed to whatever has its name now."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cell = Cell("the database file")
        self._identity = os.stat(path)

    def verify(self) -> None:
        """Writes to a file that lost its name would be acknowledged, and never seen again."""
        try:
            if not os.path.samestat(self._identity, os.stat(self.path)):
                self.cell.revoke_nowait()
        except (FileNotFoundError, NotADirectoryError):
            self.cell.revoke_nowait()
        if self.cell.status is CellStatus.REVOKED:
            raise HookError(
                StorageCode.REPLACED,
                f"{self.path} was moved, deleted or replaced while hookrun was running. "
                "Nothing more is written to it; restart hookrun.",
            )

    def fold(self) -> None:
        """SQLite does this as the last connection closes, but only if that one may write."""
        # Whatever stays in the WAL is safe there, and the next owner reads it.
        with suppress(OSError, sqlite3.Error, HookError):
            self.verify()
            if os.path.exists(f"{self.path}-wal"):
                with closing(connect(self.path, writing=True, busy_timeout=0)) as db:
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
