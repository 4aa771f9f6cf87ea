"""The `logs` table."""

from typing import Annotated

from msgspec import Meta

from hookrun.protocol.limits import KIB, MIB
from hookrun.protocol.messages import LogLevel
from hookrun.supervisor.settings.table import Table


class LogSettings(Table, frozen=True, kw_only=True):
    # Entries below this level are not kept.
    level: LogLevel = "trace"
    # Disk space for one plugin's log.
    max_bytes: Annotated[int, Meta(ge=MIB, le=1024 * MIB)] = 4 * MIB
    # What one guest may log, sustained. It may burst to sixteen seconds' worth.
    bytes_per_second: Annotated[int, Meta(ge=KIB, le=16 * MIB)] = 64 * KIB
