"""How long work reports progress and learns that it should stop."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Literal

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import Progress

Stage = Literal["hashing", "copying", "verifying"]

_REPORT_EVERY: Final = 0.1


@dataclass(frozen=True)
class Watch:
    """Both callbacks run on the thread that does the work."""

    progress: Callable[[Progress], object] | None = None
    cancelled: Callable[[], bool] | None = None

    def check(self) -> None:
        if self.cancelled and self.cancelled():
            raise HookError(HostCode.TASK_CANCELLED, "The finalize was cancelled.")


UNWATCHED: Final = Watch()


class Meter:
    """Counts one pass. Its first and last bytes are always reported."""

    def __init__(self, watch: Watch, stage: Stage, total: int) -> None:
        self._watch = watch
        self._stage = stage
        self._total = total
        self._done = 0
        self._due = 0.0

    def advance(self, size: int) -> None:
        self._done += size
        ended = size and self._done == self._total
        if self._watch.progress and (ended or time.monotonic() >= self._due):
            self._due = time.monotonic() + _REPORT_EVERY
            self._watch.progress(
                Progress(stage=self._stage, done_bytes=self._done, total_bytes=self._total)
            )
        self._watch.check()
