"""The one order in which every shell starts a host and stops it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import TypeVar

from hookrun.journal.effects.seam import Effects
from hookrun.journal.store.invocations import InterruptInvocations, any_running
from hookrun.journal.store.store import Store
from hookrun.journal.writer.failures import storage_errors
from hookrun.protocol.codes import InstallCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.api.adapters import Adapters
from hookrun.supervisor.api.dispatch import Dispatcher
from hookrun.supervisor.api.host import Host
from hookrun.supervisor.api.purpose import Purpose
from hookrun.supervisor.api.server import ControlServer
from hookrun.supervisor.home import Home
from hookrun.supervisor.settings.tree import Overrides, load_settings
from hookrun.supervisor.tools.threads import in_thread

T = TypeVar("T")

_logger = logging.getLogger("hookrun.startup")


class Coordinator:
    dispatcher: Dispatcher

    def __init__(self, home: Home, adapters: Adapters, purpose: Purpose, *, listen: bool) -> None:
        self._home = home
        self._adapters = adapters
        self._purpose = purpose
        self._listen = listen
        # What has been started, to be stopped in reverse, after a failed start too.
        self._started = AsyncExitStack()
        self._host: Host | None = None
        self._out_of_time = 0.0

    async def start(self, overrides: Overrides | None) -> None:
        try:
            with storage_errors():
                await self._start(overrides)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        self._start_budget()
        await _to_the_end(self._started.aclose())

    async def _start(self, overrides: Overrides | None) -> None:
        settings = await in_thread(load_settings, self._home.settings_file, overrides)
        effects = self._adapters.get("effects") or Effects()

        _logger.debug("open the database")
        store = await _to_the_end(self._open(effects, settings.lock_timeout))
        server = ControlServer(self._home)
        if self._listen:
            await server.bind()
            self._stop_with(server.unbind)
        host = self._host = Host(self._home, settings, overrides, store, effects, self._adapters)
        self._stop_with(lambda: _close_plumbing(host))
        farewell = settings.timeouts.abort_grace + settings.timeouts.deactivation
        self._stop_with(lambda: host.runtime.close(farewell))
        self._stop_with(lambda: host.deliveries.close(self._budget()))
        self.dispatcher = Dispatcher(host)
        if any_running(store.db):
            await store.writer.write(InterruptInvocations())

        self._stop_with(host.packages.close)
        self._stop_with(host.reloads.close)
        try:
            await _load_plugins(host)
        except HookError as error:
            if (self._purpose, error.code) != (Purpose.REPAIR, InstallCode.GATE_SHUT):
                raise
            self.dispatcher.gate_shut = error
            host.tasks.end_nothing(error)
        self._stop_with(lambda: self._finish_work(host))
        if self._purpose is not Purpose.REPAIR:
            _logger.debug("recover finalize journals")
            host.tasks.start()
        if self._purpose in (Purpose.SERVE, Purpose.TASKS):
            _logger.debug("schedule deliveries")
            await host.deliveries.start()

        _logger.debug("admit work")
        if self._purpose is Purpose.SERVE:
            host.runtime.start()
        if self._purpose in (Purpose.SERVE, Purpose.TASKS):
            host.ingest.start()
        if self._listen and not self.dispatcher.gate_shut:
            server.start(self.dispatcher)
            self._stop_with(lambda: self._stop_listening(host, server))

    async def _open(self, effects: Effects, lock_timeout: float) -> Store:
        store = await in_thread(
            Store.open, self._home.root, effects=effects, lock_timeout=lock_timeout
        )
        self._stop_with(lambda: in_thread(store.close))
        return store

    async def _stop_listening(self, host: Host, server: ControlServer) -> None:
        if self._purpose is Purpose.SERVE:
            await asyncio.gather(server.close(self._budget()), host.ingest.close(self._budget()))
            return
        # Nobody asked a passing owner to stop, so it serves other commands until it is idle.
        try:
            seen = None
            while seen != server.accepted:
                seen = server.accepted
                await host.ingest.finish()
                await server.finish_calls()
                if server.ended_tasks or host.ingest.ended_tasks:
                    await host.deliveries.scheduler.drain(None)
        finally:
            await server.close(None)
        self._start_budget()

    async def _finish_work(self, host: Host) -> None:
        await asyncio.gather(
            self.dispatcher.close(self._budget()), host.ingest.close(self._budget())
        )
        await host.tasks.close(self._budget())

    def _stop_with(self, stop: Callable[[], Awaitable[object]]) -> None:
        self._started.push_async_callback(stop)

    def _start_budget(self) -> None:
        # It runs on real time: a test's clock must not be able to hold a shutdown up.
        if self._host:
            self._out_of_time = time.monotonic() + self._host.settings.timeouts.shutdown

    def _budget(self) -> float:
        return max(0.0, self._out_of_time - time.monotonic())


async def _load_plugins(host: Host) -> None:
    _logger.debug("recover packages")
    await host.packages.pass_gate()
    await in_thread(host.files.sweep)
    _logger.debug("load the secret key")
    await in_thread(host.secrets.load)
    _logger.debug("discover plugins")
    await host.packages.discover()


async def _close_plumbing(host: Host) -> None:
    host.execute.close()
    host.plugin_threads.close()
    host.files.close()
    await host.schemas.close()
    await host.workers.close()
    await host.fetcher.close()
    host.network.close()
    await host.recorder.flush()
    await in_thread(host.logs.close)


async def _to_the_end(step: Awaitable[T]) -> T:
    """A cancelled caller still waits for `step`, which holds things that must be given back."""
    task = asyncio.ensure_future(step)
    try:
        return await asyncio.shield(task)
    finally:
        if not task.done():
            await asyncio.wait([task])
