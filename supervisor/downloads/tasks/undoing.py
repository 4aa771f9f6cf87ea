"""Taking a finalize back. The task is then queued, and can be finalized again."""

from collections.abc import Callable
from dataclasses import dataclass
from os.path import dirname

from hookrun.journal.finalize.errors import unsettled
from hookrun.journal.finalize.finalizer import UNDONE
from hookrun.journal.store.tasks import unknown_task
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import Progress
from hookrun.protocol.tasks import Task
from hookrun.supervisor.downloads.tasks.file_work import FileWork, watching
from hookrun.supervisor.downloads.tasks.leases import Lease
from hookrun.supervisor.downloads.tasks.recovery import Recovery
from hookrun.supervisor.downloads.tasks.states import TaskStates


@dataclass(frozen=True)
class Undoing:
    states: TaskStates
    work: FileWork
    recovery: Recovery

    async def run(self, progress: Callable[[Progress], object] | None, lease: Lease) -> Task:
        await self.recovery.settle(lease)
        if entry := await self.recovery.entry(lease):
            raise unsettled(entry)
        task = await self.states.stored(lease)
        if task is None:
            raise unknown_task(lease.task_id)
        if task.error == UNDONE:
            return task
        if task.status != "completed" or not task.file_path:
            advice = f"The task is not completed but {task.status}, so there is nothing to undo."
            raise HookError(HostCode.TASK_CONFLICT, advice)
        try:
            async with self.work.volume_turn(lease, task.file_path, dirname(task.file_path)):
                return await self.work.undo(lease, task, watching(lease, progress))
        finally:
            await self.recovery.reflect(lease, await self.recovery.entry(lease))
