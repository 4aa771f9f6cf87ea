"""The names a download may take, in order of preference."""

import os
import unicodedata
from bisect import bisect_left
from collections.abc import Collection, Iterable

from hookrun.journal.finalize.errors import target_exists
from hookrun.journal.finalize.folders import Spot
from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import ArtifactKind, Purpose
from hookrun.protocol.names import UNNAMED, numbered, portable, visible


class Listing:
    """The names in a folder, found as a person would find them: whatever their case."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names = set(names)
        self._by_folded = {folded(name): name for name in sorted(self._names, reverse=True)}

    def add(self, name: str) -> None:
        self._names.add(name)
        self._by_folded.setdefault(folded(name), name)

    def find(self, name: str) -> str | None:
        """Also in the form that it was given on a volume which refuses some of its characters."""
        if name in self._names:
            return name
        return self._by_folded.get(folded(name)) or self._by_folded.get(folded(portable(name)))


def free_spot(
    wanted: Spot,
    kind: ArtifactKind,
    purpose: Purpose,
    numbering: bool,
    max_bytes: int,
    refused: Collection[str] = (),
) -> Spot:
    """A name that looks free. Only the install can prove that it is."""

    def spot(number: int) -> Spot:
        name = numbered(wanted.name, number, max_bytes, directory=kind == "directory")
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
        raise target_exists(spot(0).path)
    # Doubling, then halving, so that a thousand namesakes do not cost a million lookups.
    free = 1
    while not is_free(free):
        free *= 2
    return spot(bisect_left(range(free), True, lo=free // 2 + 1, key=is_free))


def unhidden(target: str) -> str:
    """The path that a download gets when it is sent to `target`."""
    folder, name = os.path.split(target)
    return os.path.join(folder, visible(name) or UNNAMED)


def require_bare_name(name: str) -> None:
    if not name or name.startswith(".") or {"/", "\\", "\0"} & set(name):
        advice = "A name must not be empty, start with a dot, or hold a slash or a NUL."
        raise HookError(FinalizeCode.INVALID_BASENAME, advice)


def folded(name: str) -> str:
    """Equal for any two names that some volume could take for one."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())
