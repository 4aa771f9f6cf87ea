"""Builds, checks and scraps the private files that a batch's additions begin as."""

import os
from collections import Counter
from collections.abc import Iterable
from typing import Final

from hookrun.journal.finalize.batch.actions import Access, Addition, Batch, Holder, stage_path
from hookrun.journal.finalize.batch.files import Files
from hookrun.journal.finalize.disk import Disk
from hookrun.journal.finalize.errors import (
    CANNOT_LINK,
    Changed,
    Mismatch,
    Raced,
    link_obstacle,
    naming,
    source_changed,
)
from hookrun.journal.finalize.folders import OPEN_ENTRY, closing_fd, is_within
from hookrun.journal.finalize.identity import CHUNK_BYTES, Inspector
from hookrun.journal.finalize.names import folded
from hookrun.journal.finalize.open_entry import OpenEntry
from hookrun.journal.finalize.transfer import (
    copy_attributes,
    copy_file,
    fingerprint,
    where_supported,
)
from hookrun.journal.finalize.walk import Cursor
from hookrun.journal.finalize.watch import Meter, Stage
from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.errors import HookError

_SHARED: Final = "a hard link shares them with its source, which was left as it is"
_REFUSED: Final = "the volume, or the rights of hookrun's user, did not allow it"


class Stages:
    def __init__(
        self, disk: Disk, entry: OpenEntry, batch: Batch, inspector: Inspector, files: Files
    ) -> None:
        # By private name.
        self.additions = {
            stage_path(entry.row.id, number, each): each
            for number, each in enumerate(batch.additions)
        }
        self._disk = disk
        self._book = entry
        self._batch = batch
        self._inspector = inspector
        self._files = files
        self._buffer = memoryview(bytearray(CHUNK_BYTES))
        # Those that this run has found whole, as they then were.
        self._verified: dict[str, object] = {}
        # For the fields of the plan that have these names.
        self._findings: dict[str, str] = {}

    def meter(self, stage: Stage) -> Meter:
        size = sum(each.content.size for each in self._batch.additions)
        return Meter(self._inspector.watch, stage, size)

    def make_folders(self) -> None:
        for new in self._batch.folders:
            if self._disk.make_folder(self._files.spot(new.path)):
                fd = self._files.folder(new.path).fd
                if new.like:
                    copy_attributes(self._disk.effects, self._files.folder(new.like).fd, fd)
                if new.access and not _set_access(self._disk, fd, new.access):
                    self._findings["access_obstacle"] = _REFUSED
        self._require_one_spelling()

    def _require_one_spelling(self) -> None:
        """Another plan may have made one of the folders at the same time, in other letters."""
        sole = [each for each in self._batch.folders if each.sole]
        spellings = {
            parent: Counter(map(folded, os.listdir(self._files.folder(parent).fd)))
            for parent in {each.folder for each in sole}
        }
        for new in sole:
            if spellings[new.folder][folded(os.path.basename(new.path))] > 1:
                raise Raced(f"A folder like {new.path} has appeared beside it.")

    def build(self) -> dict[str, str]:
        """Returns what the plan is to say of how it went."""
        files, batch, meter = self._files, self._batch, self.meter("copying")
        for stage, addition in self.additions.items():
            if addition.may_link and self._link(stage, addition):
                meter.advance(addition.content.size)
            else:
                self._copy(stage, addition, meter)
        # Also the folders that exist: whoever made one may not have got this far.
        folders = {each.folder for each in (*batch.additions, *batch.folders)}
        folders |= {each.path for each in batch.folders}
        folders |= folders_above(folders, batch.roots)
        files.sync(sorted(folders, reverse=True), self.additions, strict=True)
        meter = self.meter("verifying")
        for stage, addition in self.additions.items():
            if not self.is_intact(stage, stage, meter):
                message = f"The copy of {addition.origin} differs from it. Check the volumes."
                raise HookError(FinalizeCode.FILE_COMMIT_FAILED, message)
        return self._findings

    def is_intact(self, stage: str, now_at: str, meter: Meter | None = None) -> bool:
        content, found = self.additions[stage].content, fingerprint(self._files.stat(now_at))
        if found and self._verified.get(stage) == found:
            if meter:
                meter.advance(content.size)
        elif self._files.holds(Holder(now_at, content), meter):
            self._verified[stage] = found
        else:
            return False
        return True

    def scrap(self) -> None:
        files = self._files
        for stage, addition in self.additions.items():
            if not files.stat(stage):
                continue
            if not (
                addition.archive
                or files.are_twins(stage, addition.origin)
                or files.holds(Holder(addition.origin, addition.content))
            ) and self.is_intact(stage, stage):
                raise Mismatch(f"{addition.origin} has changed or gone, and {stage} is its copy.")
            self._disk.unlink(files.spot(stage))

    def _link(self, stage: str, addition: Addition) -> bool:
        files, linking = self._files, self._book.plan.mode == "link"
        origin, private = files.spot(addition.origin), files.spot(stage)
        before = origin.stat()
        try:
            self._disk.link(origin, private)
        except OSError as error:
            if error.errno not in CANNOT_LINK:
                raise
            if linking and not addition.archive:
                obstacle = link_obstacle(error.errno, origin.name, origin.folder.fd)
                self._findings.setdefault("link_obstacle", obstacle)
            return False
        if not (before and (after := private.stat()) and os.path.samestat(before, after)):
            return True
        if files.surely_holds(before, addition.content):
            self._verified[stage] = fingerprint(before)
        if addition.access and addition.access.differs_from(after):
            if addition.archive:
                with closing_fd(os.open(private.name, OPEN_ENTRY, dir_fd=private.folder.fd)) as fd:
                    self._set_access(fd, addition.access)
            elif linking or before.st_nlink > 1:
                self._findings["access_obstacle"] = _SHARED
            elif os.geteuid() not in (0, after.st_uid):
                self._findings["access_obstacle"] = _REFUSED
        return True

    def _copy(self, stage: str, addition: Addition, meter: Meter) -> None:
        effects = self._disk.effects
        origin, private = self._files.spot(addition.origin), self._files.spot(stage)
        with Cursor(origin.folder) as cursor:
            try:
                reader = cursor.open_file(os.fsencode(origin.name))
            except Changed:
                raise source_changed(origin.path) from None
        with closing_fd(reader):
            with naming(stage):
                writer = effects.create(private.name, 0o600, dir_fd=private.folder.fd)
            with closing_fd(writer):
                copy_file(effects, reader, writer, self._buffer, meter)
                if addition.access:
                    self._set_access(writer, addition.access)

    def _set_access(self, fd: int, access: Access) -> None:
        if not _set_access(self._disk, fd, access):
            self._findings["access_obstacle"] = _REFUSED


def folders_above(folders: Iterable[str], roots: Iterable[str]) -> set[str]:
    """All that lie above these and within a root, the roots included."""
    found: set[str] = set()
    for folder in folders:
        while (parent := os.path.dirname(folder)) not in found and any(
            is_within(parent, root) for root in roots
        ):
            found.add(folder := parent)
    return found


def give_access(disk: Disk, files: Files, additions: Iterable[Addition]) -> None:
    """To the files that were moved by a link, now that no other name shares it."""
    changed = []
    for each in additions:
        info = files.stat(each.path) if each.access and each.former_access else None
        if each.access and info and info.st_nlink == 1 and each.access.differs_from(info):
            spot = files.spot(each.path)
            with closing_fd(os.open(spot.name, OPEN_ENTRY, dir_fd=spot.folder.fd)) as fd:
                _set_access(disk, fd, each.access)
            changed.append(each.path)
    files.sync((), changed)


def _set_access(disk: Disk, fd: int, access: Access) -> bool:
    if access.group is not None:
        with where_supported():
            disk.effects.chown(fd, -1, access.group)
    if access.mode is not None:
        with where_supported():
            disk.effects.chmod(fd, access.mode)
    return not access.differs_from(os.fstat(fd))
