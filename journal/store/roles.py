"""What each of a cluster's roles may do. The migration role owns the tables, and grants rights."""

from collections.abc import Mapping
from typing import Final, Literal

from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import StorageCode
from hookrun.protocol.errors import HookError

Kind = Literal["packages", "runtime", "outbox"]

_NOTHING, _READ, _WRITE = "", "SELECT", "SELECT, INSERT, UPDATE, DELETE"
_EVERY_NODE: Final = {
    "hookrun_migrations": _READ,
    "roles": _NOTHING,
    # Only a trigger writes these.
    "revisions": _READ,
    "last_revision": _READ,
    "secret_key": "SELECT, INSERT",
}
# By role: its rights on the tables that are named, and its rights on every other.
_RIGHTS: Final[dict[Kind, tuple[dict[str, str], str]]] = {
    # It runs plugins too, to have them check their settings.
    "packages": (_EVERY_NODE, _WRITE),
    "runtime": (
        {
            **_EVERY_NODE,
            "plugins": "SELECT, UPDATE (quarantine_reason, generation, updated_at)",
            "plugin_generation": "SELECT, UPDATE",
            "plugin_config": _READ,
            "archives": _READ,
            "tenants": "SELECT, INSERT, UPDATE (limits)",
            "installations": _NOTHING,
            "install_requests": _NOTHING,
            "plugin_leftovers": _NOTHING,
            "plugin_removals": _NOTHING,
        },
        _WRITE,
    ),
    "outbox": ({"outbox": "INSERT"}, _NOTHING),
}


def may_install(db: Database, schema: str) -> bool:
    """It refuses a role that can be no node. Without the tables, the answer does not matter."""
    rights = db.execute(
        """SELECT current_user, has_table_privilege(oid, 'UPDATE'),
               has_table_privilege(oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')
           FROM pg_class WHERE relnamespace = to_regnamespace(?) AND relname = 'plugins'""",
        [f'"{schema}"'],
    )
    role, changes, reads = rights.fetchone() or ("", False, True)
    if not reads:
        advice = (
            f"The role {role} is neither the runtime role nor the packages role of {schema}. Use"
            " one of those, or name it with `hookctl migrate --runtime-role` or `--packages-role`."
        )
        raise HookError(StorageCode.WRONG_ROLE, advice)
    return bool(changes)


def require_packages_role(db: Database, what: str) -> None:
    if not db.may_install:
        advice = f"{what} needs the database's packages role. This connection has another."
        raise HookError(StorageCode.WRONG_ROLE, advice)


def require_migration_role(db: Database, schema: str) -> None:
    """The schema has hookrun's tables."""
    [(role, owner, is_owner)] = db.execute(
        """SELECT current_user, tableowner, pg_has_role(tableowner, 'USAGE') FROM pg_tables
           WHERE schemaname = ? AND tablename = 'hookrun_migrations'""",
        [schema],
    )
    if not is_owner:
        advice = f"Migrating needs the role that owns hookrun's tables: {owner}, and not {role}."
        raise HookError(StorageCode.WRONG_ROLE, advice)


def grant(db: Database, schema: str, given: Mapping[Kind, str]) -> None:
    """Give each role, named now or before, exactly its rights. One that is replaced loses all."""
    for name in given.values():
        _check_role(db, name)
    before = _roles(db)
    for kind, name in given.items():
        db.execute("DELETE FROM roles WHERE kind = ?", [kind])
        db.execute("INSERT INTO roles VALUES (?, ?)", [kind, name])
    after, everything = _roles(db), f'IN SCHEMA "{schema}"'
    for role in {*before.values(), *after.values()}:
        db.execute(f"REVOKE ALL ON ALL TABLES {everything} FROM {role}")
        db.execute(f"REVOKE ALL ON ALL SEQUENCES {everything} FROM {role}")
    tables = db.execute(
        """SELECT relname FROM pg_class
           WHERE relnamespace = to_regnamespace(?) AND relkind IN ('r', 'v')""",
        [f'"{schema}"'],
    ).fetchall()
    for kind, role in after.items():
        named, others = _RIGHTS[kind]
        db.execute(f'GRANT USAGE ON SCHEMA "{schema}" TO {role}')
        for (table,) in tables:
            if rights := named.get(table, others):
                db.execute(f'GRANT {rights} ON "{table}" TO {role}')
        if others:
            db.execute(f"GRANT USAGE, SELECT ON ALL SEQUENCES {everything} TO {role}")


def _roles(db: Database) -> dict[Kind, str]:
    """Those that still exist, quoted for a statement."""
    query = "SELECT kind, quote_ident(name) FROM roles JOIN pg_roles ON rolname = name"
    return dict(db.execute(query))


def _check_role(db: Database, name: str) -> None:
    found = db.execute(
        """SELECT pg_has_role(pg_roles.oid, relowner, 'USAGE') FROM pg_roles, pg_class
           WHERE rolname = ? AND pg_class.oid = to_regclass('roles')""",
        [name],
    ).fetchone()
    if found is None:
        raise HookError(StorageCode.WRONG_ROLE, f"There is no role {name!r}. Create it first.")
    if found[0]:
        advice = f"The role {name!r} has the rights of the migration role, so nothing can limit it."
        raise HookError(StorageCode.WRONG_ROLE, advice)
