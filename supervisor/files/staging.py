"""What ffmpeg wrote during one `beforeFinalize` chain, in place of writing to the save folder."""

from dataclasses import dataclass

from hookrun.supervisor.files.drafts import Draft


@dataclass(frozen=True)
class Staged:
    plugin_id: str
    invocation_id: str
    # Where the plugin asked for it.
    wanted: str
    draft: Draft
    size: int


class Staging:
    """Only what is recorded here can replace a download. No folder is ever searched for it."""

    def __init__(self) -> None:
        self._outputs: list[Staged] = []

    def keep(self, output: Staged) -> None:
        output.draft.kept = True
        self._outputs.append(output)

    def made_by(self, invocation_id: str) -> list[Staged]:
        """Oldest first."""
        return [output for output in self._outputs if output.invocation_id == invocation_id]

    def discard(self) -> None:
        """Blocks."""
        while self._outputs:
            self._outputs.pop().draft.remove()
