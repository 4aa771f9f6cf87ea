"""Tenants: their names, their limits and what their plugins have used."""

from collections.abc import Callable, Sequence
from typing import Any, Final

import msgspec
from msgspec import Struct

from hookrun.journal.store import lock_keys
from hookrun.journal.store.activity import add_activity
from hookrun.journal.store.asking import ask_ahead
from hookrun.journal.store.pages import Pager
from hookrun.journal.writer.failures import stored_rows
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol.keys import DEFAULT_TENANT, id_of, key_range, tenant_prefix
from hookrun.protocol.tenants import Limits, TenantInfo, Usage

# What is still kept by key once a plugin has been uninstalled.
_OUTLIVE_A_PLUGIN: Final = (
    "delivery_queues",
    "delivery_totals",
    "delivery_breakers",
    "invocations",
    "plugin_usage",
)
_read_limits: Final = msgspec.json.Decoder(Limits).decode
# Over rows of the ledger. It counts an event's dead letters; the others are among the receipts.
_MAY_BE_DEAD: Final = "pool IN ('dead_events', 'receipts') AND row_count > 0"
DEAD_LETTERS: Final = """total(CASE pool WHEN 'dead_events' THEN row_count WHEN 'receipts' THEN (
    SELECT count(*) FROM deliveries AS d WHERE d.plugin_id = ledger.plugin_id
        AND status = 'dead_letter' AND NOT emitted AND replayed_as IS NULL) ELSE 0 END)"""
_INFO: Final = f"""SELECT name, limits, created_at,
    (SELECT count(*) FROM plugins WHERE id BETWEEN prefix AND prefix || '}}'),
    (SELECT {DEAD_LETTERS} FROM delivery_ledger AS ledger WHERE tenant = prefix AND {_MAY_BE_DEAD})
    FROM tenants"""


def tenant_limits(db: Database, tenant: str) -> Limits:
    return ask_limits(db, tenant)()


def ask_limits(db: Database, tenant: str) -> Callable[[], Limits]:
    found = ask_ahead(db, "SELECT limits FROM tenants WHERE prefix = ?", [tenant])

    def limits() -> Limits:
        with stored_rows():
            row = found().fetchone()
            return _read_limits(row[0]) if row else Limits()

    return limits


@stored_rows()
def tenant_name(db: Database, tenant: str) -> str | None:
    row = db.execute("SELECT name FROM tenants WHERE prefix = ?", [tenant]).fetchone()
    return bytes(row[0]).decode() if row and row[0] else None


@stored_rows()
def list_tenants(db: Database, after: str | None, limit: int) -> list[TenantInfo]:
    pager = Pager(_INFO, "name", lambda _, name: name.encode())
    return [_info(*row) for row in pager.page(db, {"name IS NOT NULL": True}, after, limit)]


@stored_rows()
def find_tenant(db: Database, name: str) -> TenantInfo | None:
    row = db.execute(f"{_INFO} WHERE prefix = ?", [tenant_prefix(name)]).fetchone()
    return _info(*row) if row else None


def _info(name: bytes, limits: str, created_at: int, plugins: int, dead: float) -> TenantInfo:
    return TenantInfo(
        name=name.decode(),
        limits=_read_limits(limits),
        created_at=created_at,
        plugins=plugins,
        dead_letters=int(dead),
    )


@stored_rows()
def dead_letters_by_tenant(db: Database) -> dict[str, int]:
    """The named tenants that have any, those with the most first."""
    rows = db.execute(
        f"""SELECT name, dead FROM tenants JOIN (
                SELECT tenant, {DEAD_LETTERS} AS dead FROM delivery_ledger AS ledger
                WHERE tenant > '' AND {_MAY_BE_DEAD} GROUP BY tenant
            ) AS counted ON prefix = tenant WHERE dead > 0 ORDER BY dead DESC, name"""
    )
    return {name.decode(): int(count) for name, count in rows}


@stored_rows()
def held_plugins(db: Database) -> list[tuple[str, int]]:
    """The keys of named tenants' plugins that are paused, each with how many deliveries wait.

    Those in quarantine follow, with 0.
    """
    rows = db.execute(
        """SELECT breaker.plugin_id, (SELECT count(*) FROM deliveries AS d
                   WHERE d.plugin_id = breaker.plugin_id AND status = 'pending'), FALSE
           FROM delivery_breakers AS breaker WHERE plugin_id > :last AND paused_until IS NOT NULL
           UNION ALL SELECT id, 0, TRUE FROM plugins
           WHERE id > :last AND quarantine_reason IS NOT NULL AND enabled
           ORDER BY 2 DESC, 1""",
        {"last": key_range(DEFAULT_TENANT)[1]},
    )
    return [(key, waiting) for key, waiting, quarantined in rows if waiting or quarantined]


def tenants_being_removed(db: Database) -> list[str]:
    return [prefix for (prefix,) in db.execute("SELECT prefix FROM tenants WHERE removing")]


class KeepTenant(Struct, frozen=True):
    """A tenant exists from the first write that stores anything of its own."""

    name: str | None
    now_ms: int

    def apply(self, db: Database) -> None:
        db.execute(
            "INSERT INTO tenants (prefix, name, created_at) VALUES (?, ?, ?)"
            " ON CONFLICT DO NOTHING",
            [tenant_prefix(self.name), self.name and self.name.encode(), self.now_ms],
        )


class SetLimits(Struct, frozen=True):
    tenant: KeepTenant
    changes: dict[str, Any]

    def locks(self) -> Locks:
        return lock_keys.change(tenant_prefix(self.tenant.name))

    def apply(self, db: Database) -> Limits:
        self.tenant.apply(db)
        prefix = tenant_prefix(self.tenant.name)
        limits = msgspec.structs.replace(tenant_limits(db, prefix), **self.changes)
        encoded = msgspec.json.encode(limits).decode()
        db.execute("UPDATE tenants SET limits = ? WHERE prefix = ?", [encoded, prefix])
        return limits


class BeginRemoval(Struct, frozen=True):
    tenant: str

    def locks(self) -> Locks:
        return lock_keys.change(self.tenant)

    def apply(self, db: Database) -> None:
        db.execute("UPDATE tenants SET removing = TRUE WHERE prefix = ?", [self.tenant])


class EraseDeliveries(Struct, frozen=True):
    """Some of a tenant's, so that no other write waits long. True if more remain."""

    tenant: str
    limit: int = 500

    def locks(self) -> Locks:
        return [lock_keys.queue(self.tenant)]

    def apply(self, db: Database) -> bool:
        deliveries = "SELECT seq FROM deliveries WHERE tenant = ? LIMIT ?"
        events = """SELECT seq FROM occurrences
                    WHERE tenant = ? AND event IS NOT NULL AND key IS NOT NULL LIMIT ?"""
        return any(
            db.execute(
                f"DELETE FROM {table} WHERE seq IN ({chosen})", [self.tenant, self.limit]
            ).rowcount
            for table, chosen in (("deliveries", deliveries), ("occurrences", events))
        )


class EraseTenant(Struct, frozen=True):
    """The last step, once its plugins, its deliveries and its files have gone."""

    tenant: str

    def locks(self) -> Locks:
        return lock_keys.change(self.tenant)

    def apply(self, db: Database) -> None:
        keys = key_range(self.tenant)
        for table in _OUTLIVE_A_PLUGIN:
            db.execute(f"DELETE FROM {table} WHERE plugin_id BETWEEN ? AND ?", keys)
        db.execute("DELETE FROM activity WHERE subject BETWEEN ? AND ?", keys)
        db.execute("DELETE FROM delivery_ledger WHERE tenant = ?", [self.tenant])
        if db.shared:
            name = "SELECT name FROM tenants WHERE prefix = ?"
            db.execute(f"DELETE FROM outbox WHERE tenant = ({name})", [self.tenant])
        db.execute("DELETE FROM tenants WHERE prefix = ?", [self.tenant])


class AddUsage(Struct, frozen=True):
    # Each is a plugin's key, its calls, its failures and its seconds of CPU.
    rows: Sequence[tuple[str, int, int, float]]
    now_ms: int

    def locks(self) -> Locks:
        return ()

    def apply(self, db: Database) -> None:
        # In one order, so that two nodes cannot each wait for a row that the other holds.
        rows = sorted(self.rows)
        add_activity(db, self.now_ms, [row[:3] for row in rows])
        db.executemany(
            """INSERT INTO plugin_usage AS used VALUES (?, ?, ?, ?)
               ON CONFLICT (plugin_id) DO UPDATE SET calls = used.calls + excluded.calls,
                   failures = used.failures + excluded.failures,
                   cpu_seconds = used.cpu_seconds + excluded.cpu_seconds""",
            rows,
        )


def list_usage(db: Database, tenant: str) -> list[Usage]:
    query = "SELECT * FROM plugin_usage WHERE plugin_id BETWEEN ? AND ? ORDER BY plugin_id"
    return [
        Usage(plugin_id=id_of(key), calls=calls, failures=failures, cpu_seconds=seconds)
        for key, calls, failures, seconds in db.execute(query, key_range(tenant))
    ]
