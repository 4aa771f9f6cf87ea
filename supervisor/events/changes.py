"""Tells those who watch the tables that something has been committed."""

import asyncio


class Changes:
    """Take `next()` before reading and await it afterwards, and no commit can slip between."""

    def __init__(self) -> None:
        self.closed = False
        self._next = asyncio.Event()

    def next(self) -> asyncio.Event:
        return self._next

    def announce(self) -> None:
        happened, self._next = self._next, asyncio.Event()
        happened.set()

    def close(self) -> None:
        self.closed = True
        self.announce()
