"""Answers a worker that is waiting for data. It needs no permission, and any phase will do."""

import time
from functools import cached_property
from typing import Final

import msgspec

from hookrun.protocol.messages import Lookup
from hookrun.protocol.pacing import RateLimiter
from hookrun.supervisor.clock import Clock, sleep
from hookrun.supervisor.lookups.source_maps import SourceMap
from hookrun.supervisor.runtime.calls import Violation
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.tools.threads import Threads

# The host's processor time that one plugin may use: a tenth of a core, and so many seconds at once.
_SHARE: Final = 0.1
_RESERVE_SECONDS: Final = 5.0
_PLACES: Final = 64


class Lookups:
    """One plugin's. They run on a thread of its own, so that it waits for no other plugin's."""

    def __init__(self, instance: Instance) -> None:
        self._plugin = instance.plugin
        self._thread = Threads(1)
        self._allowance = RateLimiter(_SHARE, _RESERVE_SECONDS)

    async def wait_for_turn(self, clock: Clock) -> None:
        if debt := self._allowance.spend(0, clock.monotonic()):
            await sleep(clock, debt)

    async def answer(self, lookup: Lookup) -> bytes:
        """As JSON."""
        try:
            return await self._thread.run(self._find, lookup)
        except (LookupError, TypeError, ValueError) as error:
            raise Violation(f"looked up what no table holds: {error!r}") from None

    def _find(self, lookup: Lookup) -> bytes:
        began = time.thread_time()
        try:
            if lookup.table == "places":
                return msgspec.json.encode(self._places(lookup.key))
            # Imported at first use, and off the loop: most plugins never need it.
            from hookrun.supervisor.lookups import tables

            return tables.entry(lookup.table, lookup.key)
        finally:
            # Charged here, since the worker that asked may be gone before the answer is ready.
            self._allowance.grant(began - time.thread_time())

    def _places(self, positions: str) -> list[str | None] | None:
        pairs = [[*map(int, position.split(":"))] for position in positions.split(",")[:_PLACES]]
        source_map = self._source_map
        return [source_map.place(*pair) for pair in pairs] if source_map else None

    @cached_property
    def _source_map(self) -> SourceMap | None:
        return SourceMap.of(self._plugin.manifest.main, self._plugin.read)
