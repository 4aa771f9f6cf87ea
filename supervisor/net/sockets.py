"""The route that opens connections itself, to the server or to the operator's proxy."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, Final
from urllib.parse import unquote_to_bytes, urlsplit

import anyio
import httpcore

from hookrun.protocol.codes import HttpCode
from hookrun.protocol.errors import HookError, shortages
from hookrun.protocol.hosts import DEFAULT_PORTS
from hookrun.protocol.sources import admit_proxy
from hookrun.supervisor.net.policy import NetworkPolicy
from hookrun.supervisor.net.route import (
    Hop,
    Incoming,
    Origin,
    header_text,
    network_failure,
)
from hookrun.supervisor.net.streams import PacedStream
from hookrun.supervisor.tools.threads import in_thread

KEEP_ALIVE_SECONDS: Final = 4
IDLE_CONNECTIONS: Final = 16
# How long an address has to answer when there is another to try.
FALLBACK_SECONDS: Final = 2

_PIECE_BYTES: Final = 256 * 1024
_FAILURES: Final = (
    httpcore.NetworkError,
    httpcore.ProtocolError,
    httpcore.ProxyError,
    httpcore.TimeoutException,
    OSError,
)


class _Connection(httpcore.AsyncNetworkBackend):
    """One connection to one origin, used by one request at a time.

    It dials only addresses that the policy has just seen, so a second lookup cannot swap them.
    It also keeps hold of its socket: a shared httpcore pool loses track of one when a request is
    cancelled during a handshake or while it is being closed.
    """

    def __init__(
        self,
        origin: Origin,
        policy: NetworkPolicy,
        backend: httpcore.AsyncNetworkBackend,
        tls: ssl.SSLContext | None,
        turn: asyncio.Lock,
    ) -> None:
        self.origin = origin
        self._policy = policy
        self._backend = backend
        self._turn = turn
        self.stream: PacedStream | None = None
        proxy = _proxy(policy.settings.proxy, tls) if policy.settings.proxy else None
        self.pool = httpcore.AsyncConnectionPool(tls, proxy, network_backend=self)

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.AsyncNetworkStream:
        with shortages():  # Here, because httpcore drops the causes of its errors.
            self.stream = PacedStream(await self._dial(host, port), self._turn)
        await self.stream.take_turn()  # The request's headers are checked next.
        return self.stream

    async def _dial(self, host: str, port: int) -> httpcore.AsyncNetworkStream:
        if self._policy.settings.proxy:
            await self._policy.admit_host(self.origin.host)
            addresses = [host]  # The operator chose the proxy, wherever it is.
        else:
            addresses = [str(address) for address in await self._policy.addresses(host)]
        for address in addresses[:-1]:
            with suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return await self._backend.connect_tcp(address, port, FALLBACK_SECONDS)
        return await self._backend.connect_tcp(addresses[-1], port)

    async def close(self) -> None:
        if self.stream:
            await self.stream.aclose()


class SocketRoute:
    def __init__(
        self, policy: NetworkPolicy, backend: httpcore.AsyncNetworkBackend | None = None
    ) -> None:
        self._policy = policy
        self._backend = backend or httpcore.AnyIOBackend()
        self._tls: ssl.SSLContext | None = None
        self._loading_tls = asyncio.Lock()
        self._turn = asyncio.Lock()
        self._idle: dict[_Connection, asyncio.TimerHandle] = {}
        self._closing: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def send(self, hop: Hop) -> AsyncIterator[Incoming]:
        origin = hop.location.origin
        port = None if origin.port == DEFAULT_PORTS[origin.scheme] else origin.port
        # httpcore tells a proxy the host as it is given, so an IPv6 address needs its brackets.
        host = f"[{origin.host}]" if ":" in origin.host else origin.host
        url = httpcore.URL(scheme=origin.scheme, host=host, port=port, target=hop.location.target)
        connection = self._take_idle(origin) or await self._connection_to(origin)
        reusable = False
        try:
            headers, body = hop.wire_headers(), hop.body and _in_pieces(hop.body)
            async with connection.pool.stream(
                hop.method, url, headers=headers, content=body
            ) as got:
                assert connection.stream
                received = header_text(got.headers)
                chunked = any(name == "transfer-encoding" for name, _ in received)
                pieces = connection.stream.body(got.aiter_stream(), chunked=chunked)
                reason = got.extensions.get("reason_phrase", b"")
                yield Incoming(got.status, received, _coded(hop, pieces), reason)
            reusable = bool(connection.pool.connections) and len(self._idle) < IDLE_CONNECTIONS
        except _FAILURES as error:
            raise network_failure(hop, error) from None
        finally:
            if reusable:
                loop = asyncio.get_running_loop()
                self._idle[connection] = loop.call_later(
                    KEEP_ALIVE_SECONDS, self._discard, connection
                )
            else:
                self._discard(connection)

    async def close(self) -> None:
        for connection in list(self._idle):
            self._discard(connection)
        await asyncio.gather(*self._closing)

    def _take_idle(self, origin: Origin) -> _Connection | None:
        connection = next((idle for idle in reversed(self._idle) if idle.origin == origin), None)
        if connection:
            self._idle.pop(connection).cancel()
        return connection

    async def _connection_to(self, origin: Origin) -> _Connection:
        settings = self._policy.settings
        if origin.scheme == "https" or (settings.proxy or "").lower().startswith("https:"):
            async with self._loading_tls:
                self._tls = self._tls or await in_thread(tls_context, settings.ca_file)
        return _Connection(origin, self._policy, self._backend, self._tls, self._turn)

    def _discard(self, connection: _Connection) -> None:
        if expiry := self._idle.pop(connection, None):
            expiry.cancel()
        # In a task of its own, out of reach of the request's cancellation.
        task = asyncio.create_task(connection.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)


async def _coded(hop: Hop, pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """So that whoever saves a body can tell the network's errors from the disk's."""
    try:
        async for piece in pieces:
            yield piece
    except _FAILURES as error:
        raise network_failure(hop, error) from None


async def _in_pieces(body: bytes) -> AsyncIterator[bytes]:
    """Sent whole, a large body would be copied several times within one turn of the loop."""
    for start in range(0, len(body), _PIECE_BYTES):
        yield body[start : start + _PIECE_BYTES]


def tls_context(ca_file: str | None) -> ssl.SSLContext:
    """The one trust store: the system's authorities, certifi's and the operator's."""
    context = httpcore.default_ssl_context()
    # The default from Python 3.13 on. It refuses the authority that `openssl req -x509` makes.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if ca_file:
        try:
            context.load_verify_locations(ca_file)
        except OSError as error:
            problem = f"`network.ca_file` is not a readable file of PEM certificates: {error}"
            raise HookError(HttpCode.NETWORK, problem) from error
    return context


def preload() -> None:
    """anyio imports the rest of itself on first use, which would stall the caller's loop."""
    anyio.run(anyio.sleep, 0)


def _proxy(setting: str, tls: ssl.SSLContext | None) -> httpcore.Proxy:
    url = urlsplit(admit_proxy(setting))
    auth = None
    if url.username is not None:
        auth = unquote_to_bytes(url.username), unquote_to_bytes(url.password or "")
    address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    return httpcore.Proxy(address, auth, ssl_context=tls if url.scheme == "https" else None)
