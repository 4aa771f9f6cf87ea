"""The control socket's client, for synchronous code. It imports neither asyncio nor the runtime."""

import os
import socket
from collections.abc import Awaitable, Generator, Iterator
from contextlib import closing, suppress
from typing import Any, Self

from hookrun.protocol.runs import CheckAnswer
from hookrun.supervisor.api import wire
from hookrun.supervisor.api.operations.declare import Arguments, Blocking, Declared
from hookrun.supervisor.api.surface import Api
from hookrun.supervisor.app.runs import Run
from hookrun.supervisor.home import Home


class BlockingClient(Api[Blocking]):
    """Each call has a connection of its own, so it is safe across threads, forks and restarts."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """There is no connection to close."""


def connect_blocking(home: str | os.PathLike[str]) -> BlockingClient:
    """The API of the supervisor that owns `home` and listens."""
    return BlockingClient(BlockingSocket(Home(home)))


class BlockingSocket:
    def __init__(self, home: Home) -> None:
        self._home = home

    def call(self, declared: Declared, arguments: Arguments) -> Any:
        with closing(self._replies(wire.request(declared, arguments))) as replies:
            return wire.value_of(declared, next(replies))

    def iterate(self, declared: Declared, arguments: Arguments) -> Iterator[Any]:
        with closing(self._replies(wire.request(declared, arguments))) as replies:
            for reply in replies:
                if "result" in reply:
                    return
                yield wire.value_of(declared, reply)

    def run(self, run: Run) -> Any:
        with closing(self._replies(wire.run_request(run))) as replies:
            reply = next(replies)
            while question := wire.question_in(reply):
                if isinstance(question, CheckAnswer):
                    response = run.check(question)
                else:
                    response = run.function(question).run(_wait_for)
                reply = replies.send(wire.response_to(reply, response))
            return wire.result_of(run, reply)

    def _replies(self, request: bytes) -> Generator[Any, bytes | None, None]:
        """What is sent into it goes to the owner."""
        frames, greeting = wire.decoder(), b""
        try:
            with socket.socket(socket.AF_UNIX) as owner:
                owner.settimeout(wire.GREETING_SECONDS)
                with wire.socket_address(self._home) as address:
                    owner.connect(address)
                greeting = owner.recv(len(wire.GREETING))
                if greeting == wire.GREETING:
                    owner.settimeout(None)
                    owner.sendall(request)
                    while data := owner.recv(wire.READ_BYTES):
                        frames.feed(data)
                        for reply in frames:
                            if response := (yield reply):
                                # The owner may have ended the run, and its result be on its way.
                                with suppress(BrokenPipeError):
                                    owner.sendall(response)
        except OSError as error:
            raise wire.unanswered(self._home, greeting, error) from error
        raise wire.unanswered(self._home, greeting, None)


def _wait_for(awaitable: Awaitable[Any]) -> Any:
    from hookrun.supervisor.tools.threads import wait_for

    return wait_for(awaitable)
