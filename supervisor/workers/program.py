"""One of `sandbox_worker.programs`, and the socket over which it is told what to do."""

import asyncio
import json
import os
import signal
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any, BinaryIO, Final

from hookrun.protocol.codes import CapabilityCode, RuntimeCode
from hookrun.protocol.errors import HookError, exhaustion
from hookrun.protocol.limits import KIB
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.workers.process import PythonProcess

_READ_BYTES: Final = 64 * KIB


def require_library(module: str, feature: str) -> None:
    """Imports nothing."""
    if find_spec(module) is None:
        advice = f"{feature} needs {module}. Run: pip install 'hookrun[library]'"
        raise HookError(CapabilityCode.UNAVAILABLE, advice)


class Program:
    """Start it from the loop's thread: the kernel kills it when the thread that forked it ends."""

    def __init__(self, name: str, pass_fds: Sequence[int] = ()) -> None:
        self.timed_out = False
        self._received = bytearray()
        self._complaint = b""
        try:
            self._socket, theirs = socket.socketpair()
            with theirs:
                try:
                    self._process = PythonProcess(
                        f"hookrun.sandbox_worker.programs.{name}",
                        str(os.getpid()),
                        stdin=theirs.fileno(),
                        pass_fds=pass_fds,
                        on_stderr=self._complain,
                    )
                except OSError:
                    self._socket.close()
                    raise
        except OSError as error:
            problem = f"Python could not be started: {error.strerror}"
            raise exhaustion(error) or HookError(RuntimeCode.BOOT_FAILED, problem) from error
        self._socket.setblocking(False)

    @property
    def has_ended(self) -> bool:
        return self.timed_out or self._process.silent.done()

    async def send(self, message: Any) -> None:
        """If the program has ended, `receive` says so."""
        with suppress(ConnectionError):
            line = f"{json.dumps(message)}\n".encode()
            await asyncio.get_running_loop().sock_sendall(self._socket, line)

    async def receive(self) -> Any:
        """Raises EOFError if the program has ended."""
        while (end := self._received.find(b"\n")) < 0:
            try:
                data = await asyncio.get_running_loop().sock_recv(self._socket, _READ_BYTES)
            except ConnectionError:
                data = b""
            if not data:
                raise EOFError
            self._received += data
        line, self._received = self._received[:end], self._received[end + 1 :]
        return json.loads(line)

    def blocking_reader(self) -> BinaryIO:
        """For a thread, in place of `send` and `receive` from now on. It ends with the program."""
        self._socket.setblocking(True)
        return open(os.dup(self._socket.fileno()), "rb")

    @contextmanager
    def limited(self, clock: Clock, seconds: float) -> Iterator[None]:
        """Kills the program if the block takes longer."""

        def give_up() -> None:
            self.timed_out = True
            self.kill()

        timer = clock.call_later(seconds, give_up)
        try:
            yield
        finally:
            timer.cancel()

    def kill(self) -> None:
        self._process.signal(signal.SIGKILL)

    async def close(self) -> str:
        """Gives the last line that it printed."""
        self.kill()
        self._socket.close()
        await asyncio.shield(asyncio.gather(self._process.wait(), self._process.silent))
        return self._complaint.decode(errors="replace").strip().rpartition("\n")[2]

    def _complain(self, data: bytes) -> None:
        self._complaint = (self._complaint + data)[-KIB:]
