"""The embedded supervisor, for asyncio."""

import asyncio
import os
from collections.abc import AsyncIterator
from functools import partial
from typing import Any, Self, Unpack

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.api.adapters import Adapters, check_keywords
from hookrun.supervisor.api.answering import AsyncCaller
from hookrun.supervisor.api.coordinator import Coordinator
from hookrun.supervisor.api.dispatch import Dispatcher
from hookrun.supervisor.api.operations.declare import Arguments, Async, Declared
from hookrun.supervisor.api.outbox import Outbox
from hookrun.supervisor.api.purpose import Purpose
from hookrun.supervisor.api.sharing import AsyncEitherChannel
from hookrun.supervisor.api.surface import Api
from hookrun.supervisor.app.runs import Result, Run
from hookrun.supervisor.capabilities.functions import Ask
from hookrun.supervisor.home import Home, chosen_database
from hookrun.supervisor.settings.tree import Overrides


class Supervisor(Api[Async]):
    """Owns the folder `home` from `start()` to `close()`, or for an `async with` block.

    `settings` override the home's `hookrun.toml` key by key. With `listen`, `hookctl` and
    `connect()` reach this supervisor through the home's control socket.

    With `shared`, any number of processes open the same home, each at its first call. One owns it,
    the rest go through its socket, and one of those takes over when it ends.

    With `database`, a PostgreSQL URL, it is one node of a cluster, and `home` is that node's own.
    The default is $HOOKRUN_DATABASE, and "" keeps the data in the home whatever that says.
    """

    def __init__(
        self,
        home: str | os.PathLike[str],
        *,
        database: str | None = None,
        settings: Overrides | None = None,
        listen: bool = False,
        shared: bool = False,
        **adapters: Unpack[Adapters],
    ) -> None:
        self._owner: Owner | AsyncEitherChannel
        if shared:
            self._owner = AsyncEitherChannel(Home(home, database), settings, adapters)
        else:
            self._owner = Owner(Home(home, database), settings, adapters, listen=listen)
        super().__init__(self._owner, outbox=Outbox(chosen_database(database)))

    async def start(self) -> None:
        await self._owner.start()

    async def close(self) -> None:
        """Finish accepted work within `timeouts.shutdown`, stop the workers, give up the home."""
        await self._owner.close()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Owner:
    """The channel to a host in this process, on the loop that started it."""

    def __init__(
        self,
        home: Home,
        settings: Overrides | None,
        adapters: Adapters,
        *,
        listen: bool,
        purpose: Purpose = Purpose.SERVE,
        waits: bool = True,
    ) -> None:
        """Unless it `waits`, it gives up at once on a home that has an owner."""
        check_keywords(adapters)
        self._build = partial(Coordinator, home, adapters, purpose, listen=listen, waits=waits)
        self._settings = settings
        self._coordinator: Coordinator | None = None
        self._turn: asyncio.Lock | None = None
        self._pid: int | None = None

    async def start(self) -> None:
        self.check_process()
        if self._turn:
            raise HookError(HostCode.MISUSE, "the supervisor has already been started")
        self._turn, self._pid = asyncio.Lock(), os.getpid()
        coordinator = self._build()
        try:
            async with self._turn:
                await coordinator.start(self._settings)
                self._coordinator = coordinator
        except BaseException:
            self._turn = self._pid = None
            raise

    async def close(self, *, hurried: bool = False) -> None:
        self.check_process()
        if turn := self._turn:
            async with turn:
                if turn is self._turn and self._coordinator:
                    self._dispatcher()
                    try:
                        await self._coordinator.close(hurried=hurried)
                    finally:
                        self._coordinator = self._turn = self._pid = None

    async def call(self, declared: Declared, arguments: Arguments) -> Any:
        return await self._dispatcher().call(declared, arguments)

    def iterate(self, declared: Declared, arguments: Arguments) -> AsyncIterator[Any]:
        return self._dispatcher().iterate(declared, arguments)

    async def run(self, run: Run, ask: Ask | None = None) -> Result[Any]:
        return run.result(await self._dispatcher().run(run.request, ask or AsyncCaller(run).ask))

    def check_process(self) -> None:
        if self._pid is not None and self._pid != os.getpid():
            advice = "the supervisor was started before a fork; in the child, use connect(home)"
            raise HookError(HostCode.MISUSE, advice)

    def _dispatcher(self) -> Dispatcher:
        self.check_process()
        if self._coordinator is None:
            raise HookError(HostCode.NOT_RUNNING, "the supervisor is not running; call start()")
        dispatcher = self._coordinator.dispatcher
        if dispatcher.loop is not asyncio.get_running_loop():
            advice = "the supervisor belongs to another event loop; use BlockingSupervisor"
            raise HookError(HostCode.MISUSE, advice)
        return dispatcher
