"""Each plugin's versioned key-value store, and its quota."""

from typing import Final

from msgspec import Struct

from hookrun.journal.store import lock_keys
from hookrun.journal.writer.failures import stored_rows
from hookrun.journal.writer.operation import Database, Locks
from hookrun.protocol.calls.storage import QUOTA_BYTES, QUOTA_KEYS
from hookrun.protocol.codes import CapabilityCode
from hookrun.protocol.errors import HookError

# A key may be longer than PostgreSQL can index, so there its start is indexed instead.
# SQLite's `substr` makes NULL of an empty blob.
_START: Final = "coalesce(substr({0}, 1, 512), {0})".format
_OF_KEY: Final = f"plugin_id = :plugin AND key = :key AND {_START('key')} = {_START(':key')}"
_READ: Final = f"""SELECT version, CASE WHEN length(value) <= :most THEN value END
                   FROM plugin_storage WHERE {_OF_KEY}"""


def stored_value(
    db: Database, plugin_id: str, key: str, max_bytes: int = QUOTA_BYTES
) -> tuple[int, bytes | None]:
    """The version, which is 0 for an absent key, and the JSON unless it is over `max_bytes`."""
    found = db.execute(
        _READ, {"most": max_bytes, "plugin": plugin_id, "key": key.encode()}
    ).fetchone()
    return found or (0, None)


@stored_rows()
def stored_keys(db: Database, plugin_id: str, prefix: str) -> list[str]:
    # No UTF-8 holds the byte 0xFF, so it sorts after every key that has the prefix.
    rows = db.execute(
        f"""SELECT key FROM plugin_storage WHERE plugin_id = :plugin AND key >= :low AND key < :high
            AND {_START("key")} BETWEEN {_START(":low")} AND {_START(":high")} ORDER BY key""",
        {"plugin": plugin_id, "low": prefix.encode(), "high": prefix.encode() + b"\xff"},
    )
    return [key.decode() for (key,) in rows]


class SetValue(Struct, frozen=True):
    """Returns the new version."""

    plugin_id: str
    key: str
    value: bytes
    expected_version: int | None = None

    def locks(self) -> Locks:
        return [lock_keys.data(self.plugin_id)]

    def apply(self, db: Database) -> int:
        key = self.key.encode()
        version, replaced, used = _stored(db, self.plugin_id, key)
        if self.expected_version not in (None, version):
            stale = f"the key is at version {version}, not {self.expected_version}; read it again"
            raise HookError(CapabilityCode.CAS_MISMATCH, stale)
        added = 0 if version else 1
        _charge(db, self.plugin_id, used, added, added * len(key), len(self.value) - replaced)
        db.execute(
            f"UPDATE plugin_storage SET version = :version, value = :value WHERE {_OF_KEY}"
            if version
            else "INSERT INTO plugin_storage VALUES (:plugin, :key, :version, :value)",
            {"plugin": self.plugin_id, "key": key, "version": version + 1, "value": self.value},
        )
        return version + 1


class DeleteValue(Struct, frozen=True):
    plugin_id: str
    key: str

    def locks(self) -> Locks:
        return [lock_keys.data(self.plugin_id)]

    def apply(self, db: Database) -> None:
        key = self.key.encode()
        version, size, used = _stored(db, self.plugin_id, key)
        if version:
            _charge(db, self.plugin_id, used, -1, -len(key), -size)
            db.execute(
                f"DELETE FROM plugin_storage WHERE {_OF_KEY}",
                {"plugin": self.plugin_id, "key": key},
            )


def _stored(db: Database, plugin_id: str, key: bytes) -> tuple[int, int, tuple[int, ...]]:
    """The key's version and the size of its value, and what the whole store holds."""
    found = db.execute(
        f"SELECT version, length(value) FROM plugin_storage WHERE {_OF_KEY}",
        {"plugin": plugin_id, "key": key},
    )
    used = db.execute(
        "SELECT keys, key_bytes, value_bytes FROM plugin_storage_usage WHERE plugin_id = ?",
        [plugin_id],
    )
    version, size = found.fetchone() or (0, 0)
    return version, size, used.fetchone() or (0, 0, 0)


def _charge(db: Database, plugin_id: str, used: tuple[int, ...], *change: int) -> None:
    totals = [before + by for before, by in zip(used, change, strict=True)]
    quotas = {"keys": QUOTA_KEYS, "bytes of keys": QUOTA_BYTES, "bytes of values": QUOTA_BYTES}
    for total, (what, quota) in zip(totals, quotas.items(), strict=True):
        if total > quota:
            full = f"storage would hold {total} {what}, and its quota is {quota}; delete some"
            raise HookError(CapabilityCode.QUOTA_EXCEEDED, full)
    db.execute(
        """INSERT INTO plugin_storage_usage VALUES (?, ?, ?, ?) ON CONFLICT (plugin_id) DO UPDATE
           SET keys = excluded.keys, key_bytes = excluded.key_bytes,
               value_bytes = excluded.value_bytes""",
        [plugin_id, *totals],
    )
