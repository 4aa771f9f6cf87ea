"""Where workers come from."""

import asyncio
import socket
import sys

from hookrun.protocol.codes import RuntimeCode
from hookrun.protocol.errors import HookError, exhaustion
from hookrun.protocol.forking import Confinement
from hookrun.supervisor.workers.channel import LoopTurn
from hookrun.supervisor.workers.server import Server, ServerLost
from hookrun.supervisor.workers.spares import Spares
from hookrun.supervisor.workers.worker import Listener, Worker


class WorkerFactory:
    """Starts a fork server when one is first needed, and another whenever that one is lost."""

    def __init__(self, require_confinement: bool, *, keeps_spares: bool = False) -> None:
        self._require_confinement = require_confinement
        self._keeps_spares = keeps_spares
        self._server: Server | None = None
        self._spares: Spares | None = None
        self._lives: set[asyncio.Task[None]] = set()
        self._closed = False
        self._turn = LoopTurn()

    async def spawn(self, heap_mb: int, listener: Listener) -> Worker:
        try:
            try:
                return await self._spawn(heap_mb, listener)
            except ServerLost:  # It may have died long ago, unnoticed until now.
                return await self._spawn(heap_mb, listener)
        except ServerLost as error:
            raise self._failure(f"The fork server was lost twice running: {error}") from None
        except OSError as error:
            raise self._failure(
                f"Could not start a worker: {error}. Raise the limits on processes, open files "
                "and memory, or lower `workers.max_active`"
            ) from None

    async def confinement(self) -> Confinement:
        """What confines workers here. A missing layer is reported even when it is required."""
        _, confinement = await self._ready_server()
        return confinement

    def sockets(self) -> list[socket.socket]:
        return [*self._server.sockets] if self._server else []

    async def close(self) -> None:
        """Kill every worker and the fork server, and return when they are gone."""
        self._closed = True
        if self._spares is not None:
            self._spares.close()
        if self._server is not None:
            self._server.stop()
        if self._lives:
            await asyncio.wait(self._lives)

    async def _spawn(self, heap_mb: int, listener: Listener) -> Worker:
        server, confinement = await self._ready_server()
        if self._require_confinement and confinement.missing:
            raise HookError(
                RuntimeCode.UNCONFINED,
                f"{'. '.join(confinement.missing)}. To run plugins with the layers that remain, "
                "turn off `workers.require_confinement`",
                details=confinement.to_dict(),
            )
        child, connection = await (self._spares.take if self._spares else server.fork)(heap_mb)
        return Worker(child, connection, self._turn, listener)

    async def _ready_server(self) -> tuple[Server, Confinement]:
        if self._closed:
            raise self._failure("closed")
        if sys.platform != "linux":
            raise HookError(RuntimeCode.UNCONFINED, "Plugins can be confined only on Linux")
        try:
            if self._server is None or not self._server.usable:
                self._server = Server()
                if self._spares:
                    self._spares.close()
                self._spares = Spares(self._server) if self._keeps_spares else None
                self._lives.add(self._server.life)
                self._server.life.add_done_callback(self._lives.discard)
            server = self._server
            return server, await server.ready()
        except (ServerLost, OSError) as error:
            raise exhaustion(error) or self._failure(
                f"The fork server did not start: {error}. Check that hookrun and quickjs-ng are "
                f"installed for {sys.executable}, and that it runs with an empty environment"
            ) from None

    def _failure(self, message: str) -> HookError:
        if self._closed:
            return HookError(RuntimeCode.SHUTTING_DOWN, "The host is shutting down")
        return HookError(RuntimeCode.BOOT_FAILED, message)
