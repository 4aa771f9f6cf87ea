"""Setting a tenant's limits, and erasing a tenant."""

from contextlib import suppress
from typing import Any

from hookrun.journal.store.installations import known_keys
from hookrun.journal.store.tenants import (
    BeginRemoval,
    EraseDeliveries,
    EraseTenant,
    KeepTenant,
    SetLimits,
    tenants_being_removed,
)
from hookrun.protocol.codes import HostCode, InstallCode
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
            before, keep = tenant.limits, KeepTenant(tenant.name, self._repository.now())
            after = await self._write(SetLimits(keep, changes), [tenant.cell.claim()])
            tenant.set_limits(after)
            # A worker's heap is fixed as it starts. One that is busy ends its entry first.
            if (before.memory_mb, before.concurrency) != (after.memory_mb, after.concurrency):
                for instance in registry.snapshot.instances.values():
                    if instance.lane:
                        instance.lane.dismiss()
            return after

        return await self._repository.turns.take(tenant.prefix, change)

    async def remove(self, registry: Registry) -> None:
        await self._repository.turns.take(registry.tenant.prefix, lambda: self._remove(registry))

    async def finish_removals(self) -> None:
        for prefix in tenants_being_removed(self._repository.store.db):
            # Then that tenant stays shut, and no other is held up.
            with suppress(HookError):
                await self.remove(await self._repository.registries.holding(prefix))

    async def _remove(self, registry: Registry) -> None:
        """Until this has ended, here or after a restart, the tenant is given nothing new."""
        tenant, prefix = registry.tenant, registry.tenant.prefix
        await tenant.cell.invalidate()
        await self._write(BeginRemoval(prefix))
        for key in known_keys(self._repository.store.db, prefix):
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
        tenant.set_limits(Limits())
        tenant.cell.publish()
