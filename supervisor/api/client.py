"""The control socket's client, for asyncio."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any, Self

from hookrun.supervisor.api import wire
from hookrun.supervisor.api.operations.declare import Arguments, Async, Declared
from hookrun.supervisor.api.surface import Api
from hookrun.supervisor.home import Home
from hookrun.supervisor.tools.locks import KeyedLock


class Client(Api[Async]):
    """Each call has a connection of its own, so a fork or the owner's restart changes nothing."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """There is no connection to close."""


def connect(home: str | os.PathLike[str]) -> Client:
    """The API of the supervisor that owns `home` and listens."""
    return Client(_Socket(Home(home)))


class _Socket:
    def __init__(self, home: Home) -> None:
        self._home = home
        # By event loop. Half, since a call's connection closes a moment after its turn ends.
        self._turns = KeyedLock(wire.most_connections() // 2)

    async def call(self, declared: Declared, arguments: Arguments) -> Any:
        async with (
            self._turns.hold(asyncio.get_running_loop()),
            aclosing(self._replies(declared, arguments)) as replies,
        ):
            return wire.value_of(declared, await anext(replies))

    async def iterate(self, declared: Declared, arguments: Arguments) -> AsyncIterator[Any]:
        async with aclosing(self._replies(declared, arguments)) as replies:
            async for reply in replies:
                if "result" in reply:
                    return
                yield wire.value_of(declared, reply)

    async def _replies(self, declared: Declared, arguments: Arguments) -> AsyncGenerator[Any, None]:
        request, frames = wire.request(declared, arguments), wire.decoder()
        writer, greeting = None, b""
        try:
            async with asyncio.timeout(wire.GREETING_SECONDS):
                with wire.socket_address(self._home) as address:
                    reader, writer = await asyncio.open_unix_connection(address)
                greeting = await reader.readexactly(len(wire.GREETING))
            if greeting == wire.GREETING:
                writer.write(request)
                while data := await reader.read(wire.READ_BYTES):
                    frames.feed(data)
                    for reply in frames:
                        yield reply
        except (OSError, EOFError) as error:
            raise wire.unanswered(self._home, greeting, error) from error
        finally:
            if writer:
                writer.close()
        raise wire.unanswered(self._home, greeting, None)
