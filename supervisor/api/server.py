"""The owner's end of the control socket."""

import asyncio
import logging
import os
import socket
import struct
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, closing, suppress
from typing import Any, TypeVar

import msgspec

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.framing import FrameError
from hookrun.protocol.runs import Question, Response, RunRequest
from hookrun.protocol.tenants import checked_name
from hookrun.supervisor.api import wire
from hookrun.supervisor.api.answering import GONE
from hookrun.supervisor.api.dispatch import Dispatcher
from hookrun.supervisor.api.operations.declare import (
    TENANT,
    Arguments,
    Declared,
    Stream,
    split_tenant,
)
from hookrun.supervisor.app.functions import CALLED_BY
from hookrun.supervisor.home import Home

T = TypeVar("T")

_REQUEST_SECONDS = 30
_CROWDED_SECONDS = 0.05
_ENDS_A_TASK = {"lifecycle.finalize", "lifecycle.fail", "tasks.cancel", "journal.recover"}
_CREDENTIALS = struct.Struct("iII")

_logger = logging.getLogger("hookrun.control")


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    operation: str
    arguments: dict[str, Any]
    called_by: str | None = None


class _Response(msgspec.Struct):
    number: int
    response: Response


class ControlServer:
    """Answers from `bind` to `unbind`. It serves from `start` to `close`, and else says to wait."""

    _listener: socket.socket
    _accepting: asyncio.Task[None]
    _dispatcher: Dispatcher

    def __init__(self, home: Home) -> None:
        self.accepted = 0
        self.ended_tasks = False
        self._home = home
        self._serving = False
        self._clients: set[asyncio.Task[None]] = set()
        # For each client, done once it has its answer or turns out to want a stream.
        self._calls: set[asyncio.Future[None]] = set()
        self._streams: set[asyncio.Task[None]] = set()

    async def bind(self) -> None:
        path, listener = self._home.control_socket, socket.socket(socket.AF_UNIX)
        try:
            # We hold the home's lock, so a socket that is there belongs to a dead owner.
            path.unlink(missing_ok=True)
            with wire.socket_address(self._home) as address:
                listener.bind(address)
            path.chmod(0o600)
            listener.listen(socket.SOMAXCONN)
        except OSError as error:
            listener.close()
            problem = f"cannot listen on {path}: {error.strerror}"
            raise HookError(HostCode.HOME_UNUSABLE, problem) from error
        listener.setblocking(False)
        self._listener = listener
        self._accepting = asyncio.create_task(self._keep_accepting(), name="hookrun control")

    async def unbind(self) -> None:
        self._accepting.cancel()
        await asyncio.wait([self._accepting])
        self._listener.close()
        self._home.control_socket.unlink(missing_ok=True)

    def start(self, dispatcher: Dispatcher) -> None:
        self._dispatcher, self._serving = dispatcher, True

    async def finish_calls(self) -> None:
        """Wait for those accepted so far, except streams, which may never end."""
        if self._calls:
            await asyncio.wait(self._calls)

    async def close(self, budget: float | None) -> None:
        self._serving = False
        for stream in self._streams:
            stream.cancel()
        if self._clients:
            _, late = await asyncio.wait(self._clients, timeout=budget)
            for client in late:
                client.cancel()

    async def _keep_accepting(self) -> None:
        """Clients for whom there is no room wait in the kernel's queue.

        asyncio's own server would take every descriptor, and then log each failure to get more.
        """
        loop, waiting = asyncio.get_running_loop(), asyncio.Event()
        while True:
            try:
                while len(self._clients) < wire.most_connections():
                    self._accept(self._listener.accept()[0])
            except BlockingIOError:
                waiting.clear()
                loop.add_reader(self._listener, waiting.set)
                try:
                    await waiting.wait()
                finally:
                    loop.remove_reader(self._listener)
                continue
            except OSError as error:
                _logger.debug("a client has to wait: %s", error)
            await asyncio.sleep(_CROWDED_SECONDS)

    def _accept(self, peer: socket.socket) -> None:
        credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        trusted = _CREDENTIALS.unpack(credentials)[1] in (0, os.geteuid())
        if not (trusted and self._serving):
            with peer, suppress(OSError):
                peer.send(wire.WAIT if trusted else b"", socket.MSG_NOSIGNAL)
            return
        self.accepted += 1
        call = asyncio.get_running_loop().create_future()
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        client = asyncio.create_task(self._attend(peer, call))
        self._clients.add(client)
        client.add_done_callback(self._clients.discard)
        client.add_done_callback(lambda _: call.cancel())

    async def _attend(self, peer: socket.socket, call: asyncio.Future[None]) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=peer)
        with closing(writer):
            await self._serve(reader, writer, call)

    async def _serve(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, call: asyncio.Future[None]
    ) -> None:
        writer.write(wire.GREETING)
        try:
            async with aclosing(_messages(reader)) as messages:
                async with asyncio.timeout(_REQUEST_SECONDS):
                    request = await _read_request(messages)
                CALLED_BY.set(request.called_by)
                if request.operation == wire.RUN:
                    result = await self._run(
                        _converted(request.arguments, RunRequest), messages, writer
                    )
                elif isinstance(declared := _declared(request), Stream):
                    call.cancel()
                    result = await self._stream(
                        declared, _arguments(declared, request), reader, writer
                    )
                else:
                    self.ended_tasks |= declared.name in _ENDS_A_TASK
                    # Nothing watches the connection meanwhile: the request outlives its client.
                    result = await self._dispatcher.call(declared, _arguments(declared, request))
            reply = wire.encode({"result": result})
        except HookError as error:
            reply = wire.encode({"error": error.to_dict()})
        except Exception as error:
            _logger.exception("a request on the control socket failed")
            failure = HookError(HostCode.INTERNAL, f"the owner failed with {error!r}")
            reply = wire.encode({"error": failure.to_dict()})
        writer.write(reply)
        writer.close()
        await asyncio.gather(
            asyncio.wait_for(writer.wait_closed(), _REQUEST_SECONDS), return_exceptions=True
        )

    async def _run(
        self, request: RunRequest, messages: AsyncIterator[Any], writer: asyncio.StreamWriter
    ) -> Any:
        """Unlike an operation, a run ends when its client leaves."""
        loop = asyncio.get_running_loop()
        responses: list[asyncio.Future[Response]] = []

        async def ask(question: Question) -> Response:
            if listening.done():
                return GONE
            writer.write(wire.encode({"number": len(responses), "question": question}))
            responses.append(loop.create_future())
            return await responses[-1]

        async def listen() -> None:
            try:
                async for message in messages:
                    said = _converted(message, _Response)
                    if not responses[said.number].done():
                        responses[said.number].set_result(said.response)
            finally:
                for response in responses:
                    if not response.done():
                        response.set_result(GONE)

        if request.tenant is not None:
            checked_name(request.tenant)
        listening = asyncio.create_task(listen())
        running = asyncio.create_task(self._dispatcher.run(request, ask))
        try:
            await asyncio.wait([listening, running], return_when=asyncio.FIRST_COMPLETED)
        finally:
            listening.cancel()
            running.cancel()
            await asyncio.gather(listening, running, return_exceptions=True)
        if running.cancelled():
            raise HookError(HostCode.CONNECTION_LOST, "the client left during its run")
        return running.result()

    async def _stream(
        self,
        declared: Declared,
        arguments: Arguments,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> Any:
        async def send() -> None:
            async for item in self._dispatcher.iterate(declared, arguments):
                writer.write(wire.encode({"item": item}))
                await writer.drain()

        sending, hung_up = asyncio.create_task(send()), asyncio.create_task(reader.read(1))
        self._streams.add(sending)
        if not self._serving:
            sending.cancel()
        await asyncio.wait([sending, hung_up], return_when=asyncio.FIRST_COMPLETED)
        self._streams.discard(sending)
        sending.cancel()
        hung_up.cancel()
        ending, _ = await asyncio.gather(sending, hung_up, return_exceptions=True)
        if isinstance(ending, Exception) and not isinstance(ending, OSError):
            raise ending


async def _messages(reader: asyncio.StreamReader) -> AsyncGenerator[Any, None]:
    frames = wire.decoder(wire.REQUEST_BYTES)
    try:
        while data := await reader.read(wire.READ_BYTES):
            frames.feed(data)
            for message in frames:
                yield message
    except (FrameError, OSError) as error:
        raise HookError(HostCode.INVALID_ARGUMENT, f"not a request: {error}") from None


async def _read_request(messages: AsyncIterator[Any]) -> _Request:
    async for message in messages:
        return _converted(message, _Request)
    raise HookError(HostCode.CONNECTION_LOST, "the client left without a request")


def _converted(message: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(message, kind)
    except msgspec.ValidationError as error:
        raise HookError(HostCode.INVALID_ARGUMENT, f"not a request: {error}") from None


def _declared(request: _Request) -> Declared:
    if declared := Declared.by_name.get(request.operation):
        return declared
    advice = f"the owner is older and lacks {request.operation}; restart it"
    raise HookError(HostCode.MISUSE, advice)


def _arguments(declared: Declared, request: _Request) -> Arguments:
    tenant, arguments = split_tenant(request.arguments)
    asker = {} if tenant is None else {TENANT: checked_name(tenant)}
    return declared.signature.check((), arguments) | asker
