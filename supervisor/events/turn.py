"""One plugin's turn: the rows of one lease, attempted one after another."""

import asyncio
from collections.abc import Callable
from typing import Final

from hookrun.journal.store.delivery_claims import DeliveryLease, LeasedDelivery
from hookrun.journal.store.delivery_leases import Settlement
from hookrun.journal.writer.cells import Cell
from hookrun.protocol.codes import Fault, Reason
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import id_of, plugin_label
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.events.attempt import Attempts
from hookrun.supervisor.events.spec import Send
from hookrun.supervisor.plugins.registries import Registries
from hookrun.supervisor.runtime.instance import Instance

# A slow plugin hands back the rest of its rows after this long, so that others get a worker.
_TURN_SECONDS: Final = 1.0


class Turn:
    """It never waits for the disk: what it has done piles up in `news` for the scheduler."""

    def __init__(
        self,
        lease: DeliveryLease,
        registries: Registries,
        attempts: Attempts,
        clock: Clock,
        progressed: Callable[[], None],
    ) -> None:
        self.lease = lease
        self.cell = Cell("a delivery's lease")
        self.renewed_at = clock.monotonic()
        # By row, the latest that is not yet on disk.
        self.news: dict[int, Settlement] = {}
        # The host's own trouble, if that ended the turn.
        self.trouble: HookError | None = None
        self.stopping = False
        # The plugin, as the host's log names it.
        self.recipient = plugin_label(lease.key, None)
        self._registries = registries
        self._attempts = attempts
        self._clock = clock
        self._progressed = progressed
        self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        try:
            registry = await self._registries.holding(self.lease.key)
            await self._registries.peers.catch_up(registry, self.lease.revision)
        except HookError as error:
            self.trouble = error
            return
        plugin_id = id_of(self.lease.key)
        self.recipient = plugin_label(self.lease.key, registry.tenant.name)
        instance = await registry.settled(plugin_id)
        if instance and instance.plugin.generation > self.lease.generation:
            return
        ends = self._clock.monotonic() + _TURN_SECONDS
        for row in self.lease.deliveries:
            # After a policy change, the rows in hand may have become dead letters.
            if self.stopping or registry.get(plugin_id) is not instance:
                break
            # An uninstall retires rows with its own reason. These were overlooked.
            send = self._attempts.prepare(row, instance) if instance else Reason.IDENTITY_MISSING
            if isinstance(send, Reason):
                now = unix_ms(self._clock)
                self._note(Settlement(row.seq, "dead_letter", row.attempts, now, reason=send))
            # A failure ends the turn, so that the breaker is asked before the next attempt.
            elif not await self._attempt(row, instance, send) or self._clock.monotonic() > ends:
                break
        # Keep the lease through a policy change: claiming the rows again would only be refused.
        if self.trouble and await registry.settled(plugin_id) is not instance:
            self.trouble = None

    async def _attempt(self, row: LeasedDelivery, instance: Instance | None, send: Send) -> bool:
        assert instance
        began = unix_ms(self._clock)
        self._note(Settlement(row.seq, "delivering", row.attempts + 1, began))
        try:
            settlement, error = await self._attempts.make(row, instance, send)
        except asyncio.CancelledError:
            self._note(Settlement(row.seq, "pending", row.attempts, began))
            raise
        self._note(settlement)
        if error and error.fault is Fault.HOST:
            self.trouble = error
        return error is None

    def _note(self, settlement: Settlement) -> None:
        self.news[settlement.seq] = settlement
        self._progressed()
