"""Keeps the console's connections few, so that descriptors are left for the supervisor's work."""

import asyncio
from typing import Final

from uvicorn.protocols.http.h11_impl import H11Protocol

MOST_CONNECTIONS: Final = 128


class Connection(H11Protocol):
    """One too many closes the oldest, so that silent clients cannot shut out a health check."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        others = [
            other
            for other in self.connections
            if isinstance(other, Connection) and not other.transport.is_closing()
        ]
        if len(others) >= MOST_CONNECTIONS:
            min(others, key=lambda other: (other.is_answering, other.opened)).transport.abort()
        self.opened: float = self.loop.time()
        super().connection_made(transport)

    @property
    def is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete
