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
from hookrun.journal.finalize.attempt import Attempt, FileCommit
from hookrun.journal.finalize.batch.actions import Batch, stored_batch
from hookrun.journal.finalize.batch.commit import BatchCommit
from hookrun.journal.finalize.batch.files import Files
from hookrun.journal.finalize.batch.placing import Placing
from hookrun.journal.finalize.batch.reversal import Reversal
from hookrun.journal.finalize.contents import Member, members_of
from hookrun.journal.finalize.disk import Disk, FinalizePolicy
from hookrun.journal.finalize.entries import entry_of
from hookrun.journal.finalize.errors import (
    Mismatch,
    Raced,
    blames_place,
    coded_errors,
    offline,
    undo_refused,
    unsettled,
)
from hookrun.journal.finalize.folders import mount_point, rebased, relocated, require_mounted
from hookrun.journal.finalize.identity import ArtifactIdentity, Inspector
from hookrun.journal.finalize.layout import Layout, reopen
from hookrun.journal.finalize.open_entry import Committer as Committer
from hookrun.journal.finalize.open_entry import OpenEntry
from hookrun.journal.finalize.outcomes import file_rows, outcomes_of_whole
from hookrun.journal.finalize.plan import Plan, encode, stored_plan
from hookrun.journal.finalize.planning import Download, draw_up, ignored
from hookrun.journal.finalize.planning import HeldDownload as HeldDownload
from hookrun.journal.finalize.planning import HookPlan as HookPlan
from hookrun.journal.finalize.preview import foresee
from hookrun.journal.finalize.watch import Watch
from hookrun.journal.store.finalize import (
    JournalRow,
    batch_of,
    last_committed_row,
    list_rows,
    require_own_row,
    row_in_the_way,
)
from hookrun.journal.store.store import Store
from hookrun.journal.store.tasks import require_task
from hookrun.journal.writer.cells import Claim
from hookrun.protocol.codes import FinalizeCode, HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import FileOutcome, JournalEntry, Preview, Purpose, RecoveryAction
from hookrun.protocol.tasks import FinalizeMode, Notice, Task, TaskError

UNDONE: Final = TaskError(
    code=FinalizeCode.UNDONE.value, message="Its finalize was undone. It can be finalized again."
)

# Times that a plan is drawn up, as racers take its names or volumes refuse them.
_MOST_PLANS: Final = 8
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

    def glance(
        self, source: str, save_dir: str, name: str, *, resolved: bool
    ) -> tuple[Download, list[Member]]:
        """For a preview: the download and its files, of which none is read."""
        with coded_errors(), ExitStack() as opened:
            download = Download(source, save_dir, self._home, resolved=resolved)
            download.open(opened)
            return download, members_of(download.path, name, self._disk.policy.max_entries)

    def preview(self, download: Download, asked: HookPlan, watch: Watch) -> Preview:
        with coded_errors():
            return foresee(self._store.db, self._disk, download, asked, watch)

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
        if asked.is_file_by_file:
            return self._commit_each(hold, asked, committer, claims)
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
        instead = dataclasses.replace(
            asked, task=task, target=asked.fallback.target, placed_by=None
        )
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
            self._require_clear_way(task.id, hold.path, hold.shown)
            draft = draw_up(self._disk, hold, asked, opened)
            row = self._new_row(task.id, hold.path, draft.target.path, draft.plan)
            entry = OpenEntry(self._store, row, self._now, claims, committer)
            task = replace(task, warnings=[*task.warnings, *draft.warnings])
            entry.open(task, file_rows(outcomes_of_whole(asked.files)))
            layout = Layout(entry, hold.inspector, hold.spot.folder, draft.target.folder)
            return self._see_through(entry, FileCommit(self._disk, entry, layout))

    def _commit_each(
        self,
        hold: HeldDownload,
        asked: HookPlan,
        committer: Committer | None,
        claims: Sequence[Claim],
    ) -> Task:
        watch, refused_names = hold.inspector.watch, set[str]()
        for _ in range(_MOST_PLANS):
            hold.inspector.watch = watch
            try:
                return self._commit_batch(hold, asked, committer, claims, refused_names)
            except HookError as error:
                name = error.details.get("refused_name")
                again = isinstance(error, Raced) or (name and name not in refused_names)
                if not again or self.unfinished(asked.task.id):
                    raise
                refused_names.update([name] if name else ())
                failure = error
        raise failure

    def _commit_batch(
        self,
        hold: HeldDownload,
        asked: HookPlan,
        committer: Committer | None,
        claims: Sequence[Claim],
        refused_names: set[str],
    ) -> Task:
        task, inspector = asked.task, hold.inspector
        with coded_errors(task.id), Files(self._disk, inspector) as files:
            self._require_clear_way(task.id, hold.path, hold.shown)
            hold.require_unchanged()
            placing = Placing(
                self._store.db,
                self._disk.policy,
                hold,
                asked,
                files,
                inspector.watch,
                refused_names,
            )
            row_id, result = _new_id(), placing.result
            batch = placing.batch(row_id)
            plan = _batch_plan(batch, "finalize", asked.mode, hold.identity, hold.path, hold.shown)
            plan = replace(plan, contributors=list(asked.contributors))
            task = replace(
                task,
                file_path=result,
                files=relocated(task.files, _targets(placing.outcomes)),
                warnings=[*task.warnings, *ignored(hold, asked), *placing.warnings],
            )
            row = replace(self._new_row(task.id, hold.path, result, plan), id=row_id)
            entry = OpenEntry(self._store, row, self._now, claims, committer)
            entry.open(task, file_rows(placing.outcomes), encode(batch))
            return self._see_through(entry, BatchCommit(self._disk, entry, batch, inspector, files))

    def undo(self, task: Task, watch: Watch, claims: Sequence[Claim]) -> Task:
        """Takes back the entry that completed the task, and returns the task as stored."""
        inspector = Inspector(self._disk, watch, reuse=False)
        with coded_errors(task.id), Files(self._disk, inspector) as files:
            done, plan, batch = self._completing(task)
            self._require_clear_way(task.id, done.source, plan.shown_source)
            reversal = Reversal(done, plan, inspector, files)
            if batch:
                origins = {each.path: each.origin for each in batch.additions if not each.archive}
                batch, paths = reversal.of_batch(batch), relocated(task.files, origins)
            else:
                batch = reversal.of_whole()
                paths = rebased(task.files, done.target, plan.shown_source)
            task = replace(task, status="queued", file_path=plan.shown_source, files=paths)
            task = replace(task, error=UNDONE, warnings=[], finished_at=None)
            plan = _batch_plan(batch, "undo", "move", plan.original, done.source, done.target)
            row = self._new_row(task.id, done.target, done.source, plan)
            entry = OpenEntry(self._store, row, self._now, claims, None)
            entry.open(task, file_rows(reversal.outcomes), encode(batch))
            return self._see_through(entry, BatchCommit(self._disk, entry, batch, inspector, files))

    def _completing(self, task: Task) -> tuple[JournalRow, Plan, Batch | None]:
        db = self._store.db
        if not (row := last_committed_row(db, task.id)):
            raise undo_refused("no_record", "The journal no longer has the task's entry.")
        require_own_row(db, row.id)
        try:
            plan = stored_plan(row)
            return row, plan, stored_batch(batch_of(db, row.id)) if plan.route == "files" else None
        except Mismatch as mismatch:
            raise undo_refused("no_record", str(mismatch)) from None

    def _require_clear_way(self, task_id: str, source: str, shown: str) -> None:
        if earlier := row_in_the_way(self._store.db, task_id, source):
            advice = (
                f"An earlier attempt on {shown}, by task {earlier.task_id!r}, is "
                f"unfinished. `hookctl journal {earlier.id}` says what to do."
            )
            raise HookError(FinalizeCode.RECOVERY_PENDING, advice)

    def _new_row(self, task_id: str, source: str, target: str, plan: Plan) -> JournalRow:
        now = self._now()
        return JournalRow(
            id=_new_id(),
            task_id=task_id,
            state="open",
            phase="prepared",
            source=source,
            target=target,
            plan=encode(plan),
            problem=None,
            recovered=False,
            created_at=now,
            updated_at=now,
        )

    def _see_through(self, entry: OpenEntry, attempt: Attempt) -> Task:
        try:
            with _noting_problems(entry):
                attempt.commit()
        except HookError:
            if not entry.row.committed:
                raise
        return require_task(self._store.db, entry.row.task_id)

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
            row = require_own_row(self._store.db, entry_id)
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
            row = require_own_row(self._store.db, entry_id)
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
            if wary:
                require_mounted(entry.plan.mounts)
            inspector = Inspector(self._disk, watch, reuse=False)
            if entry.plan.route == "files":
                batch = stored_batch(batch_of(self._store.db, entry.row.id))
                files = opened.enter_context(Files(self._disk, inspector))
                BatchCommit(self._disk, entry, batch, inspector, files, wary=wary).recover()
                return
            source, target = reopen(entry.row.source, opened), reopen(entry.row.target, opened)
            if wary and not (target or entry.row.committed):
                raise offline(f"{os.path.dirname(entry.row.target)} is missing")
            layout = Layout(entry, inspector, source, target)
            FileCommit(self._disk, entry, layout, wary=wary).recover()


def _new_id() -> str:
    return secrets.token_hex(8)


def _batch_plan(
    batch: Batch,
    purpose: Purpose,
    mode: FinalizeMode,
    download: ArtifactIdentity,
    path: str,
    shown_source: str,
) -> Plan:
    return Plan(
        purpose=purpose,
        mode=mode,
        route="files",
        original=download,
        root="/",
        shown_source=shown_source,
        shown_folder="",
        wanted_name="",
        numbering=False,
        mounts=sorted(set(map(mount_point, [os.path.dirname(path), *batch.roots]))),
        added_bytes=sum(each.content.size for each in batch.additions),
    )


def _targets(outcomes: list[FileOutcome]) -> dict[str, str]:
    return {each.source: each.target for each in outcomes if each.target and not each.unpacked}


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
