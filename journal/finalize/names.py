"""The names a download may take, in order of preference."""

import os
import re
import unicodedata
from typing import Final

from hookrun.protocol.codes.finalize import FinalizeCode
from hookrun.protocol.errors import HookError

_EXTENSION: Final = re.compile(r"(?<=.)(\.tar)?\.[^.\s]{1,16}\Z", re.IGNORECASE | re.DOTALL)


def numbered(name: str, number: int, max_bytes: int, *, directory: bool) -> str:
    """`a.mkv` for 0, `a (1).mkv` for 1, and so on, cut to fit at a character boundary."""
    found = None if directory else _EXTENSION.search(name)
    stem, extension = (name[: found.start()], found[0]) if found else (name, "")
    tail = f" ({number}){extension}" if number else extension
    if head := _cut(stem, max_bytes - len(os.fsencode(tail))):
        return head + tail
    advice = f"No form of {name} fits the {max_bytes} bytes that the volume allows a name."
    raise HookError(FinalizeCode.PLAN_INVALID, advice)


def require_bare_name(name: str) -> None:
    if not name or name.startswith(".") or {"/", "\\", "\0"} & set(name):
        advice = "A name must not be empty, start with a dot, or hold a slash or a NUL."
        raise HookError(FinalizeCode.INVALID_BASENAME, advice)


def folded(name: str) -> str:
    """Equal for any two names that some volume could take for one."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())


def _cut(text: str, max_bytes: int) -> str:
    end = min(len(text), max(max_bytes, 0))
    while end and len(os.fsencode(text[:end])) > max_bytes:
        end -= 1
    # A letter keeps its accents or goes with them.
    while 1 < end < len(text) and unicodedata.combining(text[end]):
        end -= 1
    return text[:end]
