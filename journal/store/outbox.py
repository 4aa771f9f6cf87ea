"""A cluster's outbox, as the nodes see it. A row goes in the write that admits its event."""

from typing import Final

from msgspec import Struct

from hookrun.journal.store.delivery_admission import EmitEvent
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol.limits import MIB

_PAGE_ROWS: Final = 64
_PAGE_BYTES: Final = 4 * MIB


class OutboxRow(Struct, frozen=True):
    seq: int
    tenant: str | None
    event: str
    key: str | None
    body: bytes
    due_ms: int


def last_in_outbox(db: Database) -> int:
    return int(db.execute("SELECT coalesce(max(seq), 0) FROM outbox").fetchone()[0])


def count_outbox(db: Database) -> int:
    return int(db.execute("SELECT count(*) FROM outbox").fetchone()[0]) if db.shared else 0


def outbox_page(db: Database, after: int, last: int, without: list[str | None]) -> list[OutboxRow]:
    """The oldest rows behind `after`, up to `last`, but none of the tenants in `without`."""
    names = ",".join(f'"\\\\x{(name or "").encode().hex()}"' for name in without)
    rows = db.execute(
        f"""SELECT seq, tenant, event, key, body, written_at + delay_ms FROM (
                SELECT *, sum(length(body)) OVER (ORDER BY seq) - length(body) AS before FROM (
                    SELECT * FROM outbox WHERE seq > ? AND seq <= ?
                    AND coalesce(tenant, '') != ALL (CAST(? AS BYTEA[]))
                    ORDER BY seq LIMIT {_PAGE_ROWS}) AS oldest
            ) AS summed WHERE before < {_PAGE_BYTES} ORDER BY seq""",
        [after, last, f"{{{names}}}"],
    )
    return [
        OutboxRow(seq, _text(tenant), event, _text(key), body, due)
        for seq, tenant, event, key, body, due in rows
    ]


def _text(stored: bytes | None) -> str | None:
    return None if stored is None else stored.decode(errors="replace")


class AdmitFromOutbox(Struct, frozen=True):
    """Returns how many of the rows were still there: another node may have admitted the rest."""

    # By row, in order, and all of one tenant.
    events: dict[int, EmitEvent]

    def locks(self) -> Locks:
        return {lock for event in self.events.values() for lock in event.locks()}

    def apply(self, db: Database) -> int:
        rows = db.execute(
            "DELETE FROM outbox WHERE seq = ANY (CAST(? AS BIGINT[])) RETURNING seq",
            [f"{{{','.join(map(str, self.events))}}}"],
        )
        taken = sorted(seq for (seq,) in rows)
        for seq in taken:
            self.events[seq].apply(db)
        return len(taken)
