"""Codes of the home's database and its writer. None of them is a plugin's fault."""

from enum import StrEnum
from typing import Final


class StorageCode(StrEnum):
    HOME_LOCKED = "host.home_locked"
    HOME_TOO_NEW = "host.home_too_new"
    HOME_OUTDATED = "host.home_outdated"
    FULL = "host.storage_full"
    LOCKED = "host.storage_locked"
    CORRUPT = "host.storage_corrupt"
    REPLACED = "host.storage_replaced"
    UNAVAILABLE = "host.storage_unavailable"
    BUSY = "host.storage_busy"
    CLOSED = "host.storage_closed"
    AUTHORITY_PENDING = "host.authority_pending"
    AUTHORITY_REVOKED = "host.authority_revoked"
    OUTCOME_UNKNOWN = "host.outcome_unknown"


# The storage itself has failed, as opposed to a write having lost its authority.
STORAGE_FAULTS: Final = frozenset(StorageCode) - {
    StorageCode.AUTHORITY_PENDING,
    StorageCode.AUTHORITY_REVOKED,
}
