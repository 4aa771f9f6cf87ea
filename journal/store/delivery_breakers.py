"""Each plugin's delivery breaker. It is stored, so that short-lived owners share it."""

import json

from msgspec import Struct

from hookrun.journal.store.delivery_policy import DeliveryPolicy, ms
from hookrun.journal.writer.operation import Database


class Breaker(Struct, frozen=True):
    """Closed while `paused_until` is None, open until then, and half open afterwards."""

    failures: tuple[int, ...] = ()
    paused_until: int | None = None

    def after_failure(self, now_ms: int, policy: DeliveryPolicy) -> "Breaker":
        since = now_ms - ms(policy.breaker_window)
        recent = (*(at for at in self.failures if since < at <= now_ms), now_ms)
        if self.paused_until is None and len(recent) < policy.breaker_threshold:
            return Breaker(recent)
        return Breaker(paused_until=now_ms + ms(policy.breaker_pause))


def record_failure(db: Database, plugin_id: str, now_ms: int, policy: DeliveryPolicy) -> None:
    row = db.execute(
        "SELECT failures, paused_until FROM delivery_breakers WHERE plugin_id = ?", [plugin_id]
    ).fetchone()
    before = Breaker(tuple(json.loads(row[0])), row[1]) if row else Breaker()
    after = before.after_failure(now_ms, policy)
    db.execute(
        "REPLACE INTO delivery_breakers VALUES (?, ?, ?)",
        [plugin_id, json.dumps(after.failures), after.paused_until],
    )


def record_success(db: Database, plugin_id: str) -> None:
    """A probe that succeeds closes the breaker. A closed one keeps counting its failures."""
    db.execute(
        "DELETE FROM delivery_breakers WHERE plugin_id = ? AND paused_until IS NOT NULL",
        [plugin_id],
    )


def reset_breaker(db: Database, plugin_id: str) -> None:
    db.execute("DELETE FROM delivery_breakers WHERE plugin_id = ?", [plugin_id])
