"""The cap on active workers, and who gives way at it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hookrun.protocol.manifest.model import Role
from hookrun.supervisor.clock import Clock

if TYPE_CHECKING:
    from hookrun.supervisor.runtime.lane import Lane

_LONG_IDLE = 60
_LEAST_CRITICAL_FIRST: list[Role] = ["audit", "enrich", "post-process", "resolve", "pre-resolve"]


class Slots:
    def __init__(self, cap: int, clock: Clock) -> None:
        self.cap = cap
        # Dicts, for their order.
        self.holders: dict[Lane, None] = {}
        self.waiting: dict[Lane, None] = {}
        self._clock = clock

    @property
    def free(self) -> bool:
        return len(self.holders) < self.cap

    def request(self, lane: Lane) -> None:
        if lane in self.holders:
            lane.take_slot()
        else:
            self.waiting[lane] = None
        # A holder that stays after a crash may have been counted on to leave.
        self.rebalance()

    def release(self, lane: Lane) -> None:
        self.holders.pop(lane, None)
        self.waiting.pop(lane, None)
        self.rebalance()

    def rebalance(self) -> None:
        while self.waiting and self.free:
            lane = next(iter(self.waiting))
            del self.waiting[lane]
            self.holders[lane] = None
            lane.take_slot()
        wanted = len(self.waiting) - sum(holder.leaving for holder in self.holders)
        if wanted > 0:
            idle = [holder for holder in self.holders if holder.idle]
            for holder in sorted(idle, key=self._rank)[:wanted]:
                holder.dismiss()

    def _rank(self, lane: Lane) -> tuple[int, float]:
        if self._clock.monotonic() - lane.idle_since > _LONG_IDLE:
            return -1, lane.idle_since
        roles = lane.instance.plugin.manifest.hooks.values()
        return max(map(_LEAST_CRITICAL_FIRST.index, roles), default=0), lane.idle_since
