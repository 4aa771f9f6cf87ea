"""Puts a task's bytes in place, so that no failure loses them or harms another file.

Everything here blocks, and is called under the task's lease, whose claims each write carries.
The caller also lets only one commit or recovery at a time work on any one download.
"""

import dataclasses
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Final

from msgspec.structs import replace

from hookrun.journal.effects.seam import Effects
from hookrun.journal.finalize.attempt import FileCommit
from hookrun.journal.finalize.disk import Disk, FinalizePolicy
from hookrun.journal.finalize.entries import entry_of
from hookrun.journal.finalize.errors import Mismatch, blames_place, coded_errors, offline, unsettled
from hookrun.journal.finalize.folders import mount_point
from hookrun.journal.finalize.identity import Inspector
from hookrun.journal.finalize.layout import Layout, reopen
from hookrun.journal.finalize.open_entry import Committer as Committer
from hookrun.journal.finalize.open_entry import OpenEntry
from hookrun.journal.finalize.plan import encode
from hookrun.journal.finalize.planning import HeldDownload as HeldDownload
from hookrun.journal.finalize.planning import HookPlan as HookPlan
from hookrun.journal.finalize.planning import draw_up
from hookrun.journal.finalize.watch import Watch
from hookrun.journal.store.finalize import JournalRow, list_rows, require_row, row_in_the_way
from hookrun.journal.store.store import Store
from hookrun.journal.store.tasks import require_task
from hookrun.journal.writer.cells import Claim
from hookrun.protocol.codes import FinalizeCode, HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import JournalEntry, RecoveryAction
from hookrun.protocol.tasks import Notice, Task

_ROLLED_BACK: Final = "An operator rolled it back."
_CANCELLED: Final = "Its task was cancelled."


class Finalizer:
    def __init__(
        self, store: Store, effects: Effects, policy: FinalizePolicy, now: Callable[[], int]
    ) -> None:
        self._store = store
        self._home = os.path.realpath(store.path.parent)
        self._disk = Disk(effects, policy)
        self._now = now

    def unfinished(self, task_id: str | None = None) -> list[JournalEntry]:
        return [entry_of(row) for row in list_rows(self._store.db, task_id=task_id)]

    def hold(
        self, task_id: str, source: str, save_dir: str, watch: Watch, *, resolved: bool = False
    ) -> HeldDownload:
        """Sync and identify a download that nothing writes to any more. The caller closes it.

        `resolved` says that both paths were checked without links, so that any link is refused.
        """
        inspector = Inspector(self._disk, watch, reuse=self._disk.policy.verify != "always")
        with coded_errors(task_id):
            return HeldDownload(source, save_dir, self._home, inspector, resolved=resolved)

    def commit(
        self,
        hold: HeldDownload,
        asked: HookPlan,
        committer: Committer | None,
        *,
        claims: Sequence[Claim] = (),
    ) -> Task:
        """Returns the task as stored. Cleanup that fails stays in the journal, and is no error.

        If it raises, the download is where it was, or the task has an unfinished entry.
        """
        watch = hold.inspector.watch
        try:
            return self._commit(hold, asked, committer, claims)
        except HookError as error:
            if not (asked.fallback and blames_place(error)) or self.unfinished(asked.task.id):
                raise
            warning = Notice(
                code=FinalizeCode.RENAME_IGNORED.value,
                message=f"The download could not go to {asked.target}. {error.message}",
                plugin_id=asked.fallback.plugin_id,
            )
        hold.inspector.watch = watch
        task = replace(asked.task, warnings=[*asked.task.warnings, warning])
        instead = dataclasses.replace(asked, task=task, target=asked.fallback.target)
        return self._commit(hold, instead, committer, claims)

    def _commit(
        self,
        hold: HeldDownload,
        asked: HookPlan,
        committer: Committer | None,
        claims: Sequence[Claim],
    ) -> Task:
        task = asked.task
        with coded_errors(task.id), ExitStack() as opened:
            if earlier := row_in_the_way(self._store.db, task.id, hold.path):
                advice = (
                    f"An earlier attempt on {hold.shown}, by task {earlier.task_id!r}, is "
                    f"unfinished. `hookctl journal {earlier.id}` says what to do."
                )
                raise HookError(FinalizeCode.RECOVERY_PENDING, advice)
            draft = draw_up(self._disk, hold, asked, opened)
            now = self._now()
            row = JournalRow(
                id=secrets.token_hex(8),
                task_id=task.id,
                state="open",
                phase="prepared",
                source=hold.path,
                target=draft.target.path,
                plan=encode(draft.plan),
                problem=None,
                recovered=False,
                created_at=now,
                updated_at=now,
            )
            entry = OpenEntry(self._store, row, self._now, claims, committer)
            entry.open(replace(task, warnings=[*task.warnings, *draft.warnings]))
            layout = Layout(entry, hold.inspector, hold.spot.folder, draft.target.folder)
            try:
                with _noting_problems(entry):
                    FileCommit(self._disk, entry, layout).commit()
            except HookError:
                if not entry.row.committed:
                    raise
            return require_task(self._store.db, task.id)

    def recover(
        self,
        entry_id: str,
        committer: Committer,
        watch: Watch,
        *,
        action: RecoveryAction = "resume",
        claims: Sequence[Claim] = (),
    ) -> JournalEntry:
        """Returns the entry as it then stands: one that is still open says what stopped it."""
        with coded_errors():
            row = require_row(self._store.db, entry_id)
        if row.finished and action == "roll_back":
            advice = f"Entry {row.id} is {row.state} already, so there is nothing to roll back."
            raise HookError(HostCode.TASK_CONFLICT, advice, task_id=row.task_id)
        if row.finished or (row.state, action) == ("quarantined", "resume"):
            return entry_of(row)
        if row.committed and action == "roll_back":
            advice = "The task's transaction is done, and cannot be undone. Retry or resolve it."
            raise HookError(HostCode.TASK_CONFLICT, advice, task_id=row.task_id)
        entry = OpenEntry(self._store, replace(row, recovered=True), self._now, claims, committer)
        if action == "resolve":
            entry.save(state="resolved")
            return entry_of(entry.row)
        try:
            with _noting_problems(entry):
                self._resume(entry, watch, action)
        except HookError as error:
            return replace(entry_of(entry.row), problem=entry.row.problem or error.message)
        return entry_of(entry.row)

    def abandon(self, entry_id: str, claims: Sequence[Claim]) -> None:
        """Have recovery put the files back, unless the target is already installed."""
        # Recovery quarantines a row whose plan cannot be read.
        with coded_errors(), suppress(Mismatch):
            row = require_row(self._store.db, entry_id)
            if row.state == "open" and not (row.committed or row.phase == "target_installed"):
                entry = OpenEntry(self._store, row, self._now, claims, None)
                entry.save(plan=entry.amended(abandoned=True), problem=_CANCELLED)

    def _resume(self, entry: OpenEntry, watch: Watch, action: RecoveryAction) -> None:
        if action != "resume":
            undo = action == "roll_back"
            problem = _ROLLED_BACK if undo else None
            entry.save(state="open", plan=entry.amended(abandoned=undo), problem=problem)
        # An operator who asks again is taken to know that the volumes are as they should be.
        wary = action == "resume"
        with coded_errors(), ExitStack() as opened:
            for mount in entry.plan.mounts:
                if wary and mount_point(mount) != mount:
                    raise offline(f"Nothing is mounted at {mount}")
            source, target = reopen(entry.row.source, opened), reopen(entry.row.target, opened)
            if wary and not (target or entry.row.committed):
                raise offline(f"{os.path.dirname(entry.row.target)} is missing")
            layout = Layout(entry, Inspector(self._disk, watch, reuse=False), source, target)
            FileCommit(self._disk, entry, layout, wary=wary).recover()


@contextmanager
def _noting_problems(entry: OpenEntry) -> Iterator[None]:
    """Leaves in the row why the work stopped, if the database lets it."""
    try:
        yield
    except Mismatch as mismatch:
        entry.save(state="quarantined", problem=str(mismatch))
        raise unsettled(entry_of(entry.row)) from None
    except HookError as error:
        if not entry.row.finished and entry.row.problem != error.message:
            with suppress(HookError):
                entry.save(problem=error.message)
        raise
