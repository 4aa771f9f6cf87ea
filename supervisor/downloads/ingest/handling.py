"""One report, from its row to a task that has ended. Every step may be repeated after a crash."""

import errno
import logging
import os
from collections.abc import Callable
from functools import partial
from typing import Final

from hookrun.journal.finalize.libraries import require_if_awaited
from hookrun.journal.store.delivery_policy import ms
from hookrun.journal.store.reports import LONGEST_WAIT, ClaimReport, SettleReport
from hookrun.journal.store.store import Store
from hookrun.journal.store.tasks import get_task, list_tasks
from hookrun.journal.store.watched import ForgetEntries
from hookrun.protocol.codes import FinalizeCode, HostCode, IngestCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.inbox import InboxReport
from hookrun.protocol.pacing import Backoff
from hookrun.protocol.tasks import TASK_ERROR, Facts, Notice, Task
from hookrun.protocol.text import clipped, printable
from hookrun.supervisor.clock import Clock, sleep, unix_ms
from hookrun.supervisor.downloads.ingest.reading import Download, describe_report, read_report
from hookrun.supervisor.downloads.ingest.yt_dlp import side_files
from hookrun.supervisor.downloads.tasks.intake import Intake
from hookrun.supervisor.downloads.tasks.service import TaskService
from hookrun.supervisor.settings.ingest import IngestTables
from hookrun.supervisor.tools.locks import KeyedLock
from hookrun.supervisor.tools.threads import Threads

# Seconds before each further attempt, after a failure that may pass, such as a full disk.
_RETRY: Final = Backoff(first=30, longest=LONGEST_WAIT, factor=4)
_RETRIES: Final = 8
# Between looks for a save folder or a library, for as long as it is missing.
_MOUNT_DELAY: Final = 30
_FINALIZING_AT_ONCE: Final = 4
_MESSAGE_BYTES: Final = 8192

_logger = logging.getLogger("hookrun.ingest")


class Handler:
    def __init__(
        self, store: Store, tasks: TaskService, clock: Clock, threads: Threads, turns: KeyedLock
    ) -> None:
        self._store = store
        self._tasks = tasks
        self._clock = clock
        self._threads = threads
        # By save folder, so that one volume's hang holds up no other's reports.
        self._slots = KeyedLock(_FINALIZING_AT_ONCE)
        self._turns = turns

    async def handle(self, report: InboxReport, tables: IngestTables) -> None:
        """Raises only if the outcome cannot be stored."""
        try:
            read = partial(read_report, report, tables)
            download = await self._threads.run(read)
            name = download.paths[0] if download.paths else ""
            async with self._turns.hold(name):
                await self._end_task(report, download, read)
            return
        except HookError as error:
            failure = error
        except OSError as error:
            problem = f"{error.filename} cannot be read ({error.strerror})."
            passing = error.errno not in (errno.ENAMETOOLONG, errno.ELOOP)
            failure = HookError(IngestCode.MISSING, problem, retryable=passing)
        except Exception as error:
            _logger.exception("Report %d could not be handled.", report.id)
            failure = HookError(HostCode.INTERNAL, repr(error))
        await self._record(report, failure, tables)

    async def _end_task(
        self, report: InboxReport, download: Download, read: Callable[[], Download]
    ) -> None:
        task_id, facts = report.task_id, download.facts
        if task_id and (begun := await self._store.read(get_task, task_id)):
            # `retry` clears the time, and overrules whatever became of the last attempt.
            if report.reason and report.next_attempt_at and not download.failed:
                await self._require_worth_trying(begun)
            path, facts = begun.file_path or next(iter(download.paths), None), Facts()
        else:
            download, path, seen = await self._at_rest(download, read)
            facts = download.facts
            if seen is None and await self._forget_entry(download):
                raise HookError(IngestCode.NOT_A_DOWNLOAD, f"{path} is no longer there.")
            claim = ClaimReport(
                id=report.id,
                downloader=download.downloader,
                event=download.event,
                key=download.key,
                info_hash=facts.info_hash,
                url=report.fields.get("url"),
                path=path,
                stamp=seen,
            )
            task_id = task_id or await self._store.writer.write(claim)
        if task_id:
            task = await self._finish(task_id, path, facts, download)
            _logger.info("Task %s: %s %s", task.id, task.status, printable(task.file_path or ""))
            left = await self._threads.run(any, map(os.path.lexists, download.paths))
            moved = not (left or download.failed)
            if moved:
                await self._forget_entry(download)
            await self._store.writer.write(SettleReport(report.id, "done", moved=moved))

    async def _require_worth_trying(self, task: Task) -> None:
        if task.error and task.status == "error":
            raise HookError(task.error.code, task.error.message)
        # A finalize would read the whole download before it missed the library again.
        if task.error and task.error.code == FinalizeCode.LIBRARY_UNAVAILABLE:
            await self._threads.run(require_if_awaited, self._tasks.libraries(), task.error.message)

    async def _forget_entry(self, download: Download) -> bool:
        """If it was a watched entry, whatever appears under its name from now on is a new one."""
        if watched := download.downloader == "watch":
            folder, name = os.path.split(download.paths[0])
            await self._store.writer.write(ForgetEntries(folder, [name]))
        return watched

    async def _finish(
        self, task_id: str, path: str | None, facts: Facts, download: Download
    ) -> Task:
        if download.failed or path is None:
            return await self._tasks.fail(task_id, TASK_ERROR, download.failure, path, facts)
        async with self._slots.hold(download.facts.save_dir):
            intake = await self._threads.run(self._intake, download, path)
            return await self._tasks.finalize(
                task_id, path, facts, download.mode, None, None, intake=intake
            )

    def _intake(self, download: Download, path: str) -> Intake:
        may_stay = download.mode != "move"
        if download.downloader == "yt-dlp":
            return Intake(side_files=side_files(path), may_stay=may_stay)
        # A torrent finishes again when more of its files are chosen.
        again = download.seeding and list_tasks(
            self._store.db, status="completed", spellings=[path], limit=1
        )
        return Intake(merges=bool(again) or download.downloader == "watch", may_stay=may_stay)

    async def _at_rest(
        self, download: Download, read: Callable[[], Download]
    ) -> tuple[Download, str | None, str | None]:
        """With its path and stamp, once it has stopped changing. No stamp if it is absent."""
        if download.failed:
            return download, next(iter(download.paths), None), "failed"
        earlier, changed_at = None, 0.0
        while True:
            stamps = await self._threads.run(download.stamps)
            if earlier and not (stamps[0] and stamps == earlier):
                # What a report names depends on what is on the disk.
                download = await self._threads.run(read)
                stamps = await self._threads.run(download.stamps)
            now = self._clock.monotonic()
            changed_at = changed_at if stamps == earlier else now
            present = [each for each in zip(download.paths, stamps, strict=True) if each[1]]
            # While anything is left where it came from, its move may be queued or stalled.
            arrived = stamps[0] and len(present) == 1
            still = not (present and download.settle) or stamps == earlier
            if still and (arrived or now - changed_at >= download.patience):
                return download, *(present[0] if present else (download.paths[0], None))
            earlier = stamps
            await sleep(self._clock, download.settle or 1)

    async def _record(self, report: InboxReport, error: HookError, tables: IngestTables) -> None:
        message = clipped(error.message, _MESSAGE_BYTES)
        reason = Notice(code=error.code, message=message, plugin_id=error.plugin_id)
        if error.code == IngestCode.NOT_A_DOWNLOAD:
            await self._store.writer.write(SettleReport(report.id, "ignored", reason))
            return
        if reason != report.reason:
            _logger.warning("Report %d: %s", report.id, printable(str(error)))
        if error.code in (IngestCode.SAVE_DIR_MISSING, FinalizeCode.LIBRARY_UNAVAILABLE):
            due_at = unix_ms(self._clock) + _MOUNT_DELAY * 1000
            waits = SettleReport(report.id, "waiting", reason, due_at, attempted=False)
            await self._store.writer.write(waits)
            return
        task = await self._store.read(get_task, error.task_id) if error.task_id else None
        # A task that has ended in error has delivered `onError`, and would do so at each attempt.
        # One that an operator has stopped is about to end, or to be removed.
        ended = error.code == HostCode.TASK_CANCELLED or (task and task.status == "error")
        if error.retryable and not ended and report.attempts < _RETRIES:
            due_at = unix_ms(self._clock) + ms(_RETRY.delay(report.attempts + 1))
            await self._store.writer.write(SettleReport(report.id, "waiting", reason, due_at))
            return
        if not ended:
            await self._announce(report, reason, tables)
        await self._store.writer.write(SettleReport(report.id, "failed", reason))

    async def _announce(self, report: InboxReport, reason: Notice, tables: IngestTables) -> None:
        """Deliver `onError`. Its task has no file and is not kept, so that a retry starts anew."""
        task_id, facts = f"ingest-report-{report.id}", describe_report(report, tables)
        message = "A plugin failed." if reason.plugin_id else reason.message
        await self._tasks.fail(task_id, reason.code, message, None, facts)
        await self._tasks.remove(task_id)
