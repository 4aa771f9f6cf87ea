"""`host.invocations`: the record of each hook and command call."""

import builtins

from hookrun.protocol.invocations import InvocationRecord, Outcome
from hookrun.supervisor.api.operations.declare import Mode, Namespace, report
from hookrun.supervisor.api.operations.signature import Limit


class Invocations(Namespace[Mode]):
    @report
    def list(
        self,
        *,
        plugin_id: str | None = None,
        task_id: str | None = None,
        outcome: Outcome | None = None,
        limit: Limit = 100,
        after: str | None = None,
    ) -> builtins.list[InvocationRecord]:
        """Oldest first. `after` is the id of the last record already seen."""
        from hookrun.journal.store.invocations import list_invocations

        self._view.ask(lambda core: core.recorder.flush())
        return list_invocations(
            self._view.db,
            tenant=self._prefix,
            plugin_id=plugin_id,
            task_id=task_id,
            outcome=outcome,
            after=after,
            limit=limit,
        )
