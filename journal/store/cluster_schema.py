"""The version of a cluster's schema, from the numbered files in `journal/migrations/postgres`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Final

from hookrun.journal.drivers.postgres.address import Address
from hookrun.journal.store import roles, schema
from hookrun.journal.writer.operation import Database, locks_of
from hookrun.protocol.codes import StorageCode
from hookrun.protocol.errors import HookError

if TYPE_CHECKING:
    from hookrun.journal.drivers.postgres.driver import Writing

_PACKAGE: Final = "hookrun.journal.migrations.postgres"


def scripts() -> dict[str, str]:
    return schema.scripts(_PACKAGE)


def require_current(db: Database, address: Address) -> None:
    if due := _due(db, address):
        advice = f"The schema of {address} is older than this hookrun. Run `hookctl migrate`."
        raise HookError(StorageCode.WRONG_SCHEMA, advice, details={"migrations": due})


def migrate(db: Writing, address: Address, names: Mapping[roles.Kind, str]) -> list[str]:
    """Apply all that is due, and the grants, in one transaction, while no node writes."""
    db.open(locks_of(None))
    [(encoding, exists, ours, others)] = db.execute(
        """SELECT current_setting('server_encoding'), to_regnamespace(:schema) IS NOT NULL,
               to_regclass(:schema || '.hookrun_migrations') IS NOT NULL,
               EXISTS (SELECT 1 FROM pg_class WHERE relnamespace = to_regnamespace(:schema))""",
        {"schema": f'"{address.schema}"'},
    )
    if encoding != "UTF8":
        advice = f"The encoding of {address} is {encoding}. hookrun needs a database in UTF8."
        raise HookError(StorageCode.WRONG_SCHEMA, advice)
    if others and not ours:
        advice = f"{address} holds other tables. Name a schema of hookrun's own with `?schema=`."
        raise HookError(StorageCode.WRONG_SCHEMA, advice)
    # A role that has been given an empty schema need not be allowed to make one.
    if not exists:
        db.execute(f'CREATE SCHEMA "{address.schema}"')
    if ours:
        roles.require_migration_role(db, address.schema)
    else:
        db.execute(f'CREATE TABLE "{address.schema}".hookrun_migrations (name TEXT PRIMARY KEY)')
    for name in (due := _due(db, address)):
        # A pipeline takes one statement at a time.
        db.execute(f"DO $run$ BEGIN EXECUTE $script${scripts()[name]}$script$; END $run$")
        db.execute("INSERT INTO hookrun_migrations VALUES (?)", [name])
    roles.grant(db, address.schema, names)
    db.execute("COMMIT").wait()
    return due


def _due(db: Database, address: Address) -> list[str]:
    # By its full name, or a schema that the role may not use would seem to be empty.
    rows = db.execute(f'SELECT name FROM "{address.schema}".hookrun_migrations')
    applied = {name for (name,) in rows}
    if unknown := sorted(applied.difference(scripts())):
        advice = f"The schema of {address} is newer than this hookrun. Upgrade hookrun."
        raise HookError(StorageCode.WRONG_SCHEMA, advice, details={"migrations": unknown})
    return [name for name in scripts() if name not in applied]
