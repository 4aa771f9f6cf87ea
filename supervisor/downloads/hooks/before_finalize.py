"""The working context of `beforeFinalize`. It decides a target, and moves nothing."""

from dataclasses import dataclass
from os.path import join, split
from typing import Any

from hookrun.journal.finalize.contents import Choice, Member
from hookrun.journal.finalize.planning import Fallback
from hookrun.protocol.dto import (
    BeforeFinalizeContext,
    FinalizeEffects,
    FinalizePatch,
)
from hookrun.protocol.sources import source_identity
from hookrun.protocol.tasks import Metadata, Notice, Task
from hookrun.protocol.text import well_formed
from hookrun.protocol.timeline import Step
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.downloads.files.fs_task import TaskFile
from hookrun.supervisor.downloads.files.staging import StagedOutput
from hookrun.supervisor.downloads.hooks.contributors import Contributors
from hookrun.supervisor.downloads.hooks.merge import merged_metadata, patched_target
from hookrun.supervisor.downloads.hooks.pre_hook import PreHookChain, pre_hook
from hookrun.supervisor.downloads.hooks.replacement import Offers
from hookrun.supervisor.downloads.hooks.selection import candidates
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.recorder import Trace
from hookrun.supervisor.runtime.registry import Snapshot


@dataclass(frozen=True, kw_only=True)
class FinalizeVerdict:
    file_path: str
    fallback: Fallback | None
    # Installed there instead of the download.
    replacement: StagedOutput | None
    # All of the task's metadata, as the chain left it.
    metadata: Metadata
    warnings: list[Notice]
    # The last plugin that changed `file_path`.
    placed_by: str | None
    files: list[tuple[Member, Choice | None]]


class FinalizeChain(PreHookChain[FinalizeEffects]):
    spec = pre_hook("beforeFinalize", FinalizeEffects, "before_finalize")
    patch_type = FinalizePatch

    def __init__(
        self,
        task: Task,
        source: TaskFile,
        target: str,
        steps: list[Step],
        contributors: Contributors,
        clock: Clock,
    ) -> None:
        super().__init__(task.id, steps, contributors, clock)
        self.scope = source
        self._task = task
        self._source = source
        self._target = target
        # The target without the choices of plugins that may fail harmlessly, and the last of those.
        self._firm_target = target
        self._adviser: str | None = None
        self._placed_by: str | None = None
        self._metadata = task.metadata
        self._offers = Offers()
        assert source.plan
        self._plan = source.plan
        # How many times a plugin has decided on a file, or added one.
        self._decided = 0

    def candidates(self, snapshot: Snapshot) -> list[Instance]:
        return candidates(snapshot, self.spec.name, self._task.type)

    def input(self, trace: Trace) -> tuple[BeforeFinalizeContext, dict[str, Any]]:
        task, target = self._task, well_formed(self._target)
        context = BeforeFinalizeContext(
            task_id=task.id,
            source_url=source_identity(task.type, task.id, task.source_url, task.info_hash),
            created_by=task.created_by,
            requested_at=task.created_at,
            task=task.snapshot(),
            input_file_path=well_formed(self._source.path),
            file_path=target,
            target_file_path=target,
        )
        return context, self._metadata.get(trace.plugin.id, {})

    async def apply(self, trace: Trace, effects: FinalizeEffects) -> bool:
        target = patched_target(self._task.save_dir, self._target, effects.patches)
        self._metadata = merged_metadata(self._metadata, trace.plugin.id, effects.metadata)
        before, self._target = self._target, target
        outputs = self._source.staging.made_by(trace.id) if self._source.staging else []
        if trace.plugin.manifest.hooks[self.spec.name] == "audit":
            self._offers.refuse(outputs)
            return False
        offered = self._offers.add(outputs, target, named=bool(effects.patches))
        if target != before:
            self._placed_by = trace.plugin.id
            self._note_choice(trace, before, offered)
        self._decided += (decided := self._plan.accept(trace.id))
        return bool(offered or decided or effects.patches or effects.metadata)

    def _note_choice(self, trace: Trace, before: str, offered: bool) -> None:
        plugin = trace.plugin
        advises = (
            plugin.manifest.hooks[self.spec.name] == "enrich"
            or self.spec.name in plugin.optional_hooks
        )
        if advises and not offered:
            self._adviser = plugin.id
            return
        parts = zip(split(before), split(self._target), split(self._firm_target), strict=True)
        self._firm_target = join(*(firm if new == old else new for old, new, firm in parts))

    def view(self) -> dict[str, Any]:
        return {"file_path": self._target, "metadata": self._metadata, "files": self._decided}

    def result(self, warnings: list[Notice]) -> FinalizeVerdict:
        if self._plan.awaited:
            raise self._plan.awaited
        adviser = self._firm_target != self._target and self._adviser
        return FinalizeVerdict(
            file_path=self._target,
            fallback=Fallback(adviser, self._firm_target) if adviser else None,
            metadata=self._metadata,
            replacement=self._offers.choose(self._target),
            warnings=warnings + self._offers.warnings(self._target) + self._plan.warnings(),
            placed_by=self._placed_by,
            files=self._plan.chosen(),
        )
