"""How a node tells that what it holds in memory is out of date.

On PostgreSQL, a trigger gives a tenant a new revision whenever its limits, its plugins or their
settings change. Revisions are in commit order across all tenants. On SQLite each stays 0.
"""

from typing import Final

from hookrun.journal.store import lock_keys
from hookrun.journal.writer.cells import Basis
from hookrun.journal.writer.operation import Database

REVISION: Final = "coalesce((SELECT revision FROM revisions WHERE tenant = ?), 0)"
_GENERATION: Final = "coalesce((SELECT generation FROM plugins WHERE id = ?), 0)"


def revision_of(db: Database, tenant: str) -> int:
    return int(db.execute(f"SELECT {REVISION}", [tenant]).fetchone()[0])


def changed_since(db: Database, revision: int) -> dict[str, int]:
    return dict(db.execute("SELECT tenant, revision FROM revisions WHERE revision > ?", [revision]))


def at_revision(tenant: str, revision: int) -> Basis:
    return Basis(lock_keys.policy(tenant), f"SELECT {REVISION} = ?", (tenant, revision))


def at_generation(key: str, generation: int) -> Basis:
    """Generation 0 is that of a plugin that is not installed."""
    return Basis(lock_keys.policy(key), f"SELECT {_GENERATION} = ?", (key, generation))
