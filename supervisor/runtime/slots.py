"""The cap on active workers, and who gives way at it."""

from typing import Protocol

from hookrun.protocol.manifest.model import Role
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.registry import InstalledPlugin

_LONG_IDLE = 60
_LEAST_CRITICAL_FIRST: list[Role] = ["audit", "enrich", "post-process", "resolve", "pre-resolve"]


class Tenant(Protocol):
    @property
    def idle(self) -> tuple[float, InstalledPlugin] | None:
        """Since when, and as which plugin, it has had nothing running or queued."""

    @property
    def leaving(self) -> bool: ...

    def take_slot(self) -> None: ...

    def dismiss(self) -> None: ...


class Slots:
    def __init__(self, cap: int, clock: Clock) -> None:
        self.cap = cap
        # Dicts, for their order.
        self.holders: dict[Tenant, None] = {}
        self.waiting: dict[Tenant, None] = {}
        self._clock = clock

    @property
    def free(self) -> bool:
        return len(self.holders) < self.cap

    def request(self, tenant: Tenant) -> None:
        if tenant in self.holders:
            tenant.take_slot()
        else:
            self.waiting[tenant] = None
        # A holder that stays after a crash may have been counted on to leave.
        self.rebalance()

    def release(self, tenant: Tenant) -> None:
        self.holders.pop(tenant, None)
        self.waiting.pop(tenant, None)
        self.rebalance()

    def rebalance(self) -> None:
        while self.waiting and self.free:
            tenant = next(iter(self.waiting))
            del self.waiting[tenant]
            self.holders[tenant] = None
            tenant.take_slot()
        wanted = len(self.waiting) - sum(holder.leaving for holder in self.holders)
        if wanted > 0:
            ranks = {holder: self._rank(*idle) for holder in self.holders if (idle := holder.idle)}
            for holder in sorted(ranks, key=ranks.__getitem__)[:wanted]:
                holder.dismiss()

    def _rank(self, since: float, plugin: InstalledPlugin) -> tuple[int, float]:
        if self._clock.monotonic() - since > _LONG_IDLE:
            return -1, since
        roles = plugin.manifest.hooks.values()
        return max(map(_LEAST_CRITICAL_FIRST.index, roles), default=0), since
