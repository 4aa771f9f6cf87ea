"""Taking log entries from the event loop, and writing them on a thread.

The loop's share is one append to a queue. Decoding, masking and the disk all come later, so a
caller must not change the fields it has handed over. A `plugin_id` here is a plugin's key.
"""

import asyncio
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Final, TypeVar

import msgspec

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError, exhaustion
from hookrun.protocol.limits import MIB
from hookrun.protocol.logs import LEVELS, LogSource
from hookrun.protocol.messages import LogLevel
from hookrun.protocol.pacing import RateLimiter
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.logs.files import LogFiles
from hookrun.supervisor.logs.secret_values import SecretValues, TenantSecrets
from hookrun.supervisor.logs.writer import LogWriter, Pending
from hookrun.supervisor.settings.runtime import LogSettings

T = TypeVar("T")

BURST_SECONDS: Final = 16
# What an entry takes on disk beside its text, so that empty ones are not free.
ENTRY_BYTES: Final = 256
# What may wait for a slow disk, for each plugin. A guest cannot use up the host's share.
QUEUE_BYTES: Final[dict[LogSource, int]] = {"guest": 8 * MIB, "host": 8192 * ENTRY_BYTES}
# Routine host entries wait this long for company. All others are written at once.
LINGER_SECONDS: Final = 0.2
_ROUTINE: Final = frozenset({"trace", "debug", "info"})


class PluginLog:
    """One plugin's way into the log. It limits what the guest may write."""

    def __init__(self, logs: "PluginLogs | None", plugin_id: str, bytes_per_second: int) -> None:
        self.secrets = SecretValues()
        self.tenant_secrets = TenantSecrets()
        self._logs = logs
        self._plugin_id = plugin_id
        self._rate = RateLimiter(bytes_per_second, BURST_SECONDS * bytes_per_second)

    def guest(
        self,
        level: LogLevel,
        message: str,
        fields: msgspec.Raw,
        *,
        task_id: str | None = None,
        invocation_id: str | None = None,
    ) -> None:
        if (logs := self._logs) is None or level not in logs.levels:
            return
        size, plugin_id = ENTRY_BYTES + len(message) + len(fields), self._plugin_id
        if not self._rate.allows(size, logs.clock.monotonic()):
            logs.note_dropped(plugin_id)
            return
        # A Raw is a view, which would keep the whole frame alive.
        data, at = bytes(fields), logs.clock.time()
        entry = Pending(at, plugin_id, "guest", level, message, data, task_id, invocation_id)
        entry.secrets = self.tenant_secrets.spellings + self.secrets.spellings
        logs.offer(entry, size, urgent=True)

    def host(
        self,
        level: LogLevel,
        message: str,
        fields: dict[str, Any],
        *,
        task_id: str | None = None,
        invocation_id: str | None = None,
    ) -> None:
        if (logs := self._logs) and level in logs.levels:
            at, plugin_id = logs.clock.time(), self._plugin_id
            entry = Pending(at, plugin_id, "host", level, message, fields, task_id, invocation_id)
            entry.secrets = self.tenant_secrets.spellings + self.secrets.spellings
            logs.offer(entry, ENTRY_BYTES, urgent=level not in _ROUTINE)

    def failure(self, what: str, error: HookError, task_id: str | None, **more: str) -> None:
        fields = {"code": error.code, "error": error.message, **more, **error.details}
        self.host("error", f"{what}.error", fields, task_id=task_id)


# For a worker that is not an installed plugin's.
NO_LOG: Final = PluginLog(None, "", 1)


class PluginLogs:
    def __init__(self, folder: Path, settings: LogSettings, clock: Clock) -> None:
        self.clock = clock
        self.levels = frozenset(LEVELS[LEVELS.index(settings.level) :])
        self._folder = folder
        self._settings = settings
        self._writer = LogWriter(folder, settings.max_bytes, clock)

        self._lock = threading.Lock()
        self._queue: list[Pending | Callable[[], None]] = []
        self._queued_bytes: defaultdict[tuple[str, LogSource], int] = defaultdict(int)
        self._dropped: Counter[str] = Counter()
        self._closed = False
        self._has_work = threading.Event()
        self._is_urgent = threading.Event()
        # Now, since a host that has run out of threads has much to log.
        self._thread = threading.Thread(target=self._run, name="hookrun-logs", daemon=True)
        self._thread.start()

    def open(self, plugin_id: str) -> PluginLog:
        return PluginLog(self, plugin_id, self._settings.bytes_per_second)

    def note_dropped(self, plugin_id: str) -> None:
        with self._lock:
            self._dropped[plugin_id] += 1
            self._wake(urgent=False)

    async def flush(self) -> None:
        """Return once every entry accepted so far has been written."""
        await asyncio.wrap_future(self._in_order(lambda: None))

    async def verbose(self, plugin_id: str, enabled: bool | None) -> int | None:
        """Start or stop raw capture, or with None leave it. Returns when it ends, if it is on."""
        files, now = LogFiles(self._folder, plugin_id), unix_ms(self.clock)

        def switch() -> int | None:
            if enabled:
                files.start_verbose(now)
            elif enabled is not None:
                files.stop_verbose()
            period = files.verbose_period()
            return period.stop if now in period else None

        return await asyncio.wrap_future(self._in_order(switch))

    def forget(self, plugin_id: str) -> Future[None]:
        """Delete the plugin's log."""
        with self._lock:
            self._dropped.pop(plugin_id, None)
        return self._in_order(LogFiles(self._folder, plugin_id).remove)

    def close(self) -> None:
        """Write what is queued, and ignore whatever comes later."""
        with self._lock:
            self._closed = True
            self._has_work.set()
            self._is_urgent.set()
        self._thread.join()

    def offer(self, entry: Pending, size: int, *, urgent: bool) -> None:
        share = entry.plugin_id, entry.source
        with self._lock:
            if self._closed:
                return
            if self._queued_bytes[share] >= QUEUE_BYTES[entry.source]:
                self._dropped[entry.plugin_id] += 1
                return
            self._queued_bytes[share] += size
            # Whoever queued the first entry has woken the thread.
            if urgent or not self._queue:
                self._wake(urgent=urgent)
            self._queue.append(entry)

    def _in_order(self, action: Callable[[], T]) -> Future[T]:
        """Run `action` on the thread, after the entries before it and before those after."""
        done: Future[T] = Future()
        done.set_running_or_notify_cancel()

        def run() -> None:
            try:
                done.set_result(action())
            except OSError as error:
                failure = exhaustion(error) or HookError(HostCode.HOME_UNUSABLE, f"logs: {error}")
                done.set_exception(failure)

        with self._lock:
            if self._closed:
                done.set_exception(HookError(HostCode.NOT_RUNNING, "the host has closed"))
            else:
                self._queue.append(run)
                self._wake(urgent=True)
        return done

    def _wake(self, *, urgent: bool) -> None:
        if urgent and not self._is_urgent.is_set():
            self._is_urgent.set()
        if not self._has_work.is_set():
            self._has_work.set()

    def _run(self) -> None:
        closed = False
        while not closed:
            self._has_work.wait()
            self._is_urgent.wait(LINGER_SECONDS)
            with self._lock:
                queue, self._queue = self._queue, []
                dropped, self._dropped = self._dropped, Counter()
                self._queued_bytes.clear()
                closed = self._closed
                if not closed:
                    self._has_work.clear()
                    self._is_urgent.clear()
            batch: list[Pending] = []
            for item in queue:
                if isinstance(item, Pending):
                    batch.append(item)
                else:
                    self._writer.write(batch, dropped)
                    batch, dropped = [], Counter()
                    item()
            self._writer.write(batch, dropped)
