"""Works out the batch that takes a finished entry back, or why none can. It changes nothing."""

import os
import stat
from collections.abc import Iterable
from itertools import filterfalse
from os.path import dirname

from hookrun.journal.finalize.batch.actions import (
    Access,
    Addition,
    Batch,
    Content,
    Holder,
    NewFolder,
    Removal,
    aside_path,
)
from hookrun.journal.finalize.batch.files import Files
from hookrun.journal.finalize.contents import check_plan_size
from hookrun.journal.finalize.errors import undo_refused
from hookrun.journal.finalize.folders import mount_point
from hookrun.journal.finalize.identity import Inspector
from hookrun.journal.finalize.plan import Plan
from hookrun.journal.finalize.walk import Cursor, Visit, walk
from hookrun.journal.finalize.watch import Meter
from hookrun.journal.store.finalize import JournalRow
from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import FileFate, FileOutcome


class Reversal:
    def __init__(self, row: JournalRow, plan: Plan, inspector: Inspector, files: Files) -> None:
        self.outcomes: list[FileOutcome] = []
        self._row = row
        self._plan = plan
        self._inspector = inspector
        self._files = files
        self._roots: set[str] = set()
        self._folders: dict[str, NewFolder] = {}
        self._former_access: dict[str, Access] = {}
        self._additions: dict[str, Addition] = {}
        self._removals: dict[str, Removal] = {}

    def of_batch(self, done: Batch) -> Batch:
        self._require_roots(done.roots)
        self._former_access = done.former_access
        size = sum(each.content.size for each in done.additions)
        meter = Meter(self._inspector.watch, "verifying", size)
        for each in done.additions:
            if not self._files.holds(Holder(each.path, each.content), meter):
                raise _changed(each.path)
        # An archive that was moved must be known to come back before its members may go.
        unchecked = dict(done.archive_parts)
        for each in sorted(done.additions, key=lambda each: each.archive is not None):
            if each.archive:
                for part in unchecked.pop(each.archive.path, ()):
                    self._require_original(each.path, part)
                self._remove_derived(each.path, each.content, each.archive)
            else:
                self._take_back(each.path, each.content, each.origin, each.former_access)
        for number, removal in enumerate(done.removals):
            if not removal.survivor:
                self._restore(aside_path(self._row.id, number, removal), removal.path)
        return self._batch([each.path for each in done.folders])

    def of_whole(self) -> Batch:
        """For a download that was put in place as one file or tree."""
        row, plan, files = self._row, self._plan, self._files
        if plan.route == "in_place":
            return Batch()
        check_plan_size(plan.installed.files)
        self._require_roots([plan.root])
        whole = files.stat(row.target) and self._inspector.matches(
            files.spot(row.target), plan.installed
        )
        if not whole:
            raise _changed(row.target)
        if plan.replacement:
            output, original = (
                Content(it.size, it.sha256) for it in (plan.installed, plan.original)
            )
            self._remove_derived(row.target, output, Holder(row.source, original))
            return self._batch([])
        target, folders = files.spot(row.target), []
        with Cursor(target.folder) as cursor:
            for visit, _, inner in walk(cursor, target, plan.installed.entries):
                path, source = (top + os.fsdecode(inner) for top in (row.target, row.source))
                if visit is Visit.ENTERED:
                    folders.append(path)
                    if plan.mode == "move":
                        self._require_folder(source, like=path)
                elif visit is Visit.FILE:
                    if not (content := files.content(path)):
                        raise _changed(path)
                    self._take_back(path, content, source)
        return self._batch(folders)

    def _take_back(
        self, path: str, content: Content, source: str, access: Access | None = None
    ) -> None:
        files, survivor = self._files, Holder(source, content)
        if files.are_twins(path, source) or files.holds(survivor):
            self._note("removed", path, None, content)
        elif self._plan.mode != "move":
            raise _only_copy(path, source)
        elif files.stat(source):
            raise _taken(source)
        else:
            self._require_folder(dirname(source))
            info = files.stat(path) if access else None
            former = Access.of(info) if info else None
            self._additions[source] = Addition(source, path, content, True, access, former)
            self._note("returned", path, source, content)
        self._removals[path] = Removal(path, content, survivor, early=True)

    def _remove_derived(self, path: str, content: Content, original: Holder) -> None:
        self._require_original(path, original)
        self._removals[path] = Removal(path, content, original, early=True)
        self._note("removed", path, None, content)

    def _require_original(self, path: str, original: Holder) -> None:
        returning = self._additions.get(original.path)
        found = returning.content if returning else self._files.content(original.path)
        if found != original.content:
            raise _only_copy(path, original.path)

    def _restore(self, kept: str, path: str) -> None:
        if not (content := self._files.content(kept)):
            problem = f"The file that was replaced at {path} is no longer kept at {kept}."
            raise undo_refused("changed", problem, kept)
        if self._files.stat(path) and path not in self._removals:
            raise _taken(path)
        self._additions[path] = Addition(path, kept, content, may_link=True)
        self._removals[kept] = Removal(kept, content, Holder(path, content))
        self._note("restored", kept, path, content)

    def _require_folder(self, path: str, like: str | None = None) -> None:
        while path not in self._folders:
            if info := self._files.stat(path) if path != "/" else os.stat(path):
                if not stat.S_ISDIR(info.st_mode):
                    raise _taken(path)
                return
            self._folders[path] = NewFolder(path, self._former_access.get(path), like)
            path, like = dirname(path), None

    def _require_roots(self, roots: Iterable[str]) -> None:
        self._roots.update(roots)
        # Or a file would return to the disk beneath a mount point, and be hidden by the mount.
        unmounted = filter(_is_bare_mount_point, self._plan.mounts)
        for absent in (*filterfalse(os.path.isdir, self._roots), *unmounted):
            advice = f"{absent} is missing or empty. Mount its volume, then try again."
            raise HookError(FinalizeCode.LIBRARY_UNAVAILABLE, advice)

    def _note(self, fate: FileFate, path: str, target: str | None, content: Content) -> None:
        self.outcomes.append(
            FileOutcome(
                id=len(self.outcomes),
                name=os.path.basename(target or path),
                source=path,
                size=content.size,
                outcome=fate,
                target=target,
            )
        )

    def _batch(self, emptied: list[str]) -> Batch:
        return Batch(
            roots=sorted(self._roots),
            folders=sorted(self._folders.values(), key=lambda each: each.path),
            additions=list(self._additions.values()),
            removals=list(self._removals.values()),
            emptied=emptied,
        )


def _is_bare_mount_point(path: str) -> bool:
    """With files in it, the volume was given up for good and they were moved here."""
    return mount_point(path) != path and not (os.path.isdir(path) and os.listdir(path))


def _changed(path: str) -> HookError:
    return undo_refused("changed", f"{path} has been changed, moved or removed since.", path)


def _only_copy(path: str, source: str) -> HookError:
    problem = f"{path} is the only copy: {source}, which it came from, has changed or gone."
    return undo_refused("only_copy", problem, path)


def _taken(path: str) -> HookError:
    return undo_refused("taken", f"Something else is at {path} now. Move it away.", path)
