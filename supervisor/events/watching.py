"""Streams of what commits. They read the tables, so a slow one costs nothing and misses nothing."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Final, TypeVar

from hookrun.journal.store.delivery_reports import latest_outcome, outcomes_after
from hookrun.journal.store.occurrences import list_occurrences
from hookrun.journal.store.store import Store
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import StorageCode
from hookrun.protocol.deliveries import Delivery, Occurrence
from hookrun.protocol.errors import HookError

T = TypeVar("T")
Place = TypeVar("Place")

_PAGE: Final = 256


class Watchers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._closed = False
        self._next = asyncio.Event()

    def announce(self) -> None:
        happened, self._next = self._next, asyncio.Event()
        happened.set()

    def close(self) -> None:
        self._closed = True
        self.announce()

    async def occurrences(self, after: str | None) -> AsyncIterator[Occurrence]:
        def read(db: Database, after: str | None) -> tuple[str | None, list[Occurrence]]:
            page = list_occurrences(db, after=after, limit=_PAGE)
            return page[-1].id if page else after, page

        async for _, page in self._pages(after, read):
            for occurrence in page:
                yield occurrence

    async def outcomes(
        self, tenant: str, after: int | None, plugin_id: str | None, task_id: str | None
    ) -> AsyncIterator[Delivery | int]:
        """From now, if `after` is None. First, and behind each page, the number to go on from."""
        start = await self._store.read(latest_outcome, tenant) if after is None else after
        yield start
        async for end, page in self._pages(
            start, lambda db, at: outcomes_after(db, tenant, at, _PAGE)
        ):
            for each in page:
                if plugin_id in (None, each.plugin_id) and task_id in (None, each.task_id):
                    yield each
            yield end

    async def _pages(
        self, place: Place, read: Callable[[Database, Place], tuple[Place, list[T]]]
    ) -> AsyncIterator[tuple[Place, list[T]]]:
        while True:
            # Taken before reading and awaited afterwards, so that no commit slips between.
            changed = self._next
            try:
                place, page = await self._store.read(read, place)
            except HookError as error:
                if error.code == StorageCode.CLOSED:
                    return
                # A node announces each heartbeat, and so the end of the outage.
                if not (self._store.shared and error.code == StorageCode.UNAVAILABLE):
                    raise
                page = []
            if page:
                yield place, page
                await asyncio.sleep(0)
            elif self._closed:
                return
            else:
                await changed.wait()
