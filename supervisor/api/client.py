"""The control socket's client, for asyncio."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, closing, nullcontext
from typing import Any, Self

from hookrun.supervisor.api import wire
from hookrun.supervisor.api.answering import AsyncCaller
from hookrun.supervisor.api.calling import Connections
from hookrun.supervisor.api.operations.declare import Arguments, Async, Declared
from hookrun.supervisor.api.surface import Api
from hookrun.supervisor.app.declarations import App
from hookrun.supervisor.app.functions import CALLED_BY
from hookrun.supervisor.app.runs import Run
from hookrun.supervisor.home import Home
from hookrun.supervisor.tools.locks import KeyedLock


class Client(Api[Async]):
    """It serves any event loop, and a fork or the owner's restart changes nothing."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if isinstance(self._channel, AsyncSocket):
            self._channel.close()


def connect(home: str | os.PathLike[str], *, app: App | None = None) -> Client:
    """The API of the supervisor that owns `home` and listens.

    With `app`, an install is judged by its declarations, and not by the owner's.
    """
    return Client(AsyncSocket(Home(home), app))


class AsyncSocket(Connections):
    def __init__(self, home: Home, app: App | None) -> None:
        super().__init__(home, app)
        # By event loop. Half, since a call's connection closes a moment after its turn ends.
        self._turns = KeyedLock(wire.most_connections() // 2)

    async def call(self, declared: Declared, arguments: Arguments) -> Any:
        async with self._turn():
            return await self._call(declared, arguments)

    async def iterate(self, declared: Declared, arguments: Arguments) -> AsyncIterator[Any]:
        connection, reply = await self._begin(wire.request(declared, arguments, self._app))
        with closing(connection):
            while "result" not in reply:
                yield wire.value_of(declared, reply)
                reply = await self._next_reply(connection)

    async def run(self, run: Run) -> Any:
        async with self._turn():
            return await self._run(run, AsyncCaller(run).ask)

    def _turn(self) -> AbstractAsyncContextManager[None]:
        # A function's call must not wait for the run that is waiting for it.
        return nullcontext() if CALLED_BY.get() else self._turns.hold(asyncio.get_running_loop())

    async def _greeting(self, owner: socket.socket, address: str) -> bytes:
        owner.setblocking(False)
        owner.connect(address)
        async with asyncio.timeout(wire.GREETING_SECONDS):
            return await asyncio.get_running_loop().sock_recv(owner, len(wire.GREETING))

    async def _send(self, owner: socket.socket, data: bytes) -> None:
        await asyncio.get_running_loop().sock_sendall(owner, data)

    async def _receive(self, owner: socket.socket) -> bytes:
        return await asyncio.get_running_loop().sock_recv(owner, wire.READ_BYTES)
