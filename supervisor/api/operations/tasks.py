"""`host.tasks`."""

import builtins
import os

from hookrun.protocol.dto import Count, UnixMs
from hookrun.protocol.finalize import FileOutcome
from hookrun.protocol.tasks import Status, Task, TaskId
from hookrun.protocol.timeline import Timeline
from hookrun.supervisor.api.operations.declare import Mode, Namespace, operation, report
from hookrun.supervisor.api.operations.signature import Limit, PathArg


class Tasks(Namespace[Mode]):
    @report
    def get(self, task_id: TaskId) -> Task:
        """The stored task. Raises `host.unknown_task` if there is none."""
        from hookrun.journal.store.tasks import require_task

        return require_task(self._view.db, task_id)

    @report
    def list(
        self,
        *,
        status: Status | None = None,
        since: UnixMs | None = None,
        path: PathArg | None = None,
        id_prefix: TaskId | None = None,
        limit: Limit = 100,
        after: TaskId | None = None,
        before: TaskId | None = None,
        newest: bool = False,
    ) -> builtins.list[Task]:
        """Tasks, oldest first. `after` is the id of the last task of the previous page.

        `path` is a file or folder that a task took, or a place where it put one. With `newest`
        they are the last `limit` of those that match, and not the first; `before` pages back.
        """
        from hookrun.journal.store.tasks import list_tasks
        from hookrun.supervisor.downloads.tasks.admission import admit_path

        tidy: list[str] = [] if path is None else [admit_path("path", str(path))]
        return list_tasks(
            self._view.db,
            status=status,
            since=since,
            id_prefix=id_prefix,
            # A task has its paths as they were named, and the journal has them without links.
            spellings={*tidy, *map(os.path.realpath, tidy)},
            after=after,
            before=before,
            limit=limit,
            newest=newest,
        )

    @report
    def timeline(self, task_id: TaskId) -> Timeline:
        """The task, with what each plugin did, its file's route, and its deliveries."""
        from hookrun.supervisor.api.timeline import gather_timeline

        self._view.ask(lambda core: core.recorder.flush())
        return gather_timeline(self._view.db, task_id)

    @report
    def files(
        self, task_id: TaskId, *, limit: Limit = 100, after: Count | None = None
    ) -> builtins.list[FileOutcome]:
        """What the task's last finalize or undo did with each file, and which rule said so.

        `after` is the id of the last file of the previous page.
        """
        from hookrun.journal.finalize.outcomes import outcomes_of_task
        from hookrun.journal.store.tasks import require_task

        return outcomes_of_task(self._view.db, require_task(self._view.db, task_id), after, limit)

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
