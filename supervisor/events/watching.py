"""Streams of what commits. They read the tables, so a slow one costs nothing and misses nothing."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Final, TypeVar

from hookrun.journal.store.delivery_reports import latest_outcome, outcomes_after
from hookrun.journal.store.occurrences import list_occurrences
from hookrun.journal.store.store import Store
from hookrun.journal.writer.failures import storage_errors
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

    def occurrences(self, after: str | None) -> AsyncIterator[Occurrence]:
        def read(after: str | None) -> tuple[str | None, list[Occurrence]]:
            page = list_occurrences(self._store.db, after=after, limit=_PAGE)
            return page[-1].id if page else after, page

        return self._follow(after, read)

    def outcomes(self, tenant: str, *, history: bool) -> AsyncIterator[Delivery]:
        with storage_errors():
            start = 0 if history else latest_outcome(self._store.db)
        return self._follow(start, lambda seen: outcomes_after(self._store.db, tenant, seen, _PAGE))

    async def _follow(
        self, place: Place, read: Callable[[Place], tuple[Place, list[T]]]
    ) -> AsyncIterator[T]:
        while True:
            # Taken before reading and awaited afterwards, so that no commit slips between.
            changed = self._next
            try:
                with storage_errors():
                    place, page = read(place)
            except HookError as error:
                if error.code == StorageCode.CLOSED:
                    return
                raise
            for item in page:
                yield item
            if page:
                await asyncio.sleep(0)
            elif self._closed:
                return
            else:
                await changed.wait()
