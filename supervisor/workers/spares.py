"""Workers that are forked and confined before anyone asks. None has read a byte."""

import asyncio
import socket
from contextvars import Context
from typing import Final

from hookrun.supervisor.workers.child import Child
from hookrun.supervisor.workers.server import Server, ServerLost, hung_up

Forked = tuple[Child, socket.socket]

# A worker's address space is limited for good when it is forked, so a spare suits one size of heap.
_SIZES: Final = 2


class Spares:
    """Those of one fork server."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._loop = asyncio.get_running_loop()
        # By heap size, the one last asked for last.
        self._forks: dict[int, asyncio.Task[Forked | None]] = {}

    async def take(self, heap_mb: int) -> Forked:
        """As `Server.fork`, and then another is made ready."""
        forked = await self._take_ready(heap_mb) or await self._server.fork(heap_mb)
        if heap_mb not in self._forks and self._server.usable:
            self._forks[heap_mb] = asyncio.create_task(self._fork(heap_mb), context=Context())
            if len(self._forks) > _SIZES:
                self._drop(next(iter(self._forks)))
        return forked

    def close(self) -> None:
        for heap_mb in list(self._forks):
            self._drop(heap_mb)

    async def _take_ready(self, heap_mb: int) -> Forked | None:
        if (fork := self._forks.pop(heap_mb, None)) is None:
            return None
        try:
            forked = await fork
        except asyncio.CancelledError:
            self._discard(fork)
            raise
        if forked and self._server.alive and not hung_up(forked[1]):
            self._loop.remove_reader(forked[1])
            return forked
        self._discard(fork)
        return None

    async def _fork(self, heap_mb: int) -> Forked | None:
        try:
            forked = await self._server.fork(heap_mb)
        except (OSError, ServerLost):  # Whoever needs a worker will try again, and hear why not.
            return None
        # It has nothing to say, so this is its death.
        self._loop.add_reader(forked[1], self._drop, heap_mb)
        return forked

    def _drop(self, heap_mb: int) -> None:
        if fork := self._forks.pop(heap_mb, None):
            self._discard(fork)

    def _discard(self, fork: asyncio.Task[Forked | None]) -> None:
        if not fork.cancel() and not fork.cancelled() and (forked := fork.result()):
            child, connection = forked
            self._loop.remove_reader(connection)
            connection.close()
            child.kill()
