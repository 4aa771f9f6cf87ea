"""A copy of the database as of one commit, made while its owner goes on writing."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from hookrun.journal.drivers.sqlite import Sqlite
from hookrun.journal.drivers.sqlite_errors import find_damage
from hookrun.journal.store import schema
from hookrun.journal.writer.failures import damaged_database, stored_rows


def take_snapshot(db: Sqlite, path: Path) -> None:
    os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    with closing(open_snapshot(path)) as copy, stored_rows():
        db.conn.backup(copy.conn)
        # The time that it spends in a backup is not to expire its deliveries.
        if "clock_history" in copy.table_names():
            copy.execute("UPDATE clock_history SET boot = ''")


def open_snapshot(path: Path) -> Sqlite:
    """It takes no locks and shares no memory: a backup's volume may offer neither."""
    uri = f"{path.absolute().as_uri()}?mode=rw&vfs=unix-none"
    connection = sqlite3.connect(uri, uri=True, isolation_level=None)
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return Sqlite(connection)


def verify_snapshot(copy: Sqlite, path: Path) -> None:
    if schema.is_blank(copy):
        raise damaged_database("it has no tables")
    schema.is_current(copy, path)
    if damage := find_damage(copy):
        raise damage


def installation_marks(db: Sqlite) -> dict[str, str | None]:
    """For each plugin, a value that changes whenever its files may."""
    marks = db.execute(
        """SELECT id, NULL FROM plugins
           UNION ALL SELECT plugin_id, mutation_id FROM installations"""
    )
    return dict(marks.fetchall())
