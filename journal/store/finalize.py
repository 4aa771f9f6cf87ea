"""Rows of the finalize journal."""

import os
from collections.abc import Sequence
from typing import Any, Final, get_args

from msgspec import Struct
from msgspec.structs import replace

from hookrun.journal.store import lock_keys
from hookrun.journal.store.pages import Pager
from hookrun.journal.store.tasks import SaveTask, require_task
from hookrun.journal.writer.failures import stored_rows
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol.codes import FinalizeCode, HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import EntryState, Phase
from hookrun.protocol.tasks import Task

FINISHED_ROWS_KEPT: Final = 10_000

_UNFINISHED: Final = "state IN ('open', 'quarantined')"
# The casts let a row whose values have the wrong type be read, and so quarantined.
_SELECT: Final = """
    SELECT id, task_id, state, phase, CAST(source AS BLOB), CAST(target AS BLOB),
           CAST(plan AS BLOB), problem, recovered, created_at, updated_at
    FROM finalize_journal
"""


class JournalRow(Struct, frozen=True):
    id: str
    task_id: str
    state: EntryState
    phase: Phase
    source: str
    target: str
    plan: bytes
    problem: str | None
    recovered: bool
    created_at: int
    updated_at: int

    @property
    def finished(self) -> bool:
        return self.state not in ("open", "quarantined")

    @property
    def committed(self) -> bool:
        return self.phase in ("db_committed", "source_retired", "cleaned")


class FileRow(Struct, frozen=True):
    number: int
    source: str
    target: str | None
    details: bytes


def require_row(db: Database, row_id: str) -> JournalRow:
    if values := db.execute(f"{_SELECT} WHERE id = ?", [row_id]).fetchone():
        return _row(values)
    raise HookError(
        FinalizeCode.UNKNOWN_ENTRY,
        f"The journal has no entry {row_id!r}. `hookctl journal --all` shows the ids.",
    )


def require_own_row(db: Database, row_id: str) -> JournalRow:
    """For acting on it: its paths mean nothing in another home."""
    row = require_row(db, row_id)
    [(home,)] = db.execute("SELECT home FROM finalize_journal WHERE id = ?", [row_id])
    if home != db.node:
        message = f"Journal entry {row_id} belongs to the node {home}. Ask that node."
        raise HookError(HostCode.TASK_CONFLICT, message, task_id=row.task_id, retryable=True)
    return row


def pending_task(db: Database, row_id: str) -> bytes:
    query = "SELECT CAST(task AS BLOB) FROM finalize_journal WHERE id = ?"
    return db.execute(query, [row_id]).fetchone()[0] or b""


def last_committed_row(db: Database, task_id: str) -> JournalRow | None:
    values = db.execute(
        f"""{_SELECT} WHERE task_id = ? AND phase IN ('db_committed', 'source_retired', 'cleaned')
            ORDER BY position DESC LIMIT 1""",
        [task_id],
    ).fetchone()
    return _row(values) if values else None


def batch_of(db: Database, row_id: str) -> bytes:
    """Empty if the row has none."""
    found = db.execute("SELECT batch FROM finalize_batches WHERE entry_id = ?", [row_id]).fetchone()
    return str(found[0]).encode() if found else b""


@stored_rows()
def list_files(db: Database, row_id: str, after: int | None, limit: int) -> list[FileRow]:
    pager = Pager("SELECT number, source, target, details FROM finalize_files", "number")
    return [
        FileRow(number, os.fsdecode(source), target and os.fsdecode(target), details.encode())
        for number, source, target, details in pager.page(
            db, {"entry_id = ?": row_id}, after, limit
        )
    ]


def row_in_the_way(db: Database, task_id: str, source: str) -> JournalRow | None:
    """One that is the task's own, or whose recovery could still move or remove `source`."""
    values = db.execute(
        f"""{_SELECT} WHERE {_UNFINISHED} AND (task_id = :task_id OR state = 'open' AND (
                source = :source
                OR target = :source AND phase NOT IN ('db_committed', 'source_retired')
            ) AND home = :home)""",
        {"task_id": task_id, "source": os.fsencode(source), "home": db.node},
    ).fetchone()
    return _row(values) if values else None


def list_rows(
    db: Database,
    *,
    finished: bool = False,
    task_id: str | None = None,
    home: str | None = None,
    after: str | None = None,
    limit: int = -1,
) -> list[JournalRow]:
    """Oldest first: the unfinished rows, and with `finished` the others too."""
    # The plus keeps SQLite on the index of unfinished rows instead of scanning in order.
    pager = Pager(_SELECT, "position" if finished else "+position", _place)
    filters = {_UNFINISHED: None if finished else True, "task_id = ?": task_id, "home = ?": home}
    return [_row(values) for values in pager.page(db, filters, after, limit)]


def _place(db: Database, row_id: str) -> int | None:
    place: int | None
    place, newest = db.execute(
        "SELECT (SELECT position FROM finalize_journal WHERE id = ?), max(position)"
        " FROM finalize_journal",
        [row_id],
    ).fetchone()
    if place is None and (newest or 0) <= FINISHED_ROWS_KEPT:
        require_row(db, row_id)  # Nothing has been pruned, so there never was such a row.
    return place


def count_quarantined(db: Database) -> int:
    query = f"SELECT count(*) FROM finalize_journal WHERE {_UNFINISHED} AND state != 'open'"
    count: int = db.execute(query).fetchone()[0]
    return count


def finalize_figures(db: Database) -> dict[str, int]:
    counted = db.execute("SELECT state, count(*) FROM finalize_journal GROUP BY state")
    return dict.fromkeys(get_args(EntryState), 0) | dict(counted.fetchall())


class OpenRow(Struct, frozen=True):
    row: JournalRow
    task: bytes
    files: Sequence[FileRow] = ()
    batch: bytes | None = None

    def locks(self) -> Locks:
        return [lock_keys.task(self.row.task_id)]

    def apply(self, db: Database) -> None:
        position = db.insert(
            """
            INSERT INTO finalize_journal (
                id, task_id, state, phase, source, target, plan, problem, recovered,
                created_at, updated_at, task, home
            ) VALUES (
                :id, :task_id, :state, :phase, :source, :target, :plan, :problem, :recovered,
                :created_at, :updated_at, :task, :home
            )
            """,
            {**_values(self.row), "task": self.task.decode(), "home": db.node},
            "position",
        )
        db.execute(
            f"DELETE FROM finalize_journal WHERE position <= ? - ? AND NOT {_UNFINISHED}",
            [position, FINISHED_ROWS_KEPT],
        )
        if self.batch:
            db.execute(
                "INSERT INTO finalize_batches (entry_id, batch) VALUES (?, ?)",
                [self.row.id, self.batch.decode()],
            )
        if self.files:
            db.executemany(
                """INSERT INTO finalize_files (entry_id, number, source, target, details)
                   VALUES (?, ?, ?, ?, ?)""",
                (_file_values(self.row.id, each) for each in self.files),
            )


class UpdateRow(Struct, frozen=True):
    """Applies only to the row as its writer last saw it, so no step is recorded twice."""

    before: JournalRow
    after: JournalRow

    def locks(self) -> Locks:
        return [lock_keys.task(self.before.task_id)]

    def apply(self, db: Database) -> None:
        changed = db.execute(
            """
            UPDATE finalize_journal
            SET state = :state, phase = :phase, target = :target, plan = :plan, problem = :problem,
                recovered = :recovered, updated_at = :updated_at,
                task = CASE WHEN :finished THEN NULL ELSE task END
            WHERE id = :id AND state = :old_state AND phase = :old_phase
            """,
            {
                **_values(self.after),
                "finished": self.after.finished,
                "old_state": self.before.state,
                "old_phase": self.before.phase,
            },
        ).rowcount
        if not changed:
            message = f"Journal entry {self.before.id} has moved on. Try again."
            raise HookError(
                HostCode.TASK_CONFLICT, message, task_id=self.before.task_id, retryable=True
            )


class MoveTask(Struct, frozen=True):
    """Commits a rename, which changes nothing of the task but its paths."""

    task_id: str
    file_path: str
    files: list[str]
    change: UpdateRow

    def locks(self) -> Locks:
        return [lock_keys.task(self.task_id)]

    def apply(self, db: Database) -> None:
        task, now = require_task(db, self.task_id), self.change.after.updated_at
        SaveTask(replace(task, file_path=self.file_path, files=self.files, updated_at=now)).apply(
            db
        )
        self.change.apply(db)


class UndoTask(Struct, frozen=True):
    """Commits an undo, the one way in which a task stops being completed."""

    task: Task
    change: UpdateRow

    def locks(self) -> Locks:
        return [lock_keys.task(self.task.id)]

    def apply(self, db: Database) -> None:
        SaveTask(self.task).apply(db)
        self.change.apply(db)


def _values(row: JournalRow) -> dict[str, Any]:
    return {
        **{name: getattr(row, name) for name in row.__struct_fields__},
        "source": os.fsencode(row.source),
        "target": os.fsencode(row.target),
        "plan": row.plan.decode(errors="replace"),
    }


def _file_values(row_id: str, file: FileRow) -> list[Any]:
    target = file.target and os.fsencode(file.target)
    return [row_id, file.number, os.fsencode(file.source), target, file.details.decode()]


@stored_rows()
def _row(values: Sequence[Any]) -> JournalRow:
    row_id, task_id, state, phase, source, target, plan, problem, recovered, *times = values
    paths = os.fsdecode(source), os.fsdecode(target)
    return JournalRow(row_id, task_id, state, phase, *paths, plan, problem, bool(recovered), *times)
