"""Telling from a file's two ends that it is cut short, for formats of which ffmpeg does not say."""

import os
import re
from typing import Final

from hookrun.protocol.limits import KIB

# Two of Ogg's longest pages.
_END_BYTES: Final = 128 * KIB

_OGG_PAGE: Final = re.compile(
    rb"OggS\0(?P<flags>[\0-\7]).{8}(?P<stream>.{4}).{8}(?P<segments>.)", re.DOTALL
)
_OGG_LAST_PAGE: Final = 4

_TS_SYNC: Final = b"G" * 8
# For each size of packet, where in it the sync byte is.
_TS_LAYOUTS: Final = {188: 0, 192: 4, 204: 0}

# A program that writes to a pipe states no length, or one at least this large.
_AIFF_NO_LENGTH: Final = 0x7F00_0000

_ASF_HEADER: Final = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_ASF_PROPERTIES: Final = re.compile(
    re.escape(bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365"))
    + rb".{24}(?P<size>.{8}).{40}(?P<flags>.)",
    re.DOTALL,
)
_ASF_BROADCAST: Final = 1


def is_cut_short(descriptor: int) -> bool:
    """Blocks. False for a format that it does not know."""
    size = os.fstat(descriptor).st_size
    head = os.pread(descriptor, _END_BYTES, 0)
    tail = os.pread(descriptor, _END_BYTES, max(size - _END_BYTES, 0))
    if _OGG_PAGE.match(head):
        return not _ends_ogg(tail)
    if head[:4] == b"FORM" and head[8:12] in (b"AIFF", b"AIFC"):
        # Writers differ on whether it counts the first 8 bytes, and a byte of padding.
        return size + 1 < int.from_bytes(head[4:8]) < _AIFF_NO_LENGTH
    if head.startswith(_ASF_HEADER) and (stated := _ASF_PROPERTIES.search(head)):
        is_live = stated["flags"][0] & _ASF_BROADCAST
        return not is_live and size < int.from_bytes(stated["size"], "little")
    for packet, sync in _TS_LAYOUTS.items():
        if head[sync::packet].startswith(_TS_SYNC):
            last_syncs = [n for n in range(1, packet + 1) if tail[-n::-packet].startswith(_TS_SYNC)]
            return bool(last_syncs) and packet - sync not in last_syncs
    return False


def _ends_ogg(tail: bytes) -> bool:
    """Whether the last page is whole, and each stream says that it has ended. A tag may follow."""
    end, ended = 0, {}
    while page := _OGG_PAGE.search(tail, end):
        body = page.end() + page["segments"][0]
        end = body + sum(tail[page.end() : body])
        ended[page["stream"]] = page["flags"][0] & _OGG_LAST_PAGE
    return bool(ended) and all(ended.values()) and end <= len(tail)
