"""From a caller's request to the one a downloader gets. Every download pays for this path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hookrun.protocol.dto import TaskType
from hookrun.protocol.sources import SourceRefused
from hookrun.protocol.tasks import Request
from hookrun.protocol.timeline import Step
from hookrun.supervisor.downloads.tasks.admission import refused
from hookrun.supervisor.hooks.chains import Chains
from hookrun.supervisor.logs.plugin_logs import PluginLogs
from hookrun.supervisor.registry import InstalledPlugin

# Whether the application will download a URL. The chain asks it too, of the URLs plugins give.
SourcePolicy = Callable[[str], bool]


@dataclass(frozen=True)
class Resolving:
    chains: Chains
    logs: PluginLogs
    source_policy: SourcePolicy | None

    async def run(
        self, task_id: str, request: Request, task_type: TaskType, steps: list[Step] | None = None
    ) -> tuple[Request, Sequence[InstalledPlugin]]:
        """The resolved request, and the plugins that were asked about it."""
        if self.source_policy:
            for index, uri in enumerate(request.uris):
                if not self.source_policy(uri):
                    problem = f"`uris[{index}]` is refused by this host's source policy"
                    raise refused(SourceRefused("sourcePolicy", problem))
        return await self.chains.before_create(task_id, request, task_type, steps)

    def dispatched(self, task_id: str, request: Request, asked: Sequence[InstalledPlugin]) -> None:
        """Tell each plugin's log what came of its work. The log masks the secrets."""
        # Copies, because the log reads them later and the caller owns the lists by then.
        fields: dict[str, Any] = {"uris": [*request.uris]}
        if request.headers:
            fields["headers"] = [*request.headers]
        for name in ("filename", "connections", "proxy"):
            if value := getattr(request, name):
                fields[name] = value
        for plugin in asked:
            self.logs.host(plugin.id, "info", "engine.dispatch", fields, task_id=task_id)
