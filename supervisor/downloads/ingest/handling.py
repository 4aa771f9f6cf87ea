"""One report, from its row to a task that has ended. Every step may be repeated after a crash."""

import asyncio
import errno
import logging
import os
from typing import Final
from weakref import WeakValueDictionary

from hookrun.journal.store.reports import LONGEST_WAIT, ClaimReport, SettleReport
from hookrun.journal.store.store import Store
from hookrun.journal.store.tasks import get_task
from hookrun.protocol.codes import HostCode, IngestCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.inbox import InboxReport
from hookrun.protocol.tasks import TASK_ERROR, Facts, Notice, Task
from hookrun.protocol.text import clipped, printable
from hookrun.supervisor.clock import Clock, sleep, unix_ms
from hookrun.supervisor.downloads.ingest.places import stamp
from hookrun.supervisor.downloads.ingest.reading import Download, read_report
from hookrun.supervisor.downloads.tasks.service import Tasks
from hookrun.supervisor.settings.ingest import IngestTables
from hookrun.supervisor.tools.threads import in_thread

# Seconds before each further attempt, after a failure that may pass, such as a full disk.
_RETRY_DELAYS: Final = (30, 120, 600, 1800, 3600, 3 * 3600, 6 * 3600, LONGEST_WAIT)
_FINALIZING_AT_ONCE: Final = 4
_MESSAGE_BYTES: Final = 8192

_logger = logging.getLogger("hookrun.ingest")


class Handler:
    def __init__(self, store: Store, tasks: Tasks, clock: Clock) -> None:
        self._store = store
        self._tasks = tasks
        self._clock = clock
        self._slots = asyncio.Semaphore(_FINALIZING_AT_ONCE)
        # A repeat must see what became of the first report of its path.
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def handle(self, report: InboxReport, tables: IngestTables) -> None:
        """Raises only if the outcome cannot be stored."""
        try:
            download = await in_thread(read_report, report, tables)
            name = download.paths[0] if download.paths else ""
            async with self._turns.setdefault(name, asyncio.Lock()):
                await self._end_task(report, download)
        except HookError as error:
            await self._record(report, error)
        except OSError as error:
            problem = f"{error.filename} cannot be read ({error.strerror})."
            passing = error.errno not in (errno.ENAMETOOLONG, errno.ELOOP)
            await self._record(report, HookError(IngestCode.MISSING, problem, retryable=passing))
        except Exception as error:
            _logger.exception("Report %d could not be handled.", report.id)
            await self._record(report, HookError(HostCode.INTERNAL, repr(error)))

    async def _end_task(self, report: InboxReport, download: Download) -> None:
        task_id, facts = report.task_id, download.facts
        if task_id and (begun := get_task(self._store.db, task_id)):
            # It was ended between attempts. Only `retry`, which resets the count, overrules that.
            if report.attempts and begun.status == "error" and begun.error and not download.failed:
                raise HookError(begun.error.code, begun.error.message)
            path, facts = begun.file_path or next(iter(download.paths), None), Facts()
        else:
            path, seen = await self._at_rest(download)
            # A failure repeats only under the same key: the next try at that path may succeed.
            known = None if download.failed else path
            claim = ClaimReport(
                report.id, download.downloader, download.event, download.key, known, seen
            )
            task_id = task_id or await self._store.writer.write(claim)
        if task_id:
            task = await self._finish(task_id, path, facts, download)
            _logger.info("Task %s: %s %s", task.id, task.status, printable(task.file_path or ""))
            left = await in_thread(any, map(os.path.lexists, download.paths))
            moved = not (left or download.failed)
            await self._store.writer.write(SettleReport(report.id, "done", moved=moved))

    async def _finish(
        self, task_id: str, path: str | None, facts: Facts, download: Download
    ) -> Task:
        if download.failed or path is None:
            message = f"{download.downloader} could not finish the download."
            return await self._tasks.fail(task_id, TASK_ERROR, message, path, facts)
        async with self._slots:
            return await self._tasks.finalize(
                task_id, path, facts, download.mode, None, None, reported=True
            )

    async def _at_rest(self, download: Download) -> tuple[str | None, str | None]:
        """The download's path and stamp, once it has stopped changing. No stamp if it is absent."""
        if download.failed:
            return next(iter(download.paths), None), "failed"
        earlier, changed_at = None, 0.0
        while True:
            stamps = await in_thread(lambda: [stamp(path) for path in download.paths])
            now = self._clock.monotonic()
            changed_at = changed_at if stamps == earlier else now
            present = [each for each in zip(download.paths, stamps, strict=True) if each[1]]
            # While anything is left where it came from, its move may be queued or stalled.
            arrived = stamps[0] and len(present) == 1
            still = not (present and download.settle) or stamps == earlier
            if still and (arrived or now - changed_at >= download.patience):
                return present[0] if present else (download.paths[0], None)
            earlier = stamps
            await sleep(self._clock, download.settle or 1)

    async def _record(self, report: InboxReport, error: HookError) -> None:
        message = clipped(error.message, _MESSAGE_BYTES)
        reason = Notice(code=error.code, message=message, plugin_id=error.plugin_id)
        if error.code == IngestCode.NOT_A_DOWNLOAD:
            await self._store.writer.write(SettleReport(report.id, "ignored", reason))
            return
        _logger.warning("Report %d: %s", report.id, printable(str(error)))
        task = get_task(self._store.db, error.task_id) if error.task_id else None
        # A task that has ended in error has delivered `onError`, and would do so at each attempt.
        # One that an operator has stopped is about to end, or to be removed.
        ended = error.code == HostCode.TASK_CANCELLED or (task and task.status == "error")
        if error.retryable and not ended and report.attempts < len(_RETRY_DELAYS):
            due_at = unix_ms(self._clock) + _RETRY_DELAYS[report.attempts] * 1000
            await self._store.writer.write(SettleReport(report.id, "waiting", reason, due_at))
        else:
            await self._store.writer.write(SettleReport(report.id, "failed", reason))
