"""Tenants: their names, their limits and what their plugins have used."""

from collections.abc import Sequence
from typing import Any, Final

import msgspec
from msgspec import Struct

from hookrun.journal.store.pages import Pager
from hookrun.journal.writer.failures import stored_rows
from hookrun.journal.writer.operation import Database
from hookrun.protocol.keys import id_of, key_range, tenant_prefix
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
# The ledger has counted an event's dead letters. A queued command's are among its receipts.
_MAY_BE_DEAD: Final = "pool IN ('dead_events', 'receipts') AND row_count > 0"
_DEAD_LETTERS: Final = """total(iif(pool = 'dead_events', row_count, (
    SELECT count(*) FROM deliveries AS d
    WHERE d.plugin_id = ledger.plugin_id AND d.pool = 'receipts' AND finished_at IS NOT NULL
        AND status = 'dead_letter' AND replayed_as IS NULL)))"""
_INFO: Final = f"""SELECT name, limits, created_at,
    (SELECT count(*) FROM plugins WHERE id BETWEEN prefix AND prefix || '}}'),
    (SELECT {_DEAD_LETTERS} FROM delivery_ledger AS ledger WHERE tenant = prefix AND {_MAY_BE_DEAD})
    FROM tenants"""


@stored_rows()
def tenant_limits(db: Database, tenant: str) -> Limits:
    row = db.execute("SELECT limits FROM tenants WHERE prefix = ?", [tenant]).fetchone()
    return _read_limits(row[0]) if row else Limits()


@stored_rows()
def tenant_name(db: Database, tenant: str) -> str | None:
    row = db.execute("SELECT name FROM tenants WHERE prefix = ?", [tenant]).fetchone()
    return bytes(row[0]).decode() if row and row[0] else None


@stored_rows()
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
                SELECT tenant, {_DEAD_LETTERS} AS dead FROM delivery_ledger AS ledger
                WHERE tenant > '' AND {_MAY_BE_DEAD} GROUP BY tenant
            ) ON prefix = tenant WHERE dead ORDER BY dead DESC, name"""
    )
    return {name.decode(): int(count) for name, count in rows}


def tenants_being_removed(db: Database) -> list[str]:
    return [prefix for (prefix,) in db.execute("SELECT prefix FROM tenants WHERE removing")]


class KeepTenant(Struct, frozen=True):
    """A tenant exists from the first write that stores anything of its own."""

    name: str | None
    now_ms: int

    def apply(self, db: Database) -> None:
        db.execute(
            "INSERT OR IGNORE INTO tenants (prefix, name, created_at) VALUES (?, ?, ?)",
            [tenant_prefix(self.name), self.name and self.name.encode(), self.now_ms],
        )


class SetLimits(Struct, frozen=True):
    tenant: KeepTenant
    changes: dict[str, Any]

    def apply(self, db: Database) -> Limits:
        self.tenant.apply(db)
        prefix = tenant_prefix(self.tenant.name)
        limits = msgspec.structs.replace(tenant_limits(db, prefix), **self.changes)
        encoded = msgspec.json.encode(limits).decode()
        db.execute("UPDATE tenants SET limits = ? WHERE prefix = ?", [encoded, prefix])
        return limits


class BeginRemoval(Struct, frozen=True):
    tenant: str

    def apply(self, db: Database) -> None:
        db.execute("UPDATE tenants SET removing = 1 WHERE prefix = ?", [self.tenant])


class EraseDeliveries(Struct, frozen=True):
    """Some of a tenant's, so that no other write waits long. True if more remain."""

    tenant: str
    limit: int = 500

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

    def apply(self, db: Database) -> None:
        keys = key_range(self.tenant)
        for table in _OUTLIVE_A_PLUGIN:
            db.execute(f"DELETE FROM {table} WHERE plugin_id BETWEEN ? AND ?", keys)
        db.execute("DELETE FROM delivery_ledger WHERE tenant = ?", [self.tenant])
        db.execute("DELETE FROM tenants WHERE prefix = ?", [self.tenant])


class AddUsage(Struct, frozen=True):
    # Each is a plugin's key, its calls, its failures and its seconds of CPU.
    rows: Sequence[tuple[str, int, int, float]]

    def apply(self, db: Database) -> None:
        db.conn.executemany(
            """INSERT INTO plugin_usage VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                   calls = calls + excluded.calls, failures = failures + excluded.failures,
                   cpu_seconds = cpu_seconds + excluded.cpu_seconds""",
            self.rows,
        )


def list_usage(db: Database, tenant: str) -> list[Usage]:
    query = "SELECT * FROM plugin_usage WHERE plugin_id BETWEEN ? AND ? ORDER BY plugin_id"
    return [
        Usage(plugin_id=id_of(key), calls=calls, failures=failures, cpu_seconds=seconds)
        for key, calls, failures, seconds in db.execute(query, key_range(tenant))
    ]
