"""Installed plugins, their settings, and the writes that change what they may do."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct

from hookrun.journal.store import lock_keys
from hookrun.journal.store.deliveries import RetireDeliveries
from hookrun.journal.store.install_requests import ForgetRequest
from hookrun.journal.store.installations import (
    DeleteInstallation,
    ForgetLeftovers,
    Moved,
    MoveInstallation,
    PackageLock,
    StoredInstallation,
    latest_installation,
)
from hookrun.journal.store.pages import Pager
from hookrun.journal.store.tasks import ErasePluginMetadata
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol.codes import StorageCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import DEFAULT_TENANT, hookctl, id_of, key_range, tenant_of

_COLUMNS = "id, lock, granted, generation, enabled, quarantine_reason, installed_at, updated_at"


class Policy(Struct, frozen=True):
    """What the operator allows a plugin."""

    granted: frozenset[str] = frozenset()
    enabled: bool = True
    quarantine_reason: str | None = None


class PluginRow(Struct, frozen=True):
    lock: PackageLock
    policy: Policy
    generation: int
    installed_at: int
    updated_at: int


def plugin_keys(
    db: Database,
    tenant: str = DEFAULT_TENANT,
    *,
    enabled: bool | None = None,
    after: str = "",
    limit: int = -1,
) -> list[str]:
    filters = {"id <= ?": key_range(tenant)[1], "enabled = ?": enabled}
    rows = Pager("SELECT id FROM plugins", "id").page(db, filters, tenant + after, limit)
    return [key for (key,) in rows]


def all_plugin_keys(db: Database) -> list[str]:
    return [key for (key,) in db.execute("SELECT id FROM plugins ORDER BY id")]


def is_known(db: Database, key: str) -> bool:
    """Whether there is anything to uninstall. Reads nothing that could be damaged."""
    (found,) = db.execute(
        """SELECT EXISTS (SELECT 1 FROM plugins WHERE id = :id)
               OR EXISTS (SELECT 1 FROM installations WHERE plugin_id = :id)
               OR EXISTS (SELECT 1 FROM install_requests WHERE plugin_id = :id)
               OR EXISTS (SELECT 1 FROM plugin_removals WHERE plugin_id = :id)""",
        {"id": key},
    ).fetchone()
    return bool(found)


def get_plugin(db: Database, key: str) -> PluginRow | None:
    row = db.execute(f"SELECT {_COLUMNS} FROM plugins WHERE id = ?", [key]).fetchone()
    if row is None:
        return None
    _, encoded, granted, generation, enabled, reason, installed_at, updated_at = row
    try:
        lock = PackageLock.decode(encoded)
        policy = Policy(msgspec.json.decode(granted, type=frozenset[str]), bool(enabled), reason)
    except msgspec.DecodeError as error:
        raise damaged(key, str(error)) from None
    if lock.key != key:
        raise damaged(key, "it holds another plugin's lock")
    if db.may_install and not _agrees_with_its_installation(db, lock):
        raise damaged(key, "it is not what was installed")
    return PluginRow(lock, policy, generation, installed_at, updated_at)


def _agrees_with_its_installation(db: Database, lock: PackageLock) -> bool:
    latest = latest_installation(db, lock.key)
    if latest and (latest.id, latest.state) == (lock.installation_id, "active"):
        with suppress(msgspec.DecodeError):
            code = attrgetter("version", "digest", "bundle_digest", "manifest", "subscriptions")
            return bool(code(lock) == code(PackageLock.decode(latest.lock)))
    return True


def damaged(key: str, fault: str) -> HookError:
    plugin_id = id_of(key)
    return HookError(
        StorageCode.CORRUPT,
        f"Its record is damaged ({fault}). Run {hookctl(f'plugins uninstall {plugin_id}', key)},"
        " then install it again.",
        plugin_id=plugin_id,
    )


def is_being_removed(db: Database, key: str) -> bool:
    return bool(db.execute("SELECT 1 FROM plugin_removals WHERE plugin_id = ?", [key]).fetchone())


def _leave_package(db: Database, key: str) -> None:
    db.execute(
        """INSERT INTO plugin_leftovers SELECT id, package FROM plugins
           WHERE id = ? AND package IS NOT NULL ON CONFLICT DO NOTHING""",
        [key],
    )


class ActivatePlugin(Struct, frozen=True):
    """An upgrade keeps the operator's policy, less the permissions that are no longer declared."""

    seen: StoredInstallation
    lock: PackageLock
    declared: frozenset[str]
    superseded: RetireDeliveries
    now_ms: int

    def locks(self) -> Locks:
        return lock_keys.change(self.lock.key)

    def apply(self, db: Database) -> Moved:
        moved = MoveInstallation(self.seen, "active", self.now_ms).apply(db)
        if moved != "applied":
            return moved
        lock = self.lock
        before = get_plugin(db, lock.key)
        # What the operator decided while the install lay unfinished outranks its approval.
        approved = () if before and before.generation != lock.generation else lock.grants
        granted = self.declared & {*approved, *(before.policy.granted if before else ())}
        _leave_package(db, lock.key)
        db.execute(
            """INSERT INTO plugins (
                   id, version, bundle_digest, lock, generation, granted, installed_at, updated_at,
                   package)
               VALUES (:id, :version, :digest, :lock, :generation, :granted, :now, :now, :package)
               ON CONFLICT (id) DO UPDATE SET
                   version = :version, bundle_digest = :digest, lock = :lock,
                   generation = :generation, granted = :granted, updated_at = :now,
                   package = :package""",
            {
                "id": lock.key,
                "version": lock.version,
                "digest": lock.bundle_digest,
                "lock": lock.encode(),
                "generation": _next_generation(db),
                "granted": _encoded(granted),
                "now": self.now_ms,
                "package": lock.digest,
            },
        )
        self.superseded.apply(db)
        ForgetRequest(lock.key).apply(db)
        return moved


class SetPolicy(Struct, frozen=True):
    key: str
    policy: Policy
    retire: RetireDeliveries | None
    now_ms: int

    def locks(self) -> Locks:
        return lock_keys.change(self.key)

    def apply(self, db: Database) -> None:
        policy = self.policy
        values = {
            "quarantine_reason": policy.quarantine_reason,
            "generation": _next_generation(db),
            "updated_at": self.now_ms,
        }
        # The runtime role may set only those.
        if db.may_install:
            values |= {"granted": _encoded(policy.granted), "enabled": policy.enabled}
        db.execute(
            f"UPDATE plugins SET {', '.join(f'{name} = ?' for name in values)} WHERE id = ?",
            [*values.values(), self.key],
        )
        if self.retire:
            self.retire.apply(db)


class RecordSignature(Struct, frozen=True):
    """The installed archive has been found signed. Its code and its policy stay as they are."""

    lock: PackageLock

    def locks(self) -> Locks:
        return lock_keys.change(self.lock.key)

    def apply(self, db: Database) -> None:
        db.execute("UPDATE plugins SET lock = ? WHERE id = ?", [self.lock.encode(), self.lock.key])


class RemovePlugin(Struct, frozen=True):
    """Erase the plugin's rows, and record that its files must follow."""

    key: str
    retire: RetireDeliveries

    def locks(self) -> Locks:
        return lock_keys.change(self.key)

    def apply(self, db: Database) -> None:
        self.retire.apply(db)
        if not tenant_of(self.key):
            ErasePluginMetadata(self.key).apply(db)
        DeleteInstallation(self.key).apply(db)
        ForgetRequest(self.key).apply(db)
        _leave_package(db, self.key)
        db.execute("DELETE FROM plugins WHERE id = ?", [self.key])
        db.execute("INSERT INTO plugin_removals VALUES (?) ON CONFLICT DO NOTHING", [self.key])


class FinishRemoval(Struct, frozen=True):
    key: str

    def locks(self) -> Locks:
        return [lock_keys.CHANGES]

    def apply(self, db: Database) -> None:
        db.execute("DELETE FROM plugin_removals WHERE plugin_id = ?", [self.key])
        ForgetLeftovers(self.key).apply(db)


class Sealed(Struct, frozen=True):
    """An encrypted value. It has a type of its own so that no plain value can pass for one."""

    ciphertext: str


def stored_config(db: Database, key: str) -> dict[str, Any]:
    rows = db.execute(
        "SELECT key, value, sealed FROM plugin_config WHERE plugin_id = ? ORDER BY key", [key]
    ).fetchall()
    return {
        name: Sealed(text) if sealed else msgspec.json.decode(text) for name, text, sealed in rows
    }


class SaveConfig(Struct, frozen=True):
    key: str
    values: Mapping[str, Any]
    unset: Sequence[str] = ()

    def locks(self) -> Locks:
        return lock_keys.change(self.key)

    def apply(self, db: Database) -> None:
        for name in (*self.unset, *self.values):
            db.execute(
                "DELETE FROM plugin_config WHERE plugin_id = ? AND key = ?", [self.key, name]
            )
        for name, value in self.values.items():
            sealed = isinstance(value, Sealed)
            text = value.ciphertext if sealed else msgspec.json.encode(value).decode()
            db.execute(
                "INSERT INTO plugin_config VALUES (?, ?, ?, ?)",
                [self.key, name, text, sealed],
            )


def _next_generation(db: Database) -> int:
    db.execute("UPDATE plugin_generation SET last = last + 1")
    return int(db.execute("SELECT last FROM plugin_generation").fetchone()[0])


def _encoded(permissions: frozenset[str]) -> str:
    return msgspec.json.encode(sorted(permissions)).decode()
