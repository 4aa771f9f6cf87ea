"""Occurrences: the durable record that a task ended, a command was queued or an event emitted."""

import os
import re
from typing import Any, Final

import msgspec
from msgspec import Struct

from hookrun.journal.store.clock_history import Period
from hookrun.journal.store.pages import Pager
from hookrun.journal.writer.failures import stored_rows
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import HostCode
from hookrun.protocol.deliveries import Occurrence
from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import TaskError

_ID: Final = re.compile(r"([0-9]{10,18})-[0-9a-f]{16}")


def position_of(id: str) -> int:
    """Where the id of an occurrence, or of one of its deliveries, lies in commit order."""
    if found := _ID.fullmatch(id):
        return int(found[1])
    raise HookError(
        HostCode.INVALID_ARGUMENT, f"`after` takes the id of a listed row, and {id!r} is not one."
    )


def insert_occurrence(db: Database, **columns: Any) -> tuple[int, str]:
    nonce = os.urandom(8).hex()
    if "task_id" in columns:
        columns["home"] = db.node
    seq = db.insert(
        f"INSERT INTO occurrences (nonce, {', '.join(columns)}) VALUES (?{', ?' * len(columns)})",
        [nonce, *columns.values()],
        "seq",
    )
    return seq, f"{seq:010}-{nonce}"


def forget_unheard(db: Database, seq: int, *, keep_key: bool) -> None:
    """Of an event that has no subscriber, only a key of the application's is worth keeping."""
    db.execute("DELETE FROM occurrences WHERE seq = ? AND NOT ?", [seq, keep_key])
    db.execute("UPDATE occurrences SET body = NULL WHERE seq = ?", [seq])


@stored_rows()
def list_occurrences(
    db: Database, *, task_id: str | None = None, after: str | None = None, limit: int = -1
) -> list[Occurrence]:
    select = "SELECT id, task_id, kind, file_path, error, occurred_at FROM occurrences"
    filters = {"task_id || '' IS NOT NULL": True, "task_id = ?": task_id}
    rows = Pager(select, "seq", lambda _, id: position_of(id)).page(db, filters, after, limit)
    return [
        Occurrence(
            id=id,
            task_id=task,
            status=kind,
            file_path=None if path is None else os.fsdecode(path),
            error=msgspec.json.decode(error, type=TaskError) if error else None,
            occurred_at=occurred_at,
        )
        for id, task, kind, path, error, occurred_at in rows
    ]


ENDINGS: Final = "task_id IS NOT NULL"
# These outlive their receipts, so that a late repeat of the key is still known.
KEYED_EVENTS: Final = "event IS NOT NULL AND key IS NOT NULL"


class PruneOccurrences(Struct, frozen=True):
    """An occurrence stays for as long as a delivery or a receipt refers to it."""

    which: str
    period: Period
    limit: int

    def apply(self, db: Database) -> int:
        return db.execute(
            f"""DELETE FROM occurrences WHERE seq IN (
                    SELECT seq FROM occurrences AS old
                    WHERE {self.which} AND occurred_at BETWEEN ? AND ?
                    AND NOT EXISTS (SELECT 1 FROM deliveries WHERE occurrence = old.seq)
                    LIMIT ?)""",
            [*self.period, self.limit],
        ).rowcount


def oldest_occurrence(which: str, db: Database, since_ms: int) -> int | None:
    oldest: int | None = db.execute(
        f"SELECT min(occurred_at) FROM occurrences WHERE {which} AND occurred_at >= ?", [since_ms]
    ).fetchone()[0]
    return oldest
