"""Looks into the inboxes when there is reason to, and sees each report through."""

import asyncio
import logging
import os
import sqlite3
from pathlib import Path
from typing import Final

from hookrun.journal import inbox
from hookrun.journal.effects.seam import Effects
from hookrun.journal.store.reports import RetryReports, due_reports, next_due
from hookrun.journal.store.store import Store
from hookrun.protocol.errors import HookError, exhaustion
from hookrun.protocol.inbox import InboxReport
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.downloads.ingest.by_hand import ByHand
from hookrun.supervisor.downloads.ingest.handling import Handler
from hookrun.supervisor.downloads.ingest.importing import Importer
from hookrun.supervisor.downloads.ingest.places import resolve
from hookrun.supervisor.downloads.ingest.watch import InboxWatch
from hookrun.supervisor.downloads.ingest.watched_folders import WatchedFolders
from hookrun.supervisor.downloads.tasks.service import TaskService
from hookrun.supervisor.settings.ingest import IngestTables
from hookrun.supervisor.settings.tree import Settings
from hookrun.supervisor.tools.locks import KeyedLock
from hookrun.supervisor.tools.threads import Threads
from hookrun.supervisor.tools.waking import WakeLoop

_IN_HAND: Final = 64
# A report that takes this long may hang on its volume, so it no longer keeps another waiting.
_SLOW_SECONDS: Final = 10
_MOST_THREADS: Final = 512
_SECONDS_AFTER_A_FAULT: Final = 30

_logger = logging.getLogger("hookrun.ingest")


class Ingest:
    def __init__(
        self,
        folder: Path,
        settings: Settings,
        store: Store,
        effects: Effects,
        tasks: TaskService,
        clock: Clock,
    ) -> None:
        self._settings = settings
        self.ended_tasks = False
        self._folder = folder
        self._store = store
        self._effects = effects
        self._clock = clock
        self._importer = Importer(store, effects, clock)
        # A repeat, reported or by hand, must see what became of its path the first time.
        threads, turns = Threads(_MOST_THREADS), KeyedLock()
        self._handler = Handler(store, tasks, clock, threads, turns)
        self.by_hand = ByHand(store, tasks, threads, turns)
        self._started = False
        self._folders = WatchedFolders(store, clock, self.look)
        self._stays = False
        self._watch: InboxWatch | None = None
        # It stays set while a shortage keeps the watch from starting.
        self._watch_wanted = False
        self._loop = WakeLoop("Ingest", clock, self._look)
        # A shared inbox, like a download, may lie on a volume that hangs.
        self._importing = Threads(1)
        self._in_hand: dict[int, asyncio.Task[None]] = {}
        self._slow_at: dict[int, float] = {}
        # Set when the home's storage has failed, which no report is to blame for.
        self._fault: Exception | None = None

    def start(self, *, stays: bool) -> None:
        """Only an owner that stays can see a watched folder's entries settle."""
        self._started = self._watch_wanted = True
        self._stays = stays
        if error := self._start_watching():
            _logger.warning("Adapters will have to use the control socket: %s", error)
        self._apply_settings()

    async def reconfigure(self, settings: Settings) -> None:
        self._settings = settings
        if self._started:
            self._apply_settings()

    def look(self) -> None:
        self._loop.wake()

    async def drain(self) -> None:
        """Return once no report is due or in hand."""
        await self._folders.look()
        self.look()
        while work := [job for job in (self._loop.task, *self._in_hand.values()) if job]:
            await asyncio.wait(work)
        if self._fault:
            raise self._fault

    async def retry(self, report_id: int | None) -> list[int]:
        ids = await self._store.writer.write(RetryReports(report_id))
        self.look()
        return ids

    async def finish(self) -> None:
        """Stop watching, and then do all that the watch has promised to adapters."""
        if self._started:
            self._stop_watching()
            await asyncio.gather(self.drain(), return_exceptions=True)

    async def close(self, budget: float) -> None:
        """Reports that do not end within the budget are taken up again by the next owner."""
        self._loop.stop()
        self._folders.close()
        self._stop_watching()
        if work := [job for job in (self._loop.task, *self._in_hand.values()) if job]:
            await asyncio.wait(work, timeout=budget)
            for job in work:
                job.cancel()
            await asyncio.wait(work, timeout=1)

    @property
    def _tables(self) -> IngestTables:
        return self._settings.ingest

    def _apply_settings(self) -> None:
        if self._stays and not self._loop.closed:
            self._folders.watch(self._settings)
        self.look()

    async def _look(self) -> float | None:
        self._fault = None
        if self._watch_wanted and self._start_watching():
            self._loop.wake_within(_SECONDS_AFTER_A_FAULT)
        try:
            if await self._importing.run(self._import):
                self.look()
            now, moment = unix_ms(self._clock), self._clock.monotonic()
            room = _IN_HAND + sum(at <= moment for at in self._slow_at.values())
            # One that is settled while they are being read may still be among them.
            in_hand = set(self._in_hand)
            for report in await self._store.read(due_reports, now, room):
                if report.id not in in_hand and not self._loop.closed:
                    self._slow_at[report.id] = moment + _SLOW_SECONDS
                    self._in_hand[report.id] = asyncio.create_task(self._handle(report))
            due_at = await self._store.read(next_due, now)
        except (HookError, sqlite3.Error) as error:
            self._note_fault(error)
            return None
        delays = [table.poll for table in self._tables.values() if table.inbox]
        if len(self._in_hand) >= room:
            delays.append(_SLOW_SECONDS)
        return min([*delays, (due_at - now) / 1000] if due_at else delays, default=None)

    def _import(self) -> bool:
        shared = {table.inbox for table in self._tables.values() if table.inbox}
        more = [self._importer.run(resolve(folder, self._tables), folder) for folder in shared]
        return self._importer.run(os.path.realpath(self._folder)) or any(more)

    async def _handle(self, report: InboxReport) -> None:
        self.ended_tasks = True
        try:
            await self._handler.handle(report, self._tables)
        except (HookError, sqlite3.Error) as error:
            self._note_fault(error)
        else:
            self.look()
        finally:
            del self._in_hand[report.id], self._slow_at[report.id]

    def _note_fault(self, error: Exception) -> None:
        if not self._fault:
            _logger.error("Reports are waiting for the home's storage: %s", error)
        self._fault = error
        self._loop.wake_within(_SECONDS_AFTER_A_FAULT)

    def _start_watching(self) -> OSError | None:
        try:
            inbox.prepare(self._folder, self._effects)
            self._watch = InboxWatch(self._folder, self.look)
        except OSError as error:
            self._watch_wanted = exhaustion(error) is not None
            return error
        self._watch_wanted = False
        return None

    def _stop_watching(self) -> None:
        self._watch_wanted = False
        if self._watch:
            self._watch.close()
        self._watch = None
