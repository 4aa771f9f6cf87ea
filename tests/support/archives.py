"""Archives for tests. Each maker takes the members' bytes by name, and returns bytes."""

import io
import struct
import tarfile
import zipfile
import zlib
from ctypes.util import find_library

import pytest

if not find_library("archive"):
    pytest.skip("the system's libarchive is not installed", allow_module_level=True)

import libarchive


def zip_of(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tar_of(members, compression="", **attributes):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            for key, value in {"size": len(data), **attributes}.items():
                setattr(info, key, value)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def by_libarchive(members, format, *filter, **options):
    write = (buffer := io.BytesIO()).write
    with libarchive.custom_writer(write, format, *filter, block_size=1, **options) as archive:
        for name, data in members.items():
            archive.add_file_from_memory(name, len(data), data)
    return buffer.getvalue()


def rar4_parts(name, data, count, flags=0, recovery=False):
    """One stored member, split over `count` volumes. `recovery` adds a record and padding."""

    def block(kind, flags, body=b""):
        header = struct.pack("<BHH", kind, flags, 7 + len(body)) + body
        return struct.pack("<H", zlib.crc32(header) & 0xFFFF) + header

    record = struct.pack("<IIBIIBBHI", 5, 5, 3, 0, 0, 29, 0x30, 2, 0) + b"RR"
    parts = []
    for piece, before, after in _pieces(data, count):
        checksum, spelled = zlib.crc32(piece if after else data), name.encode()
        facts = len(piece), len(data), 3, checksum, 0, 20, 0x30, len(spelled), 0o100644
        file = struct.pack("<IIBIIBBHI", *facts) + spelled
        parts.append(
            b"Rar!\x1a\x07\0"
            + block(0x73, 0x0001 if before else 0x0101, bytes(6))
            + block(0x74, 0x8000 | flags | before | after << 1, file)
            + piece
            + (block(0x7A, 0xC000, record) + bytes(5) if recovery else b"")
            + block(0x7B, after)
            + bytes(9 if recovery else 0)
        )
    return parts


def rar5_parts(name, data, count, record=100):
    """`record` is the type of the member's one extra record."""

    def number(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)

    def block(*fields):
        body = b"".join(each if isinstance(each, bytes) else number(each) for each in fields)
        header = number(len(body)) + body
        return struct.pack("<I", zlib.crc32(header)) + header

    parts = []
    for index, (piece, before, after) in enumerate(_pieces(data, count)):
        checksum, spelled = struct.pack("<I", zlib.crc32(piece if after else data)), name.encode()
        file = 4, len(data), 0o100644, checksum, 0, 1, len(spelled), spelled
        parts.append(
            b"Rar!\x1a\x07\x01\0"
            + (block(1, 0, 3, index) if index else block(1, 0, 1))
            + block(2, 3 | before << 3 | after << 4, 6, len(piece), *file, 5, record, 5, 0, 1, b"a")
            + piece
            + block(5, 0, int(after))
            + bytes(8)
        )
    return parts


def _pieces(data, count):
    step = -(-len(data) // count)
    return [(data[at * step : (at + 1) * step], at > 0, at < count - 1) for at in range(count)]
