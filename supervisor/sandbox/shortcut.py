"""A blocking caller's own use of an idle worker's socket.

Most calls are one message each way, and a trip through the loop's thread would triple their time.
This only ever takes a plain `Exit` off the socket. Anything else, or silence until the deadline,
is left for the runtime, which goes on from there as if it had sent the entry itself.
"""

import os
import select
import socket
import time
from typing import Final, NamedTuple

import msgspec

from hookrun.protocol.framing import encode_frame
from hookrun.protocol.limits import KIB
from hookrun.protocol.messages import Exit, SandboxEntry, frame_limit
from hookrun.protocol.pacing import Polling

_HEADER_BYTES: Final = 4
_READ_BYTES: Final = 64 * KIB
_decode_exit: Final = msgspec.json.Decoder(Exit).decode


class Begun(NamedTuple):
    """An entry of which so many bytes were written, at that time."""

    shortcut: "Shortcut"
    written: int
    at: float


class _Socket(socket.socket):
    """Closed by whichever thread drops it last, so its number is never reused under another."""

    def __del__(self) -> None:
        self.close()


class Shortcut:
    def __init__(self, lent: socket.socket) -> None:
        self.connection = _Socket(fileno=os.dup(lent.fileno()))
        self.connection.setblocking(False)  # Whatever `socket.setdefaulttimeout` says.
        self._inbox = memoryview(bytearray(_READ_BYTES))
        self._readable = select.poll()
        self._readable.register(self.connection, select.POLLIN)
        self._polling = Polling(self._readable.poll, time.monotonic)

    def run(self, entry: SandboxEntry, timeout: float) -> Exit | Begun:
        frame, connection, inbox = (
            encode_frame(entry, frame_limit(entry)),
            self.connection,
            self._inbox,
        )
        began, written = time.monotonic(), 0
        try:
            written = connection.send(frame, socket.MSG_NOSIGNAL)
            if written == len(frame) and (
                self._polling.arrived() or self._readable.poll(timeout * 1000)
            ):
                size = connection.recv_into(inbox, 0, socket.MSG_PEEK)
                if size - _HEADER_BYTES == int.from_bytes(inbox[:_HEADER_BYTES]):
                    left = _decode_exit(bytes(inbox[_HEADER_BYTES:size]))
                    fatal = left.failure and left.failure.cause == "out_of_memory"
                    if left.invocation_id == entry.invocation_id and not fatal:
                        connection.recv_into(inbox, size)
                        return left
        except (OSError, ValueError, RecursionError):
            pass
        return Begun(self, written, began)
