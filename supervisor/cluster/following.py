"""Puts in force on this node what any node has stored."""

import asyncio
from collections.abc import Awaitable, Iterable, Mapping
from functools import partial

from hookrun.journal.writer.cells import CellStatus
from hookrun.protocol.codes import StorageCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.plugins.configuration import Configuration
from hookrun.supervisor.plugins.repository import PluginRepository
from hookrun.supervisor.runtime.instance import InstalledPlugin, Instance
from hookrun.supervisor.runtime.registry import Registry
from hookrun.supervisor.tools.locks import Turns
from hookrun.supervisor.tools.threads import in_thread


class Follower:
    """Only tenants that are in memory are followed. Any other is read when it is asked for."""

    def __init__(self, repository: PluginRepository, configuration: Configuration) -> None:
        self._repository = repository
        self._registries = repository.registries
        self._configuration = configuration
        self.turns = Turns()
        # Those whose workers were stopped when the node expired.
        self._shut: set[Registry] = set()

    async def follow(self, revisions: Mapping[str, int]) -> None:
        """Bring each of these tenants up to its revision, and reopen what was shut."""
        behind = {
            registry: revision
            for tenant, revision in revisions.items()
            if (registry := await self._registries.in_memory(tenant))
        }
        await _all(self.catch_up(each, behind.get(each, 0)) for each in {*behind, *self._shut})

    async def catch_up(self, registry: Registry, revision: int) -> None:
        def is_behind() -> bool:
            return registry.revision < revision or registry in self._shut

        async def refresh() -> None:
            if is_behind():
                await self._refresh(registry)
                self._shut.discard(registry)

        if is_behind():
            await self.turns.take(registry.tenant.prefix, refresh)

    async def shut(self) -> None:
        """Stop every worker. Its timers would go on under a policy that may have been changed."""

        async def stop(registry: Registry, plugin_id: str) -> None:
            async with registry.barrier(plugin_id, forced=True) as change:
                change.in_doubt = True

        async def stop_all(registry: Registry, running: list[str]) -> None:
            self._shut.add(registry)
            await _all(stop(registry, plugin_id) for plugin_id in running)

        await _all(
            self.turns.take(registry.tenant.prefix, partial(stop_all, registry, running))
            for registry in self._registries.all_in_memory()
            if (running := [id for id, it in registry.snapshot.instances.items() if it.lane])
        )

    async def close(self) -> None:
        await self.turns.close()

    async def _refresh(self, registry: Registry) -> None:
        tenant = registry.tenant
        stored = await in_thread(self._repository.read_tenant, tenant.prefix)
        if stored.being_removed:
            tenant.cell.mark_uncertain()
        registry.set_limits(stored.limits)
        plugins = {plugin.id: plugin for plugin in stored.plugins}
        await _all(
            self._refresh_plugin(registry, id)
            for id in {*plugins, *registry.snapshot.instances, *registry.damaged, *stored.damaged}
            if id in (*registry.damaged, *stored.damaged)
            or not _is_current(registry.get(id), plugins.get(id))
            or registry.require(id).plugin.config != plugins[id].config
        )
        if stored.being_removed:
            # Or its last records would be stored after it had been erased.
            await self._repository.runtime.flush_records()
        elif tenant.cell.status is CellStatus.UNCERTAIN:
            tenant.cell.publish()
        registry.mark_seen(stored.revision)

    async def _refresh_plugin(self, registry: Registry, plugin_id: str) -> None:
        # This node may be making the very change, and may have made another since it was read.
        await registry.settled(plugin_id)
        plugin, damage = await self._load(registry, plugin_id)
        instance = await registry.settled(plugin_id)
        if instance and plugin and _is_current(instance, plugin):
            self._configuration.put_in_force(instance, plugin.config)
        elif instance or plugin or plugin_id in registry.damaged:
            # One that is losing trust must not get one more turn with what it is losing.
            held = instance.plugin.permissions if instance else frozenset()
            forced = not plugin or plugin.quarantined or not plugin.permissions >= held
            async with registry.barrier(plugin_id, forced=forced) as change:
                change.in_doubt = True
                change.plugin, damage = await self._load(registry, plugin_id)
                change.in_doubt = False
        if damage:
            registry.damaged[plugin_id] = damage

    async def _load(
        self, registry: Registry, plugin_id: str
    ) -> tuple[InstalledPlugin | None, HookError | None]:
        try:
            return await in_thread(self._repository.load, registry.key_of(plugin_id)), None
        except HookError as error:
            if error.code != StorageCode.CORRUPT:
                raise
            return None, error


def _is_current(instance: Instance | None, plugin: InstalledPlugin | None) -> bool:
    if not (instance and plugin) or instance.cell.status is not CellStatus.READY:
        return False
    return instance.plugin.generation >= plugin.generation


async def _all(steps: Iterable[Awaitable[None]]) -> None:
    """Side by side, and each to its end even if another fails."""
    for outcome in await asyncio.gather(*steps, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
