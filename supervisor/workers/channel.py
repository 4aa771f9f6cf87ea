"""The supervisor's end of one worker's socket. Nothing the worker does can block or swamp it.

Pacing follows the loop's own time and not the injected clock: what it shares out is real CPU.
"""

import asyncio
import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Final, NamedTuple, cast

import msgspec

from hookrun.protocol.framing import FrameDecoder, FrameError, encode_frame
from hookrun.protocol.limits import KIB, MESSAGE_BYTES, MIB
from hookrun.protocol.messages import (
    Abort,
    Chunk,
    Found,
    HostMessage,
    Load,
    Reply,
    WorkerMessage,
    frame_limit,
)
from hookrun.protocol.pacing import RateLimiter

LOAD_BYTES: Final = 32 * MIB
# The largest attachment, in base64, and half as much again.
UNSENT_BYTES: Final = 128 * MIB
MESSAGES_PER_TURN: Final = 4
_READ_BYTES: Final = 32 * KIB


class Pace(NamedTuple):
    """Each entry that the supervisor opens pays for ordinary work, however fast entries follow one
    another. What a worker says beyond that comes out of a reserve that only time refills."""

    per_entry: int
    per_second: float
    reserve: int


MESSAGES: Final = Pace(per_entry=256, per_second=10_000, reserve=2048)
# The reserve holds the largest attachment, in base64.
BYTES: Final = Pace(per_entry=4 * MIB, per_second=32 * MIB, reserve=96 * MIB)

_decode = msgspec.json.Decoder(WorkerMessage).decode


class WorkerChannel(asyncio.BufferedProtocol):
    """Calls `on_end` at most once: with the rule the worker broke, or None if it hung up."""

    _transport: asyncio.Transport

    def __init__(
        self, on_message: Callable[[WorkerMessage], None], on_end: Callable[[str | None], None]
    ) -> None:
        self._on_message = on_message
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._open = False
        self._inbox = memoryview(bytearray(_READ_BYTES))
        self._decoder: FrameDecoder[WorkerMessage] = FrameDecoder(_decode)
        self._messages = RateLimiter(MESSAGES.per_second, MESSAGES.reserve)
        self._bytes = RateLimiter(BYTES.per_second, BYTES.reserve)
        # Held here because the transport's own queue takes linear time to measure itself.
        self._unsent: deque[bytes | Chunk] = deque()
        self._unsent_bytes = 0
        self._congested = False

    def send(self, message: HostMessage) -> None:
        opens_entry, limit = False, MESSAGE_BYTES
        if not isinstance(message, (Reply, Chunk, Abort, Found)):
            opens_entry, self._decoder.max_size = True, frame_limit(message)
            limit = LOAD_BYTES if isinstance(message, Load) else self._decoder.max_size
        # A chunk is encoded in its turn: a whole attachment at once would hold up the loop.
        item = message if isinstance(message, Chunk) else encode_frame(message, limit)
        if not self._open or self._transport.is_closing():
            return
        if opens_entry:
            self._messages.grant(MESSAGES.per_entry)
            self._bytes.grant(BYTES.per_entry)
        if not self._congested:
            self._write(item)
        elif self._unsent_bytes + _size(item) <= UNSENT_BYTES:
            self._unsent.append(item)
            self._unsent_bytes += _size(item)
        else:
            # Ceasing to read instead would deadlock an honest worker that is busy writing.
            self._end(f"it left more than {UNSENT_BYTES // MIB} MiB of messages unread")

    def has_room_for(self, attachment_bytes: int) -> bool:
        # Base64 adds a third, and the last quarter is kept for replies with no attachment.
        return self._unsent_bytes + attachment_bytes * 4 / 3 <= UNSENT_BYTES * 3 / 4

    def expect_no_more(self) -> None:
        """End after what has already arrived, even if some process still holds the other end."""
        if self._open:
            with suppress(OSError):
                self._transport.get_extra_info("socket").shutdown(socket.SHUT_RD)

    def close(self) -> None:
        """Drop whatever is unread or unsent. No callback follows."""
        if self._open:
            self._open = False
            self._unsent.clear()
            self._unsent_bytes = 0
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._open = True

    def eof_received(self) -> None:
        self._end(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._end(None)

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        # Not from inside the transport's write callback, which mishandles a failure there.
        self._loop.call_soon(self._flush)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._inbox

    def buffer_updated(self, nbytes: int) -> None:
        self._decoder.feed(self._inbox[:nbytes])
        self._take_turn(nbytes)

    def _take_turn(self, nbytes: int = 0) -> None:
        """Deliver a few messages, and read no further until the rest are delivered and paid for."""
        delivered = self._deliver()
        if not self._open:
            return
        now = self._loop.time()
        # A read that completes no message costs one too, or dribbling bytes would be free.
        debt = max(self._messages.spend(delivered or 1, now), self._bytes.spend(nbytes, now))
        if debt and (nbytes or delivered):
            self._transport.pause_reading()
            self._loop.call_later(debt, self._take_turn)
        elif delivered == MESSAGES_PER_TURN and self._decoder.buffered:
            self._transport.pause_reading()
            self._loop.call_soon(self._take_turn)
        elif not nbytes:
            self._transport.resume_reading()

    def _deliver(self) -> int:
        delivered = 0
        try:
            for message in self._decoder:
                if not self._open:
                    break
                self._on_message(message)
                delivered += 1
                if delivered == MESSAGES_PER_TURN:
                    break
        except FrameError as error:
            self._end(f"it sent {error}")
        except Exception as error:
            self._end(f"it sent a message that could not be handled: {error!r}")
            self._loop.call_exception_handler(
                {"message": "hookrun failed to handle a worker's message", "exception": error}
            )
        return delivered

    def _flush(self) -> None:
        self._congested = False
        while self._unsent and not self._congested and not self._transport.is_closing():
            self._unsent_bytes -= _size(self._unsent[0])
            self._write(self._unsent.popleft())

    def _write(self, item: bytes | Chunk) -> None:
        self._transport.write(encode_frame(item) if isinstance(item, Chunk) else item)

    def _end(self, violation: str | None) -> None:
        if self._open:
            self.close()
            self._on_end(violation)


def _size(item: bytes | Chunk) -> int:
    return len(item.data) * 4 // 3 if isinstance(item, Chunk) else len(item)
