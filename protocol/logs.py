"""Plugin logs, as the public API returns them and as each line of a log file holds them."""

from typing import Any, Final, Literal, get_args

from hookrun.protocol.messages import LogLevel
from hookrun.protocol.records import Record

LEVELS: Final[tuple[LogLevel, ...]] = get_args(LogLevel)
LogSource = Literal["guest", "host"]


class LogEntry(Record, frozen=True, kw_only=True):
    # Grows with each entry, across restarts too: pass it as `after` to read on from here.
    id: int
    time: int
    plugin_id: str
    source: LogSource
    level: LogLevel
    message: str
    fields: dict[str, Any] = {}
    task_id: str | None = None
    invocation_id: str | None = None
    # Captured in verbose mode, so credentials are not masked.
    raw: bool = False


class VerboseMode(Record, frozen=True, kw_only=True):
    plugin_id: str
    # None while the mode is off.
    expires_at: int | None = None
