"""The one order in which every shell starts a host and stops it."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack
from functools import partial

from hookrun.journal.effects.seam import Effects
from hookrun.journal.store.invocations import InterruptInvocations, any_running
from hookrun.journal.store.node_store import NodeStore
from hookrun.journal.store.store import Store
from hookrun.journal.writer.failures import storage_errors
from hookrun.protocol.codes import HostCode, InstallCode, StorageCode
from hookrun.protocol.errors import HookError, shortages
from hookrun.supervisor.api.adapters import Adapters
from hookrun.supervisor.api.assembly import Core, Downloads, build_core, build_downloads
from hookrun.supervisor.api.dispatch import Dispatcher
from hookrun.supervisor.api.purpose import Purpose
from hookrun.supervisor.api.reloading import LiveSettings
from hookrun.supervisor.api.server import ControlServer
from hookrun.supervisor.api.standby import has_standby
from hookrun.supervisor.home import DATABASE_VARIABLE, Home
from hookrun.supervisor.settings.cluster import ClusterSettings
from hookrun.supervisor.settings.tree import Overrides
from hookrun.supervisor.tools.locks import to_the_end
from hookrun.supervisor.tools.threads import Threads, clean_up, end_spare_threads, in_thread

# For the attempts that are running, when the home is being handed on. Nobody is served meanwhile.
_HANDOVER_SECONDS = 0.3
_READS_AT_ONCE = 4

_logger = logging.getLogger("hookrun.startup")


class Coordinator:
    dispatcher: Dispatcher

    def __init__(
        self, home: Home, adapters: Adapters, purpose: Purpose, *, listen: bool, waits: bool
    ) -> None:
        self._waits = waits
        self._hurried = False
        self._home = home
        self._adapters = adapters
        self._purpose = purpose
        self._listen = listen
        # What has been started, to be stopped in reverse, after a failed start too.
        self._started = AsyncExitStack()
        self._settings: LiveSettings | None = None
        self._out_of_time = 0.0

    async def start(self, overrides: Overrides | None) -> None:
        try:
            with shortages(), storage_errors():
                await self._start(overrides)
        except BaseException:
            await self.close()
            raise

    async def close(self, *, hurried: bool = False) -> None:
        """When `hurried`, it leaves what is due for delivery to the next owner."""
        self._hurried = hurried
        self._start_budget()
        with shortages():
            await to_the_end(self._started.aclose())

    async def _start(self, overrides: Overrides | None) -> None:
        home, purpose, closing = self._home, self._purpose, self._started
        closing.callback(end_spare_threads)
        settings = self._settings = await in_thread(LiveSettings, home.settings_file, overrides)
        # A Pod whose Secret is empty would otherwise do well, on a database that vanishes with it.
        if settings.current.kubernetes and not home.database:
            advice = f"`kubernetes` is for a cluster, and {DATABASE_VARIABLE} names no database."
            raise HookError(HostCode.INVALID_SETTINGS, advice)
        effects = self._adapters.get("effects") or Effects()
        _logger.debug("open the database")
        lock_timeout = settings.current.lock_timeout if self._waits else 0
        store = await to_the_end(self._open(effects, lock_timeout, settings.current.cluster))
        server = ControlServer(home)
        if self._listen:
            await server.bind()
            closing.push_async_callback(server.unbind)
        core = build_core(
            closing, self._delivery_budget, home, settings, store, effects, self._adapters
        )
        downloads = build_downloads(closing, self._budget, core, self._adapters)
        self.dispatcher = Dispatcher(core, downloads)
        closing.push_async_callback(lambda: self._stop_admitting(self.dispatcher, downloads))

        await core.events.open()
        if isinstance(store, NodeStore):
            from hookrun.supervisor.api.joining import join_cluster

            _logger.debug("join the cluster")
            await to_the_end(join_cluster(closing, core, store))
        if await store.read(any_running):
            await store.writer.write(InterruptInvocations())
        if purpose is Purpose.JOB:
            return
        try:
            _logger.debug("recover packages")
            await core.packages.pass_gate()
            await in_thread(core.files.sweep)
            _logger.debug("discover plugins")
            await core.packages.discover()
            await core.tenants.finish_removals()
        except HookError as error:
            # Of damage, only that to one plugin's record can be mended from here.
            if purpose is not Purpose.REPAIR or not (
                error.code == InstallCode.GATE_SHUT
                or (error.code == StorageCode.CORRUPT and error.plugin_id)
            ):
                raise
            self.dispatcher.gate_shut = error
            downloads.tasks.end_nothing(error)
            return
        if purpose is not Purpose.REPAIR:
            _logger.debug("recover finalize journals")
            await downloads.tasks.start()
        if purpose in (Purpose.SERVE, Purpose.TASKS):
            _logger.debug("schedule deliveries")
            await core.events.start()
            downloads.ingest.start(stays=purpose is Purpose.SERVE)
        if purpose is Purpose.SERVE:
            core.registries.wiring.after_change.append(core.runtime.prestart)
            for instance in core.registries.default.snapshot.instances.values():
                core.runtime.prestart(instance)
            if core.app.hooks:
                await self.dispatcher.warm_up()
        if self._listen:
            server.start(self.dispatcher)
            closing.push_async_callback(self._stop_listening, server, core, downloads)

    async def _open(self, effects: Effects, lock_timeout: float, cluster: ClusterSettings) -> Store:
        home, open_store = self._home, Store.open
        if home.database:
            reading = Threads(_READS_AT_ONCE).run
            open_store = partial(
                NodeStore.join,
                url=home.database,
                run=reading,
                timeout=cluster.timeout,
                single_connection=self._purpose is Purpose.JOB,
            )
        store = await in_thread(open_store, home.root, effects=effects, lock_timeout=lock_timeout)
        self._started.push_async_callback(clean_up, store.close)
        return store

    async def _stop_listening(
        self, server: ControlServer, core: Core, downloads: Downloads
    ) -> None:
        if self._purpose is Purpose.SERVE:
            await self._stop_admitting(server, downloads)
            return
        # Nobody asked a passing owner to stop, so it serves other commands until it is idle.
        # It never would be beside an application, which is waiting to take the home anyway.
        try:
            seen = None
            while seen != server.accepted and not has_standby(self._home):
                seen = server.accepted
                await downloads.ingest.finish()
                await server.finish_calls()
                if server.ended_tasks or downloads.ingest.ended_tasks:
                    await core.events.scheduler.drain(None)
        finally:
            await server.close(None)
        self._start_budget()

    async def _stop_admitting(
        self, calls: ControlServer | Dispatcher, downloads: Downloads
    ) -> None:
        """Calls and reports stop coming at the same moment, and share the budget."""
        await asyncio.gather(calls.close(self._budget()), downloads.ingest.close(self._budget()))

    def _start_budget(self) -> None:
        # It runs on real time: a test's clock must not be able to hold a shutdown up.
        if self._settings:
            self._out_of_time = time.monotonic() + self._settings.current.timeouts.shutdown

    def _budget(self) -> float:
        return max(0.0, self._out_of_time - time.monotonic())

    def _delivery_budget(self) -> float:
        handing_on = self._hurried or has_standby(self._home)
        return min(self._budget(), _HANDOVER_SECONDS) if handing_on else self._budget()
