"""Each plugin's versioned key-value store, and its quota."""

from msgspec import Struct

from hookrun.journal.writer.failures import stored_rows
from hookrun.journal.writer.operation import Database
from hookrun.protocol.calls.storage import QUOTA_BYTES, QUOTA_KEYS
from hookrun.protocol.codes import CapabilityCode
from hookrun.protocol.errors import HookError


def stored_value(
    db: Database, plugin_id: str, key: str, max_bytes: int = QUOTA_BYTES
) -> tuple[int, bytes | None]:
    """The version, which is 0 for an absent key, and the JSON unless it is over `max_bytes`."""
    found = db.execute(
        """SELECT version, CASE WHEN length(value) <= ? THEN value END
           FROM plugin_storage WHERE plugin_id = ? AND key = ?""",
        [max_bytes, plugin_id, key.encode()],
    ).fetchone()
    return found or (0, None)


@stored_rows()
def stored_keys(db: Database, plugin_id: str, prefix: str) -> list[str]:
    # No UTF-8 holds the byte 0xFF, so it sorts after every key that has the prefix.
    rows = db.execute(
        "SELECT key FROM plugin_storage WHERE plugin_id = ? AND key >= ? AND key < ? ORDER BY key",
        [plugin_id, prefix.encode(), prefix.encode() + b"\xff"],
    )
    return [key.decode() for (key,) in rows]


class SetValue(Struct, frozen=True):
    """Returns the new version."""

    plugin_id: str
    key: str
    value: bytes
    expected_version: int | None = None

    def apply(self, db: Database) -> int:
        key = self.key.encode()
        version, replaced = _version_and_size(db, self.plugin_id, key)
        if self.expected_version not in (None, version):
            stale = f"the key is at version {version}, not {self.expected_version}; read it again"
            raise HookError(CapabilityCode.CAS_MISMATCH, stale)
        added = 0 if version else 1
        _charge(db, self.plugin_id, added, added * len(key), len(self.value) - replaced)
        db.execute(
            """INSERT INTO plugin_storage VALUES (?, ?, ?, ?) ON CONFLICT (plugin_id, key)
               DO UPDATE SET version = excluded.version, value = excluded.value""",
            [self.plugin_id, key, version + 1, self.value],
        )
        return version + 1


class DeleteValue(Struct, frozen=True):
    plugin_id: str
    key: str

    def apply(self, db: Database) -> None:
        key = self.key.encode()
        version, size = _version_and_size(db, self.plugin_id, key)
        if version:
            _charge(db, self.plugin_id, -1, -len(key), -size)
            db.execute(
                "DELETE FROM plugin_storage WHERE plugin_id = ? AND key = ?", [self.plugin_id, key]
            )


def _version_and_size(db: Database, plugin_id: str, key: bytes) -> tuple[int, int]:
    found = db.execute(
        "SELECT version, length(value) FROM plugin_storage WHERE plugin_id = ? AND key = ?",
        [plugin_id, key],
    ).fetchone()
    return found or (0, 0)


def _charge(db: Database, plugin_id: str, *change: int) -> None:
    used = db.execute(
        "SELECT keys, key_bytes, value_bytes FROM plugin_storage_usage WHERE plugin_id = ?",
        [plugin_id],
    ).fetchone()
    totals = [before + by for before, by in zip(used or (0, 0, 0), change, strict=True)]
    quotas = {"keys": QUOTA_KEYS, "bytes of keys": QUOTA_BYTES, "bytes of values": QUOTA_BYTES}
    for total, (what, quota) in zip(totals, quotas.items(), strict=True):
        if total > quota:
            full = f"storage would hold {total} {what}, and its quota is {quota}; delete some"
            raise HookError(CapabilityCode.QUOTA_EXCEEDED, full)
    db.execute(
        "INSERT OR REPLACE INTO plugin_storage_usage VALUES (?, ?, ?, ?)", [plugin_id, *totals]
    )
