"""What the host keeps in memory for one tenant."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hookrun.journal.writer.cells import Cell
from hookrun.protocol.keys import DEFAULT_TENANT
from hookrun.protocol.pacing import RateLimiter
from hookrun.protocol.tenants import Limits

if TYPE_CHECKING:
    from hookrun.supervisor.runtime.registry import Registry


class TenantState:
    registry: Registry

    def __init__(self, name: str | None = None, prefix: str = DEFAULT_TENANT) -> None:
        self.name = name
        self.prefix = prefix
        # Whatever would give it something new claims this, and its removal shuts it.
        self.cell = Cell("the tenant")
        self.limits = Limits()
        self._cpu: RateLimiter | None = None

    def set_limits(self, limits: Limits) -> None:
        seconds = limits.cpu_per_minute
        if seconds != self.limits.cpu_per_minute:
            self._cpu = None if seconds is None else RateLimiter(seconds / 60, seconds)
        self.limits = limits

    def spend_cpu(self, seconds: float, now: float) -> float:
        """Returns how long it must now wait before it may compute again."""
        return self._cpu.spend(seconds, now) if self._cpu else 0.0
