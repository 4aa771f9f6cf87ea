"""Installs that are approved, and wait for the recovery job to fetch their packages."""

from typing import Any

import msgspec
from msgspec import Struct

from hookrun.journal.store import lock_keys
from hookrun.journal.store.installations import (
    UNFINISHED,
    PluginKey,
    as_page,
    check_room,
    latest_installation,
)
from hookrun.journal.store.tenants import KeepTenant
from hookrun.journal.writer.cells import Basis
from hookrun.journal.writer.failures import stored_rows
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol.codes import InstallCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import id_of


class InstallRequest(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    id: str
    key: PluginKey
    # Its digest binds the approval to one package.
    source: str
    approved: bool
    grants: list[str]
    # The generation that the approval was given against; 0 for a first install.
    generation: int

    def standing(self) -> Basis:
        query = "SELECT EXISTS (SELECT 1 FROM install_requests WHERE plugin_id = ? AND id = ?)"
        return Basis(lock_keys.CHANGES, query, (self.key, self.id))


def request_id(db: Database, key: str) -> str | None:
    row = db.execute("SELECT id FROM install_requests WHERE plugin_id = ?", [key]).fetchone()
    return row[0] if row else None


@stored_rows()
def find_request(db: Database, key: str, id: str) -> InstallRequest | None:
    query = "SELECT request FROM install_requests WHERE plugin_id = ? AND id = ?"
    row = db.execute(query, [key, id]).fetchone()
    return msgspec.json.decode(row[0], type=InstallRequest) if row else None


def outstanding_page(db: Database, after: tuple[str, str] | None, size: int) -> dict[str, Any]:
    """The requests, and every unfinished installation, whoever is at work on it."""
    found = db.execute(
        f"""SELECT plugin_id, id, state FROM installations
            WHERE {UNFINISHED} AND (plugin_id, id) > (?, ?)
            UNION ALL SELECT plugin_id, id, 'queued' FROM install_requests
            WHERE (plugin_id, id) > (?, ?) ORDER BY 1, 2 LIMIT ?""",
        [*(after or ("", "")) * 2, size + 1],
    )
    return as_page(found, size)


class RequestInstall(Struct, frozen=True):
    """It takes the place of the plugin's earlier request."""

    request: InstallRequest
    tenant: KeepTenant

    def locks(self) -> Locks:
        return lock_keys.CHANGES, lock_keys.queue(self.request.key)

    def apply(self, db: Database) -> None:
        request, key = self.request, self.request.key
        # Its activation would take this request away.
        if (head := latest_installation(db, key)) and not head.settled:
            advice = "An earlier install is unfinished. Run `hookctl recover`, then try again."
            raise HookError(InstallCode.UNFINISHED, advice, plugin_id=id_of(key))
        self.tenant.apply(db)
        check_room(db, key)
        ForgetRequest(key).apply(db)
        db.execute(
            "INSERT INTO install_requests VALUES (?, ?, ?, ?)",
            [key, request.id, msgspec.json.encode(request).decode(), self.tenant.now_ms],
        )


class ForgetRequest(Struct, frozen=True):
    """Whichever request the plugin has, unless `id` names one. True if there was such."""

    key: str
    id: str | None = None

    def locks(self) -> Locks:
        return [lock_keys.CHANGES]

    def apply(self, db: Database) -> bool:
        statement = "DELETE FROM install_requests WHERE plugin_id = ? AND id = coalesce(?, id)"
        return db.execute(statement, [self.key, self.id]).rowcount > 0
