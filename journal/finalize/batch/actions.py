"""What the journal records of a batch before any file is touched. No path has a link in it."""

import os
import stat
from typing import Annotated, Self

from msgspec import Meta, Struct

from hookrun.journal.finalize.errors import Mismatch
from hookrun.journal.finalize.plan import decode, is_normal


class Content(Struct, frozen=True, array_like=True):
    size: Annotated[int, Meta(ge=0)]
    sha256: str


class Holder(Struct, frozen=True, array_like=True):
    """A file that must have these bytes."""

    path: str
    content: Content


class Access(Struct, frozen=True, array_like=True):
    """None leaves that part as it is."""

    mode: int | None
    group: int | None

    @classmethod
    def of(cls, info: os.stat_result) -> Self:
        inherited = stat.S_ISGID if stat.S_ISDIR(info.st_mode) else 0
        return cls(info.st_mode & (0o777 | inherited), info.st_gid)

    def differs_from(self, info: os.stat_result) -> bool:
        mode = stat.S_IMODE(info.st_mode)
        return self.mode not in (None, mode) or self.group not in (None, info.st_gid)


class _Action(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    path: str

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)


class NewFolder(_Action, frozen=True):
    access: Access | None = None
    # A folder whose attributes it takes.
    like: str | None = None
    # No name beside it may differ from it only in case.
    sole: bool = False


class Addition(_Action, frozen=True):
    """A link to `origin`, or a copy of it, is made under a private name and then given `path`."""

    origin: str
    content: Content
    may_link: bool = False
    access: Access | None = None
    # That of the origin, for an undo to give back.
    former_access: Access | None = None
    # What it was unpacked from. Its origin is then a staged file, which a restart removes.
    archive: Holder | None = None


class Removal(_Action, frozen=True):
    """`path` is renamed to a private name, and is unlinked after the commit.

    That needs a survivor: the same bytes, or those that they were made from. Without one, it keeps
    its private name for good.
    """

    content: Content | None = None
    survivor: Holder | None = None
    # Renamed before the commit, as a part of what succeeds or fails as a whole.
    early: bool = False


class Batch(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # Folders that were there before it. While one is missing, its volume may be offline.
    roots: list[str] = []
    # Each after its parent.
    folders: list[NewFolder] = []
    additions: list[Addition] = []
    removals: list[Removal] = []
    # Removed in the end, if they are empty by then.
    emptied: list[str] = []
    # Of those, for an undo to give back.
    former_access: dict[str, Access] = {}
    # By the path of an addition's archive, all the parts that it was unpacked from.
    archive_parts: dict[str, list[Holder]] = {}


def stage_path(entry_id: str, number: int, addition: Addition) -> str:
    return f"{addition.folder.rstrip('/')}/.hookrun-{entry_id}-{number}.stage"


def aside_path(entry_id: str, number: int, removal: Removal) -> str:
    ending = "aside" if removal.survivor else "replaced"
    return f"{removal.folder.rstrip('/')}/.hookrun-{entry_id}-{number}.{ending}"


def stored_batch(data: bytes) -> Batch:
    """A stored batch is input like any other."""
    batch = decode(data, Batch)
    paths = [each.path for each in (*batch.folders, *batch.additions, *batch.removals)]
    paths += [*batch.roots, *batch.emptied, *(each.origin for each in batch.additions)]
    paths += [each.survivor.path for each in batch.removals if each.survivor]
    paths += [part.path for parts in batch.archive_parts.values() for part in parts]
    if not all(map(is_normal, paths)):
        raise Mismatch("The journal entry is damaged (its paths cannot be right).")
    return batch
