"""Which staged output, if any, is installed instead of the download. Pure."""

from dataclasses import dataclass, field

from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import Notice
from hookrun.protocol.text import well_formed
from hookrun.supervisor.downloads.files.staging import StagedOutput


@dataclass
class Offers:
    """The outputs of the plugins whose effects were accepted."""

    # Their maker left them as `filePath`, by `ctx.update` or by finding it so.
    _offered: list[StagedOutput] = field(default_factory=list)
    _unnamed: list[StagedOutput] = field(default_factory=list)
    _refused: list[StagedOutput] = field(default_factory=list)
    _named: set[str] = field(default_factory=set)

    def add(self, outputs: list[StagedOutput], file_path: str, *, named: bool) -> bool:
        """One plugin's outputs, oldest first, the `filePath` after it, and whether it set that.

        True if one of them is offered as the replacement.
        """
        file_path = well_formed(file_path)
        # Writing to a name again replaces what was there, as it would on a disk.
        latest = {output.wanted: output for output in outputs}
        if named:
            self._named.add(file_path)
        if offer := latest.pop(file_path, None):
            self._offered.append(offer)
        self._unnamed += latest.values()
        return offer is not None

    def refuse(self, outputs: list[StagedOutput]) -> None:
        self._refused += outputs

    def choose(self, target: str) -> StagedOutput | None:
        target = well_formed(target)
        chosen = [output for output in self._offered if output.wanted == target]
        if len(chosen) > 1:
            makers = " and ".join(output.plugin_id for output in chosen)
            raise _invalid(chosen[-1], f"{makers} each made {target}. Disable all but one.")
        if chosen:
            return chosen[0]
        for output in self._unnamed if target in self._named else ():
            if output.wanted == target:
                raise _invalid(output, f"It made {target}, but another plugin set that `filePath`.")
        return None

    def warnings(self, target: str) -> list[Notice]:
        renamed = [output for output in self._offered if output.wanted != well_formed(target)]
        unused = [output for output in self._unnamed if not output.was_input]
        return [
            *(_dropped(output, "a later plugin chose another name") for output in renamed),
            *(_dropped(output, "the plugin left another `filePath`") for output in unused),
            *(
                _dropped(output, "an `audit` plugin can replace nothing")
                for output in self._refused
            ),
        ]


def _dropped(output: StagedOutput, reason: str) -> Notice:
    return Notice(
        code=FinalizeCode.REPLACEMENT_IGNORED.value,
        message=f"Its {output.wanted} was dropped: {reason}.",
        plugin_id=output.plugin_id,
    )


def _invalid(output: StagedOutput, problem: str) -> HookError:
    return HookError(FinalizeCode.STAGING_INVALID, problem, plugin_id=output.plugin_id)
