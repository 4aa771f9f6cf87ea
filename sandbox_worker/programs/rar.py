"""Reads a RAR's headers, for what libarchive overlooks there or stumbles over.

It skips a stored member's checksum, and most releases are stored, so damage would go unnoticed.
"""

import io
import os
import struct
from collections.abc import Iterator
from typing import Final, NamedTuple

_RAR4: Final = b"Rar!\x1a\x07\0"
_RAR5: Final = b"Rar!\x1a\x07\x01\0"
_LONGEST_HEADER: Final = 2 << 20
# Kinds of block in a RAR 4.
_MAIN, _FILE, _END = 0x73, 0x74, 0x7B
# By the type of a file's extra record. libarchive gives noise for one, and nothing for the other.
_UNREADABLE: Final = {1: "encrypted", 5: "a copy of another member is unsupported"}


class RarError(Exception):
    pass


class _Piece(NamedTuple):
    """A file, or as much of it as one volume holds."""

    continued: bool
    continues: bool
    # In its last piece, of the whole file.
    crc: int | None


class _End(NamedTuple):
    more_volumes: bool


class Span(NamedTuple):
    descriptor: int
    start: int
    size: int


def bare_volumes(descriptors: list[int]) -> list[Span] | None:
    """The volumes of a RAR 4 with nothing between their files. None for any other archive.

    libarchive loses its place in a file at a volume's recovery record, comment or padding.
    """
    if len(descriptors) < 2 or any(os.pread(each, len(_RAR4), 0) != _RAR4 for each in descriptors):
        return None
    spans = []
    for descriptor in descriptors:
        spans.append(Span(descriptor, 0, len(_RAR4)))
        spans += [span for kind, _, _, span in _blocks_4(descriptor) if kind in (_MAIN, _FILE)]
    return spans


def checksums(descriptors: list[int]) -> Iterator[int | None]:
    """The CRC-32 of each file in turn. Nothing if it is no RAR."""
    continues = more_volumes = False
    for descriptor in descriptors:
        start, more_volumes = os.pread(descriptor, len(_RAR5), 0), False
        if not start.startswith((_RAR4, _RAR5)):
            return
        try:
            for block in _version_5(descriptor) if start == _RAR5 else _version_4(descriptor):
                if isinstance(block, _End):
                    more_volumes = block.more_volumes
                    break
                if block.continued != continues:
                    raise RarError("a part is missing")
                if not (continues := block.continues):
                    yield block.crc
        except (struct.error, IndexError, OverflowError):
            raise RarError("a header is cut short") from None
    if continues or more_volumes:
        raise RarError("its last part is missing")


def _version_4(descriptor: int) -> Iterator[_Piece | _End]:
    for kind, flags, header, _ in _blocks_4(descriptor):
        if kind == _FILE and flags & 0xE0 != 0xE0:  # Not a folder.
            yield _Piece(bool(flags & 1), bool(flags & 2), *struct.unpack_from("<I", header, 16))
        elif kind == _END:
            yield _End(bool(flags & 1))


def _blocks_4(descriptor: int) -> Iterator[tuple[int, int, bytes, Span]]:
    """The kind, flags, first bytes and extent of each."""
    at, kind = len(_RAR4), 0
    while kind != _END and (header := os.pread(descriptor, 36, at)):
        kind, flags, size = struct.unpack_from("<BHH", header.ljust(7, b"\0"), 2)
        if size < 7:
            raise RarError("a header is cut short")
        if kind == _MAIN and flags & 0x80:
            raise RarError("encrypted")
        size += int.from_bytes(header[7:11], "little") if flags & 0x8000 else 0
        size += (
            int.from_bytes(header[32:], "little") << 32 if kind == _FILE and flags & 0x100 else 0
        )
        yield kind, flags, header, Span(descriptor, at, size)
        at += size


def _version_5(descriptor: int) -> Iterator[_Piece | _End]:
    at = len(_RAR5)
    while start := os.pread(descriptor, 7, at):
        size = _number(sizing := io.BytesIO(start[4:]))
        at += 4 + sizing.tell()
        header = io.BytesIO(os.pread(descriptor, min(size, _LONGEST_HEADER), at))
        kind, flags = _number(header), _number(header)
        extra = _number(header) if flags & 1 else 0
        at += size + (_number(header) if flags & 2 else 0)
        if kind == 2:
            traits, _size, _attributes = _number(header), _number(header), _number(header)
            header.read(4 if traits & 2 else 0)
            crc = struct.unpack("<I", header.read(4))[0] if traits & 4 else None
            header.seek(max(size - extra, 0))
            while header.tell() < size:
                following = _number(header) + header.tell()
                if problem := _UNREADABLE.get(_number(header)):
                    raise RarError(problem)
                header.seek(following)
            if not traits & 1:  # Not a folder.
                yield _Piece(bool(flags & 8), bool(flags & 16), crc)
        elif kind == 5:
            yield _End(bool(_number(header) & 1))


def _number(stream: io.BytesIO) -> int:
    """Seven bits to a byte, the lowest first."""
    value = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value
