"""The names a download may take, in order of preference."""

import unicodedata
from bisect import bisect_left
from collections.abc import Collection

from hookrun.journal.finalize.folders import Spot
from hookrun.journal.finalize.identity import ArtifactIdentity
from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import Purpose
from hookrun.protocol.names import numbered


def free_spot(
    wanted: Spot,
    artifact: ArtifactIdentity,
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


def require_bare_name(name: str) -> None:
    if not name or name.startswith(".") or {"/", "\\", "\0"} & set(name):
        advice = "A name must not be empty, start with a dot, or hold a slash or a NUL."
        raise HookError(FinalizeCode.INVALID_BASENAME, advice)


def folded(name: str) -> str:
    """Equal for any two names that some volume could take for one."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())
