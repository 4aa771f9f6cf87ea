"""Reading deliveries. Nothing here needs the home's owner."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, Final

from msgspec import Struct

from hookrun.journal.store.occurrences import position_of
from hookrun.journal.store.pages import Filters, Pager
from hookrun.journal.writer.failures import stored_rows
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import CODES, Fault, PostCode, Reason
from hookrun.protocol.deliveries import (
    Delivery,
    DeliveryHook,
    DeliveryStatus,
    DeliverySummary,
    PluginDeliveries,
)
from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import Notice

_COLUMNS: Final = {
    "id": "d.id",
    "plugin_version": "version",
    "occurrence_id": "iif(task_id IS NULL, NULL, o.id)",
    "created_at": "occurred_at",
    **{
        name: name
        for name in (
            *("plugin_id", "hook", "status", "attempts", "task_id", "command_id", "key", "reason"),
            *("next_attempt_at", "finished_at", "replayed_as", "error_code", "error_message"),
        )
    },
}
_FIELDS: Final = ", ".join(_COLUMNS.values())
JOINED: Final = "deliveries AS d JOIN occurrences AS o ON o.seq = d.occurrence"


class DeliveryFilter(Struct, frozen=True, kw_only=True):
    """The times bound when the task ended or the command was queued: `since` <= t < `until`."""

    plugin_id: str | None = None
    task_id: str | None = None
    status: DeliveryStatus | None = None
    hook: DeliveryHook | None = None
    reason: Reason | None = None
    since: int | None = None
    until: int | None = None

    def filters(self) -> Filters:
        tests = {"since": "occurred_at >= ?", "until": "occurred_at < ?"}
        fields = self.__struct_fields__
        return {tests.get(name, f"{name} = ?"): getattr(self, name) for name in fields}


def list_deliveries(
    db: Database, wanted: DeliveryFilter | None = None, *, after: str | None = None, limit: int = -1
) -> list[Delivery]:
    pager = Pager(f"SELECT {_FIELDS} FROM {JOINED}", "d.id", _place)
    rows = pager.page(db, wanted.filters() if wanted else {}, after, limit)
    return [_delivery(row) for row in rows]


def _place(_: Database, id: str) -> str:
    position_of(id)  # Refuses what is no id.
    return id


def require_delivery(db: Database, id: str) -> Delivery:
    if row := db.execute(f"SELECT {_FIELDS} FROM {JOINED} WHERE d.id = ?", [id]).fetchone():
        return _delivery(row)
    message = f"There is no delivery {id!r}. `hookctl deliveries list` shows the ids."
    raise HookError(PostCode.UNKNOWN_DELIVERY, message)


@stored_rows()
def latest_outcome(db: Database) -> int:
    return int(db.execute("SELECT latest FROM delivery_outcomes").fetchone()[0])


def outcomes_after(db: Database, after: int, about: int) -> tuple[int, list[Delivery]]:
    """The next deliveries to have had an outcome, in commit order, and the number to go on from.

    Rows that share a number are never split between pages, so there may be more than `about`.
    """
    rows = db.execute(
        f"""SELECT outcome, {_FIELDS} FROM {JOINED} WHERE outcome IN (
                SELECT outcome FROM deliveries WHERE outcome > ? ORDER BY outcome LIMIT ?)
            ORDER BY outcome, d.seq""",
        [after, about],
    ).fetchall()
    return rows[-1][0] if rows else after, [_delivery(row[1:]) for row in rows]


@stored_rows()
def _delivery(row: Sequence[Any]) -> Delivery:
    fields = dict(zip(_COLUMNS, row, strict=True))
    code, message = fields.pop("error_code"), fields.pop("error_message")
    reason = fields["reason"] = fields["reason"] and Reason(fields["reason"])
    category = None
    if reason:
        worn_out = reason in (Reason.ATTEMPTS_EXHAUSTED, Reason.EXPIRED)
        category = PostCode.DEAD_LETTER if worn_out else PostCode.PERMANENT
    elif code and fields["finished_at"] is None:
        category = PostCode.RETRYABLE
    blamed = None if code in CODES and CODES[code].fault is Fault.HOST else fields["plugin_id"]
    error = Notice(code=code, message=message, plugin_id=blamed) if code else None
    return Delivery(category=category, last_error=error, **fields)


@stored_rows()
def backlog(db: Database) -> tuple[int, int | None]:
    """How many deliveries are unfinished, and when the next may be attempted."""
    count, due = db.execute(
        """SELECT total(row_count), min(max(
               (SELECT min(next_attempt_at) FROM deliveries
                WHERE plugin_id = ledger.plugin_id AND status = 'pending'),
               coalesce((SELECT paused_until FROM delivery_breakers
                         WHERE plugin_id = ledger.plugin_id), 0)))
           FROM delivery_ledger AS ledger WHERE active"""
    ).fetchone()
    return int(count), due


# One statement, so that a receipt being pruned is counted once.
_COUNTS: Final = {
    "deliveries": {
        "pending": "status = 'pending'",
        "delivering": "status = 'delivering'",
        "retrying": "status = 'pending' AND attempts > 0",
        "dead_letters": "status = 'dead_letter' AND replayed_as IS NULL",
        "delivered": "status = 'delivered'",
        "dead_lettered": "status = 'dead_letter'",
        "attempts": "attempts",
        "active_bytes": "active * bytes",
    },
    "delivery_totals": {name: name for name in ("delivered", "dead_lettered", "attempts")},
    "delivery_tombstones": {"rejected": "count"},
}
_NAMES: Final = (*_COUNTS["deliveries"], "rejected")
_TALLY: Final = " UNION ALL ".join(
    f"SELECT plugin_id, {', '.join(f'sum({sums.get(name, 0)})' for name in _NAMES)} "
    f"FROM {table} GROUP BY plugin_id"
    for table, sums in _COUNTS.items()
)


@stored_rows()
def summarize(db: Database) -> DeliverySummary:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    overall: Counter[str] = Counter()
    for plugin_id, *sums in db.execute(_TALLY).fetchall():
        for tally in (counts[plugin_id], overall):
            tally.update(dict(zip(_NAMES, sums, strict=True)))
    paused = dict(db.execute("SELECT plugin_id, paused_until FROM delivery_breakers").fetchall())
    plugins = [
        PluginDeliveries(plugin_id=plugin_id, paused_until=paused.get(plugin_id), **tally)
        for plugin_id, tally in sorted(counts.items())
    ]
    (oldest,) = db.execute(
        "SELECT min(admitted_at) FROM deliveries WHERE finished_at IS NULL"
    ).fetchone()
    return DeliverySummary(
        oldest_pending_at=oldest,
        next_attempt_at=backlog(db)[1],
        plugins=[plugin for plugin in plugins if plugin.plugin_id],
        warnings=[warning for plugin in plugins for warning in _warnings(plugin)],
        **overall,
    )


def _warnings(plugin: PluginDeliveries) -> list[Notice]:
    option = f"--plugin {plugin.plugin_id}"
    concerns = (
        (
            plugin.rejected,
            PostCode.ADMISSION_REJECTED,
            f"REJECTED: {plugin.rejected} post-hook call(s) found the queue full and will never "
            "be made. `hookctl deliveries rejections` says when.",
        ),
        (
            plugin.paused_until and plugin.pending,
            PostCode.RETRYABLE,
            f"Paused after repeated failures, with {plugin.pending} waiting. "
            f"`hookctl deliveries list {option}` shows the errors.",
        ),
        (
            plugin.dead_letters,
            PostCode.DEAD_LETTER,
            f"{plugin.dead_letters} dead letter(s). Mend the cause, then run "
            f"`hookctl deliveries replay {option}`.",
        ),
    )
    return [
        Notice(code=code, message=message, plugin_id=plugin.plugin_id or None)
        for applies, code, message in concerns
        if applies
    ]
