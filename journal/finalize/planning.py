"""Taking hold of a download, and turning what the hooks asked for into a plan."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Final

from hookrun.journal.finalize.contents import Choice, Member
from hookrun.journal.finalize.disk import Disk, FinalizePolicy, rename_may_split
from hookrun.journal.finalize.errors import Changed, Unsuitable, not_a_folder, source_changed
from hookrun.journal.finalize.folders import (
    OPEN_ENTRY,
    Folder,
    Spot,
    closing_fd,
    is_within,
    locate,
    mount_point,
)
from hookrun.journal.finalize.identity import Inspector
from hookrun.journal.finalize.libraries import Library
from hookrun.journal.finalize.names import folded, free_spot, unhidden
from hookrun.journal.finalize.plan import Plan, PlannedReplacement
from hookrun.journal.finalize.probe import name_limit
from hookrun.journal.finalize.transfer import copy_attributes
from hookrun.journal.store.lock import LOCK_NAME
from hookrun.journal.store.store import DATABASE_NAME
from hookrun.protocol.codes import FinalizeCode, IngestCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import ArtifactKind, Purpose, Route
from hookrun.protocol.tasks import FinalizeMode, Notice, Task

_LOCKED: Final = DATABASE_NAME, LOCK_NAME


@dataclass(frozen=True)
class PluginOutput:
    """A file that a plugin produced. Whoever staged it removes it, once the commit has ended."""

    plugin_id: str
    path: str


@dataclass(frozen=True)
class Fallback:
    """Where the download goes if the place that this plugin chose cannot be used."""

    plugin_id: str
    target: str


@dataclass(frozen=True, kw_only=True)
class HookPlan:
    task: Task
    target: str
    fallback: Fallback | None = None
    mode: FinalizeMode = "move"
    contributors: Sequence[str] = ()
    replacement: PluginOutput | None = None
    purpose: Purpose = "finalize"
    # The last plugin that changed `target`.
    placed_by: str | None = None
    # Empty unless a plugin has said something of one of them.
    files: Sequence[tuple[Member, Choice | None]] = ()
    libraries: Mapping[str, Library] = field(default_factory=dict)
    # Handled file by file, even if no plugin has decided on any.
    taken_apart: bool = False
    # They are not removed, though a move may empty them.
    lasting_folders: Sequence[str] = ()

    @property
    def has_decisions(self) -> bool:
        return any(choice and not choice.decision.is_remark for _, choice in self.files)

    @property
    def is_file_by_file(self) -> bool:
        return self.mode != "in_place" and (self.taken_apart or self.has_decisions)


class Download:
    """Where a download is, and where it may go."""

    def __init__(self, source: str, save_dir: str, home: str, *, resolved: bool) -> None:
        self.shown = source
        self.resolved = resolved
        self.home = home
        self.root = save_dir if resolved else os.path.realpath(save_dir)
        # No link is left in it.
        self.path = source if resolved else locate(source, save_dir)
        parent, name = os.path.split(self.path)
        # Even to read the database or the lock file would drop this process's locks on them.
        if is_within(home, self.path) or (parent == home and name.startswith(_LOCKED)):
            advice = f"{source} is or holds hookrun's own files. Name the finished download."
            raise HookError(FinalizeCode.PLAN_INVALID, advice)

    def open(self, opened: ExitStack) -> Spot:
        parent, name = os.path.split(self.path)
        try:
            with suppress(FileNotFoundError):
                spot = Spot(opened.enter_context(Folder.open(parent)), name)
                if spot.stat():
                    return spot
        except NotADirectoryError:
            raise not_a_folder(parent) from None
        advice = f"There is nothing at {self.shown}. Name the finished download."
        raise HookError(FinalizeCode.SOURCE_MISSING, advice)

    def refuse_home(self, target: str, root: str) -> None:
        """Or a plugin could write the settings of a home that is kept among the downloads."""
        if is_within(os.path.dirname(target), self.home) and is_within(self.home, root):
            raise HookError(FinalizeCode.PLAN_INVALID, f"{target} is among hookrun's own files.")

    def require_save_folder(self) -> None:
        """A report's save folder was there when it was read, and is never created."""
        if self.resolved and not os.path.lexists(self.root):
            raise HookError(IngestCode.SAVE_DIR_MISSING, f"The save folder {self.root} has gone.")


class HeldDownload(Download):
    """A download whose folder is open and whose bytes are known and durable."""

    def __init__(
        self, source: str, save_dir: str, home: str, inspector: Inspector, *, resolved: bool
    ) -> None:
        super().__init__(source, save_dir, home, resolved=resolved)
        self.inspector = inspector
        with ExitStack() as opened:
            opened.callback(inspector.forget)
            self.spot = self.open(opened)
            try:
                self.identity = inspector.identify(self.spot)
            except Changed:
                raise source_changed(source) from None
            self.close = opened.pop_all().close

    def require_unchanged(self) -> None:
        if not self.inspector.seems_unchanged(self.spot, self.identity):
            raise source_changed(self.shown)


@dataclass(frozen=True)
class ReadyPlan:
    """A plan that is ready for the journal."""

    plan: Plan
    target: Spot
    warnings: list[Notice]


def draw_up(disk: Disk, hold: HeldDownload, asked: HookPlan, opened: ExitStack) -> ReadyPlan:
    """Moves nothing, though it creates the target's folders. `opened` keeps those open."""
    hold.require_unchanged()
    replacement = None if asked.mode == "in_place" else _replacement(disk, hold, asked.replacement)
    folder = hold.spot.folder if asked.mode == "in_place" else _folder(disk, hold, asked, opened)
    kind, replaced = hold.identity.kind, replacement is not None
    wanted, target = choose_spot(disk.policy, hold.spot, kind, folder, asked, replaced)
    route: Route
    if target is hold.spot:
        route = "replace" if replacement else "in_place"
    else:
        route = "copy" if replacement else _first_route(asked.mode, hold, folder)
    # A volume that cannot sync a directory is refused now, while nothing has moved.
    if not (route == "in_place" and folder.is_read_only()):
        disk.sync_folder(folder)
    plan = Plan(
        purpose=asked.purpose,
        mode=asked.mode,
        route=route,
        original=hold.identity,
        replacement=replacement,
        contributors=list(asked.contributors),
        root=hold.root,
        shown_source=hold.shown,
        shown_folder=os.path.dirname(hold.shown if asked.mode == "in_place" else asked.target),
        wanted_name=wanted,
        numbering=_numbers(disk.policy, asked),
        placed_by=asked.placed_by,
        mounts=sorted({mount_point(hold.spot.folder.path), mount_point(folder.path)}),
    )
    return ReadyPlan(plan, target, ignored(hold, asked))


def choose_spot(
    policy: FinalizePolicy,
    source: Spot,
    kind: ArtifactKind,
    folder: Folder,
    asked: HookPlan,
    replaced: bool,
) -> tuple[str, Spot]:
    """The name that is wanted, and the target: `source` itself if the download stays."""
    wanted = Spot(folder, os.path.basename(asked.target))
    if not _is_one_entry(source, wanted):
        wanted = Spot(folder, unhidden(wanted.name))
    stays = asked.mode == "in_place" or _is_one_entry(source, wanted)
    if stays and not (replaced and asked.mode != "move"):
        return wanted.name, source
    numbering = _numbers(policy, asked)
    return wanted.name, free_spot(wanted, kind, asked.purpose, numbering, name_limit(folder))


def _numbers(policy: FinalizePolicy, asked: HookPlan) -> bool:
    return asked.purpose == "finalize" and policy.on_collision == "rename"


def _first_route(mode: FinalizeMode, hold: HeldDownload, to: Folder) -> Route:
    """The cheapest. The volume's own refusals lead on to the others."""
    if mode == "link":
        return "link" if hold.identity.kind == "file" else "link_tree"
    # A mount point cannot be renamed, and the refusal looks like one that may pass.
    if mode == "copy" or mount_point(hold.path) == hold.path:
        return "copy"
    is_tree = hold.identity.kind == "directory"
    return "link_tree" if is_tree and rename_may_split(hold.spot, to) else "rename"


def target_folder(download: Download, asked: HookPlan) -> str:
    save_dir, target = asked.task.save_dir, asked.target
    if target != os.path.normpath(target) or not is_within(os.path.dirname(target), save_dir):
        raise HookError(FinalizeCode.PLAN_INVALID, f"{target} is not inside the save folder.")
    path = os.path.join(download.root, os.path.relpath(target, save_dir))
    if is_within(folder := os.path.dirname(path), download.path):
        advice = "cannot be put inside itself. Choose another name or save folder."
        raise HookError(FinalizeCode.PLAN_INVALID, f"{download.shown} {advice}")
    download.refuse_home(path, download.root)
    download.require_save_folder()
    return folder


def _folder(disk: Disk, hold: HeldDownload, asked: HookPlan, opened: ExitStack) -> Folder:
    path = target_folder(hold, asked)
    try:
        return opened.enter_context(disk.make_folders(path, hold.root))
    except NotADirectoryError:
        raise not_a_folder(path) from None


def _is_one_entry(source: Spot, target: Spot) -> bool:
    """True also for two spellings that the volume takes for one name."""
    if folded(source.name) != folded(target.name) or not source.folder.is_same(target.folder):
        return False
    if source.name == target.name:
        return True
    return bool(target.stat()) and not {source.name, target.name} <= set(
        os.listdir(target.folder.fd)
    )


def _replacement(
    disk: Disk, hold: HeldDownload, output: PluginOutput | None
) -> PlannedReplacement | None:
    if output is None:
        return None
    parent, name = os.path.split(output.path)
    try:
        with Folder.open(os.path.realpath(parent)) as folder:
            identity = hold.inspector.identify(Spot(folder, name))
    except (Changed, Unsuitable, FileNotFoundError):
        raise bad_output(output.plugin_id, "is missing, is a link, or is still changing") from None
    if (identity.kind, hold.identity.kind) != ("file", "file"):
        raise bad_output(output.plugin_id, "cannot be used, since only a file can replace a file")
    # Recovery tells the two apart by their bytes, so equal bytes are no replacement.
    if identity == hold.identity:
        return None
    # Or a private download would become public, and a user's would become the host's.
    with (
        suppress(FileNotFoundError),
        closing_fd(os.open(hold.spot.name, OPEN_ENTRY, dir_fd=hold.spot.folder.fd)) as original,
        closing_fd(os.open(output.path, OPEN_ENTRY)) as fd,
    ):
        copy_attributes(disk.effects, original, fd)
        disk.effects.fsync(fd)
    return PlannedReplacement(output.plugin_id, os.path.join(folder.path, name), identity)


def bad_output(plugin_id: str, problem: str) -> HookError:
    message = f"Its output {problem}. The download was left as it was."
    return HookError(FinalizeCode.STAGING_INVALID, message, plugin_id=plugin_id)


def ignored(download: Download, asked: HookPlan) -> list[Notice]:
    """What the hooks asked for that cannot be done."""
    notices, stays = [], asked.mode == "in_place"
    if stays and (asked.has_decisions or asked.target != download.shown):
        place = "where plugins wanted its files" if asked.has_decisions else f"at {asked.target}"
        message = f"Mode in_place left the download where it is, instead of {place}."
        notices.append(Notice(code=FinalizeCode.RENAME_IGNORED.value, message=message))
    if asked.replacement and (stays or asked.has_decisions):
        who = "Mode in_place" if stays else "A plan for each file"
        notices.append(
            Notice(
                code=FinalizeCode.REPLACEMENT_IGNORED.value,
                message=f"{who} kept the download, and discarded the plugin's output.",
                plugin_id=asked.replacement.plugin_id,
            )
        )
    return notices
