"""Reading deliveries. Nothing here needs the home's owner."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, Final

import msgspec
from msgspec import Struct

from hookrun.journal.store.delivery_quotas import UNFINISHED
from hookrun.journal.store.occurrences import position_of
from hookrun.journal.store.pages import Filters, Pager, conditions
from hookrun.journal.store.tenants import DEAD_LETTERS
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
from hookrun.protocol.keys import DEFAULT_TENANT, hookctl, id_of, key_range, plugin_key
from hookrun.protocol.tasks import Concern, Notice

_COLUMNS: Final = {
    "id": "d.id",
    "plugin_version": "version",
    "occurrence_id": "iif(command_id IS NULL, o.id, NULL)",
    "payload": "iif(pool = 'dead_events', body, NULL)",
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
# Up to so many rows are quicker gathered than come upon among all of a tenant's.
_FEW: Final = 5_000


class DeliveryFilter(Struct, frozen=True, kw_only=True):
    """The times bound when it occurred: `since` <= t < `until`."""

    tenant: str = DEFAULT_TENANT
    plugin_id: str | None = None
    task_id: str | None = None
    status: DeliveryStatus | None = None
    hook: DeliveryHook | None = None
    reason: Reason | None = None
    since: int | None = None
    until: int | None = None

    @property
    def key(self) -> str | None:
        return None if self.plugin_id is None else plugin_key(self.tenant, self.plugin_id)

    def filters(self) -> Filters:
        return {
            # A task has few deliveries, so its index is the one to use.
            "d.tenant || '' = ?" if self.task_id else "d.tenant = ?": self.tenant,
            "plugin_id = ?": self.key,
            **{
                f"{name} = ?": getattr(self, name)
                for name in ("task_id", "status", "hook", "reason")
            },
            "occurred_at >= ?": self.since,
            "occurred_at < ?": self.until,
        }


def list_deliveries(
    db: Database,
    wanted: DeliveryFilter | None = None,
    *,
    after: str | None = None,
    before: str | None = None,
    limit: int = -1,
    newest: bool = False,
) -> list[Delivery]:
    pager = Pager(f"SELECT {_FIELDS} FROM {JOINED}", "d.id", _place)
    wanted = wanted or DeliveryFilter()
    filters = {**wanted.filters(), **_shortcut(db, wanted)}
    rows = pager.page(db, filters, after, limit, before=before, last=newest)
    return [_delivery(row) for row in rows]


@stored_rows()
def _shortcut(db: Database, wanted: DeliveryFilter) -> Filters:
    """Finds rare matches by the queue's own indexes, since another would slow every write."""
    unfinished = wanted.status in ("pending", "delivering")
    # PostgreSQL has statistics, and does better by itself.
    if db.shared or wanted.task_id or not (unfinished or wanted.key):
        return {}
    ledger = {"tenant = ?": wanted.tenant, "plugin_id = ?": wanted.key}
    whose, values = conditions({**ledger, UNFINISHED: unfinished or None})
    [(rows,)] = db.execute(f"SELECT total(row_count) FROM delivery_ledger WHERE {whose}", values)
    if rows > _FEW:
        return {}
    states = ["status = 'pending'", "lease IS NOT NULL"]
    states += [] if unfinished else ["finished_at IS NOT NULL"]
    keys = f"SELECT plugin_id FROM delivery_ledger WHERE {whose}"
    ids = (f"SELECT id FROM deliveries WHERE plugin_id IN ({keys}) AND {it}" for it in states)
    return {f"d.id IN ({' UNION ALL '.join(ids)})": values * len(states)}


def _place(_: Database, id: str) -> str:
    position_of(id)  # Refuses what is no id.
    return id


def require_delivery(db: Database, tenant: str, id: str) -> Delivery:
    query = f"SELECT {_FIELDS} FROM {JOINED} WHERE d.tenant = ? AND d.id = ?"
    if row := db.execute(query, [tenant, id]).fetchone():
        return _delivery(row)
    message = f"There is no delivery {id!r}. {hookctl('deliveries list', tenant)} shows the ids."
    raise HookError(PostCode.UNKNOWN_DELIVERY, message)


@stored_rows()
def latest_outcome(db: Database, tenant: str) -> int:
    query = "SELECT max(outcome) FROM deliveries WHERE tenant = ? AND outcome IS NOT NULL"
    return int(db.execute(query, [tenant]).fetchone()[0] or 0)


def outcomes_after(db: Database, tenant: str, after: int, about: int) -> tuple[int, list[Delivery]]:
    """The next deliveries to have had an outcome, in commit order, and the number to go on from.

    Rows that share a number are never split between pages, so there may be more than `about`.
    """
    rows = db.execute(
        f"""SELECT outcome, {_FIELDS} FROM {JOINED} WHERE d.tenant = :tenant AND outcome IN (
                SELECT outcome FROM deliveries WHERE tenant = :tenant AND outcome > :after
                ORDER BY outcome LIMIT :about)
            ORDER BY outcome, d.seq""",
        {"tenant": tenant, "after": after, "about": about},
    ).fetchall()
    return rows[-1][0] if rows else after, [_delivery(row[1:]) for row in rows]


@stored_rows()
def _delivery(row: Sequence[Any]) -> Delivery:
    fields = dict(zip(_COLUMNS, row, strict=True))
    code, message = fields.pop("error_code"), fields.pop("error_message")
    reason = fields["reason"] = fields["reason"] and Reason(fields["reason"])
    fields["plugin_id"] = id_of(fields["plugin_id"])
    fields["payload"] = fields["payload"] and msgspec.json.decode(fields["payload"])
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
def backlog(db: Database, tenant: str | None) -> tuple[int, int | None]:
    """How many of a tenant's deliveries, or of all, are unfinished, and when the next is due."""
    whose, values = conditions({"tenant = ?": tenant})
    count, due = db.execute(
        f"""SELECT total(row_count), min(max(
                (SELECT min(next_attempt_at) FROM deliveries
                 WHERE plugin_id = ledger.plugin_id AND status = 'pending'),
                coalesce((SELECT paused_until FROM delivery_breakers
                          WHERE plugin_id = ledger.plugin_id), 0)))
            FROM delivery_ledger AS ledger WHERE {whose} AND {UNFINISHED} AND row_count > 0""",
        values,
    ).fetchone()
    return int(count), due


# One statement, so that a receipt being pruned is counted once.
_COUNTS: Final = {
    "deliveries": {
        "pending": "iif(status = 'pending', 1, 0)",
        "delivering": "iif(status = 'delivering', 1, 0)",
        "retrying": "iif(status = 'pending' AND attempts > 0, 1, 0)",
        "dead_letters": "iif(status = 'dead_letter' AND replayed_as IS NULL, 1, 0)",
        "delivered": "iif(status = 'delivered', 1, 0)",
        "dead_lettered": "iif(status = 'dead_letter', 1, 0)",
        "attempts": "attempts",
        "active_bytes": "iif(active, bytes + iif(emitted, kept_bytes, 0), 0)",
    },
    "delivery_totals": {name: name for name in ("delivered", "dead_lettered", "attempts")},
    "delivery_tombstones": {"rejected": "count"},
}
_NAMES: Final = (*_COUNTS["deliveries"], "rejected")
_OWN: Final = "plugin_id BETWEEN :tenant AND :last"
_TALLY: Final = " UNION ALL ".join(
    f"SELECT plugin_id, {', '.join(f'sum({sums.get(name, 0)})' for name in _NAMES)} "
    f"FROM {table} WHERE {'tenant = :tenant' if table == 'deliveries' else _OWN} GROUP BY plugin_id"
    for table, sums in _COUNTS.items()
)


@stored_rows()
def summarize(db: Database, tenant: str = DEFAULT_TENANT) -> DeliverySummary:
    own = {"tenant": tenant, "last": key_range(tenant)[1]}
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    overall: Counter[str] = Counter()
    for key, *sums in db.execute(_TALLY, own).fetchall():
        for tally in (counts[key], overall):
            tally.update(dict(zip(_NAMES, sums, strict=True)))
    paused = dict(
        db.execute(f"SELECT plugin_id, paused_until FROM delivery_breakers WHERE {_OWN}", own)
    )
    plugins = [
        PluginDeliveries(plugin_id=id_of(key), paused_until=paused.get(key), **tally)
        for key, tally in sorted(counts.items())
    ]
    (oldest,) = db.execute(
        "SELECT min(admitted_at) FROM deliveries WHERE tenant = ? AND finished_at IS NULL", [tenant]
    ).fetchone()
    return DeliverySummary(
        oldest_pending_at=oldest,
        next_attempt_at=backlog(db, tenant)[1],
        plugins=[plugin for plugin in plugins if plugin.plugin_id],
        warnings=[
            Notice(code=each.code, message=each.message, plugin_id=each.plugin_id)
            for plugin in plugins
            for each in _concerns(plugin, tenant)
        ],
        **overall,
    )


@stored_rows()
def delivery_concerns(db: Database, tenant: str) -> list[Concern]:
    """What `summarize` warns of, without reading every delivery."""
    rows = db.execute(
        f"""SELECT plugin_id, total(dead), total(waiting), total(rejected), max(paused) FROM (
                SELECT plugin_id, {DEAD_LETTERS} AS dead, total(iif({UNFINISHED}, row_count, 0))
                    AS waiting, 0 AS rejected, 0 AS paused
                FROM delivery_ledger AS ledger WHERE tenant = :tenant GROUP BY plugin_id
                UNION ALL SELECT plugin_id, 0, 0, count, 0 FROM delivery_tombstones WHERE {_OWN}
                UNION ALL SELECT plugin_id, 0, 0, 0, paused_until
                FROM delivery_breakers WHERE {_OWN}
            ) AS parts GROUP BY plugin_id ORDER BY plugin_id""",
        {"tenant": tenant, "last": key_range(tenant)[1]},
    )
    plugins = (
        PluginDeliveries(
            plugin_id=id_of(key),
            dead_letters=int(dead),
            pending=int(waiting),
            rejected=int(rejected),
            paused_until=paused,
        )
        for key, dead, waiting, rejected, paused in rows
    )
    return [concern for plugin in plugins for concern in _concerns(plugin, tenant)]


def _concerns(plugin: PluginDeliveries, tenant: str) -> list[Concern]:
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
            f"{hookctl(f'deliveries list {option}', tenant)} shows the errors.",
        ),
        (
            plugin.dead_letters,
            PostCode.DEAD_LETTER,
            f"{plugin.dead_letters} dead letter(s). Mend the cause, then run "
            f"{hookctl(f'deliveries replay {option}', tenant)}.",
        ),
    )
    return [
        Concern(code=code, message=message, plugin_id=plugin.plugin_id or None, count=count)
        for count, code, message in concerns
        if count
    ]
