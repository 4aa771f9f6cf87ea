"""Settling the deliveries of a lease.

A lease covers a few rows of one plugin. Every later statement matches the lease, so an attempt
that outlives it, or that a policy change overtakes, settles nothing.
"""

from typing import Final, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from hookrun.journal.store import lock_keys
from hookrun.journal.store.deliveries import COMPACTED, OUTCOME, draw_outcome
from hookrun.journal.store.delivery_breakers import record_failure, record_success
from hookrun.journal.store.delivery_policy import DeliveryPolicy, ms
from hookrun.journal.store.delivery_quotas import ask_receipts, trim_receipts
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol import limits
from hookrun.protocol.codes import Reason
from hookrun.protocol.keys import tenant_of
from hookrun.protocol.text import clipped

# With the code and the row's charge, a receipt stays within 1 KiB.
_MESSAGE_BYTES: Final = 384
RELEASE: Final = "UPDATE deliveries SET status = 'pending', lease = NULL, lease_expires_at = NULL"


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
    f"CAST(json_extract(value, '$.{name}') AS {kind}) AS {name}"
    for kind, names in (("BIGINT", "seq attempts at_ms retry_at"), ("TEXT", "reason code message"))
    for name in names.split()
)
# One statement for all rows of a status: each trip out of SQLite takes the GIL from the loop.
# Without `coalesce`, PostgreSQL would scan all leased rows for each of them.
_SETTLE: Final = {
    status: f"""UPDATE deliveries SET attempts = news.attempts, {changes}
                FROM (SELECT {_NEWS} FROM json_each(:news)) AS news
                WHERE deliveries.seq = news.seq AND coalesce(lease, '') = :token"""
    for status, changes in {
        "delivering": "outcome = outcome",
        "pending": f"""status = 'pending', lease = NULL, lease_expires_at = NULL, {_ERROR},
            next_attempt_at = coalesce(news.retry_at, next_attempt_at),
            outcome = iif(news.retry_at IS NULL, outcome, {OUTCOME})""",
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
    key: str
    settlements: tuple[Settlement, ...]
    release: bool
    renew: bool = True
    now_ms: int
    policy: DeliveryPolicy

    def locks(self) -> Locks:
        return [lock_keys.queue(self.key)]

    def apply(self, db: Database) -> Settled:
        ours = [self.key, self.token]
        query = "SELECT json_group_array(seq) FROM deliveries WHERE plugin_id = ? AND lease = ?"
        leased = db.execute(query, ours)
        # Before that is read, so that one round trip does it all. Only rows of the lease change.
        self._store_news(db)
        receipts = ask_receipts(db, tenant := tenant_of(self.key))
        held = set(msgspec.json.decode(leased.fetchone()[0]))
        recorded = [each for each in self.settlements if each.seq in held]
        if recorded:
            self._tell_breaker(db, recorded)
            trim_receipts(db, self.policy, tenant, receipts)
        held -= {each.seq for each in recorded if each.status != "delivering"}
        if held and self.release:
            db.execute(f"{RELEASE} WHERE plugin_id = ? AND lease = ?", ours)
        elif held and self.renew:
            db.execute(
                "UPDATE deliveries SET lease_expires_at = ? WHERE plugin_id = ? AND lease = ?",
                [self.now_ms + ms(self.policy.lease), *ours],
            )
        return Settled(recorded, held=bool(held) and not self.release)

    def _store_news(self, db: Database) -> None:
        if any(each.status != "delivering" for each in self.settlements):
            draw_outcome(db)
        for status, statement in _SETTLE.items():
            if rows := [_bounded(each) for each in self.settlements if each.status == status]:
                news = msgspec.json.encode(rows).decode()
                db.execute(statement, {"news": news, "status": status, "token": self.token})

    def _tell_breaker(self, db: Database, settlements: list[Settlement]) -> None:
        if any(each.status == "delivered" for each in settlements):
            record_success(db, self.key)
        for each in settlements:
            if each.failed:
                record_failure(db, self.key, each.at_ms, self.policy)


def _bounded(settlement: Settlement) -> Settlement:
    if settlement.code is None:
        return settlement
    # SQLite's JSON functions would end the text at a NUL.
    message = clipped(settlement.message.replace("\0", " "), _MESSAGE_BYTES)
    code = clipped(settlement.code, limits.ERROR_CODE_BYTES)
    return replace(settlement, code=code, message=message)
