"""The whole API, as every supervisor and client offers it."""

from typing import TYPE_CHECKING, Any

import msgspec

from hookrun.protocol.status import Diagnosis, HomeStatus, NodeStatus, Reloaded
from hookrun.protocol.tenants import checked_name
from hookrun.supervisor.api.operations.declare import Channel, Mode, operation, report
from hookrun.supervisor.api.operations.inbox import Inbox
from hookrun.supervisor.api.operations.journal import Journal
from hookrun.supervisor.api.operations.lifecycle import Lifecycle
from hookrun.supervisor.api.operations.occurrences import Occurrences
from hookrun.supervisor.api.operations.signature import PathArg
from hookrun.supervisor.api.operations.tasks import Tasks
from hookrun.supervisor.api.operations.tenants import Tenant, TenantApi, Tenants
from hookrun.supervisor.api.outbox import Outbox

if TYPE_CHECKING:
    from hookrun.supervisor.api.view import View


class Api(Lifecycle[Mode], TenantApi[Mode]):
    def __init__(
        self,
        channel: Channel,
        view: "View | None" = None,
        tenant: str | None = None,
        outbox: Outbox | None = None,
    ) -> None:
        super().__init__(channel, view, tenant, outbox)
        self.tenants: Tenants[Mode] = Tenants(channel)
        self.tasks: Tasks[Mode] = Tasks(channel)
        self.journal: Journal[Mode] = Journal(channel)
        self.occurrences: Occurrences[Mode] = Occurrences(channel)
        self.inbox: Inbox[Mode] = Inbox(channel)

    def tenant(self, name: str) -> Tenant[Mode]:
        """The API of one tenant. Its name is any text, and it exists once it stores anything."""
        return Tenant(self._channel, None, checked_name(name), self._outbox)

    @report
    def status(self) -> HomeStatus:
        """What the home and its owner are doing, with whatever needs an operator."""
        from hookrun.supervisor.api.status import gather_status

        return gather_status(self._view)

    @report
    def nodes(self) -> list[NodeStatus]:
        """The nodes of the cluster, oldest first. A home that is in none has none."""
        from hookrun.journal.store.nodes import list_nodes

        return list_nodes(self._view.db)

    @operation
    async def ping(self) -> None:
        """Raises unless the supervisor admits work, and its database answers."""
        from hookrun.journal.store.tenants import tenant_limits

        await self._core.store.read(tenant_limits, self._prefix)

    @report
    def doctor(self, folder: PathArg, *, source: PathArg | None = None) -> Diagnosis:
        """What finalize can promise in `folder`, and whether confinement and ffmpeg work.

        It warns if mode `link` would have to copy downloads that arrive in `source`.
        """
        from hookrun.supervisor.api.doctor import diagnose

        return diagnose(self._view, str(folder), None if source is None else str(source))

    @report
    def backup(self, file: PathArg) -> None:
        """Write the whole home to `file`, as of one moment. `restore(home, file)` reads it."""
        from hookrun.supervisor.api.backups import back_up

        back_up(self._view.home, str(file))

    @report
    def metrics(self) -> str:
        """The home's figures, in Prometheus's text format."""
        from hookrun.supervisor.api.metrics import render_metrics

        self._view.ask(lambda core: core.recorder.flush())
        return render_metrics(self._view)

    @report
    def settings(self) -> dict[str, Any]:
        """Every setting in force, defaults included, in the form that `settings=` takes."""
        tree: dict[str, Any] = msgspec.to_builtins(self._view.settings)
        return tree

    @operation
    async def reload(self) -> Reloaded:
        """Read `hookrun.toml` again, and apply the tables that need no restart."""
        return await self._core.settings.reload()
