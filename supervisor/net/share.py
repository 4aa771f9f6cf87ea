"""What one plugin's requests in flight may hold of the host's sockets and memory."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final

from hookrun.protocol.codes.http import HttpCode
from hookrun.protocol.errors import HookError

CONNECTIONS: Final = 16


class Share:
    def __init__(self, max_bytes: int) -> None:
        # Further requests wait their turn, within their own timeout.
        self.connections = asyncio.Semaphore(CONNECTIONS)
        self._max_bytes = max_bytes
        self._held = 0

    @contextmanager
    def holding(self) -> Iterator[Callable[[int], None]]:
        """Gives a function that charges bytes to the plugin until the block ends.

        It refuses rather than waits: half-read bodies would wait for one another for ever.
        """
        mine = 0

        def hold(size: int) -> None:
            nonlocal mine
            if self._held + size > self._max_bytes:
                raise HookError(
                    HttpCode.BUFFER_FULL,
                    f"this plugin's requests in flight would hold more than {self._max_bytes} "
                    "bytes (`network.max_buffered_bytes`); make fewer at once",
                )
            mine += size
            self._held += size

        try:
            yield hold
        finally:
            self._held -= mine
