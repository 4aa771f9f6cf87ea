"""Tasks, the metadata that plugins keep on them, and the steps of their timelines."""

import os
import sys
from collections.abc import Collection, Sequence
from typing import Any, Final

import msgspec
from msgspec import Struct

from hookrun.journal.store import lock_keys
from hookrun.journal.store.pages import NO_LIMIT, Pager
from hookrun.journal.store.task_paths import positions_at
from hookrun.journal.writer.failures import damaged_database, stored_rows
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol.codes import HostCode, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import Status, Task
from hookrun.protocol.text import well_formed_json
from hookrun.protocol.timeline import Step

# A task that is finalized again and again must not grow without end. Its first row always stays.
ATTEMPTS_KEPT: Final = 50

_PLAIN: Final = (
    *("id", "status", "type", "kind", "category", "info_hash", "source_url", "proxy"),
    *("connections", "created_by", "mode", "total_bytes", "file_count"),
    *("created_at", "updated_at", "finished_at"),
)
_PATHS: Final = ("save_dir", "filename", "file_path")
_JSON: Final = ("uris", "headers", "warnings", "error")
_COLUMNS: Final = (*_PLAIN, *_PATHS, *_JSON, "files")

# One statement, so that a task and its metadata come from the same commit.
# Without the index. Only so many, since asking for an unknown id must stay cheap.
_AMONG_THE_LATEST = """SELECT 1 FROM tasks
                       WHERE id || '' = ? AND position > (SELECT max(position) FROM tasks) - 5000"""
_SELECT: Final = f"""
    SELECT {", ".join(_COLUMNS)}, (
        SELECT json_group_object(plugin_id, entries) FROM task_metadata WHERE task_id = tasks.id
    ) FROM tasks
"""
# The pluses leave the first condition to the index of times, and the second to the list's order.
_SINCE: Final = """position >= (SELECT min(+position) FROM tasks WHERE created_at >= ?)
                   AND +created_at >= ?"""
_BEING_FINALIZED: Final = (
    "tasks.status = 'finalizing' AND tasks.home IN (SELECT id FROM live_nodes)"
)
_UPSERT: Final = f"""
    INSERT INTO tasks ({", ".join(_COLUMNS)}, home) VALUES ({"?, " * len(_COLUMNS)}?)
    ON CONFLICT (id) DO UPDATE SET {", ".join(f"{c} = excluded.{c}" for c in _COLUMNS[1:])},
        home = excluded.home
    WHERE NOT ({_BEING_FINALIZED} AND tasks.home != excluded.home)
"""


def get_task(db: Database, task_id: str) -> Task | None:
    row = db.execute(f"{_SELECT} WHERE id = ?", [task_id]).fetchone()
    return _task(row) if row else None


def require_task(db: Database, task_id: str) -> Task:
    if task := get_task(db, task_id):
        return task
    if db.execute(_AMONG_THE_LATEST, [task_id]).fetchone():
        raise damaged_database("the index of tasks has lost one")
    raise unknown_task(task_id)


def unknown_task(task_id: str, advice: str = "`hookctl tasks list` shows the ids.") -> HookError:
    message = f"There is no task {task_id!r}. {advice}"
    return HookError(HostCode.UNKNOWN_TASK, message, task_id=task_id)


def list_tasks(
    db: Database,
    *,
    status: Status | None = None,
    since: int | None = None,
    id_prefix: str | None = None,
    spellings: Collection[str] = (),
    after: str | None = None,
    before: str | None = None,
    limit: int = -1,
    newest: bool = False,
) -> list[Task]:
    """`spellings` are those of one path."""
    at_path, paths = positions_at(spellings)
    filters = {
        "status = ?": status,
        _SINCE: None if since is None else [since, since],
        "position IN (SELECT position FROM tasks WHERE id >= ? AND id <= ?)": id_prefix
        and [id_prefix, id_prefix + chr(sys.maxunicode)],
        f"position IN ({at_path})": paths or None,
    }
    pager = Pager(_SELECT, "position", _place)
    rows = pager.page(db, filters, after, limit, before=before, last=newest)
    return [_task(row) for row in rows]


def _place(db: Database, task_id: str) -> int | None:
    found: tuple[int | None, bool] = db.execute(
        """SELECT coalesce((SELECT position FROM tasks WHERE id = :id),
                           (SELECT max(position) FROM removed_tasks WHERE id = :id)),
                  (SELECT min(seq) FROM removed_tasks) > 1""",
        {"id": task_id},
    ).fetchone()
    place, forgetting = found
    if place is None and not forgetting:
        raise unknown_task(task_id, "`after` takes the id of the last task of a page.")
    return place


def ids_with_status(db: Database, status: Status) -> list[str]:
    """Of the tasks that this home saved last."""
    rows = db.execute(
        "SELECT id FROM tasks WHERE status = ? AND home = ? ORDER BY position", [status, db.node]
    )
    return [task_id for (task_id,) in rows.fetchall()]


def count_tasks(db: Database) -> dict[Status, int]:
    return dict(db.execute("SELECT status, count(*) FROM tasks GROUP BY status").fetchall())


class SaveTask(Struct, frozen=True):
    """Insert the task or overwrite it, metadata included."""

    task: Task

    def locks(self) -> Locks:
        return [lock_keys.task(self.task.id)]

    def apply(self, db: Database) -> None:
        task = self.task
        if not db.execute(_UPSERT, [*_row(task), db.node]).rowcount:
            raise _anothers(task.id)
        db.execute("DELETE FROM task_metadata WHERE task_id = ?", [task.id])
        for plugin_id, entries in task.metadata.items():
            if entries:
                db.execute(
                    "INSERT INTO task_metadata (task_id, plugin_id, entries) VALUES (?, ?, ?)",
                    [task.id, plugin_id, msgspec.json.encode(entries).decode()],
                )


class SaveUnlessCompleted(Struct, frozen=True):
    """For a sender that may not have heard of the task's completion."""

    task: Task

    def apply(self, db: Database) -> None:
        completed = "SELECT 1 FROM tasks WHERE id = ? AND status = 'completed'"
        if not db.execute(completed, [self.task.id]).fetchone():
            SaveTask(self.task).apply(db)


class RemoveTask(Struct, frozen=True):
    """Forget a task. Its occurrences and deliveries do not depend on it, and stay."""

    task_id: str

    def locks(self) -> Locks:
        return [lock_keys.task(self.task_id)]

    def apply(self, db: Database) -> bool:
        elsewhere = f"SELECT 1 FROM tasks WHERE id = ? AND home != ? AND {_BEING_FINALIZED}"
        if db.execute(elsewhere, [self.task_id, db.node]).fetchone():
            raise _anothers(self.task_id)
        return db.execute("DELETE FROM tasks WHERE id = ?", [self.task_id]).rowcount > 0


def _anothers(task_id: str) -> HookError:
    message = "Another node is finalizing the task. Try again once it has finished."
    return HookError(HostCode.TASK_CONFLICT, message, task_id=task_id, retryable=True)


class ErasePluginMetadata(Struct, frozen=True):
    plugin_id: str

    def apply(self, db: Database) -> None:
        db.execute("DELETE FROM task_metadata WHERE plugin_id = ?", [self.plugin_id])


class SaveSteps(Struct, frozen=True):
    """Goes with a write of the task. Saving an attempt again replaces its steps."""

    task_id: str
    attempt: str
    steps: Sequence[Step]

    def apply(self, db: Database) -> None:
        if not self.steps:
            return
        db.execute(
            """INSERT INTO task_steps (task_id, attempt, steps) VALUES (?, ?, ?)
               ON CONFLICT (task_id, attempt) DO UPDATE SET steps = excluded.steps""",
            [self.task_id, self.attempt, msgspec.json.encode([s.to_dict() for s in self.steps])],
        )
        db.execute(
            """DELETE FROM task_steps WHERE task_id = :task AND position IN (
                   SELECT position FROM task_steps WHERE task_id = :task
                   ORDER BY position DESC LIMIT :all OFFSET :kept
               ) AND position > (SELECT min(position) FROM task_steps WHERE task_id = :task)""",
            {"task": self.task_id, "all": NO_LIMIT, "kept": ATTEMPTS_KEPT},
        )


@stored_rows()
def list_steps(db: Database, task_id: str) -> list[Step]:
    rows = db.execute("SELECT steps FROM task_steps WHERE task_id = ? ORDER BY position", [task_id])
    return [step for (steps,) in rows for step in msgspec.json.decode(steps, type=list[Step])]


def _row(task: Task) -> list[object]:
    paths = (getattr(task, name) for name in _PATHS)
    documents = (getattr(task, name) for name in _JSON)
    return [
        *(getattr(task, name) for name in _PLAIN),
        *(None if path is None else os.fsencode(path) for path in paths),
        *(None if value is None else _json(value) for value in documents),
        b"".join(os.fsencode(path) + b"\0" for path in task.files),
    ]


def _json(value: object) -> str:
    # A warning or an error may quote a file name that is not UTF-8.
    return msgspec.json.encode(well_formed_json(msgspec.to_builtins(value))).decode()


def _task(row: Sequence[Any]) -> Task:
    fields = dict(zip((*_COLUMNS, "metadata"), row, strict=True))
    try:
        for name in _PATHS:
            fields[name] = None if fields[name] is None else os.fsdecode(fields[name])
        for name in _JSON:
            fields[name] = fields[name] and msgspec.json.decode(fields[name])
        fields["files"] = os.fsdecode(fields["files"]).split("\0")[:-1]
        fields["metadata"] = {
            plugin_id: msgspec.json.decode(entries)
            for plugin_id, entries in msgspec.json.decode(fields["metadata"]).items()
        }
        return msgspec.convert(fields, Task)
    except (ValueError, TypeError) as error:
        raise HookError(
            StorageCode.CORRUPT,
            f"The stored task {fields['id']!r} is damaged ({error}). Remove the task.",
            task_id=fields["id"],
        ) from error
