"""The supervisor's end of one worker's socket. Nothing the worker does can block or swamp it.

Pacing follows the loop's own time and not the injected clock: what it shares out is real CPU.
"""

import asyncio
import select
import socket
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from fcntl import ioctl
from termios import FIONREAD
from typing import Final, NamedTuple

import msgspec

from hookrun.protocol.framing import FrameDecoder, FrameError, encode_frame
from hookrun.protocol.limits import KIB, MIB
from hookrun.protocol.messages import (
    Abort,
    Chunk,
    Exit,
    Found,
    HostMessage,
    Load,
    Reply,
    WorkerMessage,
    frame_limit,
)
from hookrun.protocol.pacing import Polling, RateLimiter

LOAD_BYTES: Final = 32 * MIB
# The largest attachment, in base64, and half as much again.
UNSENT_BYTES: Final = 128 * MIB
MESSAGES_PER_TURN: Final = 4
_READ_BYTES: Final = 32 * KIB
_POLLING_PER_TURN: Final = 0.001
_INSIDE_AN_ENTRY: Final = (Reply, Abort, Found)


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


class LoopTurn:
    """Bounds how long an event loop's channels, all together, poll in one of its turns."""

    def __init__(self) -> None:
        self._ends: float | None = None

    def has_time(self) -> bool:
        if self._ends is None:
            self._ends = time.monotonic() + _POLLING_PER_TURN
            asyncio.get_running_loop().call_soon(self._over)
        return time.monotonic() < self._ends

    def _over(self) -> None:
        self._ends = None


class WorkerChannel:
    """Calls `on_end` at most once: with the rule the worker broke, or None if it hung up."""

    def __init__(
        self,
        connection: socket.socket,
        turn: LoopTurn,
        on_message: Callable[[WorkerMessage], None],
        on_end: Callable[[str | None], None],
    ) -> None:
        connection.setblocking(False)
        self._socket = connection
        self._turn = turn
        self._on_message = on_message
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._context = copy_context()
        self._decoder: FrameDecoder[WorkerMessage] = FrameDecoder(_decode)
        readable = select.poll()
        readable.register(connection, select.POLLIN)
        self._polling = Polling(readable.poll, time.monotonic)
        self._open = self._reading = True
        self._delivering = self._expecting = False
        self._caught_up: Callable[[], None] | None = None
        # What the open entry has paid for, and the reserves beyond that.
        self._paid_messages = self._paid_bytes = 0
        self._messages = RateLimiter(MESSAGES.per_second, MESSAGES.reserve)
        self._bytes = RateLimiter(BYTES.per_second, BYTES.reserve)
        self._unsent: deque[bytes | memoryview | Chunk] = deque()
        self._unsent_bytes = self._written = 0
        self._loop.add_reader(connection, self._read)

    def send(self, message: HostMessage) -> None:
        """Never blocks, and does nothing once the worker is dead. FrameError if over the limit."""
        item: bytes | Chunk
        if isinstance(message, Chunk):
            # It is encoded in its turn: a whole attachment at once would hold up the loop.
            item = message
        elif isinstance(message, _INSIDE_AN_ENTRY):
            item = encode_frame(message)
        else:
            limit = self.entry_opened(message)
            item = encode_frame(message, LOAD_BYTES if isinstance(message, Load) else limit)
            if self._written:
                item, self._written = item[self._written :], 0
        self.send_encoded(item)

    def send_encoded(self, item: bytes | Chunk) -> None:
        if not self._open:
            return
        if not self._unsent:
            if rest := self._write(item):
                self._queue(rest)
                self._loop.add_writer(self._socket, self._flush)
        elif self._unsent_bytes + _size(item) <= UNSENT_BYTES:
            self._queue(item)
        else:
            # Ceasing to read instead would deadlock an honest worker that is busy writing.
            self._end(f"it left more than {UNSENT_BYTES // MIB} MiB of messages unread")

    def entry_opened(self, entry: HostMessage) -> int:
        """Pays for the entry's messages, and returns how large each may be."""
        self._paid_messages, self._paid_bytes = MESSAGES.per_entry, BYTES.per_entry
        self._decoder.max_size = limit = frame_limit(entry)
        return limit

    def when_caught_up(self, callback: Callable[[], None]) -> None:
        """Call back once every whole message sent by now is delivered, whatever is sent later."""
        if not self._open:
            callback()
            return
        self._caught_up = callback
        if size := int.from_bytes(ioctl(self._socket, FIONREAD, bytes(4)), sys.byteorder):
            self._decoder.feed(self._socket.recv(size))
            self._paid_bytes -= size
        # Reading resumes only when nothing is left to deliver.
        if self._reading:
            self._stop_reading()
            self._loop.call_soon(self._take_turn, context=self._context.copy())

    def poll(self) -> None:
        """An answer is expected at once, and the loop has no other worker to listen to."""
        self._expecting = True
        if not self._delivering:
            # Whatever a message starts inherits the context, which must not be one caller's.
            self._context.run(self._read, True)

    def has_room_for(self, attachment_bytes: int) -> bool:
        """False if so much is unread that sending this could cost the worker its life."""
        # Base64 adds a third, and the last quarter is kept for replies with no attachment.
        return self._unsent_bytes + attachment_bytes * 4 / 3 <= UNSENT_BYTES * 3 / 4

    def lend(self) -> socket.socket | None:
        """Stop reading, so that another thread can use the socket. None unless all is quiet."""
        if not self._reading or self._decoder.buffered or self._unsent:
            return None
        self._stop_reading()
        return self._socket

    def take_back(self, written: int) -> None:
        """The borrower has written so many bytes of the entry that will be sent next."""
        self._written = written
        if self._open:
            self._reading = True
            self._loop.add_reader(self._socket, self._read)

    def expect_no_more(self) -> None:
        """End after what has already arrived, even if some process still holds the other end."""
        if self._open:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RD)

    def close(self) -> None:
        """Drop whatever is unread or unsent. No callback follows."""
        if self._open:
            self._open = self._reading = False
            self._unsent.clear()
            self._unsent_bytes = 0
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            self._socket.close()

    def _read(self, only_if_soon: bool = False) -> None:
        while self._reading:
            if only_if_soon and not (
                self._expecting and self._turn.has_time() and self._polling.arrived()
            ):
                return
            only_if_soon, self._expecting = True, False
            try:
                data = self._socket.recv(_READ_BYTES)
            except BlockingIOError:
                return
            except OSError:
                data = b""
            if not data:
                self._end(None)
                return
            self._decoder.feed(data)
            self._take_turn(len(data))

    def _take_turn(self, size: int = 0) -> None:
        """Deliver a few messages, and read no further until the rest are delivered and paid for."""
        if not self._open:
            return
        delivered, more = self._deliver()
        if not self._open:
            return
        # A read that completes no message costs one too, or dribbling bytes would be free.
        self._paid_messages -= delivered or 1
        self._paid_bytes -= size
        debt = self._draw_on_reserves() if self._paid_messages < 0 or self._paid_bytes < 0 else 0
        if debt and (size or delivered):
            self._stop_reading()
            self._loop.call_later(debt, self._take_turn)
        elif more:
            self._stop_reading()
            self._loop.call_soon(self._take_turn)
        elif not self._reading:
            self._reading = True
            self._loop.add_reader(self._socket, self._read)
            if callback := self._caught_up:
                self._caught_up = None
                callback()

    def _draw_on_reserves(self) -> float:
        """Returns the seconds until they are out of debt."""
        now, messages, size = self._loop.time(), self._paid_messages, self._paid_bytes
        self._paid_messages, self._paid_bytes = max(messages, 0), max(size, 0)
        return max(
            self._messages.spend(max(-messages, 0), now), self._bytes.spend(max(-size, 0), now)
        )

    def _stop_reading(self) -> None:
        if self._reading:
            self._reading = False
            self._loop.remove_reader(self._socket)

    def _deliver(self) -> tuple[int, bool]:
        """How many messages, and whether any must wait for the next turn."""
        delivered, room, self._delivering = 0, MESSAGES_PER_TURN, True
        try:
            while room and self._open and (message := self._decoder.take()):
                self._on_message(message)
                delivered += 1
                # There are no more exits than entries that we sent.
                room -= not isinstance(message, Exit)
        except FrameError as error:
            self._end(f"it sent {error}")
        except Exception as error:
            self._end(f"it sent a message that could not be handled: {error!r}")
            self._loop.call_exception_handler(
                {"message": "hookrun failed to handle a worker's message", "exception": error}
            )
        self._delivering = False
        return delivered, not room and self._decoder.buffered > 0

    def _queue(self, item: bytes | memoryview | Chunk) -> None:
        self._unsent.append(item)
        self._unsent_bytes += _size(item)

    def _flush(self) -> None:
        # One for each turn of the loop, since encoding a chunk takes a while.
        self._unsent_bytes -= _size(item := self._unsent.popleft())
        if rest := self._write(item):
            self._unsent.appendleft(rest)
            self._unsent_bytes += len(rest)
        elif not self._unsent:
            self._loop.remove_writer(self._socket)

    def _write(self, item: bytes | memoryview | Chunk) -> memoryview | None:
        """Returns what the socket had no room for."""
        data = encode_frame(item) if isinstance(item, Chunk) else item
        try:
            sent = self._socket.send(data, socket.MSG_NOSIGNAL)
        except BlockingIOError:
            sent = 0
        except OSError:
            return None  # The worker has gone, as reading will tell after its last words.
        return memoryview(data)[sent:] if sent < len(data) else None

    def _end(self, violation: str | None) -> None:
        if self._open:
            self.close()
            self._on_end(violation)


def _size(item: bytes | memoryview | Chunk) -> int:
    return len(item.data) * 4 // 3 if isinstance(item, Chunk) else len(item)
