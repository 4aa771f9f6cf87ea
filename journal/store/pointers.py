"""What the recovery job publishes: the packages that are active."""

import msgspec

from hookrun.journal.store.installations import PackageLock
from hookrun.journal.store.plugins import damaged
from hookrun.journal.writer.operation import Database
from hookrun.protocol.keys import DEFAULT_TENANT, key_range


def keys_activating(db: Database) -> list[str]:
    rows = db.execute("SELECT plugin_id FROM installations WHERE state = 'activating'")
    return [key for (key,) in rows]


def active_locks(db: Database, *, named_tenants: bool, limit: int) -> list[PackageLock]:
    # No key sorts after this character.
    last = "\x7f" if named_tenants else key_range(DEFAULT_TENANT)[1]
    query = "SELECT id, lock FROM plugins WHERE id <= ? ORDER BY id LIMIT ?"
    return [_decoded(key, lock) for key, lock in db.execute(query, [last, limit])]


def _decoded(key: str, lock: str) -> PackageLock:
    try:
        return PackageLock.decode(lock)
    except msgspec.DecodeError as error:
        raise damaged(key, str(error)) from None
