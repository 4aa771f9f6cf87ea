"""The plugin tables, kept in step with the registry."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, Generic, TypeVar

from hookrun.journal.store.deliveries import RetireDeliveries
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
from hookrun.journal.writer.operation import Database, WriteOperation
from hookrun.protocol.codes import Reason, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.parse import load_manifest
from hookrun.protocol.plugins import InstallState, Plugin
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.home import Home
from hookrun.supervisor.plugins import catalog
from hookrun.supervisor.plugins.catalog import Stored
from hookrun.supervisor.runtime.instance import InstalledPlugin
from hookrun.supervisor.runtime.registry import Registry
from hookrun.supervisor.runtime.runtime import Runtime
from hookrun.supervisor.settings.tree import Settings
from hookrun.supervisor.tools.locks import Turns
from hookrun.supervisor.tools.threads import in_thread
from hookrun.supervisor.tools.waking import WakeLoop

T = TypeVar("T")

_REREAD_SECONDS: Final = 1.0
# By the id of a bundled plugin, the defaults of its `plugins."<id>"` settings.
_BUNDLED: Final = json.loads(Path(__file__).with_name("bundled.json").read_bytes())


@dataclass(frozen=True)
class _ThenRead(Generic[T]):
    write: WriteOperation[T]
    home: Home
    plugin_id: str

    def apply(self, db: Database) -> tuple[T, Stored | None]:
        return self.write.apply(db), catalog.find(db, self.home, self.plugin_id)


class _Nothing:
    def apply(self, db: Database) -> None:
        pass


class PluginRepository:
    def __init__(
        self,
        home: Home,
        store: Store,
        registry: Registry,
        runtime: Runtime,
        clock: Clock,
        settings: Settings,
    ) -> None:
        self.home = home
        self.store = store
        self.registry = registry
        self.runtime = runtime
        # Whoever changes a plugin holds its turn from the first read to the last write.
        self.turns = Turns()
        self.language = settings.locale
        self._clock = clock
        self._host_version = settings.packages.motrix_version
        self._delivery = settings.delivery
        # Plugins whose last write may or may not have been stored.
        self._unsure: set[str] = set()
        self._rereading = WakeLoop("Rereading plugins", clock, self._reread_unsure)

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
        """Commit behind the plugin's barrier, then put in force whatever the tables hold.

        If the outcome is unknown, the plugin stays shut until the tables have been read again.
        """
        try:
            return await self._commit(plugin_id, write, forced)
        except HookError as error:
            # Most often the answer is there at once, and then the caller finds it in force.
            if self.reread_if_unsure(plugin_id, error) and self._rereading.task:
                await asyncio.wait([self._rereading.task], timeout=_REREAD_SECONDS)
            raise

    def reread_if_unsure(self, plugin_id: str, error: HookError) -> bool:
        if unsure := error.code == StorageCode.OUTCOME_UNKNOWN:
            self._unsure.add(plugin_id)
            self._rereading.wake()
        return unsure

    async def close(self) -> None:
        self._rereading.stop()
        if task := self._rereading.task:
            task.cancel()
            await asyncio.wait([task])

    async def _commit(self, plugin_id: str, write: WriteOperation[T], forced: bool) -> T:
        async with self.registry.barrier(plugin_id, forced=forced) as change:
            was_in_doubt, change.in_doubt = change.in_doubt, True
            try:
                result, stored = await self.store.writer.write(
                    _ThenRead(write, self.home, plugin_id)
                )
            except HookError as error:
                change.in_doubt = was_in_doubt or error.code == StorageCode.OUTCOME_UNKNOWN
                raise
            change.plugin, change.in_doubt = self._installed(stored) if stored else None, False
        return result

    async def _reread_unsure(self) -> float | None:
        """The writer keeps its order, so this read comes after the write, however late that is."""
        for plugin_id in list(self._unsure):
            self._unsure.remove(plugin_id)
            try:
                await self._commit(plugin_id, _Nothing(), forced=True)
            except HookError:
                self._unsure.add(plugin_id)
        return _REREAD_SECONDS if self._unsure else None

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

    def _installed(self, stored: Stored) -> InstalledPlugin:
        lock, policy = stored.row.lock, stored.row.policy
        return InstalledPlugin(
            manifest=stored.manifest,
            digest=lock.bundle_digest,
            directory=stored.directory,
            builtin=lock.builtin,
            optional_hooks=frozenset(lock.optional_hooks),
            on_failure=_BUNDLED.get(lock.plugin_id, {}).get("on_failure", "skip"),
            enabled=policy.enabled and not stored.incompatibility(self._host_version),
            quarantined=policy.quarantine_reason is not None,
            permissions=policy.granted,
            generation=stored.row.generation,
            config=stored.config,
        )
