"""Each plugin's delivery breaker. It is stored, so that short-lived owners share it."""

import json

from hookrun.journal.store.delivery_policy import DeliveryPolicy, ms
from hookrun.journal.writer.operation import Database
from hookrun.protocol.pacing import Breaker, BreakerRule


def record_failure(db: Database, key: str, now_ms: int, policy: DeliveryPolicy) -> None:
    row = db.execute(
        "SELECT failures, paused_until FROM delivery_breakers WHERE plugin_id = ?", [key]
    ).fetchone()
    before = Breaker(tuple(json.loads(row[0])), row[1]) if row else Breaker()
    rule = BreakerRule(
        policy.breaker_threshold, ms(policy.breaker_window), ms(policy.breaker_pause)
    )
    after = before.after_failure(now_ms, rule)
    db.execute(
        """INSERT INTO delivery_breakers VALUES (?, ?, ?) ON CONFLICT (plugin_id)
           DO UPDATE SET failures = excluded.failures, paused_until = excluded.paused_until""",
        [key, json.dumps(after.failures), after.paused_until],
    )


def record_success(db: Database, key: str) -> None:
    """A probe that succeeds closes the breaker. A closed one keeps counting its failures."""
    db.execute(
        "DELETE FROM delivery_breakers WHERE plugin_id = ? AND paused_until IS NOT NULL",
        [key],
    )


def reset_breaker(db: Database, key: str) -> None:
    db.execute("DELETE FROM delivery_breakers WHERE plugin_id = ?", [key])
