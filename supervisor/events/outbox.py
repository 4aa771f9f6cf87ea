"""Admits the events that applications have committed to a cluster's outbox.

Every node goes from the oldest row on, so a tenant's events keep their order whichever node admits
each. A node that finds a whole page admitted before it leaves the rest to the one that is ahead.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress

from hookrun.journal.store.outbox import OutboxRow, last_in_outbox, outbox_page
from hookrun.journal.store.store import Store
from hookrun.protocol.errors import HookError
from hookrun.supervisor.clock import SystemClock
from hookrun.supervisor.tools.waking import WakeLoop

# Returns how many of one tenant's rows it was the first to admit.
Admit = Callable[[str | None, list[OutboxRow]], Awaitable[int]]

_logger = logging.getLogger("hookrun.delivery")


class OutboxReader:
    def __init__(self, store: Store, admit: Admit) -> None:
        self._store = store
        self._admit = admit
        self._loop = WakeLoop("Reading the outbox", SystemClock(), self._look)
        self._started = False
        self._logged: set[str | None] = set()

    def start(self) -> None:
        self._started = self._store.shared
        self.wake()

    def wake(self) -> None:
        if self._started:
            self._loop.wake()

    async def close(self) -> None:
        await self._loop.close()

    async def flush(self, tenant: str | None) -> None:
        """Admit all that has been committed, and raise if any of this tenant's has to stay."""
        if self._store.shared and (error := (await self._pass(giving_way=False)).get(tenant)):
            raise error

    async def _look(self) -> None:
        # The heartbeat reports a database that is away, and wakes this when it is back.
        with suppress(HookError):
            stuck = await self._pass(giving_way=True)
            for tenant in stuck.keys() - self._logged:
                whose = "the default tenant" if tenant is None else f"the tenant {tenant!r}"
                _logger.error("Events of %s wait in the outbox: %s", whose, stuck[tenant])
            self._logged = set(stuck)

    async def _pass(self, *, giving_way: bool) -> dict[str | None, HookError]:
        # A pass has an end, since a row that is committed late may be behind it.
        after, last = 0, await self._store.read(last_in_outbox)
        stuck: dict[str | None, HookError] = {}

        async def admit(tenant: str | None, rows: list[OutboxRow]) -> bool:
            """False if another node was first."""
            try:
                admitted = await self._admit(tenant, rows)
            except HookError as error:
                stuck[tenant] = error
                return True
            if admitted:
                self.wake()
            return admitted > 0

        while after < last and not self._loop.closed:
            if not (page := await self._store.read(outbox_page, after, last, [*stuck])):
                break
            after, by_tenant = page[-1].seq, defaultdict(list)
            for row in page:
                by_tenant[row.tenant].append(row)
            ahead = await asyncio.gather(*(admit(*each) for each in by_tenant.items()))
            if giving_way and not any(ahead):
                self._loop.woken = False
                break
        return stuck
