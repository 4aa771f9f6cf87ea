"""A home's tables, copied into an empty cluster and read back, all in one transaction.

Tables and columns are those that the migrations make, so a new one is copied without being listed.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from hookrun.journal.drivers.postgres.address import Address
from hookrun.journal.drivers.sqlite import Sqlite
from hookrun.journal.store import schema
from hookrun.journal.store.deliveries import FILE_PERMISSIONS
from hookrun.journal.store.delivery_claims import list_every_queue
from hookrun.journal.writer.operation import Database, locks_of
from hookrun.protocol.codes import HostCode, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.limits import MIB

if TYPE_CHECKING:
    from hookrun.journal.drivers.postgres.driver import Writing

Row = Sequence[Any]

# SQLite's own, those that only a cluster fills, and a counter that is a sequence there.
_NOT_COPIED: Final = ("sqlite_", "nodes", "revisions", "archives", "delivery_outcomes")
# A migration gives each its one row.
_NEVER_EMPTY: Final = ("plugin_generation", "clock_history")
# It counts text as stored, and PostgreSQL's is escaped.
_NOT_COMPARED: Final = ("deliveries", "bytes")
_READS_FILES: Final = " OR ".join(
    f"'{name}' = ANY (string_to_array(permissions, ' '))" for name in sorted(FILE_PERMISSIONS)
)
# Of a table that has a `home`, the rows that are about one machine's files. By default, all.
_ABOUT_FILES: Final = {
    "occurrences": "task_id IS NOT NULL",
    "deliveries": f"""({_READS_FILES})
        AND EXISTS (SELECT 1 FROM occurrences WHERE seq = occurrence AND task_id IS NOT NULL)""",
}
_UNFINISHED: Final = "state IN ('queued', 'staged', 'activating')"
_PAGE_ROWS: Final = 256
_PAGE_BYTES: Final = 8 * MIB


class _Column(NamedTuple):
    name: str
    type: str
    generated: bool
    sequence: str | None


class ClusterCopy:
    """Nothing is kept before `commit`."""

    def __init__(self, source: Sqlite, target: Writing, address: Address) -> None:
        self._source = source
        self._target = target
        self._address = address
        self._tables: dict[str, list[_Column]] = {}

    def begin(self) -> None:
        """Refuses a cluster that holds anything. No node can join until the end."""
        db = self._target
        db.open(locks_of(None))
        db.execute("LOCK nodes IN EXCLUSIVE MODE")
        if node := db.execute("SELECT host, pid FROM live_nodes").fetchone():
            raise self._not_empty("has a running node, on {} with the pid {}".format(*node))
        for table in _in_order(db, schema.own_tables()):
            self._tables[table] = _columns(db, table)
            if table not in _NEVER_EMPTY and db.execute(f"SELECT 1 FROM {table} LIMIT 1").rowcount:
                raise self._not_empty(f"is not empty: it has rows in `{table}`")

    def copy_tables(self, node: str) -> dict[str, int]:
        """Returns how many rows each has. Those that are about files become `node`'s."""
        db, counts = self._target, {}
        for table, columns in self._tables.items():
            # What the triggers keep is copied too.
            db.execute(f"ALTER TABLE {table} DISABLE TRIGGER USER")
            db.execute(f"DELETE FROM {table}")
            self._insert(table, [column for column in columns if not column.generated])
            counts[table] = self._verify(table, columns)
            if any(column.name == "home" for column in columns):
                chosen = _ABOUT_FILES.get(table, "TRUE")
                db.execute(f"UPDATE {table} SET home = ? WHERE {chosen}", [node])
            self._continue_numbers(table, columns)
            db.execute(f"ALTER TABLE {table} ENABLE TRIGGER USER")
            db.execute(f"ANALYZE {table}")
        list_every_queue(db)
        [(outcome,)] = self._source.execute("SELECT latest FROM delivery_outcomes")
        db.execute("SELECT setval('outcome_numbers', ?, false)", [outcome + 1])
        return counts

    def add_archive(self, digest: str, archive: bytes) -> None:
        db = self._target
        db.execute("DELETE FROM archives WHERE digest = ?", [digest])
        db.execute("INSERT INTO archives VALUES (?, ?)", [digest, archive])
        [(stored,)] = db.execute("SELECT sha256(archive) FROM archives WHERE digest = ?", [digest])
        if stored != hashlib.sha256(archive).digest():
            raise self._differs("archives")

    def commit(self) -> None:
        self._target.commit()

    def _read(self, table: str, columns: list[_Column]) -> Iterator[Row]:
        """The source's rows, with the types that the target has for them."""
        flags = [at for at, column in enumerate(columns) if column.type == "boolean"]
        for row in map(list, self._source.execute(f"SELECT {_listed(columns)} FROM {table}")):
            for at in flags:
                row[at] = None if row[at] is None else bool(row[at])
            yield row

    def _insert(self, table: str, columns: list[_Column]) -> None:
        sql = f"INSERT INTO {table} ({_listed(columns)}) VALUES ({', '.join('?' * len(columns))})"
        rows = size = 0
        for row in self._read(table, columns):
            sent = self._target.execute(sql, row)
            rows, size = rows + 1, size + sum(len(each or b"") for each in sent.statement.values)
            if rows == _PAGE_ROWS or size > _PAGE_BYTES:
                sent.wait()
                rows = size = 0

    def _verify(self, table: str, columns: list[_Column]) -> int:
        columns = [column for column in columns if (table, column.name) != _NOT_COMPARED]
        copied = _checksum(self._read_back(table, columns))
        if copied != _checksum(self._read(table, columns)):
            raise self._differs(table)
        return copied[0]

    def _read_back(self, table: str, columns: list[_Column]) -> Iterator[Row]:
        db, cursor = self._target, f"copy_of_{table}"
        db.execute(f"DECLARE {cursor} NO SCROLL CURSOR FOR SELECT {_listed(columns)} FROM {table}")
        while page := db.execute(f"FETCH {_PAGE_ROWS} FROM {cursor}").fetchall():
            yield from page
        db.execute(f"CLOSE {cursor}")

    def _continue_numbers(self, table: str, columns: list[_Column]) -> None:
        """Also past those of rows that have been deleted, which a reader's cursor may hold."""
        for column in (column for column in columns if column.sequence):
            [(last,)] = self._source.execute(
                f"""SELECT max(coalesce(max({column.name}), 0),
                        coalesce((SELECT seq FROM sqlite_sequence WHERE name = ?), 0))
                    FROM {table}""",
                [table],
            )
            self._target.execute("SELECT setval(?, ?, false)", [column.sequence, last + 1])

    def _not_empty(self, why: str) -> HookError:
        advice = "A home is copied only into a cluster that has never been used."
        return HookError(HostCode.INVALID_ARGUMENT, f"{self._address} {why}. {advice}")

    def _differs(self, table: str) -> HookError:
        message = f"`{table}` reads back from {self._address} with other rows than were written."
        return HookError(StorageCode.CORRUPT, f"{message} Nothing has been copied.")


def names_files(db: Database) -> bool:
    """Whether any row is about files on this machine."""
    tables = "tasks", "finalize_journal", "reports", "occurrences WHERE task_id IS NOT NULL"
    return any(db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone() for table in tables)


def has_secrets(db: Database) -> bool:
    return bool(db.execute("SELECT 1 FROM plugin_config WHERE sealed LIMIT 1").fetchone())


def needed_packages(db: Database) -> Iterable[tuple[str, str, str | None]]:
    """For each digest: a key that has it, and what its files came to when they were staged."""
    return db.execute(
        f"""SELECT package, key, max(staged) FROM (
               SELECT plugins.package, plugins.id AS key, staged FROM plugins
               LEFT JOIN installations AS latest
                   ON plugin_id = plugins.id AND latest.package = plugins.package
               UNION ALL SELECT package, plugin_id, staged FROM installations
               WHERE {_UNFINISHED})
           GROUP BY package"""
    ).fetchall()


def installing(db: Database, digest: str) -> list[str]:
    """The keys whose install of this package is unfinished."""
    query = f"SELECT plugin_id FROM installations WHERE package = ? AND {_UNFINISHED}"
    return [key for (key,) in db.execute(query, [digest])]


def _in_order(db: Database, tables: Iterable[str]) -> list[str]:
    """Each after those that it refers to."""
    before = defaultdict[str, set[str]](set)
    for table in tables:
        if not table.startswith(_NOT_COPIED):
            rows = db.execute(
                """SELECT relname FROM pg_constraint JOIN pg_class ON pg_class.oid = confrelid
                   WHERE conrelid = CAST(? AS REGCLASS) AND conrelid != confrelid""",
                [table],
            )
            before[table].update(name for (name,) in rows)
    return [*TopologicalSorter(before).static_order()]


def _columns(db: Database, table: str) -> list[_Column]:
    rows = db.execute(
        """SELECT attname, format_type(atttypid, NULL), attgenerated != '',
               pg_get_serial_sequence(:table, attname)
           FROM pg_attribute WHERE attrelid = CAST(:table AS REGCLASS) AND attnum > 0
           AND NOT attisdropped ORDER BY attnum""",
        {"table": table},
    )
    return [_Column(*row) for row in rows]


def _listed(columns: list[_Column]) -> str:
    return ", ".join(f'"{column.name}"' for column in columns)


def _checksum(rows: Iterable[Row]) -> tuple[int, int]:
    """How many there are, and a sum that is the same in any order."""
    count = total = 0
    for row in rows:
        count += 1
        total += int.from_bytes(hashlib.sha256(repr([*row]).encode()).digest())
    return count, total
