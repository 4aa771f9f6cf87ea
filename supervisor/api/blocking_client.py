"""The control socket's client, for synchronous code. It imports neither asyncio nor the runtime."""

import os
import socket
from collections.abc import Awaitable, Coroutine, Iterator
from contextlib import closing
from typing import Any, Self, TypeVar

from hookrun.protocol.runs import CheckAnswer, Question, Response
from hookrun.supervisor.api import wire
from hookrun.supervisor.api.calling import Connections
from hookrun.supervisor.api.operations.declare import Arguments, Blocking, Declared
from hookrun.supervisor.api.surface import Api
from hookrun.supervisor.app.declarations import App
from hookrun.supervisor.app.runs import Run
from hookrun.supervisor.home import Home

T = TypeVar("T")


class BlockingClient(Api[Blocking]):
    """It is safe across threads, forks and the owner's restarts."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if isinstance(self._channel, BlockingSocket):
            self._channel.close()


def connect_blocking(home: str | os.PathLike[str], *, app: App | None = None) -> BlockingClient:
    """The API of the supervisor that owns `home` and listens.

    With `app`, an install is judged by its declarations, and not by the owner's.
    """
    return BlockingClient(BlockingSocket(Home(home), app))


class BlockingSocket(Connections):
    def call(self, declared: Declared, arguments: Arguments) -> Any:
        return _finish(self._call(declared, arguments))

    def iterate(self, declared: Declared, arguments: Arguments) -> Iterator[Any]:
        connection, reply = _finish(self._begin(wire.request(declared, arguments, self._app)))
        with closing(connection):
            while "result" not in reply:
                yield wire.value_of(declared, reply)
                reply = _finish(self._next_reply(connection))

    def run(self, run: Run) -> Any:
        async def answer(question: Question) -> Response:
            if isinstance(question, CheckAnswer):
                return run.check(question)
            return run.function(question).run(_wait_for)

        return _finish(self._run(run, answer))

    async def _greeting(self, owner: socket.socket, address: str) -> bytes:
        owner.settimeout(wire.GREETING_SECONDS)
        owner.connect(address)
        greeting = owner.recv(len(wire.GREETING))
        owner.settimeout(None)
        return greeting

    async def _send(self, owner: socket.socket, data: bytes) -> None:
        owner.sendall(data, socket.MSG_NOSIGNAL)

    async def _receive(self, owner: socket.socket) -> bytes:
        return owner.recv(wire.READ_BYTES)


def _finish(steps: Coroutine[Any, Any, T]) -> T:
    """Each of them blocks, and so none needs a loop."""
    try:
        steps.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a blocking step was suspended")


def _wait_for(awaitable: Awaitable[Any]) -> Any:
    from hookrun.supervisor.tools.threads import wait_for

    return wait_for(awaitable)
