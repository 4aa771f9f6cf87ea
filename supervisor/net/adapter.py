"""The route through an httpx transport that the application supplied."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import aclosing, asynccontextmanager

import httpx

from hookrun.protocol.codes import HttpCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.net.policy import NetworkPolicy, literal
from hookrun.supervisor.net.route import Hop, Incoming, header_text, network_failure


class AdapterRoute:
    def __init__(self, policy: NetworkPolicy, transport: httpx.AsyncBaseTransport) -> None:
        self._policy = policy
        self._transport = transport

    @asynccontextmanager
    async def send(self, hop: Hop) -> AsyncIterator[Incoming]:
        host = hop.location.origin.host
        # A transport need not use DNS at all, so a name is looked up only if the operator asked.
        if self._policy.restricts_output or literal(host):
            await self._policy.admit_host(host)
        try:
            request = httpx.Request(
                hop.method, hop.location.href, headers=hop.wire_headers(), content=hop.body
            )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise HookError(HttpCode.INVALID_URL, f"the URL cannot be sent: {error}") from None
        try:
            # No client in between: its cookies would be shared by every plugin.
            async with aclosing(await self._transport.handle_async_request(request)) as response:
                assert isinstance(response.stream, httpx.AsyncByteStream)
                headers = header_text(response.headers.raw)
                body, reason = _one_per_turn(response.stream), response.reason_phrase.encode()
                yield Incoming(response.status_code, headers, body, reason)
        except (httpx.HTTPError, OSError) as error:
            raise network_failure(hop, error) from error

    async def close(self) -> None:
        """The transport is the application's to close."""


async def _one_per_turn(pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """A transport gives all that it has read without waiting, however small the pieces are."""
    async for piece in pieces:
        yield piece
        await asyncio.sleep(0)
