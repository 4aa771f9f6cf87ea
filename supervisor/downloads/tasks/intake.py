"""What ingest knows of a download that a caller of `finalize` would not say."""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from hookrun.journal.finalize.contents import Choice, Member, is_partial_name
from hookrun.journal.finalize.errors import coded_errors
from hookrun.journal.finalize.names import unhidden
from hookrun.journal.finalize.planning import HookPlan
from hookrun.protocol.calls.plan import Decision
from hookrun.supervisor.downloads.files.plan import FilePlan
from hookrun.supervisor.downloads.tasks.sizes import paths_in


@dataclass(frozen=True)
class Intake:
    """With one, the paths are already resolved, so that a link put there since leads nowhere, and
    a download in a subfolder stays there unless a plugin moves it.
    """

    # It may have been put in its place before, and then only what is missing there is added.
    merges: bool = False
    # They go where the download, a single file, goes. Plugins do not see them.
    side_files: Sequence[Member] = ()
    # It lies where its owner keeps it, and was not handed over to be put away.
    may_stay: bool = False
    lasting_folders: Sequence[str] = ()

    @coded_errors()
    def applied_to(self, asked: HookPlan, plan: FilePlan) -> HookPlan:
        """File by file, if moving it in one piece would not do. Blocks."""
        if self.may_stay:
            asked = _left_if_in_doubt(asked)
        if not (asked.is_file_by_file or self._needs_taking_apart(asked)):
            return asked
        files = asked.files or [(member, None) for member in plan.downloaded]
        following = [(member, None) for member in self.side_files]
        return dataclasses.replace(
            asked,
            files=[*files, *following],
            taken_apart=True,
            lasting_folders=self.lasting_folders,
        )

    def _needs_taking_apart(self, asked: HookPlan) -> bool:
        source = asked.task.file_path
        if not source or source == asked.target or asked.mode == "in_place" or asked.replacement:
            return False
        if self.side_files or (self.merges and os.path.lexists(unhidden(asked.target))):
            return True
        return any(is_partial_name(path) for path, _ in paths_in(source) if path != source)


def _left_if_in_doubt(asked: HookPlan) -> HookPlan:
    """What a plugin has warned of, and none has placed, is not taken to the save folder."""
    choices = [choice for _, choice in asked.files if choice]
    doubt = next((each for each in choices if each.decision.warning), None)
    placed = asked.placed_by or asked.replacement or any(each.decision.path for each in choices)
    if not doubt or placed or asked.mode == "in_place" or asked.task.file_path == asked.target:
        return asked
    files = []
    for number, (member, choice) in enumerate(asked.files):
        said = choice or Choice(doubt.plugin_id, Decision(file=number))
        files.append((member, Choice(said.plugin_id, replace(said.decision, leave=True))))
    return dataclasses.replace(asked, files=files)
