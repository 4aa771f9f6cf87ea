"""What the host keeps in memory for one tenant."""

from __future__ import annotations

import asyncio
from functools import cached_property
from typing import TYPE_CHECKING, Final

from hookrun.journal.writer.cells import Cell
from hookrun.protocol.keys import DEFAULT_TENANT
from hookrun.protocol.pacing import RateLimiter
from hookrun.protocol.tenants import Limits
from hookrun.supervisor.clock import Clock, sleep
from hookrun.supervisor.logs.secret_values import TenantSecrets

if TYPE_CHECKING:
    from hookrun.supervisor.runtime.registry import Registry

# Reading JSON costs by the item, not by the byte. At worst, these take a quarter of a second.
_ITEMS_PER_SECOND: Final = 500_000


class Reading:
    """Paces the JSON that a tenant's plugins send unasked, which the host reads on its loop."""

    def __init__(self) -> None:
        self._items = RateLimiter(_ITEMS_PER_SECOND, _ITEMS_PER_SECOND)
        self._turn = asyncio.Lock()

    async def admit(self, data: bytes, clock: Clock) -> None:
        """Charged only after its wait, so calls that are given up leave no debt."""
        async with self._turn:
            if debt := self._items.spend(0, clock.monotonic()):
                await sleep(clock, debt)
            self._items.spend(sum(map(data.count, b",[{")), clock.monotonic())


class TenantState:
    registry: Registry

    def __init__(self, name: str | None = None, prefix: str = DEFAULT_TENANT) -> None:
        self.name = name
        self.prefix = prefix
        # Whatever would give it something new claims this, and its removal shuts it.
        self.cell = Cell("the tenant")
        self.limits = Limits()
        self.secrets = TenantSecrets()
        self._cpu: RateLimiter | None = None

    @cached_property
    def reading(self) -> Reading:
        return Reading()

    def set_limits(self, limits: Limits) -> None:
        seconds = limits.cpu_per_minute
        if seconds != self.limits.cpu_per_minute:
            self._cpu = None if seconds is None else RateLimiter(seconds / 60, seconds)
        self.limits = limits

    def spend_cpu(self, seconds: float, now: float) -> float:
        """Returns how long it must now wait before it may compute again."""
        return self._cpu.spend(seconds, now) if self._cpu else 0.0
