"""Reads one archive with libarchive, confined as a worker is. It can make no file.

It sends each member's name and bytes to the supervisor, which believes none of it.
"""

import bz2
import ctypes
import gzip
import io
import locale
import logging
import lzma
import os
import re
import zlib
from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from itertools import accumulate
from typing import Any, Final

import libarchive
from libarchive import ffi
from libarchive.read import ArchiveRead

from hookrun.protocol.limits import MIB
from hookrun.sandbox_worker.confine import confine
from hookrun.sandbox_worker.programs import rar
from hookrun.sandbox_worker.programs.channel import Channel

_HEAP_MB: Final = 1024
_PREAD: Final = (17, 67)
# Only a zip's closing index tells a link from a file, and a whole zip from a part of one.
_FORMATS: Final = ("zip_seekable", "7zip", "rar", "rar5", "tar")
# libarchive would skip the checksum at the end of these.
_WRAPPINGS: Final[dict[bytes, Callable[[Any], Any]]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
}
# A frame, and the one that pzstd puts before it.
_ZSTD: Final = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")
_FAILURES: Final = (
    libarchive.ArchiveError,
    rar.RarError,
    OSError,
    OverflowError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
)


class _Parts(io.RawIOBase):
    """Several files, read as one."""

    def __init__(self, descriptors: list[int]) -> None:
        self.narrow_to([rar.Span(each, 0, os.fstat(each).st_size) for each in descriptors])

    def narrow_to(self, spans: list[rar.Span]) -> None:
        self._spans = spans
        self._starts = [0, *accumulate(each.size for each in spans)]
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._starts[-1])[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if (at := bisect_right(self._starts, self._position) - 1) == len(self._spans):
            return 0
        (descriptor, start, size), done = self._spans[at], self._position - self._starts[at]
        data = os.pread(descriptor, min(len(buffer), size - done), start + done)
        memoryview(buffer).cast("B")[: len(data)] = data
        self._position += len(data)
        return len(data)


class _Source:
    """libarchive's callbacks. An exception cannot pass through it, so one is kept for later."""

    def __init__(self, stream: Any, seekable: bool) -> None:
        self.failure: Exception | None = None
        self._stream = stream
        self._buffer = ctypes.create_string_buffer(MIB)
        self.read = ffi.READ_CALLBACK(self._read)
        self.seek = ffi.SEEK_CALLBACK(self._seek) if seekable else None

    def _read(self, _archive: int, _context: int, block: Any) -> int:
        block[0] = ctypes.addressof(self._buffer)
        try:
            return int(self._stream.readinto(self._buffer))
        except Exception as error:
            self.failure = error
            return int(ffi.ARCHIVE_FATAL)

    def _seek(self, _archive: int, _context: int, offset: int, whence: int) -> int:
        return int(self._stream.seek(offset, whence))


def main(parent: str) -> None:
    logging.disable()
    channel = Channel(parent)
    parts = _Parts(descriptors := channel.receive())
    # libarchive gives names in the locale's encoding.
    locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
    archive = ffi.read_new()
    for each in _FORMATS:
        ffi.get_read_format_function(each)(archive)
    ffi.get_read_filter_function("zstd")(archive)
    is_encrypted = ffi.ffi("entry_is_encrypted", [ctypes.c_void_p], ctypes.c_int)
    start = parts.read(4) or b""
    if start in _ZSTD:
        # Otherwise it stops at the tar's end, which may come a block before zstd's checksum.
        set_options = ffi.ffi("read_set_options", [ctypes.c_void_p, ctypes.c_char_p], ctypes.c_int)
        set_options(archive, b"tar:read_concatenated_archives")
    unwrap = _WRAPPINGS.get(start[:3])
    parts.seek(0)
    stream = unwrap(parts) if unwrap else parts
    # A callback needs executable memory, which a confined process cannot have.
    source = _Source(stream, seekable=not unwrap)
    channel.send({"type": "started", "missing": confine(_HEAP_MB, [_PREAD]).missing})

    try:
        if spans := rar.bare_volumes(descriptors):
            parts.narrow_to(spans)
        if source.seek:
            ffi.read_set_seek_callback(archive, source.seek)
        ffi.read_open(archive, None, ffi.NO_OPEN_CB, source.read, ffi.NO_CLOSE_CB)
        buffer, checksums = ctypes.create_string_buffer(MIB), rar.checksums(descriptors)
        for entry in ArchiveRead(archive):
            if is_encrypted(entry._entry_p):
                raise libarchive.ArchiveError("encrypted")
            name, kind = ffi.entry_pathname(entry._entry_p) or b"", _kind(entry)
            channel.send({"type": "member", "name": name.hex(), "kind": kind, "size": entry.size})
            if kind == "file":
                _send_bytes(channel, archive, buffer, next(checksums, None))
        # Each has a check left to make at its end.
        deque(checksums, maxlen=0)
        while unwrap and stream.read(MIB):
            pass
        channel.send({"type": "ended"})
    except _FAILURES as error:
        channel.send(_failure(source.failure or error))
    os._exit(0)


def _kind(entry: Any) -> str:
    if entry.islnk or not (entry.isreg or entry.isdir):
        return "other"
    return "file" if entry.isreg else "folder"


def _send_bytes(channel: Channel, archive: int, buffer: Any, expected_crc: int | None) -> None:
    crc = 0
    while count := ffi.read_data(archive, buffer, len(buffer)):
        if count < 0:  # The binding only logs a warning, and a wrong checksum is one.
            raise ffi.archive_error(archive, count)
        data = memoryview(buffer)[:count]
        channel.send({"type": "data", "size": count}, data)
        if expected_crc is not None:
            crc = zlib.crc32(data, crc)
    if expected_crc not in (None, crc):
        raise rar.RarError("a checksum is wrong")


def _failure(error: Exception) -> dict[str, str]:
    said = str(getattr(error, "msg", error) or "it ends too soon")
    if isinstance(error, OSError) and error.errno:
        cause = "unreadable"
    elif re.search("encrypt|passphrase", said, re.IGNORECASE):
        cause = "password"
    elif re.search("unsupported|not supported|support unavailable", said, re.IGNORECASE):
        cause = "unsupported"
    else:
        cause = "damaged"
    return {"type": "failed", "cause": cause, "said": said[:200]}
