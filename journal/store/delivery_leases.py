"""Claiming due deliveries, and settling them.

A lease covers a few rows of one plugin. Every later statement matches the lease, so an attempt
that outlives it, or that a policy change overtakes, settles nothing.
"""

import os
from collections.abc import Mapping
from typing import Final, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from hookrun.journal.store.clock_history import ClockHistory
from hookrun.journal.store.deliveries import COMPACTED, make_dead_letters, next_outcome
from hookrun.journal.store.delivery_breakers import record_failure, record_success
from hookrun.journal.store.delivery_policy import JITTER, DeliveryPolicy, ms
from hookrun.journal.store.delivery_quotas import trim_receipts
from hookrun.journal.writer.operation import Database
from hookrun.protocol import limits
from hookrun.protocol.codes import Reason
from hookrun.protocol.deliveries import DeliveryHook
from hookrun.protocol.text import clipped

# Also the most deliveries to one plugin that a crash can repeat.
LEASE_ROWS: Final = 8
# With the code and the row's charge, a receipt stays within 1 KiB.
_MESSAGE_BYTES: Final = 384
_RELEASE: Final = "UPDATE deliveries SET status = 'pending', lease = NULL, lease_expires_at = NULL"


class LeasedDelivery(Struct, frozen=True):
    """A claimed row, as stored: nothing in it has been validated."""

    seq: int
    id: str
    hook: DeliveryHook
    version: str
    digest: str
    required: str
    permissions: str
    attempts: int
    command_id: str | None
    payload: bytes
    # The plugin's metadata, as JSON, on the task that has the occurrence's task id now.
    metadata: str
    task_created_at: int | None


class DeliveryLease(Struct, frozen=True):
    token: str
    plugin_id: str
    deliveries: list[LeasedDelivery]


class Claimed(Struct, frozen=True):
    leases: list[DeliveryLease]
    # When to claim again, if nothing else happens before.
    next_due: int | None
    expired: int


class ClaimDue(Struct, frozen=True, kw_only=True):
    """Lease the due rows of up to `lanes` plugins, taking them in turn from behind `after`."""

    lanes: int
    after: str
    # Plugins whose lane is running, and plugins to leave alone until some time.
    busy: frozenset[str] = frozenset()
    resting: Mapping[str, int] = {}
    now_ms: int
    history: ClockHistory = ClockHistory()
    policy: DeliveryPolicy

    def apply(self, db: Database) -> Claimed:
        now, policy = self.now_ms, self.policy
        # A running lane renews its lease by a clock that cannot jump.
        db.execute(
            f"""{_RELEASE} WHERE lease IS NOT NULL AND lease_expires_at NOT BETWEEN ? AND ?
                AND plugin_id NOT IN (SELECT value FROM json_each(?))""",
            [now + 1, now + ms(policy.lease), msgspec.json.encode(self.busy).decode()],
        )
        too_old = {"oldest": self.history.shown(now, ms(policy.max_age))[0]}
        expired = make_dead_letters(
            db, "admitted_at < :oldest AND lease IS NULL", too_old, Reason.EXPIRED, now, policy
        )
        leases: list[DeliveryLease] = []
        later = [self._next_expiry(db)]
        room = policy.claim_batch
        # No plugin takes a whole batch.
        share = max(1, min(LEASE_ROWS, room // 2))
        queues = self._queues(db)
        waiting = any(max(due or 0, paused or 0) > now for _, due, paused, _ in queues)
        if waiting and self._end_overlong_waits(db):
            queues = self._queues(db)
        for plugin_id, first_due, paused_until, leased_until in queues:
            if plugin_id in self.busy:
                continue
            rested = self.resting.get(plugin_id, 0)
            due = leased_until or max(first_due or 0, paused_until or 0, rested)
            if due > now:
                later.append(due)
            elif len(leases) < self.lanes:
                if not room:
                    later.append(now)
                    break
                probing = paused_until is not None
                leases.append(self._lease(db, plugin_id, 1 if probing else min(share, room)))
                room -= len(leases[-1].deliveries)
        return Claimed(leases, min(filter(None, later), default=None), expired)

    def _queues(self, db: Database) -> list[tuple[str, int | None, int | None, int | None]]:
        """A few index probes for each plugin, however many rows it has waiting."""
        return db.execute(
            """SELECT * FROM (
                   SELECT plugin_id,
                       (SELECT min(next_attempt_at) FROM deliveries
                        WHERE plugin_id = ledger.plugin_id AND status = 'pending') AS due,
                       (SELECT paused_until FROM delivery_breakers
                        WHERE plugin_id = ledger.plugin_id),
                       (SELECT lease_expires_at FROM deliveries
                        WHERE plugin_id = ledger.plugin_id AND lease IS NOT NULL) AS leased
                   FROM delivery_ledger AS ledger WHERE active AND row_count > 0)
               WHERE due IS NOT NULL OR leased IS NOT NULL ORDER BY plugin_id <= ?, plugin_id""",
            [self.after],
        ).fetchall()

    def _end_overlong_waits(self, db: Database) -> int:
        """A wait that is longer than its maximum was stored by a clock that has been set back."""
        now, policy = self.now_ms, self.policy
        retries = db.execute(
            """UPDATE deliveries SET next_attempt_at = :now, admitted_at = min(admitted_at, :now)
               WHERE status = 'pending' AND plugin_id IN (SELECT plugin_id FROM delivery_ledger)
               AND next_attempt_at > :now AND (attempts = 0 OR next_attempt_at > :latest)""",
            {"now": now, "latest": now + ms(policy.max_delay * max(JITTER))},
        )
        pauses = db.execute(
            "UPDATE delivery_breakers SET paused_until = ? WHERE paused_until > ?",
            [now, now + ms(policy.breaker_pause)],
        )
        return retries.rowcount + pauses.rowcount

    def _next_expiry(self, db: Database) -> int | None:
        oldest = db.execute(
            """SELECT admitted_at FROM deliveries WHERE finished_at IS NULL AND lease IS NULL
               ORDER BY admitted_at LIMIT 1"""
        ).fetchone()
        if not oldest:
            return None
        left = ms(self.policy.max_age) - self.history.age(self.now_ms, oldest[0])
        return self.now_ms + max(0, left) + 1

    def _lease(self, db: Database, plugin_id: str, rows: int) -> DeliveryLease:
        deliveries = [
            LeasedDelivery(*row)
            for row in db.execute(
                """SELECT d.seq, d.id, hook, version, digest, required, permissions, attempts,
                       command_id, payload, coalesce(own.entries, '{}'),
                       (SELECT created_at FROM tasks WHERE tasks.id = own.task_id)
                   FROM deliveries AS d LEFT JOIN occurrences AS o ON o.seq = d.occurrence
                   LEFT JOIN task_metadata AS own
                       ON own.task_id = o.task_id AND own.plugin_id = d.plugin_id
                   WHERE d.plugin_id = ? AND d.status = 'pending' AND next_attempt_at <= ?
                   ORDER BY next_attempt_at, d.seq LIMIT ?""",
                [plugin_id, self.now_ms, rows],
            )
        ]
        token = os.urandom(8).hex()
        db.execute(
            f"""UPDATE deliveries SET status = 'delivering', lease = ?, lease_expires_at = ?
                WHERE seq IN ({", ".join("?" * len(deliveries))})""",
            [
                token,
                self.now_ms + ms(self.policy.lease),
                *(delivery.seq for delivery in deliveries),
            ],
        )
        return DeliveryLease(token, plugin_id, deliveries)


class Settlement(Struct, frozen=True):
    """What became of one delivery. `attempts` is its new total, so a repeat changes nothing.

    `delivering` records that an attempt has begun, and `pending` without a `retry_at` takes that
    back: it was cut short through no fault of the plugin's.
    """

    seq: int
    status: Literal["delivering", "pending", "delivered", "dead_letter"]
    attempts: int
    at_ms: int
    retry_at: int | None = None
    reason: Reason | None = None
    code: str | None = None
    message: str = ""

    @property
    def failed(self) -> bool:
        return self.retry_at is not None or self.reason is Reason.ATTEMPTS_EXHAUSTED


_ERROR: Final = """error_code = coalesce(news.code, error_code),
    error_message = iif(news.code IS NULL, error_message, news.message)"""
_FINISH: Final = f"""status = :status, reason = news.reason, finished_at = news.at_ms,
    {COMPACTED}, {_ERROR}"""
_NEWS: Final = ", ".join(
    f"json_extract(value, '$.{name}') AS {name}" for name in Settlement.__struct_fields__
)
# One statement for all rows of a status: each trip out of SQLite takes the GIL from the loop.
_SETTLE: Final = {
    status: f"""UPDATE deliveries SET attempts = news.attempts, {changes}
                FROM (SELECT {_NEWS} FROM json_each(:news)) AS news
                WHERE deliveries.seq = news.seq"""
    for status, changes in {
        "delivering": "outcome = outcome",
        "pending": f"""status = 'pending', lease = NULL, lease_expires_at = NULL, {_ERROR},
            next_attempt_at = coalesce(news.retry_at, next_attempt_at),
            outcome = iif(news.retry_at IS NULL, outcome, :outcome)""",
        "delivered": f"{_FINISH}, kept_bytes = 0",
        "dead_letter": _FINISH,
    }.items()
}


class Settled(Struct, frozen=True):
    # The settlements that still had their lease.
    recorded: list[Settlement]
    # Whether the lease has any rows left.
    held: bool


class SettleLease(Struct, frozen=True, kw_only=True):
    """Record what a lane has done, then renew its lease or give back the rows it did not reach."""

    token: str
    plugin_id: str
    settlements: tuple[Settlement, ...]
    release: bool
    now_ms: int
    policy: DeliveryPolicy

    def apply(self, db: Database) -> Settled:
        ours = [self.plugin_id, self.token]
        (leased,) = db.execute(
            "SELECT json_group_array(seq) FROM deliveries WHERE plugin_id = ? AND lease = ?", ours
        ).fetchone()
        held = set(msgspec.json.decode(leased))
        recorded = [each for each in self.settlements if each.seq in held]
        if recorded:
            self._record(db, recorded)
        held -= {each.seq for each in recorded if each.status != "delivering"}
        if held and self.release:
            db.execute(f"{_RELEASE} WHERE plugin_id = ? AND lease = ?", ours)
        elif held:
            db.execute(
                "UPDATE deliveries SET lease_expires_at = ? WHERE plugin_id = ? AND lease = ?",
                [self.now_ms + ms(self.policy.lease), *ours],
            )
        return Settled(recorded, held=bool(held) and not self.release)

    def _record(self, db: Database, settlements: list[Settlement]) -> None:
        outcome = next_outcome(db)
        for status, statement in _SETTLE.items():
            if rows := [_bounded(each) for each in settlements if each.status == status]:
                news = msgspec.json.encode(rows).decode()
                db.execute(statement, {"news": news, "status": status, "outcome": outcome})
        if any(each.status == "delivered" for each in settlements):
            record_success(db, self.plugin_id)
        for each in settlements:
            if each.failed:
                record_failure(db, self.plugin_id, each.at_ms, self.policy)
        trim_receipts(db, self.policy)


def _bounded(settlement: Settlement) -> Settlement:
    if settlement.code is None:
        return settlement
    # SQLite's JSON functions would end the text at a NUL.
    message = clipped(settlement.message.replace("\0", " "), _MESSAGE_BYTES)
    code = clipped(settlement.code, limits.ERROR_CODE_BYTES)
    return replace(settlement, code=code, message=message)


class ReclaimLeases(Struct, frozen=True):
    """Holding the home's lock proves that whoever took these leases is gone."""

    def apply(self, db: Database) -> int:
        return db.execute(f"{_RELEASE} WHERE lease IS NOT NULL").rowcount
