"""The working context of `beforeCreate`."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from hookrun.protocol.dto import (
    BeforeCreateContext,
    CreateEffects,
    CreatePatch,
    Header,
)
from hookrun.protocol.hosts import Target
from hookrun.protocol.sources import SourceRefused
from hookrun.protocol.tasks import Notice, Request
from hookrun.protocol.text import well_formed
from hookrun.protocol.timeline import Step
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.downloads.hooks.contributors import Contributors
from hookrun.supervisor.downloads.hooks.merge import merged_metadata, request_changes
from hookrun.supervisor.downloads.hooks.pre_hook import PreHookChain, pre_hook
from hookrun.supervisor.downloads.hooks.selection import resolvers
from hookrun.supervisor.net.policy import NetworkPolicy
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.recorder import Trace
from hookrun.supervisor.runtime.registry import Snapshot

_CHANGEABLE = ("uris", "filename", "connections", "headers", "proxy", "metadata")


class CreateChain(PreHookChain[CreateEffects]):
    spec = pre_hook("beforeCreate", CreateEffects, "before_create")
    patch_type = CreatePatch

    def __init__(
        self,
        task_id: str,
        request: Request,
        steps: list[Step] | None,
        contributors: Contributors,
        clock: Clock,
        network: NetworkPolicy,
        source_policy: Callable[[str], bool] | None,
    ) -> None:
        super().__init__(task_id, steps, contributors, clock)
        self._original = self._working = request
        self._requested_at = unix_ms(clock)
        self._network = network
        self._source_policy = source_policy

    def candidates(self, snapshot: Snapshot) -> list[Instance]:
        """By the user's URL: a rewrite does not choose again."""
        target = Target.parse(self._original.source_url)
        return resolvers(snapshot, target) if target else []

    def input(self, trace: Trace) -> tuple[BeforeCreateContext, dict[str, Any]]:
        request = self._working
        filename = request.filename or _name_in(self._original.uris[0])
        context = BeforeCreateContext(
            task_id=self.subject,
            source_url=request.source_url,
            created_by=request.created_by,
            requested_at=self._requested_at,
            type="http",
            uris=request.uris,
            save_dir=well_formed(request.save_dir),
            headers=[Header(name, value) for name, value in request.headers],
            filename=well_formed(filename) or None,
            connections=request.connections,
            proxy=request.proxy,
        )
        self._log(trace, "beforeCreate.input")
        return context, request.metadata.get(trace.plugin.id, {})

    async def apply(self, trace: Trace, effects: CreateEffects) -> bool:
        changes = request_changes(self._original, self._working, effects.patches)
        if self._source_policy or self._network.restricts_output:
            await self._admit_destinations(changes)
        metadata = merged_metadata(self._working.metadata, trace.plugin.id, effects.metadata)
        self._working = replace(self._working, metadata=metadata, **changes)
        self._log(trace, "beforeCreate.output")
        return bool(effects.patches or effects.metadata)

    def view(self) -> dict[str, Any]:
        return {name: getattr(self._working, name) for name in _CHANGEABLE}

    def result(self, warnings: list[Notice]) -> Request:
        return replace(self._working, warnings=warnings) if warnings else self._working

    async def _admit_destinations(self, changes: dict[str, Any]) -> None:
        for index, uri in enumerate(changes.get("uris", ())):
            if self._source_policy and not self._source_policy(uri):
                raise SourceRefused("sourcePolicy", f"`uris[{index}]` is refused by this host")
            await self._network.admit_output(uri)
        if "proxy" in changes and not self._original.proxy:
            scheme, _, authority = changes["proxy"].partition("://")
            await self._network.admit_output(f"{scheme}://{authority.rpartition('@')[2]}/")

    def _log(self, trace: Trace, event: str) -> None:
        request = self._working
        fields: dict[str, Any] = {"uris": request.uris}
        if request.headers:
            fields["headers"] = request.headers
        trace.instance.log.host("info", event, fields, task_id=self.subject, invocation_id=trace.id)


def _name_in(url: str) -> str:
    """The name that a downloader would give, for a guest that builds on `ctx.filename`."""
    segment = unquote(url.partition("?")[0].rpartition("/")[2])
    return segment.replace("\\", "/").rpartition("/")[2].lstrip(".")
