"""Each plugin's latest installation, and the compare-and-set steps that move it."""

import hashlib
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace
from sqlite_utils import Database

from hookrun.journal.store.tenants import KeepTenant, tenant_limits, tenant_name
from hookrun.protocol.codes import InstallCode, TenantCode
from hookrun.protocol.dto import Hook
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import DEFAULT_TENANT, PREFIX, id_of, key_range, tenant_of
from hookrun.protocol.manifest.model import MANIFEST_FILE, Command, Manifest, ManifestFile
from hookrun.protocol.manifest.parse import load_manifest
from hookrun.protocol.manifest.structure import PLUGIN_ID
from hookrun.protocol.plugins import Installation, InstallState

# Both name folders, so a stored value must not be able to leave the home.
Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
PluginId = Annotated[str, Meta(pattern=rf"\A{PLUGIN_ID}\Z")]
Prefix = Annotated[str, Meta(pattern=rf"\A{PREFIX}\Z")]
PluginKey = Annotated[str, Meta(pattern=rf"\A{PREFIX}{PLUGIN_ID}\Z")]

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


class PackageLock(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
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
    # The rest is left out when it is the default: the digest of a lock from before must not change.
    tenant: Prefix = DEFAULT_TENANT
    manifest_file: ManifestFile = MANIFEST_FILE
    # What the trial load found, where the manifest does not say.
    subscriptions: dict[str, int] = {}
    commands: list[str] = []

    @property
    def key(self) -> str:
        return self.tenant + self.plugin_id

    def read_manifest(self) -> Manifest:
        manifest = load_manifest(self.manifest.encode(), self.manifest_file)
        if manifest.is_motrix:
            return manifest
        commands = {id: Command(id=id, title=id) for id in self.commands}
        return replace(manifest, subscriptions=self.subscriptions, commands=commands)

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def decode(cls, text: str) -> "PackageLock":
        return msgspec.json.decode(text, type=cls)


def lock_digest(encoded: str) -> str:
    return hashlib.sha256(encoded.encode()).hexdigest()


class StoredInstallation(Struct, frozen=True):
    """An installation as stored. Its lock is evidence, not yet checked."""

    key: str
    id: str
    state: InstallState
    lock: str
    lock_digest: str
    staged: str | None

    @property
    def settled(self) -> bool:
        return not MOVES[self.state]


def latest_installation(db: Database, key: str) -> StoredInstallation | None:
    row = db.execute(
        "SELECT plugin_id, id, state, lock, lock_digest, staged FROM installations"
        " WHERE plugin_id = ?",
        [key],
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


def unfinished_installations(db: Database, tenant: str | None = None) -> list[Installation]:
    """One tenant's, or all."""
    rows = db.query(
        "SELECT plugin_id, id, version, state, updated_at FROM installations"
        f" WHERE {_UNFINISHED} ORDER BY plugin_id"
    )
    return [
        replace(each, plugin_id=id_of(key), tenant=tenant_name(db, tenant_of(key)))
        for each in [Installation(**row) for row in rows]
        if tenant in (None, tenant_of(key := each.plugin_id))
    ]


def known_keys(db: Database, tenant: str) -> list[str]:
    """The tenant's plugins that are installed, or on their way in or out."""
    rows = db.execute(
        """SELECT id FROM plugins WHERE id BETWEEN ? AND ?
           UNION SELECT plugin_id FROM installations WHERE plugin_id BETWEEN ? AND ?
           UNION SELECT plugin_id FROM plugin_removals WHERE plugin_id BETWEEN ? AND ?""",
        key_range(tenant) * 3,
    )
    return [key for (key,) in rows]


def package_in_use(db: Database, digest: str) -> bool:
    (used,) = db.execute(
        f"""SELECT EXISTS (SELECT 1 FROM plugins WHERE package = :digest)
            OR EXISTS (SELECT 1 FROM installations WHERE package = :digest AND {_UNFINISHED})""",
        {"digest": digest},
    ).fetchone()
    return bool(used)


def leftovers(db: Database, key: str) -> list[str]:
    rows = db.execute("SELECT package FROM plugin_leftovers WHERE plugin_id = ?", [key])
    return [digest for (digest,) in rows]


def untidy_keys(db: Database) -> list[str]:
    rows = db.execute("SELECT plugin_id FROM plugin_leftovers UNION SELECT * FROM plugin_removals")
    return [key for (key,) in rows]


class NoteLeftover(Struct, frozen=True):
    key: str
    digest: str

    def apply(self, db: Database) -> None:
        db.execute("INSERT OR IGNORE INTO plugin_leftovers VALUES (?, ?)", [self.key, self.digest])


class ForgetLeftovers(Struct, frozen=True):
    key: str

    def apply(self, db: Database) -> None:
        db.execute("DELETE FROM plugin_leftovers WHERE plugin_id = ?", [self.key])


class BeginInstallation(Struct, frozen=True):
    """Before any file is written: the tenant exists, and may be left with this package."""

    lock: PackageLock
    tenant: KeepTenant

    def apply(self, db: Database) -> None:
        self.tenant.apply(db)
        NoteLeftover(self.lock.key, self.lock.digest).apply(db)


def _check_room(db: Database, lock: PackageLock) -> None:
    if (most := tenant_limits(db, lock.tenant).plugins) is None:
        return
    installed = db.execute(
        "SELECT id FROM plugins WHERE id BETWEEN ? AND ?", key_range(lock.tenant)
    )
    ids = {id_of(key) for (key,) in installed}
    ids |= {each.plugin_id for each in unfinished_installations(db, lock.tenant)}
    if lock.plugin_id not in ids and len(ids) >= most:
        advice = f"The tenant may have {most} plugin(s) (`plugins`). Uninstall one first."
        raise HookError(TenantCode.TOO_MANY_PLUGINS, advice, plugin_id=lock.plugin_id)


class QueueInstallation(Struct, frozen=True):
    """Consume the approval: from here on the install completes or fails without asking."""

    lock: PackageLock
    now_ms: int

    def apply(self, db: Database) -> None:
        lock, encoded = self.lock, self.lock.encode()
        head = latest_installation(db, lock.key)
        if head and not head.settled:
            raise HookError(
                InstallCode.UNFINISHED,
                "An earlier install is unfinished. Run `hookctl recover`, then try again.",
                plugin_id=lock.plugin_id,
            )
        _check_room(db, lock)
        db.execute(
            "INSERT OR REPLACE INTO installations"
            " (plugin_id, id, version, state, mutation_id, lock, lock_digest, updated_at, package)"
            " VALUES (?, ?, ?, 'queued', ?, ?, ?, ?, ?)",
            [
                lock.key,
                lock.installation_id,
                lock.version,
                f"{lock.installation_id}:queued",
                encoded,
                lock_digest(encoded),
                self.now_ms,
                lock.digest,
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
            [self.to, mutation_id, self.staged, self.now_ms, seen.key, seen.id, seen.state],
        ).rowcount
        if changed:
            return "applied"
        repeated = db.execute(
            "SELECT 1 FROM installations WHERE plugin_id = ? AND mutation_id = ?",
            [seen.key, mutation_id],
        ).fetchone()
        return "repeated" if repeated else "conflict"


class DeleteInstallation(Struct, frozen=True):
    key: str

    def apply(self, db: Database) -> None:
        db.execute("DELETE FROM installations WHERE plugin_id = ?", [self.key])
