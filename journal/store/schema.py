"""Brings a SQLite database up to date from the numbered files in `journal/migrations`."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Final

from hookrun.journal.drivers.sqlite import Sqlite
from hookrun.journal.effects.seam import Effects
from hookrun.journal.writer.failures import (
    damaged_database,
    storage_cause,
    storage_error,
    stored_rows,
)
from hookrun.protocol.codes import HostCode, StorageCode
from hookrun.protocol.errors import HookError

APPLICATION_ID: Final = int.from_bytes(b"hook")
_MIGRATION_SET: Final = "hookrun"
_APPLIED: Final = "SELECT name FROM _sqlite_migrations WHERE migration_set = ? ORDER BY rowid"


@cache
def scripts(package: str = "hookrun.journal.migrations") -> dict[str, str]:
    """Each migration's SQL by name, in order."""
    files = resources.files(package).iterdir()
    return {
        file.name.removesuffix(".sql"): file.read_text(encoding="utf-8")
        for file in sorted(files, key=lambda file: file.name)
        if file.name.endswith(".sql")
    }


def _apply_due(connection: sqlite3.Connection) -> None:
    # Imported only here, since it would be a tenth of every command's time.
    from sqlite_utils import Database, Migrations

    known = Migrations(_MIGRATION_SET)
    for name, script in scripts().items():

        @known(name=name)
        def run(db: Database, /, script: str = script) -> None:
            for statement in _statements(script):
                db.conn.execute(statement)

    known.apply(Database(connection, execute_plugins=False))


def _statements(script: str) -> Iterator[str]:
    # sqlite3's executescript would commit, and sqlite-utils' is most of a new home's start.
    pending = ""
    for piece in script.split(";"):
        if sqlite3.complete_statement(pending := f"{pending}{piece};"):
            yield pending
            pending = ""
    yield pending


@stored_rows()
def is_blank(db: Sqlite) -> bool:
    return not db.table_names()


@stored_rows()
def is_current(db: Sqlite, path: Path) -> bool:
    """Whether no migration is due. Refuses, without writing, a database we do not understand."""
    if is_blank(db):
        return False
    (marked,) = db.execute("PRAGMA application_id").fetchone()
    if marked != APPLICATION_ID:
        if marked and "finalize_journal" in db.table_names():
            raise damaged_database("its header has changed")
        raise HookError(
            HostCode.HOME_UNUSABLE,
            f"{path} is not a hookrun database. Move it away, or use another home.",
        )
    # One snapshot, since an owner may be migrating.
    db.execute("BEGIN")
    try:
        applied = [name for (name,) in db.conn.execute(_APPLIED, (_MIGRATION_SET,))]
        found = _definitions(db.conn)
    except sqlite3.Error as error:
        raise storage_error(error) if storage_cause(error) else damaged_database(error) from error
    finally:
        db.rollback()
    known = list(scripts())
    if not applied or applied[: len(known)] != known[: len(applied)]:
        raise damaged_database("its list of migrations has changed")
    if unknown := applied[len(known) :]:
        raise HookError(
            StorageCode.HOME_TOO_NEW,
            f"{path} was written by a newer hookrun, and has been left as it is. "
            "Upgrade hookrun, or use another home.",
            details={"migrations": unknown},
        )
    expected = _made_by(*(scripts()[name] for name in applied))
    if changed := expected - found:
        raise damaged_database(f"the definition of {min(changed)[0]} has changed")
    if applied != known:
        extra = {name for name, *_ in found - expected}
        if extra & {name for name, *_ in _made_by(*scripts().values())}:
            raise damaged_database("its list of migrations has lost some")
    return applied == known


def own_tables() -> list[str]:
    """A database may have others, such as a backup program's."""
    return sorted(name for name, kind, *_ in _made_by(*scripts().values()) if kind == "table")


@cache
def _made_by(*applied: str) -> frozenset[tuple[str, ...]]:
    with closing(sqlite3.connect(":memory:")) as fresh:
        for script in applied:
            fresh.executescript(script)
        return _definitions(fresh)


def _definitions(connection: sqlite3.Connection) -> frozenset[tuple[str, ...]]:
    return frozenset(connection.execute("SELECT name, type, tbl_name, sql FROM sqlite_schema"))


def migrate(db: Sqlite, effects: Effects) -> None:
    """Apply all that is due in one transaction, so that a failed upgrade changes nothing."""
    db.execute("BEGIN IMMEDIATE")
    try:
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        _apply_due(db.conn)
        effects.commit(db.conn)
    except sqlite3.Error as error:
        db.rollback()
        # A migration that copies rows may be the first to meet a damaged one.
        raise storage_error(error, db) from error
    finally:
        db.rollback()
