"""The nodes of a cluster. Each is live until a time on the database's clock, which it moves on."""

import json
from typing import Final, NamedTuple

from msgspec import Struct

from hookrun.journal.store import lock_keys
from hookrun.journal.store.delivery_leases import RELEASE
from hookrun.journal.store.delivery_policy import DAY, MINUTE, ms
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol.status import NodeStatus

_GONE: Final = "node NOT IN (SELECT id FROM live_nodes)"
_ORPHANED_LEASE: Final = f"lease IS NOT NULL AND {_GONE}"
_ORPHANED_CALL: Final = f"outcome = 'running' AND {_GONE}"
# Tenants whose leases one write takes over, since each needs a lock.
_ADOPTED: Final = 200


class Node(NamedTuple):
    run: str
    host: str
    pid: int
    version: str
    events: str


def agree_on_key(db: Database, fingerprint: str) -> bool:
    """The first node's key becomes the cluster's."""
    if not db.execute("SELECT 1 FROM secret_key").fetchone():
        db.execute("INSERT INTO secret_key VALUES (?) ON CONFLICT DO NOTHING", [fingerprint])
    return bool(db.execute("SELECT fingerprint = ? FROM secret_key", [fingerprint]).fetchone()[0])


def join(db: Database, node: Node, expiry_ms: int) -> int:
    """Returns the latest revision. Whoever makes a later one waits for this node."""
    beat(db, node, 0, expiry_ms, taking_over=True)
    return int(db.execute("SELECT coalesce(max(revision), 0) FROM revisions").fetchone()[0])


def beat(
    db: Database, node: Node, revision: int, expiry_ms: int, *, taking_over: bool = False
) -> bool | None:
    """Whether the node was still live. None if a later process has its id, and is live."""
    columns = (*Node._fields, "revision", "seen_at", "expires_at")
    beaten = db.execute(
        f"""INSERT INTO nodes (id, started_at, {", ".join(columns)})
            VALUES (?, now_ms(), ?, ?, ?, ?, ?, ?, now_ms(), now_ms() + ?)
            ON CONFLICT (id) DO UPDATE SET {", ".join(f"{c} = excluded.{c}" for c in columns)},
                started_at = iif(nodes.run = excluded.run, nodes.started_at, excluded.started_at)
            WHERE nodes.run = excluded.run OR nodes.expires_at <= now_ms() OR ?
            RETURNING nodes.id IN (SELECT id FROM live_nodes)""",
        [db.node, *node, revision, expiry_ms, taking_over],
    ).fetchone()
    return beaten[0] if beaten else None


def leave(db: Database, node: Node) -> None:
    db.execute("DELETE FROM nodes WHERE id = ? AND run = ?", [db.node, node.run])


class Chores(NamedTuple):
    # Some plugin that no node is serving may have a delivery due.
    due: bool
    just_expired: bool
    outbox: bool
    time_ms: int
    # If a node has expired with work in hand, or expired long ago.
    adoption: "AdoptOrphans | None"


def find_chores(db: Database, now_ms: int) -> Chores:
    [(due, just_expired, outbox, time_ms, orphans)] = db.execute(
        f"""SELECT EXISTS (
                SELECT 1 FROM delivery_queues AS queue WHERE due <= ? AND NOT EXISTS (
                    SELECT 1 FROM deliveries
                    WHERE plugin_id = queue.plugin_id AND lease IS NOT NULL)),
            EXISTS (SELECT 1 FROM nodes WHERE now_ms() - expires_at BETWEEN 0 AND {ms(MINUTE)}),
            EXISTS (SELECT 1 FROM outbox), now_ms(),
            EXISTS (SELECT 1 FROM deliveries WHERE {_ORPHANED_LEASE})
                OR EXISTS (SELECT 1 FROM invocations WHERE {_ORPHANED_CALL})
                OR EXISTS (SELECT 1 FROM nodes WHERE expires_at < now_ms() - {ms(DAY)})""",
        [now_ms],
    )
    adoption = AdoptOrphans(_tenants_with_orphans(db)) if orphans else None
    return Chores(due, just_expired, outbox, time_ms, adoption)


def longest_expiry_behind(db: Database, revision: int) -> int | None:
    """In milliseconds, among the live nodes that have not seen it. None if all have."""
    query = "SELECT max(expires_at - seen_at) FROM live_nodes WHERE revision < ?"
    longest: int | None = db.execute(query, [revision]).fetchone()[0]
    return longest


def end_frozen_sessions(db: Database) -> None:
    """A node that froze in the middle of a message is not idle, so no timeout frees its locks."""
    db.execute(
        """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
           WHERE usename = current_user AND wait_event_type = 'Client' AND state = 'active'
           AND application_name IN (
               SELECT 'hookrun ' || id FROM nodes WHERE expires_at <= now_ms())"""
    )


def _tenants_with_orphans(db: Database) -> frozenset[str]:
    query = f"SELECT DISTINCT tenant || '' FROM deliveries WHERE {_ORPHANED_LEASE} LIMIT {_ADOPTED}"
    return frozenset(tenant for (tenant,) in db.execute(query))


class AdoptOrphans(Struct, frozen=True):
    """Give back what the nodes that have expired had in hand. Of their leases, these tenants'."""

    tenants: frozenset[str]

    def locks(self) -> Locks:
        return lock_keys.ORPHANS, *map(lock_keys.queue, self.tenants)

    def apply(self, db: Database) -> None:
        db.execute(
            f"""{RELEASE} WHERE {_ORPHANED_LEASE}
                AND tenant || '' IN (SELECT atom FROM json_each(?))""",
            [json.dumps([*self.tenants])],
        )
        db.execute(f"UPDATE invocations SET outcome = 'interrupted' WHERE {_ORPHANED_CALL}")
        db.execute(f"DELETE FROM nodes WHERE expires_at < now_ms() - {ms(DAY)}")


class ForgetWriters(Struct, frozen=True):
    """A writer needs its row only for as long as it may be asking about a COMMIT."""

    def locks(self) -> tuple[()]:
        return ()

    def apply(self, db: Database) -> None:
        db.execute(
            f"""DELETE FROM writers WHERE id IN (
                SELECT id FROM writers WHERE at < now_ms() - {ms(DAY)} FOR UPDATE SKIP LOCKED)"""
        )


def list_nodes(db: Database) -> list[NodeStatus]:
    rows = db.execute(
        """SELECT id, host, pid, version, id IN (SELECT id FROM live_nodes), started_at, seen_at
           FROM nodes ORDER BY started_at, id"""
    )
    return [NodeStatus(**dict(zip(NodeStatus.__struct_fields__, row, strict=True))) for row in rows]
