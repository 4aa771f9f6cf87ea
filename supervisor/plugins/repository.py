"""The plugin tables, kept in step with the registries."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, Generic, TypeVar

from hookrun.journal.store import lock_keys
from hookrun.journal.store.deliveries import RetireDeliveries
from hookrun.journal.store.installations import (
    Moved,
    MoveInstallation,
    PackageLock,
    StoredInstallation,
    latest_installation,
    unfinished_page,
)
from hookrun.journal.store.plugins import ActivatePlugin, plugin_keys
from hookrun.journal.store.revisions import at_generation, revision_of
from hookrun.journal.store.store import Store
from hookrun.journal.store.tenants import tenant_limits, tenant_name, tenants_being_removed
from hookrun.journal.writer.cells import Cell, Claim
from hookrun.journal.writer.failures import storage_errors
from hookrun.journal.writer.operation import Database, Locks, WriteOperation
from hookrun.protocol.codes import Reason, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import id_of, plugin_label, tenant_of
from hookrun.protocol.manifest.model import DEFAULT_ONLY
from hookrun.protocol.plugins import InstallState, Plugin
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.home import Home
from hookrun.supervisor.plugins import catalog
from hookrun.supervisor.plugins.catalog import Stored
from hookrun.supervisor.plugins.registries import Registries, StoredTenant
from hookrun.supervisor.runtime.instance import InstalledPlugin, Instance
from hookrun.supervisor.runtime.registry import Wiring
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
    key: str

    def locks(self) -> Locks:
        return lock_keys.change(self.key)

    def apply(self, db: Database) -> tuple[T, Stored | None]:
        return self.write.apply(db), catalog.find(db, self.home, self.key)


class _Nothing:
    def apply(self, db: Database) -> None:
        pass


def unchanged(key: str, stored: Stored | None) -> Claim:
    """For a write that was decided on from what was read: no other node has changed it since."""
    basis = at_generation(key, stored.row.generation if stored else 0)
    return Cell(f"plugin {id_of(key)}", basis).claim()


async def until_unchanged(change: Callable[[], Awaitable[T]]) -> T:
    """Each refusal means that another node's change has gone through."""
    while True:
        try:
            return await change()
        except HookError as error:
            if error.code != StorageCode.STALE:
                raise


class PluginRepository:
    def __init__(
        self,
        home: Home,
        store: Store,
        wiring: Wiring,
        runtime: Runtime,
        clock: Clock,
        settings: Settings,
    ) -> None:
        self.home = home
        self.store = store
        self.registries = Registries(wiring, self.read_tenant)
        self.runtime = runtime
        # Whoever changes a plugin holds its turn from the first read to the last write.
        self.turns = Turns()
        self.language = settings.locale
        # Puts a package's files in place, where another node may have installed it. Blocks.
        self.provide: Callable[[PackageLock], None] = lambda _: None
        self._clock = clock
        self._host_version = settings.packages.motrix_version
        self._delivery = settings.delivery
        # Plugins whose last write may or may not have been stored.
        self._unsure: set[str] = set()
        self._rereading = WakeLoop("Rereading plugins", clock, self._reread_unsure)

    def now(self) -> int:
        return unix_ms(self._clock)

    async def find(self, key: str) -> Stored | None:
        return await self.store.read(catalog.find, self.home, key)

    async def require(self, key: str) -> Stored:
        return await self.store.read(catalog.require, self.home, key)

    async def describe(self, key: str) -> Plugin:
        stored = await self.require(key)
        return await in_thread(catalog.describe, stored, self._host_version, self.language)

    async def label(self, key: str) -> str:
        """For a warning, which may well be that the database is away."""
        name = None
        if tenant := tenant_of(key):
            with suppress(HookError):
                name = await self.store.read(tenant_name, tenant)
        return plugin_label(key, name)

    def load(self, key: str) -> InstalledPlugin | None:
        """With its files in place. Blocks."""
        if not (stored := catalog.find(self.store.db, self.home, key)):
            return None
        self.provide(stored.row.lock)
        return self._installed(stored)

    async def instance(self, key: str) -> Instance:
        return (await self.registries.holding(key)).require(id_of(key))

    def read_tenant(self, tenant: str) -> StoredTenant:
        """Blocks."""
        db, plugins, damaged = self.store.db, [], {}
        with storage_errors():
            revision = revision_of(db, tenant)
            for key in plugin_keys(db, tenant):
                try:
                    if plugin := self.load(key):
                        plugins.append(plugin)
                except HookError as error:
                    if error.code != StorageCode.CORRUPT:
                        raise
                    damaged[id_of(key)] = error
            removing = tenant in tenants_being_removed(db)
            name, limits = tenant_name(db, tenant), tenant_limits(db, tenant)
        return StoredTenant(name, limits, removing, plugins, damaged, revision)

    def retire(
        self, key: str, reason: Reason, keep: tuple[str, str] | None = None
    ) -> RetireDeliveries:
        return RetireDeliveries(key, self.now(), reason, keep, self._delivery)

    async def change(
        self,
        key: str,
        write: WriteOperation[T],
        claims: Sequence[Claim] = (),
        *,
        forced: bool = False,
    ) -> T:
        """Commit behind the plugin's barrier, then put in force whatever the tables hold.

        If the outcome is unknown, the plugin stays shut until the tables have been read again.
        """
        try:
            result = await self._commit(key, write, forced, claims)
        except HookError as error:
            # Most often the answer is there at once, and then the caller finds it in force.
            if self.reread_if_unsure(key, error) and self._rereading.task:
                await asyncio.wait([self._rereading.task], timeout=_REREAD_SECONDS)
            raise
        await self.registries.peers.spread(tenant_of(key))
        return result

    def reread_if_unsure(self, key: str, error: HookError) -> bool:
        if unsure := error.code == StorageCode.OUTCOME_UNKNOWN:
            self._unsure.add(key)
            self._rereading.wake()
        return unsure

    async def close(self) -> None:
        self._rereading.stop()
        if task := self._rereading.task:
            task.cancel()
            await asyncio.wait([task])

    async def _commit(
        self, key: str, write: WriteOperation[T], forced: bool, claims: Sequence[Claim] = ()
    ) -> T:
        registry = await self.registries.holding(key)
        async with registry.barrier(id_of(key), forced=forced) as change:
            was_in_doubt, change.in_doubt = change.in_doubt, True
            try:
                result, stored = await self.store.writer.write(
                    _ThenRead(write, self.home, key), claims
                )
            except HookError as error:
                change.in_doubt = was_in_doubt or error.code == StorageCode.OUTCOME_UNKNOWN
                raise
            if stored and self.store.shared:
                await in_thread(self.provide, stored.row.lock)
            change.plugin, change.in_doubt = self._installed(stored) if stored else None, False
        return result

    async def _reread_unsure(self) -> float | None:
        """The writer keeps its order, so this read comes after the write, however late that is."""
        for key in list(self._unsure):
            self._unsure.remove(key)
            try:
                await self._commit(key, _Nothing(), forced=True)
            except HookError:
                self._unsure.add(key)
        return _REREAD_SECONDS if self._unsure else None

    async def page(self, after: tuple[str, str] | None, size: int) -> Any:
        return await self.store.read(unfinished_page, after, size, self.now())

    async def head(self, key: str) -> StoredInstallation | None:
        return await self.store.read(latest_installation, key)

    def is_anothers(self, head: StoredInstallation) -> bool:
        return head.is_anothers(self.store.node, self.now())

    async def move(
        self, seen: StoredInstallation, to: InstallState, staged: str | None = None
    ) -> Moved:
        return await self.store.writer.write(MoveInstallation(seen, to, self.now(), staged))

    async def activate(self, seen: StoredInstallation, lock: PackageLock) -> Moved:
        manifest = lock.read_manifest()
        declared = frozenset(manifest.permissions + manifest.optional_permissions)
        superseded = self.retire(
            lock.key, Reason.SUPERSEDED, keep=(lock.version, lock.bundle_digest)
        )
        write = ActivatePlugin(seen, lock, declared, superseded, self.now())
        return await self.change(lock.key, write)

    def _installed(self, stored: Stored) -> InstalledPlugin:
        lock, policy = stored.row.lock, stored.row.policy
        return InstalledPlugin(
            manifest=stored.manifest,
            digest=lock.bundle_digest,
            files=stored.directory,
            builtin=lock.builtin,
            optional_hooks=frozenset(lock.optional_hooks),
            on_failure=_BUNDLED.get(lock.key, {}).get("on_failure", "skip"),
            enabled=policy.enabled and not stored.incompatibility(self._host_version),
            quarantined=policy.quarantine_reason is not None,
            permissions=policy.granted - DEFAULT_ONLY if lock.tenant else policy.granted,
            generation=stored.row.generation,
            basis=at_generation(lock.key, stored.row.generation),
            config=stored.config,
        )
