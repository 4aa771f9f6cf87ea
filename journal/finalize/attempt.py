"""Observe, decide, act, until the row is finished. A live commit and a recovery share the loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Final

from hookrun.journal.finalize.disk import Disk
from hookrun.journal.finalize.errors import Changed, Mismatch, coded_errors, offline
from hookrun.journal.finalize.identity import Inspector
from hookrun.journal.finalize.layout import Layout
from hookrun.journal.finalize.moves import Moves
from hookrun.journal.finalize.open_entry import OpenEntry
from hookrun.journal.finalize.rules import NO_TARGET, Action, Fact, Is, decide
from hookrun.journal.finalize.watch import Watch
from hookrun.protocol.codes import FinalizeCode, HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import Slot

# A route takes about ten. The rest is for names lost to racers.
_MOST_STEPS: Final = 1000


class Attempt(ABC):
    """Its methods raise `Mismatch` for the caller to quarantine, and otherwise `HookError`."""

    def __init__(self, entry: OpenEntry, inspector: Inspector) -> None:
        self._book = entry
        self._inspector = inspector
        self._watch = inspector.watch
        self._backing_out = False
        inspector.watch = Watch(self._watch.progress, self._should_stop)

    def commit(self) -> None:
        """Go on to the end, or else back to the beginning."""
        try:
            self._drive(undo=False)
        except HookError as error:
            self._back_out(error)

    def recover(self) -> None:
        """As `commit`, except that a fault which may pass leaves things as they are."""
        undo = self._book.plan.abandoned
        try:
            with coded_errors():
                self._scrap_probe()
            self._drive(undo=undo)
        except HookError as error:
            if undo or self._may_pass(error) or error.code == HostCode.TASK_CANCELLED:
                raise
            self._back_out(error)

    def _back_out(self, error: HookError) -> None:
        """Raises `error`, unless the commit turns out to have been stored."""
        entry = self._book
        if entry.row.committed:
            raise error
        self._backing_out = True
        with suppress(HookError):
            entry.reload()
            if not (entry.row.committed or entry.row.finished):
                entry.save(plan=entry.amended(abandoned=True), problem=error.message)
        if entry.row.committed:
            self._drive(undo=False)
            return
        if not entry.in_doubt:
            # What cannot be undone now stays in the journal, and is retried.
            with suppress(HookError), coded_errors():
                self._scrap_probe()
                self._drive(undo=True)
        raise error

    def _should_stop(self) -> bool:
        # Without the lease, the files may already be another supervisor's to recover.
        if self._book.has_lost_lease():
            return True
        if self._backing_out or not (self._watch.cancelled and self._watch.cancelled()):
            return False
        # Once the target is installed, going back costs more reading than going on.
        row = self._book.row
        return row.recovered or not (row.committed or self._has_placed())

    @abstractmethod
    def _drive(self, *, undo: bool) -> None:
        """Until the row is finished."""

    @abstractmethod
    def _may_pass(self, error: HookError) -> bool:
        """Whether a recovery that met it should wait, and not go back."""

    @abstractmethod
    def _has_placed(self) -> bool: ...

    @abstractmethod
    def _scrap_probe(self) -> None:
        """Removes what is left of trying out a volume."""


class FileCommit(Attempt):
    """For a download that is put in place as one file or tree."""

    def __init__(self, disk: Disk, entry: OpenEntry, layout: Layout, *, wary: bool = False) -> None:
        super().__init__(entry, layout.inspector)
        self._layout = layout
        # Take a missing or empty folder for a volume that will be back.
        self._wary = wary
        self._step: Action | None = None
        # A run that crashed may have left anything unsynced, and so may the downloader.
        names: list[Slot] = ["target", "source"] if entry.row.recovered else ["source"]
        unsynced = [s for s in names if (held := layout.folders[s]) and not held.is_read_only()]
        self._moves = moves = Moves(disk, entry, layout, unsynced)
        self._acts: dict[Action, Callable[[], None]] = {
            Action.BUILD_STAGE: moves.build_stage,
            Action.SET_SOURCE_ASIDE: moves.set_source_aside,
            Action.INSTALL: moves.install,
            Action.RETARGET: moves.retarget,
            Action.COMMIT: moves.commit,
            Action.WITHDRAW: moves.withdraw,
            Action.MOVE_BACK: moves.move_back,
            Action.RESTORE: moves.restore,
            Action.RELEASE_CLAIM: moves.release_claim,
            Action.SCRAP_STAGE: moves.scrap_stage,
            Action.UNLINK_STAGE: moves.unlink_stage,
            Action.DROP_ASIDE: moves.drop_aside,
            Action.RECORD_PREPARED: partial(moves.record, phase="prepared"),
            Action.RECORD_STAGED: partial(moves.record, phase="target_staged"),
            Action.RECORD_PRESERVED: partial(moves.record, phase="source_preserved"),
            Action.RECORD_INSTALLED: moves.record_installed,
            Action.RECORD_RETIRED: partial(moves.record, phase="source_retired"),
            Action.FINISH: partial(moves.record, state="completed", phase="cleaned", problem=None),
            Action.GIVE_UP: partial(moves.record, state="rolled_back"),
        }

    def _drive(self, *, undo: bool) -> None:
        for _ in range(_MOST_STEPS):
            if self._book.row.finished:
                return
            with coded_errors(), suppress(Changed):
                self._step = None
                self._layout.inspector.watch.check()
                self._step = self._decide(undo=undo)
                self._layout.inspector.watch.check()
                self._acts[self._step]()
        message = "Something keeps changing the task's files or taking its name. Try again."
        raise HookError(FinalizeCode.FILE_COMMIT_FAILED, message)

    def _decide(self, *, undo: bool) -> Action:
        seen: dict[Fact, bool] = {}

        def holds(fact: Fact) -> bool:
            if fact not in seen:
                seen[fact] = self._layout.holds(fact)
            return seen[fact]

        plan, phase = self._book.plan, self._book.row.phase
        step = decide(plan.route, phase, holds, keeps_source=plan.keeps_source, undo=undo)
        if step is Action.DROP_ASIDE and holds(NO_TARGET):
            self._wait_if_offline()
        if step is not Action.QUARANTINE:
            return step
        absent = [slot for slot in self._layout.folders if holds((slot, Is.ABSENT))]
        changed = [
            slot
            for slot in self._layout.folders
            if slot not in absent and seen.get((slot, Is.OURS)) is False
        ]
        if not changed:
            self._wait_if_offline()
        surprises = [f"the {slot} is not what was recorded" for slot in changed]
        surprises += [f"the {slot} is missing" for slot in ("source", "target") if slot in absent]
        raise Mismatch(f"At phase {phase}, {', and '.join(surprises) or 'a name is taken'}.")

    def _wait_if_offline(self) -> None:
        if self._wary and self._layout.looks_offline():
            raise offline("A folder of this entry is missing or empty")

    def _may_pass(self, error: HookError) -> bool:
        # An unfinished copy may be what fills the disk.
        return error.retryable and self._step is not Action.BUILD_STAGE

    def _has_placed(self) -> bool:
        return self._layout.has_placed

    def _scrap_probe(self) -> None:
        self._moves.scrap_probe()
