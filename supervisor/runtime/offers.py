"""Hooks that are sent to a busy worker ahead of their turn, so that it need not be woken for each.

An offer stays in its lane's queue, and has no authority until the exit before it has been read.
The worker starts one only in time, and only after an entry that succeeded without calling or
waiting for anything. So an offer that is taken back here was never started there.
"""

from __future__ import annotations

import time
from collections import deque
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Final

from msgspec.structs import replace

from hookrun.protocol.framing import FrameError, encode_frame
from hookrun.protocol.limits import KIB
from hookrun.supervisor.clock import SystemClock
from hookrun.supervisor.runtime.calls import Violation
from hookrun.supervisor.runtime.invocation import Invocation
from hookrun.supervisor.tools.waking import Alarm
from hookrun.supervisor.workers.worker import Worker

if TYPE_CHECKING:
    from hookrun.supervisor.runtime.runner import Runner

_MOST: Final = 15
_MOST_BYTES: Final = 64 * KIB
# Real seconds. A slow entry keeps those behind it from other workers for no longer.
_GOOD_FOR: Final = 0.01
_LOOK_AGAIN: Final = 0.001
# So many entries go alone after a batch was declined.
_REST: Final = 128


class Offers:
    def __init__(self, runner: Runner, worker: Worker) -> None:
        self._runner = runner
        self._lane = runner.lane
        self._worker = worker
        self._waiting: deque[Invocation] = deque()
        # The running entry, if it came as an offer.
        self._opened: Invocation | None = None
        # The end of the batch, until the worker has run it or declined.
        self._last: Invocation | None = None
        self._start_by = 0.0
        self._resting = 0
        self._lapse = Alarm(SystemClock(), self._check_lapse)

    def make(self) -> None:
        """Send this worker's share of the queue behind the entry that it has just been given."""
        if self._resting or self._last:
            self._resting = max(0, self._resting - 1)
            return
        lane, frames = self._lane, bytearray()
        self._start_by = start_by = time.monotonic() + _GOOD_FOR
        share = min(len(lane.queue) // len(lane.runners), _MOST)
        # Its own chores keep their place: one may bring the news that settings have changed.
        ours = (None, self._runner)
        for invocation in islice((it for it in lane.queue if it.runner in ours), share):
            if invocation.phase != "hook":
                break
            try:
                offer = replace(invocation.message, start_by=start_by)
                frames += encode_frame(offer, _MOST_BYTES - len(frames))
            except (FrameError, UnicodeError):
                break
            invocation.runner = self._runner
            self._waiting.append(invocation)
        if frames:
            self._last = self._waiting[-1]
            self._worker.send_ahead(bytes(frames))
            self._lapse.ring_by(start_by)

    def next(self) -> Invocation | None:
        """After an exit, the entry that the worker has gone on to. Its caller may have left."""
        if self._opened is self._last:
            self._last = None
        self._opened = invocation = self._waiting.popleft() if self._waiting else None
        if invocation and not invocation.ended:
            self._lane.remove(invocation)
        return invocation

    def declined(self, invocation_id: str) -> bool:
        """True if the entry that was thought to be running is the one that never started."""
        if not self._last:
            raise Violation("declined an entry that it was not offered")
        self._last, self._resting = None, _REST
        opened, self._opened = self._opened, None
        self.take_back()
        return opened is not None and opened.id == invocation_id

    def take_back(self) -> None:
        if self._waiting:
            while self._waiting:
                self._waiting.pop().runner = None
            self._lapse.cancel()
            self._lane.hand_out()

    def _check_lapse(self) -> None:
        if not self._waiting:
            return
        # The worker reads the clock after it has sent its exit, and this reads them the other way.
        if (now := time.monotonic()) > self._start_by:
            self._worker.when_caught_up(partial(self._lapsed, self._start_by))
        else:
            self._lapse.ring_by(max(self._start_by, now + _LOOK_AGAIN))

    def _lapsed(self, start_by: float) -> None:
        if start_by == self._start_by:  # Or that batch has ended, and this is the next.
            self.take_back()
