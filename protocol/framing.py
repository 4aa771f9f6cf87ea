"""Frames: a 4-byte big-endian length, then that many bytes of JSON."""

import struct
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import msgspec

from hookrun.protocol import limits

T = TypeVar("T")

_LENGTH = struct.Struct(">I")
_HEADER = _LENGTH.size
_encode = msgspec.json.Encoder().encode


class FrameError(ValueError):
    """The stream broke the protocol, and nothing after this point can be trusted."""


def frame(body: bytes, max_size: int = limits.MESSAGE_BYTES) -> bytes:
    if len(body) > max_size:
        raise FrameError(f"a message of {len(body)} bytes is over the limit of {max_size}")
    return _LENGTH.pack(len(body)) + body


def encode_frame(message: object, max_size: int = limits.MESSAGE_BYTES) -> bytes:
    return frame(_encode(message), max_size)


class FrameDecoder(Generic[T]):
    """Turns bytes, split anywhere, into messages. After one bad frame it stays failed."""

    def __init__(self, decode: Callable[[bytes], T], max_size: int = limits.MESSAGE_BYTES) -> None:
        self._decode = decode
        self.max_size = max_size
        self._buffer = bytearray()
        self._failure: str | None = None

    @property
    def buffered(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes | memoryview) -> None:
        if self._failure is None:
            self._buffer += data

    def __iter__(self) -> Iterator[T]:
        """Yield each complete message. Those not taken stay buffered."""
        while (message := self.take()) is not None:
            yield message

    def take(self) -> T | None:
        """The next message, if all of it is here."""
        buffer = self._buffer
        if len(buffer) < _HEADER:
            if self._failure is not None:
                raise FrameError(self._failure)
            return None
        (size,) = _LENGTH.unpack_from(buffer)
        if size > self.max_size:
            raise self._fail(f"a frame of {size} bytes is over the limit of {self.max_size}")
        end = _HEADER + size
        if len(buffer) < end:
            return None
        body = bytes(buffer[_HEADER:end])
        del buffer[:end]
        try:
            return self._decode(body)
        except ValueError as error:
            raise self._fail(f"a malformed message: {error}") from None
        except RecursionError:
            raise self._fail("a message that is nested too deeply") from None

    def _fail(self, reason: str) -> FrameError:
        self._failure = reason
        self._buffer.clear()
        return FrameError(reason)
