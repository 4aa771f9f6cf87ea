"""The `reports` table. A report names files, so only the home that imported it sees it."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Final, Literal, NamedTuple

import msgspec
from msgspec import Struct

from hookrun.journal import inbox
from hookrun.journal.store import lock_keys
from hookrun.journal.store.pages import Pager
from hookrun.journal.writer.failures import stored_rows
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol.codes import IngestCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.inbox import InboxReport, ReportState
from hookrun.protocol.tasks import Notice

Event = Literal["complete", "seeding", "error"]

# Reports that are settled and older than the newest this many are forgotten. Failed ones stay.
KEPT: Final = 10_000
# Seconds between two attempts at a report, at most.
LONGEST_WAIT: Final = 12 * 3600

_SELECT: Final = """
    SELECT id, state, body, shared_inbox, task_id, reason, attempts, received_at, due_at
    FROM reports"""


class NewReport(NamedTuple):
    digest: bytes
    shared_inbox: bytes | None
    body: bytes


class ImportReports(Struct, frozen=True):
    arrivals: Sequence[NewReport]
    now_ms: int

    def locks(self) -> Locks:
        return [lock_keys.REPORTS]

    def apply(self, db: Database) -> None:
        for arrival in self.arrivals:
            db.execute(
                """INSERT INTO reports (digest, shared_inbox, body, received_at, due_at, home)
                   VALUES (?, ?, ?, ?, 0, ?) ON CONFLICT DO NOTHING""",
                [*arrival, self.now_ms, db.node],
            )
        db.execute(
            """DELETE FROM reports WHERE state IN ('done', 'duplicate', 'ignored')
               AND id <= (SELECT max(id) FROM reports) - ?""",
            [KEPT],
        )


class _Claimed(NamedTuple):
    id: int
    task_id: str | None
    event: Event
    key: str | None
    path: bytes | None
    # None once its download has been moved away.
    stamp: str | None
    body: bytes


class ClaimReport(Struct, frozen=True, kw_only=True):
    """Give a report a task id and return it, or return None for a repeat of an earlier report.

    Without a key the task is named after the report.
    """

    id: int
    downloader: str
    event: Event
    # The downloader's id, which other downloads may have too.
    key: str | None
    info_hash: str | None
    url: str | None
    path: str | None
    # Files, bytes and the newest time, joined by colons. None if nothing is at the path.
    stamp: str | None

    def locks(self) -> Locks:
        return [lock_keys.REPORTS]

    def apply(self, db: Database) -> str | None:
        key = self.key and f"{self.downloader}-{self.key}"
        path = None if self.path is None else os.fsencode(self.path)
        # Only the latest of each: whatever came between makes this a new download.
        rows = db.execute(
            """SELECT id, task_id, event, key, path, stamp, body FROM reports WHERE id IN (
                   (SELECT max(id) FROM reports WHERE id != :id AND key = :key AND home = :home),
                   (SELECT max(id) FROM reports WHERE id != :id AND path = :path
                    AND event != 'error' AND home = :home))
               ORDER BY id DESC""",
            {"id": self.id, "key": key, "path": path, "home": db.node},
        ).fetchall()
        for earlier in map(_Claimed._make, rows):
            if self._repeats(earlier, key, path):
                message = f"It repeats report {earlier.id}."
                reason = Notice(code=IngestCode.DUPLICATE, message=message)
                SettleReport(self.id, "duplicate", reason).apply(db)
                db.execute(
                    "UPDATE reports SET task_id = ? WHERE id = ?", [earlier.task_id, self.id]
                )
                return None
        if self.stamp is None:
            advice = f"{self.path} does not exist. If the downloader runs in a container, set"
            raise HookError(IngestCode.MISSING, f"{advice} ingest.{self.downloader}.path_map.")
        task_id = key or f"{self.downloader}-{self.id}"
        while _is_taken(db, task_id):
            task_id += f"-{self.id}"
        db.execute(
            "UPDATE reports SET task_id = ?, event = ?, key = ?, path = ?, stamp = ? WHERE id = ?",
            [task_id, self.event, key, path, self.stamp, self.id],
        )
        return task_id

    def _repeats(self, earlier: _Claimed, key: str | None, path: bytes | None) -> bool:
        said = inbox.decode(earlier.body)
        same_key, same_path = key is not None and key == earlier.key, path == earlier.path
        if self.url and said.get("url", self.url) != self.url:
            return False
        if "error" in (self.event, earlier.event):
            # The next try at a path may succeed, or fail under another id.
            return self.event == earlier.event and same_key and same_path
        if same_path and (self.stamp == earlier.stamp or (same_key and self.stamp is None)):
            return True
        if (earlier.event, self.event) == ("seeding", "complete"):
            # By now aria2 may have removed files, or the sign by which the folder was found.
            nested = path and earlier.path and _is_nested(path, earlier.path)
            return bool(same_key and nested) and _newest(self.stamp) <= _newest(earlier.stamp)
        # A torrent that its downloader has moved.
        same_hash = self.info_hash == said.get("hash", "").lower()
        return same_hash and self.stamp is not None and self.stamp == earlier.stamp


def _is_nested(one: bytes, other: bytes) -> bool:
    return os.path.commonpath([one, other]) in (one, other)


def _newest(stamp: str | None) -> int:
    return int(stamp.rpartition(":")[2]) if stamp else 0


class SettleReport(Struct, frozen=True):
    id: int
    state: ReportState
    reason: Notice | None = None
    due_at: int | None = None
    # Whatever appears at its path from now on is a new download, however much it looks alike.
    moved: bool = False
    attempted: bool = True

    def locks(self) -> Locks:
        return [lock_keys.REPORTS]

    def apply(self, db: Database) -> None:
        reason = self.reason and msgspec.json.encode(self.reason).decode()
        db.execute(
            """UPDATE reports SET state = ?, reason = ?, due_at = ?,
               attempts = attempts + ?, stamp = iif(?, NULL, stamp) WHERE id = ?""",
            [self.state, reason, self.due_at, int(self.attempted), self.moved, self.id],
        )
        if self.state != "done":
            # A report that left no task behind must not make its repeats look like duplicates.
            db.execute(
                """UPDATE reports SET task_id = NULL, key = NULL, path = NULL, stamp = NULL
                   WHERE id = ? AND NOT EXISTS (SELECT 1 FROM tasks WHERE id = task_id)""",
                [self.id],
            )


class RetryReports(Struct, frozen=True):
    """Make one report due now, or with no id all that failed or wait. Returns their ids."""

    id: int | None

    def locks(self) -> Locks:
        return [lock_keys.REPORTS]

    def apply(self, db: Database) -> list[int]:
        return _acted_on(
            db,
            "UPDATE reports SET state = 'waiting', due_at = 0, attempts = 0",
            "state IN ('failed', 'waiting')",
            self.id,
        )


class DismissReports(Struct, frozen=True):
    """Stop counting one failed report, or with no id all of them. Returns their ids."""

    id: int | None

    def locks(self) -> Locks:
        return [lock_keys.REPORTS]

    def apply(self, db: Database) -> list[int]:
        return _acted_on(db, "UPDATE reports SET state = 'ignored'", "state = 'failed'", self.id)


def report_digest(folder: str, name: str, body: bytes) -> bytes:
    return hashlib.sha256(os.fsencode(f"{folder}/{name}\0") + body).digest()


def is_imported(db: Database, digest: bytes) -> bool:
    return bool(db.execute("SELECT 1 FROM reports WHERE digest = ?", [digest]).fetchone())


def is_reported(db: Database, task_id: str) -> bool:
    """Whether the task's paths came from a report, and so were resolved once and for all."""
    return bool(db.execute("SELECT 1 FROM reports WHERE task_id = ?", [task_id]).fetchone())


def due_reports(db: Database, now_ms: int, limit: int) -> list[InboxReport]:
    """Also those whose wait is too long to be true: the clock has been set back since."""
    rows = db.execute(
        f"""{_SELECT} WHERE state = 'waiting' AND home = ? AND due_at NOT BETWEEN ? AND ?
            ORDER BY id LIMIT ?""",
        [db.node, now_ms + 1, now_ms + LONGEST_WAIT * 1000, limit],
    )
    return [_report(*row) for row in rows]


def next_due(db: Database, now_ms: int) -> int | None:
    due: int | None = db.execute(
        "SELECT min(due_at) FROM reports WHERE state = 'waiting' AND home = ? AND due_at > ?",
        [db.node, now_ms],
    ).fetchone()[0]
    return due


def count_reports(db: Database, state: ReportState) -> int:
    query = "SELECT count(*) FROM reports WHERE state = ? AND home = ?"
    count: int = db.execute(query, [state, db.node]).fetchone()[0]
    return count


def count_delayed_reports(db: Database) -> int:
    """Those that wait because something went wrong."""
    count: int = db.execute(
        "SELECT count(*) FROM reports WHERE state = 'waiting' AND due_at > 0 AND home = ?",
        [db.node],
    ).fetchone()[0]
    return count


def list_reports(
    db: Database,
    *,
    state: ReportState | None,
    after: int | None,
    limit: int,
    since: int | None = None,
    before: int | None = None,
    newest: bool = False,
) -> list[InboxReport]:
    filters = {"state = ?": state, "received_at >= ?": since, "home = ?": db.node}
    rows = Pager(_SELECT, "id").page(db, filters, after, limit, before=before, last=newest)
    return [_report(*row) for row in rows]


def _acted_on(db: Database, update: str, eligible: str, report_id: int | None) -> list[int]:
    chosen = f"WHERE {eligible} AND id = coalesce(?, id) AND home = ?"
    values = [report_id, db.node]
    ids = [id for (id,) in db.execute(f"SELECT id FROM reports {chosen} ORDER BY id", values)]
    if report_id is not None and not ids:
        advice = f"No failed report has the id {report_id}. `hookctl ingest list` shows the ids."
        raise HookError(IngestCode.UNKNOWN_REPORT, advice)
    db.execute(f"{update} {chosen}", values)
    return ids


def _is_taken(db: Database, task_id: str) -> bool:
    return bool(
        db.execute(
            "SELECT 1 FROM tasks WHERE id = :id UNION SELECT 1 FROM reports WHERE task_id = :id",
            {"id": task_id},
        ).fetchone()
    )


@stored_rows()
def _report(*row: Any) -> InboxReport:
    report_id, state, body, shared, task_id, reason, attempts, received_at, due_at = row
    fields = {}
    with suppress(ValueError):
        fields = inbox.decode(body)
    return InboxReport(
        id=report_id,
        state=state,
        fields=fields,
        shared_inbox=shared and os.fsdecode(shared),
        task_id=task_id,
        reason=reason and msgspec.json.decode(reason, type=Notice),
        attempts=attempts,
        received_at=received_at,
        next_attempt_at=due_at or None,
    )
