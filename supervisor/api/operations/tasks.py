"""`host.tasks`."""

import builtins

from hookrun.protocol.tasks import Status, Task, TaskId
from hookrun.protocol.timeline import Timeline
from hookrun.supervisor.api.operations.declare import Mode, Namespace, operation, report
from hookrun.supervisor.api.operations.signature import Limit


class Tasks(Namespace[Mode]):
    @report
    def get(self, task_id: TaskId) -> Task:
        """The stored task. Raises `host.unknown_task` if there is none."""
        from hookrun.journal.store.tasks import require_task

        return require_task(self._view.db, task_id)

    @report
    def list(
        self, *, status: Status | None = None, limit: Limit = 100, after: TaskId | None = None
    ) -> builtins.list[Task]:
        """Tasks, oldest first. `after` is the id of the last task of the previous page."""
        from hookrun.journal.store.tasks import list_tasks

        return list_tasks(self._view.db, status=status, after=after, limit=limit)

    @report
    def timeline(self, task_id: TaskId) -> Timeline:
        """The task, with what each plugin did, its file's route, and its deliveries."""
        from hookrun.supervisor.api.timeline import gather_timeline

        self._view.ask(lambda core: core.recorder.flush())
        return gather_timeline(self._view.db, task_id)

    @operation
    async def cancel(self, task_id: TaskId) -> Task:
        """Stop any work on the task, and end it in error with `host.task_cancelled`.

        Its files stay as they were, and it can still be finalized. A task that has already ended,
        or whose commit could no longer be stopped, is returned as it is.
        """
        return await self._downloads.tasks.cancel(task_id)

    @operation
    async def remove(self, task_id: TaskId) -> None:
        """Stop any work on the task and forget it. Its files and its deliveries stay."""
        await self._downloads.tasks.remove(task_id)
