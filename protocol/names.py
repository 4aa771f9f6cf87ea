"""The one rule for the names that hookrun gives to files, whichever way a download came.

A name keeps every character that its volume allows. It loses the dots that would hide it, and
what is too long for the volume.
"""

import os
import re
import unicodedata
from typing import Final

from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.errors import HookError

UNNAMED: Final = "download"
_EXTENSION: Final = re.compile(r"(?<=.)(\.tar)?\.[^.\s]{1,16}\Z", re.IGNORECASE | re.DOTALL)
_HIDING: Final = re.compile(r"\A\.[.\s]*")
_NO_PART_OF_A_NAME: Final = re.compile(r"[/\x00-\x1f\x7f-\x9f]")
# What FAT, exFAT, NTFS and SMB shares refuse, with the bytes that are not UTF-8.
_NOT_PORTABLE: Final = re.compile(r'[\x00-\x1f"*:<>?\\|\ud800-\udfff]')


def visible(name: str) -> str:
    """Empty if the name is nothing but dots."""
    return _HIDING.sub("", name)


def bare_name(text: str) -> str:
    """A name made from text that no file has yet, such as a server's suggestion. May be empty."""
    return visible(_NO_PART_OF_A_NAME.sub("_", text))


def portable(name: str) -> str:
    """For a volume that has refused the name."""
    return _NOT_PORTABLE.sub("_", name).rstrip(". ") or "_"


def numbered(name: str, number: int, max_bytes: int, *, directory: bool) -> str:
    """`a.mkv` for 0, `a (1).mkv` for 1, and so on, cut to fit at a character boundary."""
    found = None if directory else _EXTENSION.search(name)
    stem, extension = (name[: found.start()], found[0]) if found else (name, "")
    tail = f" ({number}){extension}" if number else extension
    if head := _cut(stem, max_bytes - len(os.fsencode(tail))):
        return head + tail
    advice = f"No form of {name} fits the {max_bytes} bytes that the volume allows a name."
    raise HookError(FinalizeCode.PLAN_INVALID, advice)


def _cut(text: str, max_bytes: int) -> str:
    end = min(len(text), max(max_bytes, 0))
    while end and len(os.fsencode(text[:end])) > max_bytes:
        end -= 1
    # A letter keeps its accents or goes with them.
    while 1 < end < len(text) and unicodedata.combining(text[end]):
        end -= 1
    return text[:end]
