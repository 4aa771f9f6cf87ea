"""One plugin's turn: the rows of one lease, attempted one after another."""

import asyncio
from collections.abc import Callable
from typing import Final

from hookrun.journal.store.delivery_leases import DeliveryLease, LeasedDelivery, Settlement
from hookrun.journal.writer.cells import Cell, CellStatus
from hookrun.protocol.codes import Reason
from hookrun.protocol.errors import HookError
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.events.attempt import MEANING, Attempts, Send, Setback
from hookrun.supervisor.registry import InstalledPlugin, Registry

# A slow plugin hands back the rest of its rows after this long, so that others get a worker.
_TURN_SECONDS: Final = 1.0


class Turn:
    """It never waits for the disk: what it has done piles up in `news` for the scheduler."""

    def __init__(
        self,
        lease: DeliveryLease,
        plugin: InstalledPlugin | None,
        registry: Registry,
        attempts: Attempts,
        clock: Clock,
        progressed: Callable[[], None],
    ) -> None:
        """`plugin` is the registry's entry from before the lease was taken."""
        self.lease = lease
        self.cell = Cell("a delivery's lease")
        self.renewed_at = clock.monotonic()
        # By row, the latest that is not yet on disk.
        self.news: dict[int, Settlement] = {}
        self.setback: tuple[Setback, HookError] | None = None
        self.stopping = False
        self._plugin = plugin
        self._registry = registry
        self._attempts = attempts
        self._clock = clock
        self._progressed = progressed
        self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        ends = self._clock.monotonic() + _TURN_SECONDS
        for row in self.lease.deliveries:
            # After a policy change, the rows in hand may have become dead letters.
            if self.stopping or self._outdated():
                break
            send = self._attempts.prepare(row, self._plugin)
            if isinstance(send, Reason):
                now = unix_ms(self._clock)
                self._note(Settlement(row.seq, "dead_letter", row.attempts, now, reason=send))
            # A failure ends the turn, so that the breaker is asked before the next attempt.
            elif not await self._attempt(row, send) or self._clock.monotonic() > ends:
                break
        if self.setback and self.setback[0] is Setback.INTERRUPTED:
            await self._outlast_policy_change()

    async def _attempt(self, row: LeasedDelivery, send: Send) -> bool:
        began = unix_ms(self._clock)
        self._note(Settlement(row.seq, "delivering", row.attempts + 1, began))
        try:
            settlement, error = await self._attempts.make(row, send)
        except asyncio.CancelledError:
            self._note(Settlement(row.seq, "pending", row.attempts, began))
            raise
        self._note(settlement)
        if error and isinstance(meaning := MEANING.get(error.code), Setback):
            self.setback = meaning, error
        return error is None

    def _note(self, settlement: Settlement) -> None:
        self.news[settlement.seq] = settlement
        self._progressed()

    def _outdated(self) -> bool:
        now, then = self._registry.get(self.lease.plugin_id), self._plugin
        return (now and now.generation) != (then and then.generation)

    async def _outlast_policy_change(self) -> None:
        """Keep the lease meanwhile: claiming the rows again would only be refused again."""
        await self._attempts.settled(self.lease.plugin_id)
        if self._registry.cell_of(self.lease.plugin_id).status is CellStatus.READY:
            self.setback = None
