"""Reading logs, which needs no owner."""

import heapq
from collections import deque
from collections.abc import Iterable
from itertools import islice, takewhile
from operator import attrgetter
from pathlib import Path

from hookrun.protocol.logs import LEVELS, LogEntry
from hookrun.protocol.messages import LogLevel
from hookrun.supervisor.logs.files import LogFiles, logged_plugins


def read_entries(
    logs: Path,
    plugin_id: str | None = None,
    *,
    task_id: str | None = None,
    level: LogLevel = "trace",
    after: int | None = None,
    limit: int | None = None,
) -> list[LogEntry]:
    """Oldest first: the first `limit` entries that follow `after`, or without it the last."""
    # A caller's id is only ever compared with the folders' names, never made into a path.
    chosen = [name for name in logged_plugins(logs) if plugin_id in (None, name)]
    entries: Iterable[LogEntry] = heapq.merge(
        *(LogFiles(logs, name).newest_first() for name in chosen),
        key=attrgetter("id"),
        reverse=True,
    )
    if after is not None:
        entries = takewhile(lambda entry: entry.id > after, entries)
    levels = LEVELS[LEVELS.index(level) :]
    wanted = (e for e in entries if e.level in levels and task_id in (None, e.task_id))
    page = deque(islice(wanted, limit) if after is None else wanted, maxlen=limit)
    return list(reversed(page))
