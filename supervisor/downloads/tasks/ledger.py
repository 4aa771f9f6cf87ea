"""The changes of a task's status. Each is made under the task's lease.

    queued ──> finalizing ──> completed
      │  <───────┘ │ ↑
      └────────> error

Entering `completed` or `error` is an occurrence, which plugins hear of. A finalize that is merely
interrupted goes back to where it came from, and tells no one but its caller.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from hookrun.journal.finalize.finalizer import Committer
from hookrun.journal.store.delivery_admission import HOOK_OF
from hookrun.journal.store.store import Store
from hookrun.journal.store.tasks import RemoveTask, SaveSteps, SaveUnlessCompleted, get_task
from hookrun.journal.writer.cells import Claim
from hookrun.journal.writer.operation import WriteOperation
from hookrun.protocol.dto import PostHook, TaskType
from hookrun.protocol.tasks import Task, TaskError
from hookrun.protocol.timeline import Step
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.downloads.tasks.leases import Lease


class Ending(Protocol):
    """The terminal transaction: the task, its occurrence and its deliveries."""

    async def finish(
        self,
        task: Task,
        *,
        also: WriteOperation[object] | None = None,
        claims: Iterable[Claim] = (),
    ) -> Task: ...

    def finish_blocking(
        self,
        task: Task,
        *,
        also: WriteOperation[object] | None = None,
        claims: Iterable[Claim] = (),
    ) -> Task: ...


@dataclass(frozen=True)
class Ledger:
    store: Store
    ending: Ending
    clock: Clock
    not_asked: Callable[[PostHook, TaskType], list[Step]]

    def now(self) -> int:
        return unix_ms(self.clock)

    def stored(self, lease: Lease) -> Task | None:
        return get_task(self.store.db, lease.task_id)

    async def save(self, lease: Lease, task: Task) -> None:
        saving = SaveSteps(task.id, lease.id, tuple(lease.steps), SaveUnlessCompleted(task))
        await self.store.writer.write(saving, lease.claims)

    async def remove(self, lease: Lease) -> bool:
        return await self.store.writer.write(RemoveTask(lease.task_id), lease.claims)

    async def set_back(self, lease: Lease, task: Task, why: TaskError) -> None:
        """Leave `finalizing` without an occurrence. A task that had failed keeps that error."""
        if task.finished_at is None:
            task = replace(task, status="queued", error=why)
        else:
            task = replace(task, status="error")
        await self.save(lease, replace(task, updated_at=self.now()))

    async def fail(self, lease: Lease, task: Task, error: TaskError) -> Task:
        """End the task in error. Failing again in the same way is no new occurrence."""
        now = self.now()
        failed = replace(task, status="error", error=error, updated_at=now)
        if task.finished_at is not None and task.error == error:
            await self.save(lease, failed)
            return failed
        failed = replace(failed, finished_at=now)
        steps = self._last_steps(lease, failed, None)
        return await self.ending.finish(failed, also=steps, claims=lease.claims)

    def committer(self, lease: Lease) -> Committer:
        """Completes the task from the finalizer's thread, together with its journal row."""
        return lambda task, also: self.ending.finish_blocking(
            task, also=self._last_steps(lease, task, also), claims=lease.claims
        )

    def _last_steps(
        self, lease: Lease, ended: Task, also: WriteOperation[object] | None
    ) -> SaveSteps:
        steps = (*lease.steps, *self.not_asked(HOOK_OF[ended.status], ended.type))
        return SaveSteps(ended.id, lease.id, steps, also)
