"""What can be done with dead letters: replay them from their occurrences, or discard them."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, Final, NamedTuple

from msgspec import Struct

from hookrun.journal.store import lock_keys
from hookrun.journal.store.deliveries import NewDelivery, Recipient, delivery_id
from hookrun.journal.store.delivery_breakers import reset_breaker
from hookrun.journal.store.delivery_policy import DeliveryPolicy
from hookrun.journal.store.delivery_quotas import add_to_totals, roll_up
from hookrun.journal.store.delivery_reports import JOINED, DeliveryFilter, require_delivery
from hookrun.journal.store.pages import NO_LIMIT, conditions
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol.codes import PostCode, Reason
from hookrun.protocol.deliveries import DeliveryHook, Replayed, SkippedReplay
from hookrun.protocol.dto import DeliveryEnvelope
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import id_of

ADVICE: Final = {
    Reason.UNINSTALLED: "it is not installed; install it first",
    Reason.DISABLED: "it is disabled; enable it first",
    Reason.QUARANTINED: "it is quarantined; release it first",
    Reason.PERMISSION_REVOKED: "a permission that it requires is revoked; grant it first",
    Reason.UNCONFIGURED: "a setting that it requires is unset; set it first",
    Reason.SUPERSEDED: "another version is installed now; replay with --upgrade to use it",
    Reason.IDENTITY_MISSING: "the version installed now does not handle this event or command",
    Reason.MALFORMED: "the stored occurrence cannot be turned into a valid event",
    Reason.QUEUE_CAPACITY: "its queue is full; replay the rest once it has drained",
}


class DeadLetter(NamedTuple):
    id: str
    hook: DeliveryHook
    emitted: bool
    key: str
    occurrence: int
    occurrence_id: str
    occurred_at: int
    command_id: str | None
    seq: int


_LETTERS: Final = f"""
    SELECT d.id, hook, emitted, plugin_id, o.seq, o.id, occurred_at, command_id, d.seq FROM {JOINED}
    WHERE status = 'dead_letter' AND replayed_as IS NULL"""


def _letters(
    db: Database,
    ids: tuple[str, ...] | None,
    wanted: DeliveryFilter,
    verb: str,
    limit: int = NO_LIMIT,
) -> list[DeadLetter]:
    where, values = conditions(wanted.filters())
    if ids is None:
        found = db.execute(f"{_LETTERS} AND {where} ORDER BY d.id LIMIT ?", [*values, limit])
        return [DeadLetter(*row) for row in found.fetchall()]
    rows: list[Any] = []
    for id in sorted(set(ids)):
        named = require_delivery(db, wanted.tenant, id)
        if named.status != "dead_letter" or named.replayed_as:
            state = f"was replayed as {named.replayed_as}" if named.replayed_as else None
            raise HookError(
                PostCode.NOT_REPLAYABLE,
                f"Delivery {id} {state or f'is {named.status}, not a dead letter'}. "
                f"Nothing was {verb}.",
            )
        rows += db.execute(f"{_LETTERS} AND {where} AND d.id = ?", [*values, id])
    return [DeadLetter(*row) for row in rows]


class DiscardDeadLetters(Struct, frozen=True):
    """As pruning would. Without ids it takes only `limit`, so that no other write waits long."""

    ids: tuple[str, ...] | None
    wanted: DeliveryFilter
    limit: int = 500

    def locks(self) -> Locks:
        return [lock_keys.queue(self.wanted.tenant)]

    def apply(self, db: Database) -> int:
        letters = _letters(db, self.ids, self.wanted, "discarded", self.limit)
        if letters:
            roll_up(db, [letter.seq for letter in letters])
        return len(letters)


class ReplayDeadLetters(Struct, frozen=True, kw_only=True):
    """The same executable gets the same row back: its id, its bytes and its permissions.

    With `upgrade`, another version gets a new delivery, and the dead letter points to it. An
    application's event keeps its row whatever the version.
    """

    ids: tuple[str, ...] | None
    wanted: DeliveryFilter
    upgrade: bool
    # By the key of each installed plugin, who would receive its deliveries, or why nobody can.
    plugins: Mapping[str, Recipient | Reason]
    # From its occurrence's body, a letter's payload, or why its plugin cannot take it now.
    rebuild: Callable[[DeadLetter, bytes, DeliveryEnvelope], bytes | Reason]
    now_ms: int
    policy: DeliveryPolicy

    def locks(self) -> Locks:
        return [lock_keys.queue(self.wanted.tenant)]

    def apply(self, db: Database) -> Replayed:
        pending: list[str] = []
        skipped: defaultdict[tuple[str, Reason], list[str]] = defaultdict(list)
        for letter in _letters(db, self.ids, self.wanted, "replayed"):
            result = self._replay(db, letter)
            if isinstance(result, Reason):
                skipped[id_of(letter.key), result].append(letter.id)
            else:
                pending.append(result)
        return Replayed(
            ids=pending,
            skipped=[
                SkippedReplay(plugin_id=plugin_id, reason=reason, message=ADVICE[reason], ids=ids)
                for (plugin_id, reason), ids in skipped.items()
            ],
        )

    def _replay(self, db: Database, letter: DeadLetter) -> str | Reason:
        plugin = self.plugins.get(letter.key, Reason.UNINSTALLED)
        if isinstance(plugin, Reason):
            return plugin
        id = delivery_id(letter.occurrence_id, letter.hook, plugin, emitted=letter.emitted)
        if id != letter.id and not self.upgrade:
            return Reason.SUPERSEDED
        payload = self._payload(db, letter, id)
        if isinstance(payload, Reason):
            return payload
        again = NewDelivery(
            id=id,
            occurrence=letter.occurrence,
            hook=letter.hook,
            recipient=plugin,
            payload=payload,
            emitted=letter.emitted,
        )
        if again.exhausted_quota(db, self.policy, replay=True):
            return Reason.QUEUE_CAPACITY
        db.execute(
            "UPDATE deliveries SET replayed_as = ?, kept_bytes = 0 WHERE id = ?", [id, letter.id]
        )
        # After a downgrade, too, the executable has a row of its own already.
        if earlier := db.execute("SELECT attempts FROM deliveries WHERE id = ?", [id]).fetchone():
            add_to_totals(db, letter.key, 0, 0, attempts=earlier[0])
            db.execute(
                """UPDATE deliveries SET status = 'pending', attempts = 0, delay_ms = 0,
                       admitted_at = :now, next_attempt_at = :now, version = :version,
                       digest = :digest, payload = :payload, kept_bytes = :kept, reason = NULL,
                       finished_at = NULL, outcome = NULL, replayed_as = NULL, error_code = NULL,
                       error_message = NULL
                   WHERE id = :id""",
                {
                    "id": id,
                    "now": self.now_ms,
                    "version": plugin.version,
                    "digest": plugin.digest,
                    "payload": again.stored_payload,
                    "kept": again.kept_bytes,
                },
            )
        else:
            again.insert(db, self.now_ms)
        # A replay says that the cause is mended, so it does not sit out the pause.
        reset_breaker(db, letter.key)
        return id

    def _payload(self, db: Database, letter: DeadLetter, id: str) -> bytes | Reason:
        query = "SELECT body FROM occurrences WHERE seq = ?"
        (body,) = db.execute(query, [letter.occurrence]).fetchone()
        delivery = DeliveryEnvelope(
            id=id, occurrence_id=letter.occurrence_id, occurred_at=letter.occurred_at
        )
        try:
            return Reason.MALFORMED if body is None else self.rebuild(letter, body, delivery)
        except ValueError:
            return Reason.MALFORMED
