"""`fs.task.rename`: a plugin gives a failed task's file another name in the save folder."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from hookrun.journal.finalize.names import require_bare_name
from hookrun.journal.finalize.planning import HookPlan
from hookrun.journal.finalize.watch import Watch
from hookrun.journal.store.reports import is_reported
from hookrun.journal.store.tasks import unknown_task
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.downloads.tasks.file_work import FileWork
from hookrun.supervisor.downloads.tasks.leases import Lease, Leases
from hookrun.supervisor.downloads.tasks.recovery import Recovery
from hookrun.supervisor.downloads.tasks.states import TaskStates


@dataclass(frozen=True)
class Renaming:
    leases: Leases
    states: TaskStates
    work: FileWork
    recovery: Recovery

    async def run(self, task_id: str, path: str, name: str, progressed: Callable[[], None]) -> str:
        """The file's new path."""
        # The holder may be a finalize that is waiting for this very plugin's lane.
        if self.leases.is_taken(task_id):
            problem = "the task's file is being worked on; try again later"
            raise HookError(HostCode.TASK_CONFLICT, problem, retryable=True)
        return await self.leases.run(task_id, partial(self._rename, path, name, progressed))

    async def _rename(
        self, path: str, name: str, progressed: Callable[[], None], lease: Lease
    ) -> str:
        task = await self.states.stored(lease)
        if task is None:
            raise unknown_task(lease.task_id)
        if task.status != "error":
            raise HookError(HostCode.TASK_CONFLICT, f"the task is {task.status} by now")
        if task.file_path != path:
            raise HookError(HostCode.TASK_CONFLICT, "the task has another file by now")
        if task.mode != "move":
            problem = f"the task's file must stay where it is: its mode is {task.mode}"
            raise HookError(HostCode.TASK_CONFLICT, problem)
        require_bare_name(name)
        watch = Watch(progress=lambda _: progressed(), cancelled=lease.stopping.is_set)
        plan = HookPlan(task=task, target=os.path.join(task.save_dir, name), purpose="rename")
        resolved = await self.states.store.read(is_reported, task.id)
        try:
            # It takes no turn on the volume, for the same reason that it waits for no lease.
            async with self.work.holding(
                lease, path, task.save_dir, watch, resolved=resolved
            ) as hold:
                renamed = await self.work.commit(lease, hold, plan, None)
        finally:
            await self.recovery.reflect(lease, await self.recovery.entry(lease))
        assert renamed.file_path
        return renamed.file_path
