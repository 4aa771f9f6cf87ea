"""`host.occurrences`"""

import builtins
from collections.abc import AsyncIterator

from hookrun.protocol.deliveries import Occurrence
from hookrun.protocol.tasks import TaskId
from hookrun.supervisor.api.operations.declare import Mode, Namespace, report, stream
from hookrun.supervisor.api.operations.signature import Limit


class Occurrences(Namespace[Mode]):
    @report
    def list(
        self, *, task_id: TaskId | None = None, after: str | None = None, limit: Limit | None = None
    ) -> builtins.list[Occurrence]:
        """The endings of tasks in commit order, from behind the one whose id is `after`."""
        from hookrun.journal.store.occurrences import list_occurrences

        return list_occurrences(self._view.db, task_id=task_id, after=after, limit=limit or -1)

    @stream
    async def watch(self, *, after: str | None = None) -> AsyncIterator[Occurrence]:
        """What `list` would give, and then each new ending as it commits."""
        async for occurrence in self._core.events.watchers.occurrences(after):
            yield occurrence
