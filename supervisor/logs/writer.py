"""Turning a batch of queued entries into lines on disk. Runs on the log thread."""

import logging
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

import msgspec

from hookrun.protocol.keys import id_of, tenant_of
from hookrun.protocol.logs import LogEntry, LogSource
from hookrun.protocol.messages import LogLevel
from hookrun.protocol.text import well_formed
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.logs.files import LogFiles, logged_plugins
from hookrun.supervisor.logs.scrub import NORMAL, TRUNCATED, VERBOSE, Strictness, scrub

DROPPED: Final = "log.dropped"
_ENTRIES_PER_TURN: Final = 16


class Pending(msgspec.Struct):
    time: float
    plugin_id: str
    source: LogSource
    level: LogLevel
    message: str
    # A guest's are still JSON text.
    fields: bytes | dict[str, Any]
    task_id: str | None = None
    invocation_id: str | None = None
    secrets: tuple[str, ...] = ()


class LogWriter:
    def __init__(self, folder: Path, max_bytes: int, clock: Clock) -> None:
        self._folder = folder
        self._max_bytes = max_bytes
        self._clock = clock
        self._last_id = 0
        # The tenants whose logs `_last_id` is known to be past.
        self._seen: set[str] = set()
        # Entries that the disk refused, to be reported once it takes them again.
        self._unwritten: Counter[str] = Counter()

    def write(self, batch: list[Pending], dropped: Counter[str]) -> None:
        counts = Counter(pending.plugin_id for pending in batch)
        files = {plugin_id: LogFiles(self._folder, plugin_id) for plugin_id in counts | dropped}
        verbose = {plugin_id: log.verbose_period() for plugin_id, log in files.items()}
        entries: dict[str, list[LogEntry]] = {plugin_id: [] for plugin_id in files}
        for number, pending in enumerate(batch, 1):
            entries[pending.plugin_id].append(self._entry(pending, verbose[pending.plugin_id]))
            if number % _ENTRIES_PER_TURN == 0:
                time.sleep(0)  # Hands the interpreter to the event loop, which else waits 5 ms.

        for plugin_id, log in files.items():
            unwritten = self._unwritten.pop(plugin_id, 0)
            if lost := dropped[plugin_id] + unwritten:
                now = self._clock.time()
                notice = Pending(now, plugin_id, "host", "warn", DROPPED, {"entries": lost})
                entries[plugin_id].append(self._entry(notice, range(0)))
            try:
                log.append(entries[plugin_id], self._max_bytes)
            except OSError as error:
                self._unwritten[plugin_id] = lost + counts[plugin_id]
                if not unwritten:
                    logging.getLogger("hookrun").warning("Cannot write a plugin's log: %s", error)

    def _entry(self, pending: Pending, verbose: range) -> LogEntry:
        at = int(pending.time * 1000)
        raw = at in verbose
        message, fields = _scrubbed(pending, VERBOSE if raw else NORMAL)
        return LogEntry(
            id=self._next_id(pending.time, tenant_of(pending.plugin_id)),
            time=at,
            plugin_id=id_of(pending.plugin_id),
            source=pending.source,
            level=pending.level,
            message=message,
            fields=fields,
            task_id=pending.task_id and well_formed(pending.task_id),
            invocation_id=pending.invocation_id,
            raw=raw,
        )

    def _next_id(self, at: float, tenant: str) -> int:
        """Microseconds, pushed on where the clock stood still or was set back."""
        if tenant not in self._seen:
            self._seen.add(tenant)
            with suppress(OSError):
                for plugin_id in logged_plugins(self._folder / tenant):
                    newest = next(LogFiles(self._folder / tenant, plugin_id).newest_first(), None)
                    self._last_id = max(self._last_id, newest.id if newest else 0)
        self._last_id = max(self._last_id + 1, int(at * 1_000_000))
        return self._last_id


def _scrubbed(pending: Pending, strictness: Strictness) -> tuple[str, dict[str, Any]]:
    fields = pending.fields
    try:
        decoded = msgspec.json.decode(fields) if isinstance(fields, bytes) else fields
        return scrub(pending.message, decoded, strictness, pending.secrets)
    except Exception:  # Whatever is wrong with one entry's fields must not stop the thread.
        return scrub(pending.message, TRUNCATED, strictness, pending.secrets)
