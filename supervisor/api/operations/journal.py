"""`host.journal`."""

import builtins
from typing import Annotated

from msgspec import Meta

from hookrun.protocol.finalize import Explanation, JournalEntry, RecoveryAction
from hookrun.protocol.tasks import TaskId
from hookrun.supervisor.api.operations.declare import Mode, Namespace, operation, report
from hookrun.supervisor.api.operations.signature import Limit

EntryId = Annotated[
    str, Meta(max_length=128, pattern=r"^[!-~]+\Z", description="the id of an entry")
]


class Journal(Namespace[Mode]):
    @report
    def list(
        self,
        *,
        task_id: TaskId | None = None,
        finished: bool = False,
        limit: Limit = 100,
        after: EntryId | None = None,
    ) -> builtins.list[JournalEntry]:
        """Open and quarantined entries, oldest first. `finished` adds the audit records."""
        from hookrun.journal.finalize.entries import entry_of
        from hookrun.journal.store.finalize import list_rows

        rows = list_rows(
            self._view.db, finished=finished, task_id=task_id, after=after, limit=limit
        )
        return [entry_of(row) for row in rows]

    @report
    def explain(self, entry_id: EntryId) -> Explanation:
        """Every place where the entry's bytes can be, and what is there. It reads them all."""
        from hookrun.journal.finalize.entries import explain
        from hookrun.journal.store.finalize import batch_of, require_row

        return explain(require_row(self._view.db, entry_id), batch_of(self._view.db, entry_id))

    @operation
    async def recover(self, entry_id: EntryId, action: RecoveryAction = "resume") -> JournalEntry:
        """Act on an entry now, and return it as it then stands.

        `resume` does what a start would, and so leaves a quarantine alone. `retry` lifts one and
        goes on, `roll_back` returns the download to its source, and `resolve` closes the entry
        without touching a file.
        """
        from hookrun.journal.finalize.entries import entry_of
        from hookrun.journal.store.finalize import require_row

        entry = entry_of(await self._core.store.read(require_row, entry_id))
        return await self._downloads.tasks.recover(entry, action)
