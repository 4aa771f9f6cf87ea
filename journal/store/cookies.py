"""The `cookies` table."""

from collections.abc import Sequence
from typing import Final

from msgspec import Struct
from msgspec.structs import astuple

from hookrun.journal.store import lock_keys
from hookrun.journal.writer.operation import Database, Locks

COOKIES_PER_PLUGIN: Final = 512

_COLUMNS: Final = "domain, path, name, value, host_only, secure, expires_at"


class Cookie(Struct, frozen=True):
    domain: str
    path: str
    name: str
    value: str
    host_only: bool
    secure: bool
    expires_at: int | None


def live_cookies(db: Database, plugin_id: str, host: str, now_ms: int) -> list[Cookie]:
    """The cookies of this host and of the domains above it."""
    rows = db.execute(
        f"""SELECT {_COLUMNS} FROM cookies
            WHERE plugin_id = :plugin AND (expires_at IS NULL OR expires_at > :now)
              AND (domain = :host OR NOT host_only AND length(:host) > length(domain)
                   AND substr(:host, length(:host) - length(domain)) = '.' || domain)""",
        {"plugin": plugin_id, "host": host, "now": now_ms},
    )
    return [
        Cookie(
            domain, path, _as_text(name), _as_text(value), bool(host_only), bool(secure), expires_at
        )
        for domain, path, name, value, host_only, secure, expires_at in rows
    ]


class StoreCookies(Struct, frozen=True):
    """A cookie that has already expired deletes the one it replaces."""

    plugin_id: str
    cookies: Sequence[Cookie]
    now_ms: int

    def locks(self) -> Locks:
        return [lock_keys.data(self.plugin_id)]

    def apply(self, db: Database) -> None:
        (serial,) = db.execute(
            "SELECT coalesce(max(serial), 0) FROM cookies WHERE plugin_id = ?", [self.plugin_id]
        ).fetchone()
        for number, cookie in enumerate(self.cookies, serial + 1):
            domain, path, name, value, *rest = astuple(cookie)
            same = self.plugin_id, domain, path, _as_stored(name)
            # No upsert: a path and a name may be longer than PostgreSQL can index.
            db.execute(
                "DELETE FROM cookies WHERE (plugin_id, domain, path, name) = (?, ?, ?, ?)", same
            )
            db.execute(
                f"""INSERT INTO cookies (plugin_id, {_COLUMNS}, serial)
                    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)""",
                [*same, _as_stored(value), *rest, number],
            )
        db.execute(
            "DELETE FROM cookies WHERE plugin_id = ? AND expires_at <= ?",
            [self.plugin_id, self.now_ms],
        )
        db.execute(
            """DELETE FROM cookies WHERE plugin_id = :plugin AND serial <= (
                   SELECT serial FROM cookies WHERE plugin_id = :plugin
                   ORDER BY serial DESC LIMIT 1 OFFSET :kept)""",
            {"plugin": self.plugin_id, "kept": COOKIES_PER_PLUGIN},
        )


def _as_stored(text: str) -> bytes:
    """A server's bytes that are not UTF-8 arrive as lone surrogates."""
    return text.encode(errors="surrogateescape")


def _as_text(stored: bytes) -> str:
    return stored.decode(errors="surrogateescape")
