"""Taking hold of a download, and turning what the hooks asked for into a plan."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Final

from hookrun.journal.finalize.disk import Disk, rename_may_split
from hookrun.journal.finalize.errors import Changed, Unsuitable, source_changed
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
from hookrun.journal.finalize.names import folded, free_spot
from hookrun.journal.finalize.plan import Plan, PlannedReplacement
from hookrun.journal.finalize.probe import name_limit
from hookrun.journal.finalize.transfer import copy_attributes
from hookrun.journal.store.lock import LOCK_NAME
from hookrun.journal.store.store import DATABASE_NAME
from hookrun.protocol.codes import FinalizeCode, IngestCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import Purpose, Route
from hookrun.protocol.names import UNNAMED, visible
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


class HeldDownload:
    """A download whose folder is open and whose bytes are known and durable."""

    def __init__(
        self, source: str, save_dir: str, home: str, inspector: Inspector, *, resolved: bool
    ) -> None:
        self.shown = source
        self.resolved = resolved
        self.home = home
        self.root = save_dir if resolved else os.path.realpath(save_dir)
        # No link is left in it.
        self.path = source if resolved else locate(source, save_dir)
        self.inspector = inspector
        parent, name = os.path.split(self.path)
        # Even to read the database or the lock file would drop this process's locks on them.
        if is_within(home, self.path) or (parent == home and name.startswith(_LOCKED)):
            advice = f"{source} is or holds hookrun's own files. Name the finished download."
            raise HookError(FinalizeCode.PLAN_INVALID, advice)
        with ExitStack() as opened:
            opened.callback(inspector.forget)
            try:
                self.spot = Spot(opened.enter_context(Folder.open(parent)), name)
                # Inspecting would take a name that is not there for one that has just gone.
                if not self.spot.stat():
                    raise FileNotFoundError
                self.identity = inspector.identify(self.spot)
            except FileNotFoundError:
                advice = f"There is nothing at {source}. Name the finished download."
                raise HookError(FinalizeCode.SOURCE_MISSING, advice) from None
            except NotADirectoryError:
                raise _not_a_folder(parent) from None
            except Changed:
                raise source_changed(source) from None
            self.close = opened.pop_all().close


@dataclass(frozen=True)
class ReadyPlan:
    """A plan that is ready for the journal."""

    plan: Plan
    target: Spot
    warnings: list[Notice]


def draw_up(disk: Disk, hold: HeldDownload, asked: HookPlan, opened: ExitStack) -> ReadyPlan:
    """Moves nothing, though it creates the target's folders. `opened` keeps those open."""
    if not hold.inspector.seems_unchanged(hold.spot, hold.identity):
        raise source_changed(hold.shown)
    replacement = None if asked.mode == "in_place" else _replacement(disk, hold, asked.replacement)
    folder = hold.spot.folder if asked.mode == "in_place" else _folder(disk, hold, asked, opened)
    wanted = Spot(folder, os.path.basename(asked.target))
    numbering = asked.purpose == "finalize" and disk.policy.on_collision == "rename"
    if not _is_one_entry(hold.spot, wanted):
        wanted = Spot(folder, visible(wanted.name) or UNNAMED)
    stays = asked.mode == "in_place" or _is_one_entry(hold.spot, wanted)
    route: Route
    if stays and not (replacement and asked.mode != "move"):
        route, target = "replace" if replacement else "in_place", hold.spot
    else:
        route = "copy" if replacement else _first_route(asked.mode, hold, folder)
        target = free_spot(wanted, hold.identity, asked.purpose, numbering, name_limit(folder))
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
        wanted_name=wanted.name,
        numbering=numbering,
        mounts=sorted({mount_point(hold.spot.folder.path), mount_point(folder.path)}),
    )
    return ReadyPlan(plan, target, _ignored(hold, asked) if asked.mode == "in_place" else [])


def _first_route(mode: FinalizeMode, hold: HeldDownload, to: Folder) -> Route:
    """The cheapest. The volume's own refusals lead on to the others."""
    if mode == "link":
        return "link" if hold.identity.kind == "file" else "link_tree"
    # A mount point cannot be renamed, and the refusal looks like one that may pass.
    if mode == "copy" or mount_point(hold.path) == hold.path:
        return "copy"
    is_tree = hold.identity.kind == "directory"
    return "link_tree" if is_tree and rename_may_split(hold.spot, to) else "rename"


def _folder(disk: Disk, hold: HeldDownload, asked: HookPlan, opened: ExitStack) -> Folder:
    save_dir, target = asked.task.save_dir, asked.target
    if target != os.path.normpath(target) or not is_within(os.path.dirname(target), save_dir):
        raise HookError(FinalizeCode.PLAN_INVALID, f"{target} is not inside the save folder.")
    path = os.path.dirname(os.path.join(hold.root, os.path.relpath(target, save_dir)))
    if is_within(path, hold.path):
        advice = f"{hold.shown} cannot be put inside itself. Choose another name or save folder."
        raise HookError(FinalizeCode.PLAN_INVALID, advice)
    # Or a plugin could write the settings of a home that is kept among the downloads.
    if is_within(path, hold.home) and is_within(hold.home, hold.root):
        raise HookError(FinalizeCode.PLAN_INVALID, f"{target} is among hookrun's own files.")
    # A report's save folder was there when it was read, and is never created.
    if hold.resolved and not os.path.lexists(hold.root):
        raise HookError(IngestCode.SAVE_DIR_MISSING, f"The save folder {hold.root} has gone.")
    try:
        return opened.enter_context(disk.make_folders(path, hold.root))
    except NotADirectoryError:
        raise _not_a_folder(path) from None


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


def _ignored(hold: HeldDownload, asked: HookPlan) -> list[Notice]:
    notices = []
    if asked.target != hold.shown:
        message = f"Mode in_place left the download where it is, instead of at {asked.target}."
        notices.append(Notice(code=FinalizeCode.RENAME_IGNORED.value, message=message))
    if asked.replacement:
        notices.append(
            Notice(
                code=FinalizeCode.REPLACEMENT_IGNORED.value,
                message="Mode in_place kept the download, and discarded the plugin's output.",
                plugin_id=asked.replacement.plugin_id,
            )
        )
    return notices


def _not_a_folder(path: str) -> HookError:
    return HookError(
        FinalizeCode.PLAN_INVALID,
        f"Part of {path} is a file or a symbolic link. No link beneath the save folder is "
        "followed: make it a real folder, or name the place that it points to.",
    )
