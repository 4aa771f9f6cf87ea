"""The files that a download is made of, and what the hooks ask for each."""

import os
from dataclasses import dataclass
from typing import Final

from hookrun.journal.finalize.errors import Changed, source_changed
from hookrun.journal.finalize.folders import Folder, Spot
from hookrun.journal.finalize.walk import Cursor, Visit, expecting_no_change, walk
from hookrun.protocol import limits
from hookrun.protocol.calls.plan import Decision
from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.errors import HookError

PARTIAL: Final = ".part", ".!qb", ".aria2", ".crdownload", ".filepart", ".partial", ".ytdl"


@dataclass(frozen=True, slots=True)
class Member:
    """One file of a download, or one that was unpacked from it."""

    # As plugins know it: it starts with the name that was proposed for the download.
    name: str
    # Where its bytes are. No link is left in it.
    path: str
    size: int
    partial: bool = False
    # Those of the archive that it was unpacked from.
    parts: tuple["Member", ...] = ()
    # Of a side file, such as `.en.vtt`: it goes beside the download, with this for an extension.
    ending: str | None = None

    @property
    def archive(self) -> "Member | None":
        return self.parts[0] if self.parts else None

    @property
    def outermost_archive(self) -> "Member | None":
        """The one that was downloaded."""
        return self.archive and (self.archive.outermost_archive or self.archive)


@dataclass(frozen=True, slots=True)
class Choice:
    plugin_id: str
    decision: Decision


def downloaded_parts(member: Member) -> list[Member]:
    """Every file of the download that it takes to unpack `member` again."""
    found, level = [], member.parts
    while level:
        found += [each for each in level if not each.parts]
        level = tuple({part.path: part for each in level for part in each.parts}.values())
    return found


def members_of(path: str, name: str, max_entries: int) -> list[Member]:
    """In walking order. Reads no file. Blocks."""
    parent, own_name = os.path.split(path)
    sizes: dict[str, int] = {}
    try:
        with Folder.open(parent) as folder, Cursor(folder) as cursor, expecting_no_change():
            for visit, entry, inner in walk(cursor, Spot(folder, own_name), max_entries):
                if visit is Visit.FILE:
                    sizes[os.fsdecode(inner)] = cursor.stat(entry).st_size
                    check_plan_size(len(sizes))
    except Changed:
        raise source_changed(path) from None

    def is_partial(inner: str) -> bool:
        # aria2 writes to a file under its final name, and keeps a control file beside it.
        return is_partial_name(name + inner) or f"{inner}.aria2" in sizes

    return [Member(name + at, path + at, size, is_partial(at)) for at, size in sizes.items()]


def is_partial_name(name: str) -> bool:
    return name.lower().endswith(PARTIAL)


def check_plan_size(files: int) -> None:
    if files > limits.PLAN_FILES:
        advice = f"At most {limits.PLAN_FILES} files can be handled one by one. Split the download."
        raise HookError(FinalizeCode.ARTIFACT_TOO_LARGE, advice)
