"""PostgreSQL's failures, put in words that say what to do and blame no plugin."""

import re
from typing import Final

from hookrun.journal.drivers.interface import DatabaseError, Failed, Interrupted
from hookrun.journal.drivers.postgres.address import Address
from hookrun.protocol.codes import Code, HostCode, StorageCode

# By SQLSTATE, or by its class.
_CAUSES: Final[dict[str, tuple[type[DatabaseError], Code]]] = {
    **dict.fromkeys(("08", "25P03", "25006", "57"), (Interrupted, StorageCode.UNAVAILABLE)),
    **dict.fromkeys(("53", "58"), (DatabaseError, StorageCode.UNAVAILABLE)),
    **dict.fromkeys(("XX001", "XX002"), (Failed, StorageCode.CORRUPT)),
    **dict.fromkeys(("3F000", "42P01"), (Failed, StorageCode.WRONG_SCHEMA)),
    "26000": (DatabaseError, HostCode.INVALID_SETTINGS),
    "40": (Interrupted, StorageCode.LOCKED),
    "42501": (Failed, StorageCode.WRONG_ROLE),
    "53100": (DatabaseError, StorageCode.FULL),
    "55P03": (DatabaseError, StorageCode.LOCKED),
}
# libpq reports no SQLSTATE for a connection that was refused.
_REFUSALS: Final = {
    StorageCode.WRONG_ROLE: re.compile(
        r'authentication failed|no password supplied|pg_hba\.conf|permission denied for|role ".*" '
    ),
    StorageCode.WRONG_SCHEMA: re.compile(r'database ".*" does not exist'),
}
_ADVICE: Final[dict[Code, str]] = {
    StorageCode.UNAVAILABLE: "The database {} cannot be used just now ({}). Try again.",
    StorageCode.LOCKED: "Another session of {} holds a lock that was needed ({}). Try again.",
    StorageCode.FULL: "The disk of {} is full ({}). Free some space and try again.",
    StorageCode.CORRUPT: "The database {} is damaged ({}). Restore it from a backup.",
    StorageCode.WRONG_SCHEMA: "{} does not have hookrun's tables ({}). Run `hookctl migrate`.",
    StorageCode.WRONG_ROLE: "{} refuses this role ({}). Check its name, password and grants.",
    HostCode.INVALID_SETTINGS: "{} is behind a pooler ({}). Add `pgbouncer=true` to its URL.",
    HostCode.INTERNAL: "A statement failed on {} ({}). This is a bug in hookrun.",
}


def statement_error(address: Address, state: str, message: str) -> DatabaseError:
    kind, code = _CAUSES.get(state) or _CAUSES.get(state[:2]) or (Failed, HostCode.INTERNAL)
    return _error(kind, code, address, message)


def not_connected(address: Address, why: object) -> DatabaseError:
    codes = (code for code, pattern in _REFUSALS.items() if pattern.search(str(why)))
    return _error(DatabaseError, next(codes, StorageCode.UNAVAILABLE), address, why)


def connection_lost(address: Address, why: object) -> DatabaseError:
    return _error(Interrupted, StorageCode.UNAVAILABLE, address, why)


def _error(kind: type[DatabaseError], code: Code, address: Address, why: object) -> DatabaseError:
    return kind(code, _ADVICE[code].format(address, " ".join(str(why).split())[:300]))
