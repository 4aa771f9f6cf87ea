"""The changes of a task's status. Each is made under the task's lease.

    queued ──> finalizing ──> completed
      │  <───────┘ │ ↑
      └────────> error

An undo takes a completed task back to `queued`, in a transaction of the journal's.

Entering `completed` or `error` is an occurrence, which plugins hear of. A finalize that is merely
interrupted goes back to where it came from, and tells no one but its caller.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from hookrun.journal.finalize.finalizer import Committer
from hookrun.journal.store import lock_keys
from hookrun.journal.store.delivery_admission import AdmitEvent, Admitted, queue_is_full
from hookrun.journal.store.store import Store
from hookrun.journal.store.tasks import (
    RemoveTask,
    SaveSteps,
    SaveTask,
    SaveUnlessCompleted,
    get_task,
)
from hookrun.journal.writer.cells import Claim
from hookrun.journal.writer.operation import Database, Locks, WriteOperation
from hookrun.protocol.codes import HostCode, PostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import Notice, Task, TaskError
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.downloads.hooks.post_hooks import ending_of
from hookrun.supervisor.downloads.hooks.selection import candidates, passed_over
from hookrun.supervisor.downloads.tasks.leases import Lease
from hookrun.supervisor.events.service import Events
from hookrun.supervisor.runtime.registry import Registry


class EndTask(Struct, frozen=True):
    """The one transaction that ends a task, in the order that it runs. Returns the stored task."""

    task: Task
    admission: AdmitEvent
    journal_row: WriteOperation[object] | None
    steps: SaveSteps

    def locks(self) -> Locks:
        return lock_keys.task(self.task.id), *self.admission.locks()

    def apply(self, db: Database) -> Task:
        task, stored = self.task, get_task(db, self.task.id)
        if not stored or stored.status != "completed":
            admitted = self.admission.apply(db)
            stored = replace(task, warnings=[*task.warnings, *self._warnings(admitted)])
            SaveTask(stored).apply(db)
        elif (task.status, task.file_path) != ("completed", stored.file_path):
            advice = f"Task {task.id!r} has already completed. Use a new id for new work."
            raise HookError(HostCode.TASK_CONFLICT, advice, task_id=task.id)
        if self.journal_row:
            self.journal_row.apply(db)
        self.steps.apply(db)
        return stored

    def _warnings(self, admitted: Admitted) -> list[Notice]:
        event = self.admission.event
        if event.body is None:
            why = f"{event.name} was not called: the task is past the limits of a hook's context"
            return [
                Notice(code=PostCode.PERMANENT, message=why, plugin_id=recipient.key)
                for recipient in self.admission.recipients
            ]
        return [
            Notice(
                code=PostCode.ADMISSION_REJECTED,
                message=f"{event.name} will not be called: {queue_is_full(quota)}",
                plugin_id=plugin_id,
            )
            for plugin_id, quota in admitted.refused.items()
        ]


class UpdateTask(Struct, frozen=True):
    task: Task
    steps: SaveSteps

    def locks(self) -> Locks:
        return [lock_keys.task(self.task.id)]

    def apply(self, db: Database) -> None:
        SaveUnlessCompleted(self.task).apply(db)
        self.steps.apply(db)


@dataclass(frozen=True)
class TaskStates:
    store: Store
    events: Events
    registry: Registry
    clock: Clock

    def now(self) -> int:
        return unix_ms(self.clock)

    async def stored(self, lease: Lease) -> Task | None:
        return await self.store.read(get_task, lease.task_id)

    async def save(self, lease: Lease, task: Task, claims: Sequence[Claim] = ()) -> None:
        steps = SaveSteps(task.id, lease.id, tuple(lease.steps))
        await self.store.writer.write(UpdateTask(task, steps), (*lease.claims, *claims))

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
        return await self.end(lease, replace(failed, finished_at=now))

    async def end(
        self,
        lease: Lease,
        task: Task,
        journal_row: WriteOperation[object] | None = None,
        claims: Sequence[Claim] = (),
    ) -> Task:
        event = ending_of(task, self.now())

        def transaction(admission: AdmitEvent) -> EndTask:
            snapshot = self.registry.snapshot
            told = candidates(snapshot, event.name, task.type)
            untold = passed_over(snapshot, told, event.name, task.type, admission.now_ms)
            steps = SaveSteps(task.id, lease.id, (*lease.steps, *untold))
            return EndTask(task, admission, journal_row, steps)

        return await self.events.admit(self.registry, event, transaction, (*lease.claims, *claims))

    def committer(self, lease: Lease, claims: Callable[[], Sequence[Claim]]) -> Committer:
        """`end`, for the finalizer's thread. `claims` gives those of the plan's contributors."""
        loop = asyncio.get_running_loop()

        async def end(task: Task, journal_row: WriteOperation[object]) -> Task:
            return await self.end(lease, task, journal_row, claims())

        return lambda task, row: asyncio.run_coroutine_threadsafe(end(task, row), loop).result()
