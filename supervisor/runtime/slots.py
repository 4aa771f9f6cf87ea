"""The cap on active workers: who gets a slot next, and who gives way."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Final

from hookrun.protocol.manifest.model import Role
from hookrun.protocol.pacing import within_share
from hookrun.supervisor.clock import Clock

if TYPE_CHECKING:
    from hookrun.supervisor.runtime.runner import Runner

_LONG_IDLE: Final = 60
# A busy worker is not asked to give way to an equal sooner than this.
_TURN_SECONDS: Final = 0.25
_LEAST_CRITICAL_FIRST: list[Role] = ["audit", "enrich", "post-process", "resolve", "pre-resolve"]


class Slots:
    def __init__(self, cap: int, clock: Clock) -> None:
        self.cap = cap
        # Dicts, for their order.
        self.holders: dict[Runner, None] = {}
        self.waiting: dict[Runner, None] = {}
        self._clock = clock

    @property
    def free(self) -> bool:
        return len(self.holders) < self.cap

    def request(self, runner: Runner) -> None:
        if runner in self.holders:
            runner.take_slot()
        else:
            self.waiting[runner] = None
        # A holder that stays after a crash may have been counted on to leave.
        self.rebalance()

    def release(self, runner: Runner) -> None:
        self.holders.pop(runner, None)
        self.waiting.pop(runner, None)
        self.rebalance()

    def rebalance(self) -> None:
        """Give each waiter in turn a free slot, one that is being freed, or an idle worker's."""
        if not self.waiting:
            return
        held = self._held()
        freeing = len(self.holders) - held.total()
        idle = sorted((each for each in self.holders if each.idle), key=self._rank)
        for runner in list(self.waiting):
            if not (self.free or freeing or idle):
                return
            tenant = runner.tenant
            own = [each for each in idle if each.tenant == tenant]
            spare = self.cap - len(self.holders) + freeing + len(idle) - len(own)
            if tenant and not within_share(held[tenant], spare, self.cap) and not _nested(runner):
                if own:
                    idle.remove(own[0])
                    own[0].dismiss()
                continue
            held[tenant] += 1
            if self.free:
                del self.waiting[runner]
                self.holders[runner] = None
                runner.take_slot()
            elif freeing:
                freeing -= 1
            else:
                held[idle[0].tenant] -= 1
                idle.pop(0).dismiss()

    def is_wanted(self, holder: Runner) -> bool:
        """Whether a worker that is between two entries should give its slot to one that waits."""
        held = self._held()
        if len(self.holders) - held.total() >= len(self.waiting):
            return False
        over_share = bool(holder.tenant) and not within_share(held[holder.tenant] - 1, 0, self.cap)
        had_its_turn = self._clock.monotonic() - holder.started > _TURN_SECONDS
        for waiter in self.waiting:
            if waiter.tenant == holder.tenant:
                wanted = holder.extra or (had_its_turn and bool(holder.tenant))
            elif waiter.tenant and not within_share(held[waiter.tenant], 0, self.cap):
                continue
            elif over_share:
                return True
            else:
                wanted = holder.extra or had_its_turn
            if wanted and not waiter.lane.served:
                return True
        return False

    def _held(self) -> Counter[str]:
        return Counter(each.tenant for each in self.holders if not each.leaving)

    def _rank(self, runner: Runner) -> tuple[int, float]:
        if runner.extra or self._clock.monotonic() - runner.idle_since > _LONG_IDLE:
            return -1, runner.idle_since
        roles = runner.lane.instance.plugin.manifest.hooks.values()
        return max(map(_LEAST_CRITICAL_FIRST.index, roles), default=0), runner.idle_since


def _nested(runner: Runner) -> bool:
    """One of its tenant's workers may be waiting for this one, and would wait for ever."""
    return not runner.lane.served and any(each.parent for each in runner.lane.queue)
