"""From a caller's request to the one a downloader gets. Every download pays for this path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hookrun.protocol.dto import TaskType
from hookrun.protocol.sources import SourceRefused
from hookrun.protocol.tasks import Request
from hookrun.protocol.timeline import Step
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.downloads.hooks.before_create import CreateChain
from hookrun.supervisor.downloads.hooks.contributors import Contributors
from hookrun.supervisor.downloads.hooks.selection import passed_over
from hookrun.supervisor.downloads.tasks.admission import refused
from hookrun.supervisor.hooks.chains import Chains
from hookrun.supervisor.net.policy import NetworkPolicy
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.registry import Registry


@dataclass(frozen=True)
class Resolving:
    chains: Chains
    registry: Registry
    network: NetworkPolicy
    clock: Clock
    # Whether the application will download a URL, be it the user's or a plugin's.
    source_policy: Callable[[str], bool] | None

    async def run(
        self,
        task_id: str,
        request: Request,
        task_type: TaskType,
        contributors: Contributors,
        steps: list[Step] | None = None,
    ) -> tuple[Request, Sequence[Instance]]:
        """The resolved request, and the plugins that were asked about it."""
        if self.source_policy:
            for index, uri in enumerate(request.uris):
                if not self.source_policy(uri):
                    problem = f"`uris[{index}]` is refused by this host's source policy"
                    raise refused(SourceRefused("sourcePolicy", problem))
        snapshot = self.registry.snapshot
        chain = CreateChain(
            task_id, request, steps, contributors, self.clock, self.network, self.source_policy
        )
        asked = chain.candidates(snapshot) if task_type == "http" else []
        if steps is not None:
            scheme, now = request.source_url.partition(":")[0], unix_ms(self.clock)
            steps += passed_over(snapshot, asked, chain.spec.name, task_type, now, scheme)
        if not asked:
            return request, asked
        warnings = await self.chains.run(self.registry, chain, asked)
        contributors.check()
        return chain.result(warnings), asked


def log_dispatch(task_id: str, request: Request, asked: Sequence[Instance]) -> None:
    """Tell each plugin's log what came of its work. The log masks the secrets."""
    # Copies, because the log reads them later and the caller owns the lists by then.
    fields: dict[str, Any] = {"uris": [*request.uris]}
    if request.headers:
        fields["headers"] = [*request.headers]
    for name in ("filename", "connections", "proxy"):
        if value := getattr(request, name):
            fields[name] = value
    for instance in asked:
        instance.log.host("info", "engine.dispatch", fields, task_id=task_id)
