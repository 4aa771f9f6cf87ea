"""Setting a tenant's limits, and erasing a tenant."""

from contextlib import suppress
from typing import Any

from hookrun.journal.store.installations import known_keys
from hookrun.journal.store.roles import require_packages_role
from hookrun.journal.store.tenants import (
    BeginRemoval,
    EraseDeliveries,
    EraseTenant,
    KeepTenant,
    SetLimits,
    tenants_being_removed,
)
from hookrun.journal.writer.cells import CellStatus
from hookrun.protocol.codes import HostCode, InstallCode, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.tenants import Limits
from hookrun.supervisor.plugins.repository import PluginRepository
from hookrun.supervisor.plugins.service import Packages
from hookrun.supervisor.runtime.recorder import Recorder
from hookrun.supervisor.runtime.registry import Registry
from hookrun.supervisor.tools.threads import in_thread


class TenantService:
    """A change runs to its end even if its caller goes. Changes of one tenant take turns."""

    def __init__(self, repository: PluginRepository, packages: Packages, recorder: Recorder):
        self._repository = repository
        self._packages = packages
        self._recorder = recorder
        self._write = repository.store.writer.write

    async def set_limits(self, registry: Registry, changes: dict[str, Any]) -> Limits:
        tenant = registry.tenant

        async def change() -> Limits:
            keep = KeepTenant(tenant.name, self._repository.now())
            after = await self._write(SetLimits(keep, changes), [tenant.cell.claim()])
            await self._put_in_force(registry, after)
            return after

        return await self._repository.turns.take(tenant.prefix, change)

    async def remove(self, registry: Registry) -> None:
        require_packages_role(self._repository.store.db, "Removing a tenant")
        await self._repository.turns.take(registry.tenant.prefix, lambda: self._remove(registry))

    async def finish_removals(self) -> None:
        for prefix in await self._repository.store.read(tenants_being_removed):
            # Then that tenant stays shut, and no other is held up.
            with suppress(HookError):
                await self.remove(await self._repository.registries.holding(prefix))

    async def _remove(self, registry: Registry) -> None:
        """Until this has ended, here or after a restart, the tenant is given nothing new."""
        tenant, prefix = registry.tenant, registry.tenant.prefix
        reopens = tenant.cell.status is CellStatus.READY
        await tenant.cell.invalidate()
        try:
            await self._write(BeginRemoval(prefix))
            reopens = False
            await self._erase(prefix)
        except HookError as error:
            if reopens and error.code != StorageCode.OUTCOME_UNKNOWN:
                tenant.cell.restore()
            else:
                # So that it opens again if another node finishes the removal.
                tenant.cell.mark_uncertain()
            raise
        tenant.cell.publish()
        await self._put_in_force(registry, Limits())

    async def _erase(self, prefix: str) -> None:
        await self._repository.registries.peers.spread(prefix)
        for key in await self._repository.store.read(known_keys, prefix):
            try:
                await self._packages.uninstall(key)
            except HookError as error:
                if error.code != HostCode.UNKNOWN_PLUGIN:
                    raise
        while await self._write(EraseDeliveries(prefix)):
            pass
        try:
            await in_thread(self._packages.files.erase_tenant, prefix)
        except OSError as error:
            problem = f"Some of the tenant's files are still there ({error}). Remove it again."
            raise HookError(InstallCode.FAILED, problem) from error
        await self._recorder.flush()
        await self._write(EraseTenant(prefix))

    async def _put_in_force(self, registry: Registry, limits: Limits) -> None:
        if self._repository.store.shared:
            # This node reads them as the others do, since it may have newer ones by now.
            await self._repository.registries.peers.spread(registry.tenant.prefix)
        else:
            registry.set_limits(limits)
