"""The working context of `beforeFinalize`. It decides a target, and moves nothing."""

from dataclasses import dataclass
from os.path import join, split
from typing import Any

import msgspec
from msgspec import Raw

from hookrun.journal.finalize.planning import Fallback
from hookrun.protocol.dto import BeforeFinalizeContext, FinalizeEffects, PreHook
from hookrun.protocol.messages import RunBeforeFinalize
from hookrun.protocol.sources import source_identity
from hookrun.protocol.tasks import Metadata, Notice, Task
from hookrun.protocol.text import well_formed
from hookrun.supervisor.downloads.files.staging import StagedOutput
from hookrun.supervisor.downloads.hooks.merge import merged_metadata, patched_target
from hookrun.supervisor.downloads.hooks.replacement import Offers
from hookrun.supervisor.runtime.invocation import Artifact
from hookrun.supervisor.runtime.recorder import Trace

_EFFECTS = msgspec.json.Decoder(FinalizeEffects)


@dataclass(frozen=True, kw_only=True)
class FinalizeVerdict:
    file_path: str
    fallback: Fallback | None
    # Installed there instead of the download.
    replacement: StagedOutput | None
    # All of the task's metadata, as the chain left it.
    metadata: Metadata
    warnings: list[Notice]
    # The plugins whose effects were accepted, in order.
    contributors: list[str]


class FinalizeChain:
    hook: PreHook = "beforeFinalize"

    def __init__(self, task: Task, source: Artifact, target: str) -> None:
        self.task_id = task.id
        self.artifact: Artifact | None = source
        self._task = task
        self._source = source
        self._target = target
        # The target without the choices of plugins that may fail harmlessly, and the last of those.
        self._firm_target = target
        self._adviser: str | None = None
        self._metadata = task.metadata
        self._contributors: list[str] = []
        self._offers = Offers()

    def entry(self, trace: Trace) -> RunBeforeFinalize:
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
        return RunBeforeFinalize(trace.id, self._metadata.get(trace.plugin.id, {}), context)

    def decode(self, output: Raw) -> FinalizeEffects:
        return _EFFECTS.decode(output)

    async def accept(self, trace: Trace, effects: FinalizeEffects) -> None:
        target = patched_target(self._task.save_dir, self._target, effects.patches)
        self._metadata = merged_metadata(self._metadata, trace.plugin.id, effects.metadata)
        before, self._target = self._target, target
        outputs = self._source.staging.made_by(trace.id) if self._source.staging else []
        if trace.plugin.manifest.hooks[self.hook] == "audit":
            self._offers.refuse(outputs)
            return
        offered = self._offers.add(outputs, target, named=bool(effects.patches))
        if target != before:
            self._note_choice(trace, before, offered)
        if offered or effects.patches or effects.metadata:
            self._contributors.append(trace.plugin.id)

    def _note_choice(self, trace: Trace, before: str, offered: bool) -> None:
        plugin = trace.plugin
        advises = plugin.manifest.hooks[self.hook] == "enrich" or self.hook in plugin.optional_hooks
        if advises and not offered:
            self._adviser = plugin.id
            return
        parts = zip(split(before), split(self._target), split(self._firm_target), strict=True)
        self._firm_target = join(*(firm if new == old else new for old, new, firm in parts))

    def view(self) -> dict[str, Any]:
        return {"file_path": self._target, "metadata": self._metadata}

    def result(self, warnings: list[Notice]) -> FinalizeVerdict:
        adviser = self._firm_target != self._target and self._adviser
        return FinalizeVerdict(
            file_path=self._target,
            fallback=Fallback(adviser, self._firm_target) if adviser else None,
            metadata=self._metadata,
            replacement=self._offers.choose(self._target),
            warnings=warnings + self._offers.warnings(self._target),
            contributors=self._contributors,
        )
