"""The one-shot job that comes between a migration and a rollout."""

import os
from contextlib import AsyncExitStack

from hookrun.journal.store.roles import require_packages_role
from hookrun.protocol.errors import shortages
from hookrun.protocol.plugins import PackageRecovery
from hookrun.supervisor.api.adapters import Adapters
from hookrun.supervisor.api.assembly import Core
from hookrun.supervisor.api.coordinator import Coordinator
from hookrun.supervisor.api.purpose import Purpose
from hookrun.supervisor.app.declarations import App
from hookrun.supervisor.home import Home
from hookrun.supervisor.plugins.job import Outstanding
from hookrun.supervisor.plugins.kubernetes import open_config_map
from hookrun.supervisor.plugins.pointers import Pointers
from hookrun.supervisor.settings.tree import Overrides
from hookrun.supervisor.tools.threads import wait_for


@shortages()
def recover_packages(
    home: str | os.PathLike[str],
    *,
    database: str | None = None,
    settings: Overrides | None = None,
    app: App | None = None,
) -> PackageRecovery:
    """Own `home` for one cycle over the unfinished and the queued installs. Blocks.

    It holds one connection to a cluster's database, and runs no hook. With `kubernetes` in the
    settings, it publishes what is active to a ConfigMap. Nodes may start if `safe_to_admit`.
    """
    adapters: Adapters = {"app": app} if app else {}
    coordinator = Coordinator(Home(home, database), adapters, Purpose.JOB, listen=False, waits=True)
    return wait_for(_run(coordinator, settings))


async def _run(coordinator: Coordinator, settings: Overrides | None) -> PackageRecovery:
    # A change that has begun runs to its end, and may still need the ConfigMap.
    async with AsyncExitStack() as afterwards:
        await coordinator.start(settings)
        try:
            return await _cycle(coordinator.dispatcher.core, afterwards)
        finally:
            await coordinator.close()


async def _cycle(core: Core, closing: AsyncExitStack) -> PackageRecovery:
    require_packages_role(core.store.db, "Package recovery")
    packages, pointers = core.packages, None
    if table := core.settings.current.kubernetes:
        config_map = await closing.enter_async_context(open_config_map(table, core.clock))
        pointers = Pointers(
            config_map, core.repository, packages.publisher, named_tenants=table.named_tenants
        )
        packages.publish_with(pointers)
        # First too: no install is begun, and so failed, while the ConfigMap cannot be written.
        await pointers.mirror()
    outstanding = Outstanding(core.repository, packages, core.app.offer)
    recovery = await packages.recover(outstanding, outstanding.recover)
    if recovery.safe_to_admit:
        # The rest of a start, so that what would stop the nodes stops the job instead.
        await packages.discover()
        await core.tenants.finish_removals()
    if pointers:
        await pointers.mirror()
    return recovery
