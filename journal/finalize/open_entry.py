"""One attempt's row in the journal, and the writes that move it on."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from hookrun.journal.finalize.entries import entry_of
from hookrun.journal.finalize.folders import rebased
from hookrun.journal.finalize.plan import Plan, decode, encode, stored_plan
from hookrun.journal.store.finalize import (
    FileRow,
    JournalRow,
    MoveTask,
    OpenRow,
    UndoTask,
    UpdateRow,
    pending_task,
    require_row,
)
from hookrun.journal.store.store import Store
from hookrun.journal.writer.cells import Claim
from hookrun.journal.writer.failures import storage_errors
from hookrun.journal.writer.operation import WriteOperation
from hookrun.protocol.codes import FinalizeCode, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import Task
from hookrun.protocol.text import well_formed

# Ends the task, and applies the operation in the same transaction.
Committer = Callable[[Task, WriteOperation[object]], object]

logger = logging.getLogger("hookrun.finalize")


class OpenEntry:
    def __init__(
        self,
        store: Store,
        row: JournalRow,
        now: Callable[[], int],
        claims: Sequence[Claim],
        committer: Committer | None,
    ) -> None:
        self.row = row
        # A write may or may not have been stored, so nothing may be done that relies on either.
        self.in_doubt = False
        self._store = store
        self._now = now
        self._claims = claims
        self._committer = committer

    @cached_property
    def plan(self) -> Plan:
        return stored_plan(self.row)

    def has_lost_lease(self) -> bool:
        return any(claim.refusal() for claim in self._claims)

    def open(self, task: Task, files: Sequence[FileRow], batch: bytes | None = None) -> None:
        opening = OpenRow(self.row, encode(task), files, batch)
        with self._writing():
            self._store.writer.write_blocking(opening, self._claims)

    def save(self, **columns: Any) -> None:
        if columns.get("problem"):
            columns["problem"] = well_formed(columns["problem"])
        change = self._change(**columns)
        with self._writing():
            self._store.writer.write_blocking(change, self._claims)
        self._adopt(change.after)

    def amended(self, **fields: Any) -> bytes:
        """The `plan` column, with these fields changed."""
        return encode(replace(self.plan, **fields))

    def amend(self, **fields: Any) -> None:
        self.save(plan=self.amended(**fields))

    def commit(self) -> None:
        """The task, its files, its metadata, its occurrence and this row, in one transaction."""
        plan, change = self.plan, self._change(phase="db_committed", problem=None)
        task = decode(pending_task(self._store.db, self.row.id), Task)
        now = change.after.updated_at
        # A batch's targets never change, so its task had them from the start.
        if plan.route != "files":
            path = os.path.join(plan.shown_folder, os.path.basename(self.row.target))
            files = rebased(task.files, self.row.source, path)
            task = replace(task, file_path=path, files=files, total_bytes=plan.installed.size)
        try:
            with self._writing():
                if plan.purpose == "rename":
                    move = MoveTask(task.id, path, files, change)
                    self._store.writer.write_blocking(move, self._claims)
                elif plan.purpose == "undo":
                    undo = UndoTask(replace(task, updated_at=now), change)
                    self._store.writer.write_blocking(undo, self._claims)
                else:
                    assert self._committer
                    task = replace(task, warnings=[*task.warnings, *plan.warnings])
                    task = replace(task, status="completed", updated_at=now, finished_at=now)
                    self._committer(task, change)
        except HookError as error:
            raise _not_stored(error) from error
        self._adopt(change.after)

    def reload(self) -> None:
        with storage_errors():
            row = require_row(self._store.db, self.row.id)
        self.row = replace(row, recovered=self.row.recovered)
        vars(self).pop("plan", None)

    def _change(self, **columns: Any) -> UpdateRow:
        return UpdateRow(self.row, replace(self.row, **columns, updated_at=self._now()))

    def _adopt(self, row: JournalRow) -> None:
        if row.plan != self.row.plan:
            vars(self).pop("plan", None)
        self.row = row
        if row.state == "open":
            return
        audit = {"audit": entry_of(row).to_dict()}
        # The caller hears of a rollback as an error, but may never hear of these.
        if row.problem and row.state in ("quarantined", "completed"):
            message = "Entry %s of task %r is %s: %r"
            logger.warning(message, row.id, row.task_id, row.state, row.problem, extra=audit)
        else:
            logger.info("Entry %s of task %r is %s", row.id, row.task_id, row.state, extra=audit)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except HookError as error:
            if error.code != StorageCode.OUTCOME_UNKNOWN:
                raise
            self.in_doubt = True
            raise _not_stored(error) from error
        # Writes are stored in order, and each names the phase that it follows.
        self.in_doubt = False


def _not_stored(cause: HookError) -> HookError:
    if cause.code == FinalizeCode.DB_COMMIT_FAILED:
        return cause
    return HookError(
        FinalizeCode.DB_COMMIT_FAILED,
        cause.message,
        retryable=cause.retryable or cause.code == StorageCode.OUTCOME_UNKNOWN,
        details={"cause": cause.code},
    )
