"""Brings a database up to date from the numbered files in `journal/migrations`."""

from functools import cache
from importlib import resources
from pathlib import Path
from typing import Final

from sqlite_utils import Migrations

from hookrun.journal.effects.seam import Effects
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import HostCode, StorageCode
from hookrun.protocol.errors import HookError

APPLICATION_ID: Final = int.from_bytes(b"hook")


@cache
def scripts() -> dict[str, str]:
    """Each migration's SQL by name, in order."""
    files = resources.files("hookrun.journal.migrations").iterdir()
    return {
        file.name.removesuffix(".sql"): file.read_text(encoding="utf-8")
        for file in sorted(files, key=lambda file: file.name)
        if file.name.endswith(".sql")
    }


def migrations() -> Migrations:
    known = Migrations("hookrun")
    for name, script in scripts().items():

        @known(name=name)
        def run(db: Database, /, script: str = script) -> None:
            db.executescript(script)

    return known


def is_blank(db: Database) -> bool:
    return not db.table_names()


def is_current(db: Database, path: Path) -> bool:
    """Whether no migration is due. Refuses, without writing, a database we do not understand."""
    if is_blank(db):
        return False
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise HookError(
            HostCode.HOME_UNUSABLE,
            f"{path} is not a hookrun database. Move it away, or use another home.",
        )
    applied = {migration.name for migration in migrations().applied(db)}
    if unknown := sorted(applied - scripts().keys()):
        raise HookError(
            StorageCode.HOME_TOO_NEW,
            f"{path} was written by a newer hookrun, and has been left as it is. "
            "Upgrade hookrun, or use another home.",
            details={"migrations": unknown},
        )
    return applied == scripts().keys()


def migrate(db: Database, effects: Effects) -> None:
    """Apply all that is due in one transaction, so that a failed upgrade changes nothing."""
    db.execute("BEGIN IMMEDIATE")
    try:
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        migrations().apply(db)
        effects.commit(db.conn)
    finally:
        db.rollback()
