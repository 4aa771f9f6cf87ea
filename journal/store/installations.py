"""Each plugin's latest installation, and the compare-and-set steps that move it."""

import hashlib
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta, Struct
from sqlite_utils import Database

from hookrun.protocol.codes import InstallCode
from hookrun.protocol.dto import Hook
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.structure import PLUGIN_ID
from hookrun.protocol.plugins import Installation, InstallState

# Both name folders, so a stored value must not be able to leave the home.
Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
PluginId = Annotated[str, Meta(pattern=rf"\A{PLUGIN_ID}\Z")]

MOVES: Final[dict[InstallState, tuple[InstallState, ...]]] = {
    "queued": ("staged", "failed"),
    "staged": ("activating", "failed"),
    "activating": ("active", "failed"),
    "active": (),
    "failed": (),
}
# "repeated": this very step was taken before, by us or by a rival.
Moved = Literal["applied", "repeated", "conflict"]

_UNFINISHED = "state IN ('queued', 'staged', 'activating')"


class PackageLock(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What was verified and approved. Recovery needs nothing else, and never asks again."""

    installation_id: str
    plugin_id: PluginId
    version: str
    # The generation that the approval was given against; 0 for a first install.
    generation: int
    source: str
    # Who is trusted to supply upgrades without new consent.
    origin: str
    size: int
    digest: Sha256
    bundle_digest: Sha256
    manifest: str
    signature: bytes | None
    signed_by: str | None
    builtin: bool
    optional_hooks: list[Hook]
    # Permissions that this approval adds to those already granted.
    grants: list[str]

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def decode(cls, text: str) -> "PackageLock":
        return msgspec.json.decode(text, type=cls)


def lock_digest(encoded: str) -> str:
    return hashlib.sha256(encoded.encode()).hexdigest()


class StoredInstallation(Struct, frozen=True):
    """An installation as stored. Its lock is evidence, not yet checked."""

    plugin_id: str
    id: str
    state: InstallState
    lock: str
    lock_digest: str
    staged: str | None

    @property
    def settled(self) -> bool:
        return not MOVES[self.state]


def latest_installation(db: Database, plugin_id: str) -> StoredInstallation | None:
    row = db.execute(
        "SELECT plugin_id, id, state, lock, lock_digest, staged FROM installations"
        " WHERE plugin_id = ?",
        [plugin_id],
    ).fetchone()
    return StoredInstallation(*row) if row else None


def unfinished_page(db: Database, after: tuple[str, str] | None, size: int) -> dict[str, Any]:
    rows = list(
        db.query(
            f"SELECT plugin_id, id AS installation_id, state FROM installations WHERE {_UNFINISHED}"
            " AND (plugin_id, id) > (?, ?) ORDER BY plugin_id, id LIMIT ?",
            [*(after or ("", "")), size + 1],
        )
    )
    truncated = len(rows) > size
    del rows[size:]
    cursor = (rows[-1]["plugin_id"], rows[-1]["installation_id"]) if truncated else None
    return {"rows": rows, "truncated": truncated, "cursor": cursor}


def unfinished_installations(db: Database) -> list[Installation]:
    rows = db.query(
        "SELECT plugin_id, id, version, state, updated_at FROM installations"
        f" WHERE {_UNFINISHED} ORDER BY plugin_id"
    )
    return [Installation(**row) for row in rows]


class QueueInstallation(Struct, frozen=True):
    """Consume the approval: from here on the install completes or fails without asking."""

    lock: PackageLock
    now_ms: int

    def apply(self, db: Database) -> None:
        lock, encoded = self.lock, self.lock.encode()
        head = latest_installation(db, lock.plugin_id)
        if head and not head.settled:
            raise HookError(
                InstallCode.UNFINISHED,
                "An earlier install is unfinished. Run `hookctl recover`, then try again.",
                plugin_id=lock.plugin_id,
            )
        db.execute(
            "INSERT OR REPLACE INTO installations"
            " (plugin_id, id, version, state, mutation_id, lock, lock_digest, updated_at)"
            " VALUES (?, ?, ?, 'queued', ?, ?, ?, ?)",
            [
                lock.plugin_id,
                lock.installation_id,
                lock.version,
                f"{lock.installation_id}:queued",
                encoded,
                lock_digest(encoded),
                self.now_ms,
            ],
        )


class MoveInstallation(Struct, frozen=True):
    """Take one step, provided the row is still as `seen`."""

    seen: StoredInstallation
    to: InstallState
    now_ms: int
    staged: str | None = None

    def apply(self, db: Database) -> Moved:
        seen = self.seen
        assert self.to in MOVES[seen.state], f"{seen.state} cannot become {self.to}"
        mutation_id = f"{seen.id}:{self.to}"
        changed = db.execute(
            "UPDATE installations SET state = ?, mutation_id = ?, staged = coalesce(?, staged),"
            " updated_at = ? WHERE plugin_id = ? AND id = ? AND state = ?",
            [self.to, mutation_id, self.staged, self.now_ms, seen.plugin_id, seen.id, seen.state],
        ).rowcount
        if changed:
            return "applied"
        repeated = db.execute(
            "SELECT 1 FROM installations WHERE plugin_id = ? AND mutation_id = ?",
            [seen.plugin_id, mutation_id],
        ).fetchone()
        return "repeated" if repeated else "conflict"


class DeleteInstallation(Struct, frozen=True):
    plugin_id: str

    def apply(self, db: Database) -> None:
        db.execute("DELETE FROM installations WHERE plugin_id = ?", [self.plugin_id])
