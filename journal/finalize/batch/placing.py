"""Turns the plugins' decisions into a batch, by looking at the disk. It changes nothing."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, partial
from os.path import basename, dirname
from typing import Final

from msgspec.structs import replace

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
from hookrun.journal.finalize.batch.destinations import PlannedFolder
from hookrun.journal.finalize.batch.files import Files
from hookrun.journal.finalize.batch.stages import folders_above
from hookrun.journal.finalize.contents import Choice, Member, downloaded_parts
from hookrun.journal.finalize.disk import FinalizePolicy
from hookrun.journal.finalize.errors import source_changed, target_exists
from hookrun.journal.finalize.folders import is_within
from hookrun.journal.finalize.names import folded, unhidden
from hookrun.journal.finalize.outcomes import outcome_of
from hookrun.journal.finalize.outputs import Superseded
from hookrun.journal.finalize.planning import Download, HookPlan
from hookrun.journal.finalize.watch import Meter, Watch
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.finalize import FileOutcome
from hookrun.protocol.names import UNNAMED, bare_name, portable
from hookrun.protocol.tasks import Notice
from hookrun.protocol.text import exact_bytes

_FOLLOWS: Final = "follows its video"


@dataclass(frozen=True)
class _Root:
    """A library, or the save folder."""

    folder: PlannedFolder
    file_access: Access | None = None
    folder_access: Access | None = None
    # Its volume has refused a name.
    needs_portable_names: bool = False


@dataclass(frozen=True)
class _Move:
    member: Member
    target: str
    root: _Root


class Placing:
    """`outcomes` and `result` are ready once it is made. Only `batch` needs the files' digests."""

    def __init__(
        self,
        db: Database,
        policy: FinalizePolicy,
        download: Download,
        asked: HookPlan,
        files: Files,
        watch: Watch,
        refused_names: Collection[str] = (),
    ) -> None:
        self._superseded = cache(partial(Superseded, db))
        self._policy = policy
        self._download = download
        self._asked = asked
        self._files = files
        self._refused_names = refused_names
        self._roots: dict[str | None, _Root] = {}
        # Shared, since one root may lie inside another.
        self._folders: dict[str, PlannedFolder] = {}
        self._new_folders: dict[str, NewFolder] = {}
        self._moves: list[_Move] = []
        # By the path of each predecessor, the number of the file that replaces it.
        self._replaced: dict[str, int] = {}
        # The files that found their name in a library taken.
        self._numbered: list[FileOutcome] = []
        self._sources = {member.path for member, _ in asked.files}
        meter = Meter(watch, "verifying", sum(member.size for member, _ in asked.files))
        self.outcomes: list[FileOutcome] = []
        for number, (member, choice) in enumerate(asked.files):
            self.outcomes.append(self._place(number, member, choice))
            meter.advance(member.size)

    @property
    def result(self) -> str:
        """The task's path: the one file that arrived, or the folder that holds them all.

        Of several libraries it takes the first. Files that a plugin placed count before others.
        """
        pairs = list(zip(self.outcomes, self._asked.files, strict=True))
        chosen = [each for each, (_, choice) in pairs if choice and choice.decision.path]
        arrived = chosen or [
            each for each, (member, _) in pairs if each.target and not member.ending
        ]
        paths = [
            each.target for each in arrived if each.target and each.library == arrived[0].library
        ]
        return os.path.commonpath(paths) if paths else self._download.shown

    @property
    def warnings(self) -> list[Notice]:
        """A media server takes a numbered file for a second copy, so someone should look."""
        if not self._numbered:
            return []
        first, *others = self._numbered
        message = (
            f"{first.name}: The library {first.library} has another file of the name chosen for "
            f"it, so it is {basename(first.target or '')}."
        )
        message += f" The same happened to {len(others)} more." if others else ""
        code = FinalizeCode.RENAME_IGNORED.value
        return [Notice(code=code, message=message, plugin_id=first.plugin_id)]

    def batch(self, entry_id: str) -> Batch:
        """Also notes in `outcomes` where each predecessor is to be kept."""
        additions = [self._addition(move) for move in self._moves]
        removals = [Removal(path, early=True) for path in self._replaced]
        for at, (removal, number) in enumerate(zip(removals, self._replaced.values(), strict=True)):
            kept = aside_path(entry_id, at, removal)
            self.outcomes[number] = replace(self.outcomes[number], replaced_kept_at=kept)
        moved = [each for each in additions if self._asked.mode == "move" and not each.archive]
        removals += [Removal(it.origin, it.content, Holder(it.path, it.content)) for it in moved]
        roots = {_nearest_existing(root.folder).path for root in self._roots.values()}
        emptied = folders_above((each.origin for each in moved), [self._download.path])
        emptied -= {*roots, *self._asked.lasting_folders}
        return Batch(
            roots=sorted(roots),
            folders=sorted(self._new_folders.values(), key=lambda each: each.path),
            additions=additions,
            removals=removals,
            emptied=sorted(emptied),
            former_access={it: Access.of(info) for it in emptied if (info := self._files.stat(it))},
            archive_parts=self._archive_parts(),
        )

    def _archive_parts(self) -> dict[str, list[Holder]]:
        # One member stands for all of its archive's.
        members = {id(move.member.parts): move.member for move in self._moves}
        found: dict[str, dict[str, Holder]] = {}
        for member in members.values():
            if archive := member.outermost_archive:
                found.setdefault(archive.path, {}).update(
                    (part.path, Holder(part.path, self._content(part)))
                    for part in downloaded_parts(member)
                )
        return {path: list(parts.values()) for path, parts in found.items()}

    def _place(self, number: int, member: Member, choice: Choice | None) -> FileOutcome:
        outcome, decision = outcome_of(number, member, choice), choice and choice.decision
        if outcome.outcome != "placed":
            return outcome
        if decision and decision.path:
            root = self._root(decision.library)
            names = _names(decision.path, member)
        elif member.ending:
            if not (leader := self.outcomes[0]).target:
                return replace(outcome, outcome="left_out", rule=_FOLLOWS)
            root = self._root(leader.library)
            beside = os.path.splitext(leader.target)[0] + member.ending
            names = os.path.relpath(beside, root.folder.path).split("/")
            outcome = replace(outcome, library=leader.library, rule=_FOLLOWS)
        else:
            outcome = replace(outcome, plugin_id=outcome.plugin_id or self._asked.placed_by)
            root = self._root(None)
            whole = os.path.relpath(self._asked.target, self._asked.task.save_dir)
            if os.path.join(root.folder.path, whole) != self._download.path:
                whole = unhidden(whole)
            names = (whole + member.path[len(self._download.path) :]).split("/")
        if os.path.join(root.folder.path, *names) == member.path:
            return replace(outcome, outcome="in_place", target=member.path)
        folder, name = self._folder(root, names)
        self._download.refuse_home(os.path.join(folder.path, name), root.folder.path)
        if holder := folder.holder_of(member, name):
            there = holder == member.path
            return replace(outcome, outcome="in_place" if there else "present", target=holder)
        predecessor = None
        if decision and decision.replaces:
            predecessor = self._predecessor(root, _names(decision.replaces, member))
        # Or two corrections of one file would take turns at each import.
        if predecessor and self._superseded(folder.path).include(outcome, f"{folder.path}/{name}"):
            return replace(outcome, outcome="left_out", rule="a later file has replaced it")
        target, is_numbered = self._target(folder, name, predecessor)
        outcome = replace(outcome, target=target, replaced=predecessor)
        if is_numbered and outcome.library:
            self._numbered.append(outcome)
        if predecessor:
            self._replaced[predecessor] = number
        folder.expect(member, name, target)
        self._require_folder(root, folder)
        self._moves.append(_Move(member, target, root))
        return outcome

    def _target(
        self, folder: PlannedFolder, name: str, predecessor: str | None
    ) -> tuple[str, bool]:
        """Also says whether it had to be numbered."""
        first = os.path.join(folder.path, folder.name_for(name, 0))
        if predecessor and folded(predecessor) == folded(first):
            return predecessor, False
        if (target := folder.take(name)) != first and self._policy.on_collision == "fail":
            raise target_exists(first)
        return target, target != first

    def _predecessor(self, root: _Root, names: list[str]) -> str | None:
        folder, name = self._folder(root, names)
        path = folder.existing_file(name)
        if path is None or path in self._replaced or path in self._sources:
            return None
        self._download.refuse_home(path, root.folder.path)
        return path

    def _folder(self, root: _Root, names: list[str]) -> tuple[PlannedFolder, str]:
        *folders, name = map(portable, names) if root.needs_portable_names else names
        folder = root.folder
        for each in folders:
            child = folder.child(each)
            folder = self._folders.setdefault(child.path, child)
        return folder, name

    def _require_folder(self, root: _Root, folder: PlannedFolder | None) -> None:
        while folder and not (folder.exists or folder.path in self._new_folders):
            sole = is_within(dirname(folder.path), root.folder.path)
            self._new_folders[folder.path] = NewFolder(folder.path, root.folder_access, sole=sole)
            folder = folder.parent

    def _root(self, name: str | None) -> _Root:
        if name in self._roots:
            return self._roots[name]
        file_access = folder_access = None
        if name is None:
            self._download.require_save_folder()
            path = self._download.root
        else:
            library = self._asked.libraries[name]
            path, group = library.root(name), library.group_id(name)
            file_access = _access(library.file_mode, group)
            folder_access = _access(library.folder_mode, group)
        refused = any(is_within(each, path) for each in self._refused_names)
        self._roots[name] = _Root(self._top(path), file_access, folder_access, refused)
        return self._roots[name]

    def _top(self, path: str) -> PlannedFolder:
        """The save folder may have to be made too."""
        if path not in self._folders:
            parent = None if os.path.lexists(path) else self._top(dirname(path))
            self._folders[path] = PlannedFolder(self._files, path, parent, exists=not parent)
        return self._folders[path]

    def _addition(self, move: _Move) -> Addition:
        member, access = move.member, move.root.file_access
        archive = member.outermost_archive
        moves = self._asked.mode == "move" and not archive
        info = self._files.stat(member.path) if access and moves else None
        return Addition(
            move.target,
            member.path,
            self._content(member),
            may_link=bool(archive) or self._asked.mode != "copy",
            access=access,
            former_access=Access.of(info) if info else None,
            archive=Holder(archive.path, self._content(archive)) if archive else None,
        )

    def _content(self, member: Member) -> Content:
        if content := self._files.content(member.path):
            return content
        raise source_changed(member.path)


def _names(path: str, member: Member) -> list[str]:
    """No name that a plugin makes up is hidden, so none can be a private one.

    A file that keeps its whole path below the download's folder keeps its dots, as in `.gitignore`.
    """
    own = member.name.split("/")
    path = exact_bytes(path, [*own, os.path.splitext(own[-1])[0]])
    names, inner = path.split("/"), own[1:]
    is_kept = len(names) > len(inner) > 0 and names[-len(inner) :] == inner
    kept = inner if is_kept and not any(each.startswith(".hookrun-") for each in inner) else []
    return [bare_name(name) or UNNAMED for name in names[: len(names) - len(kept)]] + kept


def _access(mode: str | None, group: int | None) -> Access | None:
    return Access(int(mode, 8) if mode else None, group) if mode or group is not None else None


def _nearest_existing(folder: PlannedFolder) -> PlannedFolder:
    return _nearest_existing(folder.parent) if folder.parent and not folder.exists else folder
