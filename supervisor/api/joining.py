"""The parts that only a cluster's node has, put together."""

from contextlib import AsyncExitStack

from hookrun.journal.store.node_store import NodeStore
from hookrun.journal.store.nodes import Chores
from hookrun.supervisor.api.assembly import Core
from hookrun.supervisor.cluster.following import Follower
from hookrun.supervisor.cluster.heartbeat import Heartbeat
from hookrun.supervisor.cluster.tidying import Tidier
from hookrun.supervisor.plugins.shared_packages import SharedPackages


async def join_cluster(closing: AsyncExitStack, core: Core, store: NodeStore) -> None:
    settings, files = core.settings.current.cluster, core.packages.files
    assert isinstance(files, SharedPackages)
    tidier = Tidier(core.home, store, files, core.logs, settings.expiry)
    closing.push_async_callback(tidier.close)
    follower = Follower(core.repository, core.packages.configuration)
    heartbeat = core.registries.peers = Heartbeat(
        store, follower, settings, core.clock, core.app.events, core.home.shared_key
    )

    core.runtime.is_current = lambda: core.registries.current

    def beaten(changed: bool, chores: Chores) -> None:
        core.events.watchers.announce()
        if chores.outbox:
            core.events.outbox.wake()
        if changed:
            tidier.soon()
        if chores.due:
            core.events.scheduler.wake()

    heartbeat.listeners.append(beaten)
    await heartbeat.start()
    tidier.soon()
