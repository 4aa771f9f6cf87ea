"""The serial chain of a pre-hook: each plugin in turn sees what the earlier ones left."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import msgspec
from msgspec import Raw

from hookrun.protocol.codes import HookCode, RuntimeCode
from hookrun.protocol.dto import (
    CreateEffects,
    CreatePatch,
    FinalizeEffects,
    FinalizePatch,
    Hook,
    PreHook,
    TaskType,
)
from hookrun.protocol.errors import HookError
from hookrun.protocol.hosts import Target
from hookrun.protocol.manifest.model import Role
from hookrun.protocol.messages import Entry
from hookrun.protocol.sources import SourceRefused
from hookrun.protocol.tasks import Notice, Request, Task
from hookrun.protocol.timeline import Step
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.downloads.hooks.before_create import CreateChain
from hookrun.supervisor.downloads.hooks.before_finalize import FinalizeChain, FinalizeVerdict
from hookrun.supervisor.downloads.hooks.steps import differences, passed_over, skipped, taken
from hookrun.supervisor.hooks.breaker import Breakers
from hookrun.supervisor.logs.plugin_logs import PluginLogs
from hookrun.supervisor.net.policy import NetworkPolicy
from hookrun.supervisor.registry import InstalledPlugin, Registry
from hookrun.supervisor.runtime.invocation import CALLER, Artifact
from hookrun.supervisor.runtime.recorder import Trace
from hookrun.supervisor.runtime.runtime import Runtime

# A failure in any other role is isolated: its effects are dropped, and the chain goes on.
_ABORTS_CHAIN: set[Role] = {"pre-resolve", "resolve", "post-process"}


class Chain(Protocol):
    """The working context of one run of one hook."""

    hook: PreHook
    task_id: str
    artifact: Artifact | None

    def entry(self, trace: Trace) -> Entry: ...

    def decode(self, output: Raw) -> CreateEffects | FinalizeEffects: ...

    async def accept(self, trace: Trace, effects: Any) -> None:
        """Take all of the effects, or raise and take none."""

    def view(self) -> dict[str, Any]:
        """Everything that effects can change."""


class Chains:
    def __init__(
        self,
        runtime: Runtime,
        registry: Registry,
        breakers: Breakers,
        logs: PluginLogs,
        network: NetworkPolicy,
        clock: Clock,
        source_policy: Callable[[str], bool] | None,
    ) -> None:
        self._runtime = runtime
        self._registry = registry
        self._breakers = breakers
        self._logs = logs
        self._network = network
        self._clock = clock
        self._source_policy = source_policy

    async def before_create(
        self, task_id: str, request: Request, task_type: TaskType, steps: list[Step] | None
    ) -> tuple[Request, Sequence[InstalledPlugin]]:
        """The resolved request, and the plugins that were asked. A rewrite does not choose again.

        `steps` receives the account, if the caller has a task to keep it on.
        """
        plugins = self._resolvers(request) if task_type == "http" else []
        if steps is not None:
            scheme = request.source_url.partition(":")[0]
            steps += self._passed_over(plugins, "beforeCreate", task_type, scheme)
        if not plugins:
            return request, plugins
        now = unix_ms(self._clock)
        chain = CreateChain(task_id, request, now, self._logs, self._network, self._source_policy)
        warnings = await self._run(chain, plugins, lambda: self._resolvers(request), steps)
        return chain.result(warnings), plugins

    async def before_finalize(
        self, task: Task, source: Artifact, target: str, steps: list[Step]
    ) -> FinalizeVerdict:
        def select() -> list[InstalledPlugin]:
            return self._registry.snapshot().candidates("beforeFinalize", task.type)

        chain = FinalizeChain(task, source, target)
        steps += self.not_asked("beforeFinalize", task.type)
        return chain.result(await self._run(chain, select(), select, steps))

    def not_asked(self, hook: Hook, task_type: TaskType) -> list[Step]:
        """For any hook but `beforeCreate`, which also looks at the URL. Any thread may ask."""
        chosen = self._registry.snapshot().candidates(hook, task_type)
        return self._passed_over(chosen, hook, task_type)

    def _resolvers(self, request: Request) -> list[InstalledPlugin]:
        target = Target.parse(request.source_url)
        if target is None:
            return []
        found = self._registry.snapshot().resolvers(target)
        return [plugin for plugin in found if self._registry.reach(plugin).matches(target)]

    def _passed_over(
        self,
        chosen: list[InstalledPlugin],
        hook: Hook,
        task_type: TaskType,
        scheme: str | None = None,
    ) -> list[Step]:
        installed = self._registry.snapshot().plugins.values()
        return passed_over(installed, chosen, hook, task_type, unix_ms(self._clock), scheme)

    async def _run(
        self,
        chain: Chain,
        plugins: Sequence[InstalledPlugin],
        select: Callable[[], list[InstalledPlugin]],
        steps: list[Step] | None,
    ) -> list[Notice]:
        warnings = []
        waiting = deque(plugins)
        try:
            while waiting:
                plugin = waiting.popleft()
                try:
                    await self._take_turn(chain, plugin, steps)
                except HookError as error:
                    if error.code != RuntimeCode.ADMISSION_CLOSED:
                        warnings.append(self._isolate(chain, plugin, error))
                        continue
                    # It never ran. Whatever the policy change leaves takes its turn.
                    await self._runtime.settled(plugin.id)
                    waiting.extendleft(each for each in select() if each.id == plugin.id)
        finally:
            if steps is not None:
                now = unix_ms(self._clock)
                steps += [skipped(plugin, chain.hook, "chain_ended", now) for plugin in waiting]
        return warnings

    async def _take_turn(
        self, chain: Chain, plugin: InstalledPlugin, steps: list[Step] | None
    ) -> None:
        trace = self._runtime.trace(plugin, chain.hook, chain.task_id, CALLER.get())
        if steps is None:
            await self._invoke(chain, trace)
            return
        began, before, failure = unix_ms(self._clock), chain.view(), None
        try:
            await self._invoke(chain, trace)
        except HookError as error:
            failure = error
            raise
        finally:
            effects = differences(before, chain.view())
            steps.append(taken(trace, chain.hook, began, effects, failure))

    async def _invoke(self, chain: Chain, trace: Trace) -> None:
        plugin = trace.plugin
        with trace:
            self._breakers.check(plugin, chain.hook)
            try:
                entry = chain.entry(trace)
            except ValueError as error:
                problem = f"{chain.hook} cannot be given this task: {error}"
                raise HookError(HookCode.INPUT_INVALID, problem) from None
            output = await self._runtime.run(trace, chain.hook, entry, artifact=chain.artifact)
            try:
                effects = chain.decode(output)
                trace.patches, trace.metadata_ops = len(effects.patches), len(effects.metadata)
                _check_allowed(plugin, chain.hook, effects)
                await chain.accept(trace, effects)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                problem = f"{chain.hook} made an invalid change: {str(error).replace('`$.', '`')}"
                if "unknown field" in problem:
                    patch = FinalizePatch if chain.hook == "beforeFinalize" else CreatePatch
                    problem += f"; ctx.update takes {', '.join(patch.__struct_encode_fields__)}"
                details = {"reason": error.reason} if isinstance(error, SourceRefused) else {}
                raise HookError(HookCode.OUTPUT_INVALID, problem, details=details) from None
        self._breakers.succeeded(plugin, chain.hook)

    def _isolate(self, chain: Chain, plugin: InstalledPlugin, error: HookError) -> Notice:
        """Note a plugin's failure, and raise it unless its role lets the chain go on."""
        error.plugin_id, error.task_id = plugin.id, chain.task_id
        self._breakers.failed(plugin, chain.hook, error)
        fields = {"code": error.code, "error": error.message, **error.details}
        self._logs.host(plugin.id, "error", f"{chain.hook}.error", fields, task_id=chain.task_id)
        required = (
            plugin.manifest.hooks[chain.hook] in _ABORTS_CHAIN
            and chain.hook not in plugin.optional_hooks
            and error.code != HookCode.CIRCUIT_OPEN
        )
        if required or error.code == RuntimeCode.SHUTTING_DOWN:
            raise error
        return Notice(code=error.code, message=error.message, plugin_id=plugin.id)


def _check_allowed(
    plugin: InstalledPlugin, hook: PreHook, effects: CreateEffects | FinalizeEffects
) -> None:
    renames = isinstance(effects, CreateEffects) and any(p.filename for p in effects.patches)
    if plugin.manifest.hooks[hook] == "audit" and (effects.patches or effects.metadata):
        problem = "has the role `audit`, which may not call ctx.update or write metadata"
    elif effects.metadata and "metadata" not in plugin.permissions:
        problem = "wrote ctx.metadata, which needs the permission `metadata`"
    elif renames and "fs.task.write" not in plugin.permissions:
        problem = "set `filename`, which needs the permission `fs.task.write`"
    else:
        return
    raise HookError(HookCode.PERMISSION_DENIED, f"{hook} {problem}")
