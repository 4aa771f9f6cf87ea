"""The one way in which a cluster's schema changes."""

from hookrun.journal.store.node_store import migrate_cluster
from hookrun.journal.store.roles import Kind
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError, shortages
from hookrun.supervisor.home import DATABASE_VARIABLE, chosen_database


@shortages()
def migrate(
    database: str | None = None,
    *,
    packages_role: str | None = None,
    runtime_role: str | None = None,
    outbox_role: str | None = None,
) -> list[str]:
    """Make or upgrade hookrun's schema in a PostgreSQL database. Blocks.

    Each role that is named is granted its rights, by this migration and by every later one.
    Returns the names of the migrations that were due. A home's own database needs none of this.
    """
    url = required_database(database)
    named: dict[Kind, str | None] = {
        "packages": packages_role,
        "runtime": runtime_role,
        "outbox": outbox_role,
    }
    return migrate_cluster(url, {kind: name for kind, name in named.items() if name is not None})


def required_database(database: str | None) -> str:
    if not (url := chosen_database(database)):
        advice = f"No database has been named. Give its URL, or set {DATABASE_VARIABLE}."
        raise HookError(HostCode.INVALID_ARGUMENT, advice)
    return url
