"""Reading from a server without holding up the event loop.

httpcore parses all that it has read before it waits again. The cost is in the lines, not the bytes:
64 KiB can hold 10,000 chunks, 20,000 headers or trailers, or 3,000 interim responses.
"""

import asyncio
import re
import ssl
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any, Final

import httpcore

from hookrun.supervisor.net.route import RESPONSE_HEADERS, too_many_headers

_LINES_PER_TURN: Final = 128
_SOME_LINES: Final = re.compile(rb"(?:[^\n]*+\n){%d}" % _LINES_PER_TURN)


class PacedStream(httpcore.AsyncNetworkStream):
    """Gives the parser a few lines at a time. Streams that share `turn` go one to a loop turn."""

    def __init__(self, stream: httpcore.AsyncNetworkStream, turn: asyncio.Lock) -> None:
        self._stream = stream
        self._turn = turn
        self._unread = b""
        # Since the last piece of a body. The parser saves headers up, and takes them all at once.
        self._lines = 0
        self._in_plain_body = False

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._lines > RESPONSE_HEADERS + _LINES_PER_TURN:
            raise too_many_headers()
        data = self._unread or await self._stream.read(max_bytes, timeout)
        self._unread = b""
        if not self._in_plain_body:
            if data.count(b"\n") > _LINES_PER_TURN and (some := _SOME_LINES.match(data)):
                data, self._unread = some[0], data[some.end() :]
            self._lines += data.count(b"\n")
        await self.take_turn()
        return data

    async def take_turn(self) -> None:
        async with self._turn:
            await asyncio.sleep(0)

    async def body(self, pieces: AsyncIterable[bytes], *, chunked: bool) -> AsyncIterator[bytes]:
        """Pass on the body of the response whose headers have just been read."""
        self._lines, self._in_plain_body = 0, not chunked
        async for piece in pieces:
            self._lines = 0
            yield piece

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._lines, self._in_plain_body = 0, False
        await self._stream.write(buffer, timeout)

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.AsyncNetworkStream:
        self._unread = b""  # What a proxy sent in the clear must not pass for the server's.
        name = server_hostname and server_hostname.strip("[]")
        self._stream = await self._stream.start_tls(ssl_context, name, timeout)
        await self.take_turn()
        return self

    async def aclose(self) -> None:
        await self._stream.aclose()

    def get_extra_info(self, info: str) -> Any:
        if info == "is_readable" and self._unread:
            return True
        return self._stream.get_extra_info(info)
