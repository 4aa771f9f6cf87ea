"""What `beforeCreate` and `beforeFinalize` share: roles, permissions and the task's timeline."""

from abc import abstractmethod
from typing import Any, ClassVar, Final, TypeVar

from hookrun.protocol.codes import HookCode
from hookrun.protocol.dto import CreateEffects, Dto, FinalizeEffects, PreHook
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.model import Role
from hookrun.protocol.sources import SourceRefused
from hookrun.protocol.timeline import Step
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.downloads.hooks.contributors import Contributors
from hookrun.supervisor.downloads.hooks.steps import differences, skipped, taken
from hookrun.supervisor.hooks.spec import Chain, HookSpec
from hookrun.supervisor.runtime.instance import InstalledPlugin, Instance
from hookrun.supervisor.runtime.recorder import Trace

Effects = TypeVar("Effects", CreateEffects, FinalizeEffects)

# A failure in any other role is isolated: its effects are dropped, and the chain goes on.
_REQUIRED_ROLES: Final[set[Role]] = {"pre-resolve", "resolve", "post-process"}


def pre_hook(name: PreHook, answer: type[Effects], timeout: str) -> HookSpec[Effects]:
    def is_required(plugin: InstalledPlugin) -> bool:
        return plugin.manifest.hooks[name] in _REQUIRED_ROLES and name not in plugin.optional_hooks

    return HookSpec(
        name=name,
        answer=answer,
        timeout=timeout,
        stops_chain=is_required,
        # Refusing is its job: after three infected files, the fourth must still be checked.
        throws_verdicts=lambda plugin: plugin.manifest.hooks[name] == "post-process",
    )


class PreHookChain(Chain[Effects]):
    patch_type: ClassVar[type[Dto]]
    subject: str

    def __init__(
        self, task_id: str, steps: list[Step] | None, contributors: Contributors, clock: Clock
    ) -> None:
        """`steps` receives the account, if the caller has a task to keep it on."""
        self.subject = task_id
        self._contributors = contributors
        self._steps = steps
        self._clock = clock
        self._changed: dict[str, Any] = {}

    @abstractmethod
    async def apply(self, trace: Trace, effects: Effects) -> bool:
        """Take all of the effects, or raise and take none. True if there were any."""

    @abstractmethod
    def view(self) -> dict[str, Any]:
        """Everything that effects can change."""

    async def accept(self, trace: Trace, answer: Effects) -> None:
        trace.patches, trace.metadata_ops = len(answer.patches), len(answer.metadata)
        _check_allowed(trace.plugin, self.spec.name, answer)
        before = None if self._steps is None else self.view()
        if await self.apply(trace, answer):
            self._contributors.append(trace.instance)
        if before is not None:
            self._changed = differences(before, self.view())

    def invalid(self, error: Exception) -> tuple[str, dict[str, Any]]:
        problem = f"{self.spec.name} made an invalid change: {str(error).replace('`$.', '`')}"
        if "unknown field" in problem:
            problem += f"; ctx.update takes {', '.join(self.patch_type.__struct_encode_fields__)}"
        return problem, {"reason": error.reason} if isinstance(error, SourceRefused) else {}

    def turn_ended(self, trace: Trace, error: HookError | None) -> None:
        if self._steps is not None:
            self._steps.append(taken(trace, self.spec.name, self._changed, error))
            self._changed = {}

    def never_asked(self, instance: Instance) -> None:
        if self._steps is not None:
            now = unix_ms(self._clock)
            self._steps.append(skipped(instance.plugin, self.spec.name, "chain_ended", now))


def _check_allowed(
    plugin: InstalledPlugin, hook: str, effects: CreateEffects | FinalizeEffects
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
