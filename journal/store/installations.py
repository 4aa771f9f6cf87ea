"""Each plugin's latest installation, and the compare-and-set steps that move it."""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from hookrun.journal.store import lock_keys
from hookrun.journal.store.tenants import KeepTenant, tenant_limits, tenant_name
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol.codes import InstallCode, StorageCode, TenantCode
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

UNFINISHED = "state IN ('queued', 'staged', 'activating')"
# For each step.
HOLD_MS: Final = 30_000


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
    # The node that is seeing it through, and until when every other leaves it alone.
    owner: str = ""
    deadline: int = 0

    @property
    def settled(self) -> bool:
        return not MOVES[self.state]

    def is_anothers(self, node: str, now_ms: int) -> bool:
        return self.owner not in ("", node) and not self.settled and now_ms < self.deadline


def latest_installation(db: Database, key: str) -> StoredInstallation | None:
    row = db.execute(
        "SELECT plugin_id, id, state, lock, lock_digest, staged, owner, deadline FROM installations"
        " WHERE plugin_id = ?",
        [key],
    ).fetchone()
    return StoredInstallation(*row) if row else None


def unfinished_page(
    db: Database, after: tuple[str, str] | None, size: int, now_ms: int
) -> dict[str, Any]:
    """It leaves out those that another live node is at work on."""
    found = db.execute(
        f"""SELECT plugin_id, id, state FROM installations
            WHERE {UNFINISHED} AND (plugin_id, id) > (?, ?)
            AND NOT (deadline > ? AND owner IN (SELECT id FROM live_nodes WHERE id != ?))
            ORDER BY plugin_id, id LIMIT ?""",
        [*(after or ("", "")), now_ms, db.node, size + 1],
    )
    return as_page(found, size)


def as_page(found: Iterable[tuple[str, str, str]], size: int) -> dict[str, Any]:
    """`found` has one row more than `size` if there is another page."""
    rows = [{"plugin_id": key, "installation_id": id, "state": state} for key, id, state in found]
    truncated = len(rows) > size
    del rows[size:]
    cursor = (rows[-1]["plugin_id"], rows[-1]["installation_id"]) if truncated else None
    return {"rows": rows, "truncated": truncated, "cursor": cursor}


def unfinished_installations(db: Database, tenant: str | None = None) -> list[Installation]:
    """One tenant's, or all. A package that is yet to be fetched has no version."""
    rows = db.execute(
        f"""SELECT plugin_id, id, version, state, updated_at FROM installations WHERE {UNFINISHED}
            UNION ALL SELECT plugin_id, id, '', 'queued', queued_at FROM install_requests
            ORDER BY 1, 3"""
    ).fetchall()
    return [
        Installation(
            plugin_id=id_of(key),
            id=id,
            version=version,
            state=state,
            updated_at=updated_at,
            tenant=tenant_name(db, tenant_of(key)),
        )
        for key, id, version, state, updated_at in rows
        if tenant in (None, tenant_of(key))
    ]


def known_keys(db: Database, tenant: str) -> list[str]:
    """The tenant's plugins that are installed, or on their way in or out."""
    rows = db.execute(
        """SELECT id FROM plugins WHERE id BETWEEN ? AND ?
           UNION SELECT plugin_id FROM installations WHERE plugin_id BETWEEN ? AND ?
           UNION SELECT plugin_id FROM install_requests WHERE plugin_id BETWEEN ? AND ?
           UNION SELECT plugin_id FROM plugin_removals WHERE plugin_id BETWEEN ? AND ?""",
        key_range(tenant) * 4,
    )
    return [key for (key,) in rows]


def package_in_use(db: Database, digest: str) -> bool:
    return not unused_packages(db, [digest])


def unused_packages(db: Database, digests: list[str]) -> set[str]:
    # A node that may not install has unpacked nothing for an installation.
    installing = f"EXISTS (SELECT 1 FROM installations WHERE package = atom AND {UNFINISHED})"
    rows = db.execute(
        f"""SELECT atom FROM json_each(?)
            WHERE NOT EXISTS (SELECT 1 FROM plugins WHERE package = atom)
            AND NOT {installing if db.may_install else "FALSE"}""",
        [msgspec.json.encode(digests).decode()],
    )
    return {digest for (digest,) in rows}


def unknown_keys(db: Database, keys: list[str]) -> set[str]:
    rows = db.execute(
        """SELECT atom FROM json_each(?)
           WHERE NOT EXISTS (SELECT 1 FROM plugins WHERE plugins.id = atom)""",
        [msgspec.json.encode(keys).decode()],
    )
    return {key for (key,) in rows}


def stored_archive(db: Database, digest: str) -> bytes | None:
    row = db.execute("SELECT archive FROM archives WHERE digest = ?", [digest]).fetchone()
    return row[0] if row else None


def leftovers(db: Database, key: str) -> list[str]:
    rows = db.execute("SELECT package FROM plugin_leftovers WHERE plugin_id = ?", [key])
    return [digest for (digest,) in rows]


def untidy_keys(db: Database) -> list[str]:
    rows = db.execute("SELECT plugin_id FROM plugin_leftovers UNION SELECT * FROM plugin_removals")
    return [key for (key,) in rows]


class NoteLeftover(Struct, frozen=True):
    key: str
    digest: str

    def locks(self) -> Locks:
        return [lock_keys.CHANGES]

    def apply(self, db: Database) -> None:
        db.execute(
            "INSERT INTO plugin_leftovers VALUES (?, ?) ON CONFLICT DO NOTHING",
            [self.key, self.digest],
        )


class ForgetLeftovers(Struct, frozen=True):
    key: str

    def locks(self) -> Locks:
        return [lock_keys.CHANGES]

    def apply(self, db: Database) -> None:
        for digest in leftovers(db, self.key):
            if not package_in_use(db, digest):
                db.execute("DELETE FROM archives WHERE digest = ?", [digest])
        db.execute("DELETE FROM plugin_leftovers WHERE plugin_id = ?", [self.key])


class BeginInstallation(Struct, frozen=True):
    """Before any file is written: the tenant exists, and may be left with this package."""

    lock: PackageLock
    tenant: KeepTenant

    def locks(self) -> Locks:
        return lock_keys.CHANGES, lock_keys.queue(self.lock.key)

    def apply(self, db: Database) -> None:
        self.tenant.apply(db)
        NoteLeftover(self.lock.key, self.lock.digest).apply(db)


def check_room(db: Database, key: str) -> None:
    tenant, plugin_id = tenant_of(key), id_of(key)
    if (most := tenant_limits(db, tenant).plugins) is None:
        return
    installed = db.execute("SELECT id FROM plugins WHERE id BETWEEN ? AND ?", key_range(tenant))
    ids = {id_of(each) for (each,) in installed}
    ids |= {each.plugin_id for each in unfinished_installations(db, tenant)}
    if plugin_id not in ids and len(ids) >= most:
        advice = f"The tenant may have {most} plugin(s) (`plugins`). Uninstall one first."
        raise HookError(TenantCode.TOO_MANY_PLUGINS, advice, plugin_id=plugin_id)


class QueueInstallation(Struct, frozen=True):
    """Consume the approval: from here on the install completes or fails without asking."""

    lock: PackageLock
    now_ms: int
    # In a cluster, where any node may have to unpack it.
    archive: bytes | None = None

    def locks(self) -> Locks:
        return [lock_keys.CHANGES]

    def apply(self, db: Database) -> None:
        lock, encoded = self.lock, self.lock.encode()
        head = latest_installation(db, lock.key)
        if head and head.is_anothers(db.node, self.now_ms):
            racing = f"Another node is installing {lock.plugin_id}; try again."
            raise HookError(StorageCode.STALE, racing)
        if head and not head.settled:
            raise HookError(
                InstallCode.UNFINISHED,
                "An earlier install is unfinished. Run `hookctl recover`, then try again.",
                plugin_id=lock.plugin_id,
            )
        check_room(db, lock.key)
        if self.archive is not None:
            # One that was copied from a home has been made again, and so has another digest.
            db.execute(
                """DELETE FROM archives
                   WHERE digest = ? AND encode(sha256(archive), 'hex') != digest""",
                [lock.digest],
            )
            db.execute(
                "INSERT INTO archives VALUES (?, ?) ON CONFLICT DO NOTHING",
                [lock.digest, self.archive],
            )
            NoteLeftover(lock.key, lock.digest).apply(db)
        DeleteInstallation(lock.key).apply(db)
        db.execute(
            """INSERT INTO installations (
                   plugin_id, id, version, state, mutation_id, lock, lock_digest, updated_at,
                   package, owner, deadline)
               VALUES (?, ?, ?, 'queued', ?, ?, ?, ?, ?, ?, ?)""",
            [
                lock.key,
                lock.installation_id,
                lock.version,
                f"{lock.installation_id}:queued",
                encoded,
                lock_digest(encoded),
                self.now_ms,
                lock.digest,
                db.node,
                self.now_ms + HOLD_MS,
            ],
        )


class MoveInstallation(Struct, frozen=True):
    """Take one step, provided the row is still as `seen`."""

    seen: StoredInstallation
    to: InstallState
    now_ms: int
    staged: str | None = None

    def locks(self) -> Locks:
        return [lock_keys.CHANGES]

    def apply(self, db: Database) -> Moved:
        seen = self.seen
        assert self.to in MOVES[seen.state], f"{seen.state} cannot become {self.to}"
        mutation_id = f"{seen.id}:{self.to}"
        changed = db.execute(
            "UPDATE installations SET state = ?, mutation_id = ?, staged = coalesce(?, staged),"
            " updated_at = ?, owner = ?, deadline = ? WHERE plugin_id = ? AND id = ? AND state = ?",
            [
                *(self.to, mutation_id, self.staged, self.now_ms, db.node, self.now_ms + HOLD_MS),
                *(seen.key, seen.id, seen.state),
            ],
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
