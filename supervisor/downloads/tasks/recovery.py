"""Finishing what a crash or a storage fault left half done, and trying again until it is."""

import asyncio
import logging
from functools import partial
from typing import Any, Final

from hookrun.journal.finalize.errors import unsettled
from hookrun.journal.finalize.finalizer import Finalizer
from hookrun.journal.finalize.watch import Watch
from hookrun.journal.store.tasks import ids_with_status
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import JournalEntry, RecoveryAction
from hookrun.protocol.tasks import TaskError
from hookrun.supervisor.clock import Clock, Timer
from hookrun.supervisor.downloads.tasks.admission import task_error
from hookrun.supervisor.downloads.tasks.leases import Lease, Leases
from hookrun.supervisor.downloads.tasks.ledger import Ledger

FIRST_RETRY: Final = 1.0
LONGEST_RETRY: Final = 300.0

INTERRUPTED: Final = TaskError(
    code=HostCode.TASK_INTERRUPTED.value,
    message="Finalizing was interrupted, and nothing was lost. Finalize it again.",
)

logger = logging.getLogger("hookrun.tasks")


class Recovery:
    def __init__(self, finalizer: Finalizer, ledger: Ledger, leases: Leases, clock: Clock) -> None:
        # While it is set no plugin is loaded, so a task that ended would lose its deliveries.
        self.gate_shut: HookError | None = None
        self._finalizer = finalizer
        self._ledger = ledger
        self._leases = leases
        self._clock = clock
        self._timers: dict[str, Timer] = {}

    def start(self) -> None:
        """Take the lease of every unfinished task. The work itself follows in the background."""
        journaled = [entry.task_id for entry in self._finalizer.unfinished()]
        finalizing = ids_with_status(self._ledger.store.db, "finalizing")
        for task_id in dict.fromkeys(journaled + finalizing):
            self._begin(task_id, FIRST_RETRY)

    def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()

    def defer(self, task_id: str, delay: float = FIRST_RETRY) -> None:
        if task_id not in self._timers and not self._leases.closed:
            next_delay = min(2 * delay, LONGEST_RETRY)
            retry = partial(self._begin, task_id, next_delay)
            self._timers[task_id] = self._clock.call_later(delay, retry)

    def entry(self, lease: Lease) -> JournalEntry | None:
        """The task's open or quarantined journal row."""
        return next(iter(self._finalizer.unfinished(lease.task_id)), None)

    async def settle(self, lease: Lease, retry_in: float = FIRST_RETRY) -> JournalEntry | None:
        """Recover the task's journal row, if it has one, and make its status agree."""
        if entry := self.entry(lease):
            entry = await self._recover(lease, entry.id, "resume")
        await self.reflect(lease, entry, retry_in)
        return entry

    async def act(self, entry_id: str, action: RecoveryAction, lease: Lease) -> JournalEntry:
        entry = await self._recover(lease, entry_id, action)
        await self.reflect(lease, self.entry(lease))
        return entry

    async def abandon(self, lease: Lease) -> None:
        """Make the next `settle` undo an interrupted finalize rather than finish it."""
        if entry := self.entry(lease):
            await lease.in_thread(partial(self._finalizer.abandon, entry.id, lease.claims))

    async def require_settled(self, lease: Lease) -> None:
        """For work that must know where the task's files are."""
        entry = await self.settle(lease)
        if entry and entry.state in ("open", "quarantined") and not entry.committed:
            raise unsettled(entry)

    async def reflect(
        self, lease: Lease, entry: JournalEntry | None, retry_in: float = FIRST_RETRY
    ) -> None:
        if entry and self.gate_shut:
            return
        if entry and entry.state == "open":
            self.defer(lease.task_id, retry_in)
            return
        task = self._ledger.stored(lease)
        if not task or task.status != "finalizing":
            return
        if entry and entry.state == "quarantined":
            await self._ledger.fail(lease, task, task_error(unsettled(entry)))
        else:
            await self._ledger.set_back(lease, task, INTERRUPTED)

    async def _recover(self, lease: Lease, entry_id: str, action: RecoveryAction) -> JournalEntry:
        watch = Watch(cancelled=lease.stopping.is_set)
        committer = self._refuse_to_end if self.gate_shut else self._ledger.committer(lease)
        recover = partial(
            self._finalizer.recover, entry_id, committer, watch, action=action, claims=lease.claims
        )
        return await lease.in_thread(recover)

    def _refuse_to_end(self, *_: object) -> None:
        assert self.gate_shut
        advice = f"The files are in place, but the task cannot end yet. {self.gate_shut.message}"
        raise HookError(self.gate_shut.code, advice, retryable=True)

    def _begin(self, task_id: str, next_delay: float) -> None:
        self._timers.pop(task_id, None)
        job = self._leases.start(task_id, partial(self.settle, retry_in=next_delay))
        job.add_done_callback(partial(self._ended, task_id, next_delay))

    def _ended(self, task_id: str, next_delay: float, job: asyncio.Task[Any]) -> None:
        if not job.cancelled() and (error := job.exception()):
            logger.warning("Recovery of task %r failed, and will be retried: %s", task_id, error)
            self.defer(task_id, next_delay)
