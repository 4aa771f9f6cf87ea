"""The owner's end of the control socket."""

import asyncio
import logging
import os
import socket
import struct
from contextlib import closing, suppress
from typing import Any, TypeVar

import msgspec

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.framing import FrameError
from hookrun.protocol.runs import Offer, Question, Response, RunRequest
from hookrun.protocol.tenants import checked_name
from hookrun.supervisor.api import wire
from hookrun.supervisor.api.answering import GONE
from hookrun.supervisor.api.descriptors import not_inherited, unix_socket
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
from hookrun.supervisor.tracing import under

T = TypeVar("T")

_REQUEST_SECONDS = 30
_CROWDED_SECONDS = 0.05
_ENDS_A_TASK = {
    "lifecycle.finalize",
    "lifecycle.import_path",
    "lifecycle.fail",
    "tasks.cancel",
    "journal.recover",
}
_CREDENTIALS = struct.Struct("iII")

_logger = logging.getLogger("hookrun.control")


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    operation: str
    arguments: dict[str, Any]
    called_by: str | None = None
    keep: bool = False
    offer: Offer | None = None
    progress: bool = False
    traceparent: str | None = None


class _Response(msgspec.Struct):
    number: int
    response: Response


class _Peer:
    """One client's connection."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader = reader
        self.writer = writer
        self._frames = wire.decoder(wire.REQUEST_BYTES)

    def send(self, message: object) -> None:
        if not self.writer.is_closing():
            self.writer.write(wire.encode(message))

    async def receive(self) -> Any:
        """Cancelling it loses nothing."""
        try:
            while True:
                for message in self._frames:
                    return message
                if not (data := await self.reader.read(wire.READ_BYTES)):
                    raise HookError(HostCode.CONNECTION_LOST, "the client has left")
                self._frames.feed(data)
        except (FrameError, OSError) as error:
            raise HookError(HostCode.INVALID_ARGUMENT, f"not a request: {error}") from None

    async def request(self) -> _Request:
        async with asyncio.timeout(_REQUEST_SECONDS):
            # The last run may have ended before its client's response came.
            while isinstance(message := await self.receive(), dict) and "number" in message:
                pass
        return _converted(message, _Request)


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
        # Until its last call has ended, since that may be waiting for a call of its own.
        self._greeting = False
        self._clients: set[asyncio.Task[None]] = set()
        # Those whose connection is kept, while they have nothing to ask.
        self._idle: set[asyncio.Task[Any]] = set()
        # For each call, done once it has its answer or turns out to want a stream.
        self._calls: set[asyncio.Future[None]] = set()
        self._streams: set[asyncio.Task[None]] = set()

    async def bind(self) -> None:
        path, listener = self._home.control_socket, unix_socket()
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
        self._dispatcher = dispatcher
        self._serving = self._greeting = True

    async def finish_calls(self) -> None:
        """Wait for those accepted so far, except streams, which may never end."""
        if self._calls:
            await asyncio.wait(self._calls)

    async def close(self, budget: float | None) -> None:
        self._serving = False
        for stream in self._streams:
            stream.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(budget):
                await self.finish_calls()
                self._greeting = False
                for client in self._idle:
                    client.cancel()
                if self._clients:
                    await asyncio.wait(self._clients)
        self._greeting = False
        for client in self._clients:
            client.cancel()

    async def _keep_accepting(self) -> None:
        """Clients for whom there is no room wait in the kernel's queue.

        asyncio's own server would take every descriptor, and then log each failure to get more.
        """
        loop, waiting = asyncio.get_running_loop(), asyncio.Event()
        while True:
            try:
                while len(self._clients) < wire.most_connections():
                    self._accept(not_inherited(lambda: self._listener.accept()[0]))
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
        if not (trusted and self._greeting):
            with peer, suppress(OSError):
                peer.send(wire.WAIT if trusted else b"", socket.MSG_NOSIGNAL)
            return
        call = self._admit()
        client = asyncio.create_task(self._attend(peer, call))
        self._clients.add(client)
        client.add_done_callback(self._clients.discard)
        client.add_done_callback(lambda _: call and call.cancel())

    def _admit(self) -> asyncio.Future[None] | None:
        if not self._serving:
            return None
        self.accepted += 1
        call = asyncio.get_running_loop().create_future()
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        return call

    async def _attend(self, connection: socket.socket, call: asyncio.Future[None] | None) -> None:
        peer = _Peer(*await asyncio.open_unix_connection(sock=connection))
        with closing(peer.writer):
            peer.writer.write(wire.GREETING)
            kept = await self._serve(peer, None, call)
            while kept and (request := await self._next_request(peer)):
                kept = await self._serve(peer, request, self._admit())
        await asyncio.gather(
            asyncio.wait_for(peer.writer.wait_closed(), _REQUEST_SECONDS), return_exceptions=True
        )

    async def _next_request(self, peer: _Peer) -> _Request | None:
        client, request = asyncio.current_task(), None
        assert client
        self._idle.add(client)
        try:
            with suppress(HookError, TimeoutError):
                request = await peer.request()
        finally:
            self._idle.discard(client)
            if not request:
                peer.send(wire.HUNG_UP)
        return request

    async def _serve(
        self, peer: _Peer, request: _Request | None, call: asyncio.Future[None] | None
    ) -> bool:
        """Returns whether the connection is kept."""
        try:
            request = request or await peer.request()
            if not (call or request.called_by):
                raise wire.not_serving(self._home)
            with under(request.traceparent):
                reply = wire.encode({"result": await self._perform(peer, request, call)})
        except HookError as error:
            reply = wire.encode({"error": error.to_dict()})
        except Exception as error:
            _logger.exception("a request on the control socket failed")
            failure = HookError(HostCode.INTERNAL, f"the owner failed with {error!r}")
            reply = wire.encode({"error": failure.to_dict()})
        finally:
            if call:
                call.cancel()
        peer.writer.write(reply)
        if not (request and request.keep):
            return False
        # Idle connections must leave room for new ones.
        if self._serving and len(self._clients) <= wire.most_connections() // 2:
            return True
        peer.send(wire.HUNG_UP)
        return False

    async def _perform(
        self, peer: _Peer, request: _Request, call: asyncio.Future[None] | None
    ) -> Any:
        CALLED_BY.set(request.called_by)
        if request.operation == wire.RUN:
            return await self._run(_converted(request.arguments, RunRequest), peer)
        declared = _declared(request)
        arguments = _arguments(declared, request)
        if isinstance(declared, Stream):
            if call:
                call.cancel()
            return await self._stream(declared, arguments, peer)
        if request.progress and wire.PROGRESS in declared.signature.callbacks:
            arguments[wire.PROGRESS] = lambda now: peer.send({wire.PROGRESS: now})
        self.ended_tasks |= declared.name in _ENDS_A_TASK
        # Nothing watches the connection meanwhile: the request outlives its client. It is a task,
        # so that the call chain that it joins is not also the next request's.
        return await asyncio.create_task(self._dispatcher.call(declared, arguments, request.offer))

    async def _run(self, request: RunRequest, peer: _Peer) -> Any:
        """Unlike an operation, a run ends when its client leaves."""
        loop = asyncio.get_running_loop()
        responses: list[asyncio.Future[Response]] = []

        async def ask(question: Question) -> Response:
            if listening.done():
                return GONE
            peer.send({"number": len(responses), "question": question})
            responses.append(loop.create_future())
            return await responses[-1]

        async def listen() -> None:
            try:
                while True:
                    said = _converted(await peer.receive(), _Response)
                    if not responses[said.number].done():
                        responses[said.number].set_result(said.response)
            finally:
                # First, or the plugin would be blamed for the answer that nobody checked.
                running.cancel()
                for response in responses:
                    if not response.done():
                        response.set_result(GONE)

        if request.tenant is not None:
            checked_name(request.tenant)
        listening = asyncio.create_task(listen())
        running = asyncio.create_task(self._dispatcher.run(request, ask))
        try:
            await asyncio.wait([running])
        finally:
            listening.cancel()
            await asyncio.gather(listening, running, return_exceptions=True)
        if running.cancelled():
            raise HookError(HostCode.CONNECTION_LOST, "the client left during its run")
        return running.result()

    async def _stream(self, declared: Declared, arguments: Arguments, peer: _Peer) -> None:
        async def send() -> None:
            async for item in self._dispatcher.iterate(declared, arguments):
                peer.send({"item": item})
                await peer.writer.drain()

        sending, hung_up = asyncio.create_task(send()), asyncio.create_task(peer.reader.read(1))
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
