"""Takes a batch through the journal's phases, with one write and one round of syncs for each.

    prepared          Only folders and stages may have been made. A crash here is rolled back.
    target_staged     Every stage is whole and durable. From now on, an addition whose stage is
                      absent has been installed, and an early removal with an aside has been made.
    target_installed  All of that is durable.
    db_committed      The late removals are renamed.
    source_retired    Each aside is checked against its survivor, and unlinked.

Going back passes through `prepared` again, so that this stays true. Each pass is safe to repeat.
"""

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Final

from hookrun.journal.finalize.attempt import Attempt
from hookrun.journal.finalize.batch.actions import Batch, Holder, Removal, aside_path
from hookrun.journal.finalize.batch.files import Files
from hookrun.journal.finalize.batch.naming import Naming
from hookrun.journal.finalize.batch.stages import Stages, give_access
from hookrun.journal.finalize.disk import Disk
from hookrun.journal.finalize.errors import (
    BAD_NAME,
    IMMOVABLE,
    Mismatch,
    Raced,
    coded_errors,
    offline,
)
from hookrun.journal.finalize.folders import require_mounted
from hookrun.journal.finalize.identity import Inspector
from hookrun.journal.finalize.open_entry import OpenEntry
from hookrun.journal.finalize.transfer import fingerprint
from hookrun.journal.finalize.watch import Meter
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import Phase

_NOT_EMPTY: Final = errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT, errno.ENOTDIR


class BatchCommit(Attempt):
    def __init__(
        self,
        disk: Disk,
        entry: OpenEntry,
        batch: Batch,
        inspector: Inspector,
        files: Files,
        *,
        wary: bool = True,
    ) -> None:
        super().__init__(entry, inspector)
        # Take a missing root for a volume that will be back.
        self._wary = wary
        self._disk = disk
        self._batch = batch
        self._files = files
        self._stages = Stages(disk, entry, batch, inspector, files)
        self._naming = Naming(disk, entry, files)
        # By private name.
        self._removals = {
            aside_path(entry.row.id, number, each): each
            for number, each in enumerate(batch.removals)
        }
        self._early = {aside: each.path for aside, each in self._removals.items() if each.early}
        self._installs = {stage: each.path for stage, each in self._stages.additions.items()}
        # The survivors that have been read, as they then were.
        self._survivors: dict[Holder, object] = {}

    def _drive(self, *, undo: bool) -> None:
        passes: dict[Phase, Callable[[], None]] = {
            "prepared": self._give_up if undo else self._stage,
            "target_staged": self._withdraw if undo else self._install,
            "target_installed": self._withdraw if undo else self._commit,
            "db_committed": self._retire,
            "source_retired": self._clean,
        }
        while not (row := self._book.row).finished:
            if row.phase not in passes:
                raise Mismatch(f"The journal entry is damaged (its phase is {row.phase}).")
            with coded_errors():
                self._files.let_go()
                self._inspector.watch.check()
                self._require_volumes()
                passes[row.phase]()

    def _record(self, **columns: Any) -> None:
        self._require_volumes()
        self._book.save(**columns)

    def _require_volumes(self) -> None:
        """A pass takes an absent name for a step that is done, which on a lost volume it is not."""
        if self._wary:
            require_mounted(self._book.plan.mounts)
            for root in self._batch.roots:
                if not os.path.isdir(root):
                    raise offline(f"{root} is missing")

    def _may_pass(self, error: HookError) -> bool:
        return error.retryable and not isinstance(error, Raced)

    def _has_placed(self) -> bool:
        return self._book.row.phase == "target_installed"

    def _scrap_probe(self) -> None:
        if self._book.row.phase == "prepared":
            self._naming.scrap_probes(_folders([*self._installs, *self._early]))

    def _stage(self) -> None:
        if self._book.row.recovered:
            raise Raced("It was interrupted before all of its files were ready.")
        with _minding_racers():
            self._stages.make_folders()
            self._naming.choose_method(_folders([*self._installs, *self._early]))
            findings = self._stages.build()
        self._record(phase="target_staged", plan=self._book.amended(**findings))

    def _install(self) -> None:
        self._put_in_place()
        self._record(phase="target_installed")

    def _put_in_place(self) -> None:
        files = self._files
        self._naming.settle(self._installs | self._early)
        with _minding_racers():
            for aside, path in self._early.items():
                if not files.stat(aside):
                    self._naming.hide(path, aside)
            files.sync(_folders(self._early))
            for stage, path in self._installs.items():
                if files.stat(stage):
                    self._naming.publish(stage, path)
        self._naming.settle(self._installs)
        files.sync(_folders(self._installs), strict=True)

    def _commit(self) -> None:
        if self._book.row.recovered:
            # A run that could not write to the database may have begun to go back.
            self._put_in_place()
        meter = self._stages.meter("verifying")
        for stage, path in self._installs.items():
            if not self._stages.is_intact(stage, path, meter):
                raise Raced(f"{path} changed or vanished before the commit.")
        self._book.commit()

    def _withdraw(self) -> None:
        files = self._files
        self._naming.settle(self._installs | self._early)
        for stage, path in self._installs.items():
            if files.stat(path) and not files.stat(stage):
                origin = self._stages.additions[stage].origin
                if not (files.are_twins(path, origin) or self._stages.is_intact(stage, path)):
                    raise Mismatch(f"{path} is not what was recorded.")
                self._naming.hide(path, stage)
        files.sync(_folders(self._installs))
        for aside, path in self._early.items():
            try:
                if files.stat(aside):
                    self._naming.publish(aside, path)
            except FileExistsError:
                raise Mismatch(f"{path} is taken, so what was there is still {aside}.") from None
        self._naming.settle(self._early)
        files.sync(_folders(self._early))
        self._record(phase="prepared")

    def _give_up(self) -> None:
        self._stages.scrap()
        self._files.sync(_folders([*self._installs, *self._early]))
        self._remove_empty([each.path for each in self._batch.folders])
        self._record(state="rolled_back")

    def _retire(self) -> None:
        late = {aside: each.path for aside, each in self._removals.items() if not each.early}
        for aside, path in late.items():
            if self._files.stat(path) and not self._files.stat(aside):
                with _unless_immovable():
                    self._naming.hide(path, aside)
        self._files.sync(_folders(late))
        if any(each.survivor for each in self._batch.removals):
            self._record(phase="source_retired")
        else:
            self._finish(None)

    def _clean(self) -> None:
        files = self._files
        doomed = {aside: each for aside, each in self._removals.items() if each.survivor}
        publics = {aside: each.path for aside, each in doomed.items()}
        self._naming.settle(publics)
        survivors = {each.survivor.path: None for each in doomed.values() if each.survivor}
        # Any but those that this very run has staged may never have been synced.
        staged = () if self._book.row.recovered else self._installs.values()
        unsynced = sorted(survivors.keys() - staged)
        files.sync(_folders(unsynced), unsynced)
        size = sum(each.content.size for each in doomed.values() if each.content)
        meter, changed = Meter(self._inspector.watch, "verifying", size), []
        for aside, removal in doomed.items():
            if not files.stat(aside):
                continue
            if self._is_redundant(aside, removal, meter):
                with _unless_immovable():
                    self._disk.unlink(files.spot(aside))
            else:
                self._require_volumes()
                # It may be anybody's by now.
                changed.append(removal.path)
                with suppress(OSError):
                    self._naming.publish(aside, removal.path)
        self._naming.settle(publics)
        files.sync(_folders(doomed))
        if changed:
            more = f", as were {len(changed) - 1} more" if len(changed) > 1 else ""
            raise Mismatch(f"{changed[0]} was kept{more}: it, or its other copy, has changed.")
        left = [
            path
            for aside, each in doomed.items()
            for path in ([aside] if each.early else [aside, each.path])
            if files.stat(path)
        ]
        self._finish(f"{len(left)} of its files stay behind, such as {left[0]}." if left else None)

    def _finish(self, problem: str | None) -> None:
        give_access(self._disk, self._files, self._batch.additions)
        self._remove_empty(self._batch.emptied)
        self._record(state="completed", phase="cleaned", problem=problem)

    def _is_redundant(self, aside: str, removal: Removal, meter: Meter) -> bool:
        files, survivor, content = self._files, removal.survivor, removal.content
        if not (survivor and content and (before := fingerprint(files.stat(survivor.path)))):
            return False
        if files.are_twins(aside, survivor.path):
            meter.advance(content.size)
            return True
        # An archive survives for each of its members, and is read for the first.
        if self._survivors.get(survivor) != before and not files.holds(survivor):
            return False
        self._survivors[survivor] = before
        whole = files.holds(Holder(aside, content), meter)
        return whole and fingerprint(files.stat(survivor.path)) == before

    def _remove_empty(self, folders: list[str]) -> None:
        for path in sorted(folders, reverse=True):
            try:
                spot = self._files.spot(path)
                self._disk.effects.rmdir(spot.name, dir_fd=spot.folder.fd)
            except OSError as error:
                if error.errno not in {*_NOT_EMPTY, *IMMOVABLE, *BAD_NAME}:
                    raise
        self._files.let_go()
        self._files.sync(_folders(folders))


def _folders(paths: Iterable[str]) -> list[str]:
    return sorted(set(map(os.path.dirname, paths)))


@contextmanager
def _minding_racers() -> Iterator[None]:
    try:
        yield
    except (FileExistsError, FileNotFoundError, NotADirectoryError) as error:
        raise Raced(f"Something else changed a file or folder of the plan ({error}).") from error


@contextmanager
def _unless_immovable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in IMMOVABLE:
            raise
