"""Finishing what a crash or a storage fault left half done, and trying again until it is."""

import asyncio
import logging
from functools import partial
from typing import Any, Final

from hookrun.journal.finalize.errors import unsettled
from hookrun.journal.store.finalize import list_rows
from hookrun.journal.store.tasks import ids_with_status
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import JournalEntry, RecoveryAction
from hookrun.protocol.pacing import Backoff
from hookrun.protocol.tasks import TaskError
from hookrun.supervisor.downloads.hooks.contributors import recovered_claims
from hookrun.supervisor.downloads.tasks.admission import task_error
from hookrun.supervisor.downloads.tasks.file_work import FileWork
from hookrun.supervisor.downloads.tasks.leases import Lease, Leases
from hookrun.supervisor.downloads.tasks.states import TaskStates
from hookrun.supervisor.tools.waking import WakeLoop

RETRY: Final = Backoff(first=1, longest=300)

INTERRUPTED: Final = TaskError(
    code=HostCode.TASK_INTERRUPTED.value,
    message="Finalizing was interrupted, and nothing was lost. Finalize it again.",
)

logger = logging.getLogger("hookrun.tasks")


class Recovery:
    def __init__(self, work: FileWork, states: TaskStates, leases: Leases) -> None:
        # While it is set no plugin is loaded, so a task that ended would lose its deliveries.
        self.gate_shut: HookError | None = None
        self._work = work
        self._finalizer = work.finalizer
        self._states = states
        self._leases = leases
        self._clock = states.clock
        # By task, when to try next, and how many tries have failed before that one.
        self._deferred: dict[str, tuple[float, int]] = {}
        self.loop = WakeLoop("Recovery", states.clock, self._retry_due)

    async def start(self) -> None:
        """Take the lease of every unfinished task. The work itself follows in the background."""
        store = self._states.store
        journaled = [row.task_id for row in await store.read(list_rows, home=store.node)]
        finalizing = await store.read(ids_with_status, "finalizing")
        for task_id in dict.fromkeys(journaled + finalizing):
            self._begin(task_id, 0)

    def defer(self, task_id: str, failures: int = 1) -> None:
        if task_id not in self._deferred:
            delay = RETRY.delay(failures)
            self._deferred[task_id] = self._clock.monotonic() + delay, failures
            self.loop.wake_within(delay)

    async def entry(self, lease: Lease) -> JournalEntry | None:
        """The task's open or quarantined journal row."""
        found = await self._states.store.read(lambda _: self._finalizer.unfinished(lease.task_id))
        return next(iter(found), None)

    async def settle(self, lease: Lease, failures: int = 0) -> JournalEntry | None:
        """Recover the task's journal row, if it has one, and make its status agree."""
        if entry := await self.entry(lease):
            entry = await self._recover(lease, entry, "resume")
        await self.reflect(lease, entry, failures)
        return entry

    async def act(self, entry: JournalEntry, action: RecoveryAction, lease: Lease) -> JournalEntry:
        entry = await self._recover(lease, entry, action)
        await self.reflect(lease, await self.entry(lease))
        return entry

    async def abandon(self, lease: Lease) -> None:
        """Make the next `settle` undo an interrupted finalize rather than finish it."""
        if entry := await self.entry(lease):
            await self._work.threads.run(self._finalizer.abandon, entry.id, lease.claims)

    async def require_settled(self, lease: Lease) -> None:
        """For work that must know where the task's files are."""
        entry = await self.settle(lease)
        if entry and entry.state in ("open", "quarantined") and not entry.committed:
            raise unsettled(entry)

    async def reflect(self, lease: Lease, entry: JournalEntry | None, failures: int = 0) -> None:
        if entry and self.gate_shut:
            return
        if entry and entry.state == "open":
            self.defer(lease.task_id, failures + 1)
            return
        task = await self._states.stored(lease)
        if not task or task.status != "finalizing":
            return
        if entry and entry.state == "quarantined":
            await self._states.fail(lease, task, task_error(unsettled(entry)))
        else:
            await self._states.set_back(lease, task, INTERRUPTED)

    async def _recover(
        self, lease: Lease, entry: JournalEntry, action: RecoveryAction
    ) -> JournalEntry:
        claims = partial(recovered_claims, self._states.registry, entry.contributors)
        committer = self._refuse_to_end if self.gate_shut else self._states.committer(lease, claims)
        return await self._work.recover(lease, entry, action, committer)

    def _refuse_to_end(self, *_: object) -> None:
        assert self.gate_shut
        advice = f"The files are in place, but the task cannot end yet. {self.gate_shut.message}"
        raise HookError(self.gate_shut.code, advice, retryable=True)

    async def _retry_due(self) -> float | None:
        now = self._clock.monotonic()
        for task_id in [task_id for task_id, (due, _) in self._deferred.items() if due <= now]:
            self._begin(task_id, self._deferred.pop(task_id)[1])
        return min((due - now for due, _ in self._deferred.values()), default=None)

    def _begin(self, task_id: str, failures: int) -> None:
        job = self._leases.start(task_id, partial(self.settle, failures=failures))
        job.add_done_callback(partial(self._ended, task_id, failures))

    def _ended(self, task_id: str, failures: int, job: asyncio.Task[Any]) -> None:
        if not job.cancelled() and (error := job.exception()):
            logger.warning("Recovery of task %r failed, and will be retried: %s", task_id, error)
            self.defer(task_id, failures + 1)
