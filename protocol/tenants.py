"""Tenants, as the public API returns them."""

import re
from typing import Final

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.records import Record

DEFAULT_CONCURRENCY: Final = 4

_NAME: Final = re.compile(r"[^\ud800-\udfff]{1,1024}")


def checked_name(name: object) -> str:
    """Empty text is refused: it is more likely a missing value than a name."""
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        advice = "a tenant's `name` must be valid Unicode text of 1 to 1,024 characters"
        raise HookError(HostCode.INVALID_ARGUMENT, advice)
    return str.__str__(name)


class Limits(Record, frozen=True, kw_only=True):
    """What the application allows one tenant. None is the home's default, or else no limit."""

    # Workers for each plugin.
    concurrency: int | None = None
    # Deliveries that may wait, and the size of their events.
    pending: int | None = None
    pending_mb: int | None = None
    # The JavaScript heap of each worker.
    memory_mb: int | None = None
    # Seconds that all of its workers together may compute in a minute.
    cpu_per_minute: float | None = None
    plugins: int | None = None


class Usage(Record, frozen=True, kw_only=True):
    """All that one plugin has used since it was first installed."""

    plugin_id: str
    calls: int
    failures: int
    cpu_seconds: float


class TenantInfo(Record, frozen=True, kw_only=True):
    name: str
    plugins: int
    limits: Limits
    created_at: int
    dead_letters: int = 0
