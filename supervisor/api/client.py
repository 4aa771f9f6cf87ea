"""The control socket's client, for asyncio."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from typing import Any, Self

from hookrun.supervisor.api import wire
from hookrun.supervisor.api.answering import AsyncCaller
from hookrun.supervisor.api.operations.declare import Arguments, Async, Declared
from hookrun.supervisor.api.surface import Api
from hookrun.supervisor.app.functions import CALLED_BY
from hookrun.supervisor.app.runs import Run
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
            self._turn(),
            aclosing(self._replies(wire.request(declared, arguments))) as replies,
        ):
            return wire.value_of(declared, await anext(replies))

    async def iterate(self, declared: Declared, arguments: Arguments) -> AsyncIterator[Any]:
        async with aclosing(self._replies(wire.request(declared, arguments))) as replies:
            async for reply in replies:
                if "result" in reply:
                    return
                yield wire.value_of(declared, reply)

    async def run(self, run: Run) -> Any:
        caller = AsyncCaller(run)
        async with self._turn(), aclosing(self._replies(wire.run_request(run))) as replies:
            reply = await anext(replies)
            while question := wire.question_in(reply):
                reply = await replies.asend(wire.response_to(reply, await caller.ask(question)))
            return wire.result_of(run, reply)

    def _turn(self) -> AbstractAsyncContextManager[None]:
        # A function's call must not wait for the run that is waiting for it.
        return nullcontext() if CALLED_BY.get() else self._turns.hold(asyncio.get_running_loop())

    async def _replies(self, request: bytes) -> AsyncGenerator[Any, bytes | None]:
        """What is sent into it goes to the owner."""
        frames = wire.decoder()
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
                        if response := (yield reply):
                            writer.write(response)
        except (OSError, EOFError) as error:
            raise wire.unanswered(self._home, greeting, error) from error
        finally:
            if writer:
                writer.close()
        raise wire.unanswered(self._home, greeting, None)
