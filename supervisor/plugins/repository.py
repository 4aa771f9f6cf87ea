"""The plugin tables, kept in step with the registry."""

import asyncio
from typing import Any, TypeVar

from hookrun.journal.store.deliveries import RetireDeliveries
from hookrun.journal.store.delivery_policy import DeliveryPolicy
from hookrun.journal.store.installations import (
    Moved,
    MoveInstallation,
    PackageLock,
    StoredInstallation,
    latest_installation,
    unfinished_page,
)
from hookrun.journal.store.plugins import ActivatePlugin, plugin_ids
from hookrun.journal.store.store import Store
from hookrun.journal.writer.operation import WriteOperation
from hookrun.protocol.codes import Reason, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.parse import load_manifest
from hookrun.protocol.plugins import InstallState, Plugin
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.home import Home
from hookrun.supervisor.plugins import catalog
from hookrun.supervisor.plugins.catalog import Stored
from hookrun.supervisor.registry import InstalledPlugin, Registry
from hookrun.supervisor.runtime.runtime import Runtime
from hookrun.supervisor.tools.locks import Turns
from hookrun.supervisor.tools.threads import in_thread

T = TypeVar("T")


class PluginRepository:
    def __init__(
        self,
        home: Home,
        store: Store,
        registry: Registry,
        runtime: Runtime,
        clock: Clock,
        *,
        host_version: str,
        language: str,
        delivery: DeliveryPolicy,
    ) -> None:
        self.home = home
        self.store = store
        self.registry = registry
        self.runtime = runtime
        # Whoever changes a plugin holds its turn from the first read to the last write.
        self.turns = Turns()
        self.language = language
        self._clock = clock
        self._host_version = host_version
        self._delivery = delivery

    def now(self) -> int:
        return unix_ms(self._clock)

    def find(self, plugin_id: str) -> Stored | None:
        return catalog.find(self.store.db, self.home, plugin_id)

    def require(self, plugin_id: str) -> Stored:
        return catalog.require(self.store.db, self.home, plugin_id)

    async def describe(self, plugin_id: str) -> Plugin:
        stored = self.require(plugin_id)
        return await in_thread(catalog.describe, stored, self._host_version, self.language)

    def load_all(self) -> list[InstalledPlugin]:
        return [self._installed(self.require(each)) for each in plugin_ids(self.store.db)]

    def retire(
        self, plugin_id: str, reason: Reason, keep: tuple[str, str] | None = None
    ) -> RetireDeliveries:
        return RetireDeliveries(plugin_id, self.now(), reason, keep, self._delivery)

    async def change(self, plugin_id: str, write: WriteOperation[T], *, forced: bool = False) -> T:
        """Commit behind the plugin's barrier, then put in force whatever the tables hold."""
        async with self.runtime.policy_change(plugin_id, forced=forced) as change:
            try:
                result = await self.store.writer.write(write)
            except asyncio.CancelledError:  # The write may have committed all the same.
                change.publish(self._reread(plugin_id))
                raise
            except HookError as error:
                if error.code == StorageCode.OUTCOME_UNKNOWN:
                    change.publish(self._reread(plugin_id))
                raise
            change.publish(self._reread(plugin_id))
        return result

    async def page(self, after: tuple[str, str] | None, size: int) -> Any:
        return unfinished_page(self.store.db, after, size)

    async def head(self, plugin_id: str) -> StoredInstallation | None:
        return latest_installation(self.store.db, plugin_id)

    async def move(
        self, seen: StoredInstallation, to: InstallState, staged: str | None = None
    ) -> Moved:
        return await self.store.writer.write(MoveInstallation(seen, to, self.now(), staged))

    async def activate(self, seen: StoredInstallation, lock: PackageLock) -> Moved:
        manifest = load_manifest(lock.manifest.encode())
        declared = frozenset(manifest.permissions + manifest.optional_permissions)
        superseded = self.retire(
            lock.plugin_id, Reason.SUPERSEDED, keep=(lock.version, lock.bundle_digest)
        )
        write = ActivatePlugin(seen, lock, declared, superseded, self.now())
        return await self.change(lock.plugin_id, write)

    def _reread(self, plugin_id: str) -> InstalledPlugin | None:
        stored = self.find(plugin_id)
        return self._installed(stored) if stored else None

    def _installed(self, stored: Stored) -> InstalledPlugin:
        lock, policy = stored.row.lock, stored.row.policy
        return InstalledPlugin(
            manifest=stored.manifest,
            digest=lock.bundle_digest,
            directory=stored.directory,
            builtin=lock.builtin,
            optional_hooks=frozenset(lock.optional_hooks),
            enabled=policy.enabled and not stored.incompatibility(self._host_version),
            quarantined=policy.quarantine_reason is not None,
            permissions=policy.granted,
            generation=stored.row.generation,
            config=stored.config,
        )
