"""The names a download may take, in order of preference."""

import os
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Collection
from typing import Final

from hookrun.journal.finalize.folders import Spot
from hookrun.journal.finalize.identity import Identity
from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import Purpose

_EXTENSION: Final = re.compile(r"(?<=.)(\.tar)?\.[^.\s]{1,16}\Z", re.IGNORECASE | re.DOTALL)


def free_spot(
    wanted: Spot,
    artifact: Identity,
    purpose: Purpose,
    numbering: bool,
    max_bytes: int,
    refused: Collection[str] = (),
) -> Spot:
    """A name that looks free. Only the install can prove that it is."""

    def spot(number: int) -> Spot:
        name = numbered(wanted.name, number, max_bytes, directory=artifact.kind == "directory")
        return Spot(wanted.folder, name)

    def is_free(number: int) -> bool:
        return (each := spot(number)).name not in refused and not each.stat()

    if purpose == "rename" and spot(0) != wanted:
        advice = f"The volume allows names of at most {max_bytes} bytes."
        raise HookError(FinalizeCode.INVALID_BASENAME, advice)
    if is_free(0):
        return spot(0)
    if purpose == "rename":
        raise HookError(FinalizeCode.RENAME_TARGET_EXISTS, f"{wanted.name} already exists.")
    if not numbering:
        advice = 'Move it away, or set `finalize.on_collision = "rename"`.'
        raise HookError(FinalizeCode.TARGET_EXISTS, f"{spot(0).path} already exists. {advice}")
    # Doubling, then halving, so that a thousand namesakes do not cost a million lookups.
    free = 1
    while not is_free(free):
        free *= 2
    return spot(bisect_left(range(free), True, lo=free // 2 + 1, key=is_free))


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
