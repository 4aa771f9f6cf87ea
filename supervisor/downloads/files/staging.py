"""What ffmpeg wrote during one `beforeFinalize` chain, in place of writing to the save folder."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from hookrun.protocol.codes import FfmpegCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.files.drafts import Draft, Drafts


@dataclass
class StagedOutput:
    plugin_id: str
    invocation_id: str
    # Where the plugin asked for it, as a guest would see that path.
    wanted: str
    draft: Draft
    size: int
    # A later job read it, so it had its use even if it is not installed.
    was_input: bool = False


class StagedOutputs:
    """Only what is recorded here can replace a download. No folder is ever searched for it."""

    def __init__(self, drafts: Drafts, quota: int) -> None:
        self.drafts = drafts
        self._quota = quota
        self._outputs: list[StagedOutput] = []
        self._removals: list[Callable[[], object]] = []
        self._closed = False
        # A job that was cancelled too late may end while the finalize is clearing up.
        self._lock = threading.Lock()

    def room_for(self, invocation_id: str) -> int:
        room = self._quota - sum(output.size for output in self.made_by(invocation_id))
        if room <= 0:
            raise self.full()
        return room

    def full(self) -> HookError:
        problem = f"the plugin's output for this task would pass {self._quota} bytes"
        return HookError(FfmpegCode.STAGING_QUOTA_EXCEEDED, f"{problem} (files.staging_bytes)")

    def keep(self, output: StagedOutput) -> None:
        with self._lock:
            if not self._closed:
                output.draft.kept = True
                self._outputs.append(output)

    def on_discard(self, remove: Callable[[], object]) -> None:
        """Calls `remove` once the finalize has ended, which may be now. Blocks."""
        with self._lock:
            if not self._closed:
                self._removals.append(remove)
                return
        remove()

    def made_by(self, invocation_id: str) -> list[StagedOutput]:
        """Oldest first."""
        return [output for output in self._outputs if output.invocation_id == invocation_id]

    def close(self) -> bool:
        """Keep no more. True if there is anything to discard."""
        with self._lock:
            self._closed = True
        return bool(self._outputs or self._removals)

    def discard(self) -> None:
        """Blocks."""
        for output in self._outputs:
            output.draft.remove()
        for remove in self._removals:
            remove()
