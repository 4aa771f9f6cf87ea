"""The settings that an operator has stored for each plugin."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from sqlite_utils import Database


class Sealed(Struct, frozen=True):
    """An encrypted value. It has a type of its own so that no plain value can pass for one."""

    ciphertext: str


def stored_config(db: Database, plugin_id: str) -> dict[str, Any]:
    rows = db.execute(
        "SELECT key, value, sealed FROM plugin_config WHERE plugin_id = ?", [plugin_id]
    ).fetchall()
    return {
        key: Sealed(value) if sealed else msgspec.json.decode(value) for key, value, sealed in rows
    }


class SaveConfig(Struct, frozen=True):
    plugin_id: str
    values: Mapping[str, Any]
    unset: Sequence[str] = ()

    def apply(self, db: Database) -> None:
        for key in self.unset:
            db.execute(
                "DELETE FROM plugin_config WHERE plugin_id = ? AND key = ?", [self.plugin_id, key]
            )
        for key, value in self.values.items():
            sealed = isinstance(value, Sealed)
            text = value.ciphertext if sealed else msgspec.json.encode(value).decode()
            db.execute(
                "INSERT OR REPLACE INTO plugin_config VALUES (?, ?, ?, ?)",
                [self.plugin_id, key, text, sealed],
            )
