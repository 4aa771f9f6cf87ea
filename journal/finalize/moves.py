"""Acting: the file actions that the rules call for, each safe to repeat after a crash."""

import errno
import os
import stat
from contextlib import ExitStack, suppress
from typing import Any

from hookrun.journal.finalize import probe
from hookrun.journal.finalize.disk import Disk
from hookrun.journal.finalize.errors import (
    CANNOT_LINK,
    IMMOVABLE,
    UNSUPPORTED,
    Changed,
    Mismatch,
    Unsuitable,
    bad_name,
    link_obstacle,
    refuses_name,
)
from hookrun.journal.finalize.folders import Folder, Spot
from hookrun.journal.finalize.layout import Layout
from hookrun.journal.finalize.names import free_spot
from hookrun.journal.finalize.open_entry import OpenEntry
from hookrun.journal.finalize.planning import bad_output
from hookrun.journal.finalize.transfer import (
    Links,
    duplicate,
    fingerprint,
    is_covered,
    prune,
    scrap,
)
from hookrun.journal.finalize.walk import expecting_no_change
from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import InstallMethod, Slot
from hookrun.protocol.names import portable


class Moves:
    def __init__(self, disk: Disk, entry: OpenEntry, layout: Layout, unsynced: list[Slot]) -> None:
        self._disk = disk
        self._book = entry
        self._layout = layout
        self._spot = layout.spot
        # Names whose folders must be synced before the journal next speaks of them.
        self._unsynced = unsynced
        self._refused_names: set[str] = set()
        self._name_bytes: int | None = None

    def record(self, **columns: Any) -> None:
        """The journal never runs ahead of the disk."""
        self._sync()
        self._book.save(**columns)

    def record_installed(self) -> None:
        self._disk.sync_entry(self._spot("target"))
        self.record(phase="target_installed")

    def commit(self) -> None:
        self._require_target_in_place()
        self._sync_recovered("target")
        self._book.commit()

    def build_stage(self) -> None:
        plan, stage, inspector = self._book.plan, self._spot("stage"), self._layout.inspector
        # Before the copy, which may take hours.
        if (method := self._best_method()) != plan.method:
            self._book.amend(method=method)
        self._unsynced.append("stage")
        with ExitStack() as opened, suppress(Changed, Unsuitable):
            origin = self._origin(opened)
            link = plan.route == "link_tree" or plan.replacement is not None
            links = duplicate(
                self._disk.effects, origin, stage, plan.installed, inspector.watch, link=link
            )
            self._disk.sync_artifact(stage, plan.installed.entries, inspector.watch)
            if inspector.matches(stage, plan.installed):
                self.record(phase="target_staged", plan=self._with_links(links))
                return
        if plan.replacement:
            raise bad_output(plan.replacement.plugin_id, "changed or vanished before it was used")
        message = f"The copy of {plan.shown_source} differs from it. Check the volumes."
        raise HookError(FinalizeCode.FILE_COMMIT_FAILED, message)

    def scrap_stage(self) -> None:
        self._unsynced.append("stage")
        scrap(self._disk.effects, self._spot("stage"))

    def unlink_stage(self) -> None:
        self._drop_second_name("stage", "target")

    def scrap_probe(self) -> None:
        if self._layout.folders["target"] and self._probe().stat():
            self._unsynced.append("target")
            scrap(self._disk.effects, self._probe())

    def install(self) -> None:
        self._require_target_in_place()
        try:
            if self._book.plan.route == "link":
                self._unsynced.append("target")
                self._disk.link(self._spot("source"), self._spot("target"))
            else:
                self._move(self._to_install, "target")
        except FileExistsError:
            # NFS can answer so to a link that it made. The rules will see whose it is.
            if not self._spot("target").stat():
                self.retarget()
        except OSError as error:
            self._find_another_way(error)
        else:
            self._layout.note_placed()

    def retarget(self) -> None:
        plan, taken = self._book.plan, self._spot("target")
        self._refused_names.add(taken.name)
        target = free_spot(
            Spot(taken.folder, plan.wanted_name),
            plan.installed.kind,
            plan.purpose,
            plan.numbering,
            self._name_bytes or probe.name_limit(taken.folder),
            self._refused_names,
        )
        self._book.save(target=target.path)

    def withdraw(self) -> None:
        self._hide("target", "stage")

    def move_back(self) -> None:
        with suppress(FileExistsError):
            self._move("target", "source")

    def restore(self) -> None:
        with suppress(FileExistsError):
            self._move("aside", "source")

    def set_source_aside(self) -> None:
        try:
            self._hide("source", "aside")
        except OSError as error:
            self._keep_source(error)

    def drop_aside(self) -> None:
        """The one place where the download's own bytes are deleted."""
        self._sync()
        survivor: Slot = "target" if self._book.row.committed else "source"
        self._require_target_in_place()
        self._unsynced.append("aside")
        try:
            with suppress(Changed, Unsuitable):
                if self._layout.folders[survivor] and self._drop_beside(survivor):
                    return
        except OSError as error:
            self._keep_source(error)
            return
        # It may be anybody's by now.
        self._unhide_source()
        self._sync()
        raise Mismatch(f"The source or the {survivor} changed before the source was removed.")

    def release_claim(self) -> None:
        assert self._book.plan.claim
        origin, to = self._book.plan.claim
        self._unsynced += [to, origin]
        # With the origin gone, the move was made and the name holds the artifact.
        if self._spot(origin).stat():
            self._disk.remove_placeholder(self._spot(to), self._layout.expected(origin).kind)
        self.record(plan=self._book.amended(claim=None))

    @property
    def _to_install(self) -> Slot:
        return "source" if self._book.plan.route in ("rename", "link") else "stage"

    def _move(self, origin: Slot, to: Slot) -> None:
        """To a public name, replacing nothing."""
        method = self._book.plan.method
        self._unsynced[:0] = to, origin
        if method == "noreplace":
            self._disk.rename_noreplace(self._spot(origin), self._spot(to))
        elif method == "link":
            self._disk.link(self._spot(origin), self._spot(to))
            self._drop_second_name(origin, to)
        else:
            self._book.amend(claim=(origin, to))
            kind = self._layout.expected(origin).kind
            try:
                self._disk.rename_over_placeholder(self._spot(origin), self._spot(to), kind)
            except FileExistsError:
                self._book.amend(claim=None)
                raise
            self.record(plan=self._book.amended(claim=None))

    def _hide(self, public: Slot, private: Slot) -> None:
        """A public name is never unlinked: between a check and the call it could change hands."""
        self._unsynced += [private, public]
        self._disk.rename(self._spot(public), self._spot(private))

    def _unhide_source(self) -> str:
        """Gives what is aside its name back, if that is still free. Returns where it then is."""
        aside, source = self._spot("aside"), self._spot("source")
        if found := aside.stat():
            try:
                self._disk.rename_noreplace(aside, source)
            except OSError as error:
                if error.errno in UNSUPPORTED and stat.S_ISDIR(found.st_mode):
                    with suppress(OSError):
                        self._disk.rename_over_placeholder(aside, source, "directory")
        return aside.path if aside.stat() else source.path

    def _keep_source(self, refusal: OSError) -> None:
        """Finishes without removing a source that never can be. Raises any other refusal."""
        if not (self._book.row.committed and refusal.errno in IMMOVABLE):
            raise refusal
        place = self._unhide_source()
        kept = f"The source could not be removed ({refusal.strerror}). What is left is at {place}."
        self.record(state="completed", phase="cleaned", problem=kept)

    def _drop_second_name(self, private: Slot, public: Slot) -> None:
        self._disk.sync_folder(self._spot(public).folder)
        self._unsynced.append(private)
        self._disk.unlink(self._spot(private))

    def _drop_beside(self, survivor: Slot) -> bool:
        self._sync_recovered(survivor)
        aside, kept = self._spot("aside"), self._spot(survivor)
        inspector, original = self._layout.inspector, self._book.plan.original
        if original.kind == "directory":
            # What an interrupted prune left is not the original, but the survivor has it all.
            whole = inspector.matches(aside, original) and inspector.matches(kept, original)
            if not (whole or is_covered(inspector, aside, kept, original)):
                return False
            prune(self._disk.effects, inspector, aside, kept, original)
            return True
        if not aside.is_twin_of(kept):
            inspector.forget()
            before = fingerprint(kept.stat())
            if not (
                inspector.matches(kept, self._layout.expected(survivor))
                and inspector.matches(aside, original)
                and fingerprint(kept.stat()) == before
            ):
                return False
        self._disk.unlink(aside)
        return True

    def _find_another_way(self, refusal: OSError) -> None:
        plan, code, target = self._book.plan, refusal.errno, self._spot("target")
        if (plan.route, code) == ("rename", errno.EXDEV) or (
            plan.route == "link" and code in CANNOT_LINK
        ):
            if plan.claim:
                self.release_claim()
            source = self._spot("source")
            obstacle = link_obstacle(code, source.name, source.folder.fd)
            self._book.amend(route="copy", link_obstacle=obstacle if plan.mode == "link" else None)
        elif code in UNSUPPORTED and (method := self._best_method()) != plan.method:
            linked = (plan.route, method) == ("rename", "link")
            self._book.amend(method=method, route="link" if linked else plan.route)
        elif code == errno.ENAMETOOLONG and self._name_bytes is None:
            if plan.claim:
                self.release_claim()
            self._unsynced.append("target")
            self._name_bytes = probe.measure_names(self._disk, self._probe())
            self.retarget()
        elif refuses_name(refusal, target.folder.fd) and self._spot(self._to_install).stat():
            if plan.purpose == "rename" or portable(plan.wanted_name) == plan.wanted_name:
                raise bad_name(target.path)
            if plan.claim:
                self.release_claim()
            self._book.amend(wanted_name=portable(plan.wanted_name))
            self.retarget()
        else:
            raise refusal

    def _with_links(self, links: Links) -> bytes:
        """The `plan` column, telling what was really done."""
        plan = self._book.plan
        if plan.route != "link_tree" or not links.obstacle:
            return self._book.row.plan
        return self._book.amended(
            route="link_tree" if links.made else "copy",
            link_obstacle=links.obstacle if plan.mode == "link" else None,
        )

    def _origin(self, opened: ExitStack) -> Spot:
        if not (replacement := self._book.plan.replacement):
            return self._spot("source")
        parent, name = os.path.split(replacement.path)
        try:
            return Spot(opened.enter_context(Folder.open(parent)), name)
        except FileNotFoundError:
            raise Changed from None

    def _best_method(self) -> InstallMethod:
        self._unsynced.append("target")
        return probe.choose_method(self._disk, self._probe(), self._book.plan.installed.kind)

    def _probe(self) -> Spot:
        return Spot(self._spot("target").folder, f".hookrun-{self._book.row.id}.probe")

    def _require_target_in_place(self) -> None:
        folder = self._layout.folders["target"]
        if folder and folder.has_moved():
            message = f"{folder.path} was moved or replaced during the finalize. Try again."
            raise HookError(FinalizeCode.FILE_COMMIT_FAILED, message)

    def _sync_recovered(self, slot: Slot) -> None:
        """An operator may have put these bytes back by hand, and then nothing has synced them."""
        if self._book.row.recovered:
            entries, watch = self._layout.expected(slot).entries, self._layout.inspector.watch
            with expecting_no_change():
                self._disk.sync_artifact(self._spot(slot), entries, watch)
            self._sync()

    def _sync(self) -> None:
        """In order, so that a new name is durable before the loss of the old one is."""
        folders = (self._layout.folders[slot] for slot in self._unsynced)
        for folder in {folder.path: folder for folder in folders if folder}.values():
            if folder is self._layout.folders["target"]:
                self._disk.sync_folder(folder)
            else:
                # At worst a removed source comes back, so this volume need not be refused.
                self._disk.try_sync_folder(folder.fd)
        self._unsynced.clear()
