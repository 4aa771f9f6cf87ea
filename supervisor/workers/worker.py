"""One confined process and the socket to it."""

import asyncio
import socket
from typing import Final, Protocol

from hookrun.protocol.messages import WorkerMessage
from hookrun.supervisor.workers import death
from hookrun.supervisor.workers.channel import LoopTurn, WorkerChannel
from hookrun.supervisor.workers.child import Child
from hookrun.supervisor.workers.death import Death

__all__ = ["Death", "Listener", "Worker"]

# A dying process closes its socket a moment before its status is known.
HANG_UP_SECONDS: Final = 1.0


class Listener(Protocol):
    def on_message(self, message: WorkerMessage) -> None:
        """Raising FrameError here kills the worker for breaking the protocol."""

    def on_death(self, death: Death) -> None:
        """Called once, when the process is gone, and never from inside `send` or `kill`."""


class Worker:
    def __init__(
        self, child: Child, connection: socket.socket, turn: LoopTurn, listener: Listener
    ) -> None:
        self.pid = child.pid
        self._child = child
        self._listener = listener
        self._loop = asyncio.get_running_loop()
        self._channel = WorkerChannel(connection, turn, listener.on_message, self._on_channel_end)
        self.send, self.poll = self._channel.send, self._channel.poll
        self.send_ahead = self._channel.send_encoded
        self.when_caught_up = self._channel.when_caught_up
        self.entry_opened = self._channel.entry_opened
        self.has_room_for = self._channel.has_room_for
        self.lend, self.take_back = self._channel.lend, self._channel.take_back
        self._silent = False
        self._verdict: Death | None = None
        self._hang_up: asyncio.TimerHandle | None = None
        self._death: asyncio.Future[Death] = self._loop.create_future()
        child.ended.add_done_callback(self._on_process_end)

    def kill(self) -> None:
        """No message is delivered after this."""
        self._condemn(death.KILLED)

    async def wait(self) -> Death:
        """Return once the process is gone and the listener has been told."""
        return await asyncio.shield(self._death)

    def _condemn(self, reason: Death) -> None:
        if not self._silent:
            self._verdict = reason
        self._channel.close()
        self._child.kill(reason)
        self._fall_silent()

    def _on_channel_end(self, violation: str | None) -> None:
        if violation is not None:
            self._condemn(death.by_violation(violation))
            return
        reason = death.by_violation("it closed its socket and kept running")
        self._hang_up = self._loop.call_later(HANG_UP_SECONDS, self._child.kill, reason)
        self._fall_silent()

    def _fall_silent(self) -> None:
        self._silent = True
        if self._child.ended.done():
            self._loop.call_soon(self._announce)

    def _on_process_end(self, _: object) -> None:
        if self._silent:
            self._announce()
        else:
            self._channel.expect_no_more()  # Its last words are still delivered.

    def _announce(self) -> None:
        if self._death.done():
            return
        if self._hang_up:
            self._hang_up.cancel()
        self._death.set_result(self._verdict or self._child.ended.result())
        self._listener.on_death(self._death.result())
