"""A program that we started, watched without a thread.

Before Python 3.12, and on kernels without pidfds, asyncio starts a thread for each child. If it
cannot, the child is already running, and nobody would reap it.
"""

import asyncio
import itertools
import os
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Final

from hookrun.protocol.limits import KIB
from hookrun.protocol.pacing import Backoff
from hookrun.supervisor.workers.launch import python_command, python_environment

_READ_BYTES: Final = 64 * KIB
_POLL: Final = Backoff(first=0.001, longest=0.05)
# As in asyncio, for a child that the application has reaped. Popen would call that a success.
_UNKNOWN_STATUS: Final = 255

Reader = Callable[[bytes], object]


class PythonProcess:
    def __init__(
        self,
        program: str,
        argument: str,
        *,
        stdin: int | None = None,
        pass_fds: Sequence[int] = (),
        on_stdout: Reader | None = None,
        on_stderr: Reader,
    ) -> None:
        # Python 3.11.2's Popen leaks its own DEVNULL when it cannot make a pipe.
        with open(os.devnull, "r+b", buffering=0) as nothing:
            self._popen = popen = subprocess.Popen(
                python_command(program, argument),
                stdin=nothing if stdin is None else stdin,
                stdout=subprocess.PIPE if on_stdout else nothing,
                stderr=subprocess.PIPE,
                pass_fds=pass_fds,
                env=python_environment(),
                cwd="/",
                # Ctrl-C on the application's terminal is for the application.
                start_new_session=True,
            )
        self.pid = popen.pid
        pipes = (popen.stdout, on_stdout), (popen.stderr, on_stderr)
        # Done at the end of its output, which is when it is about to exit.
        self.silent = asyncio.gather(*(_read(pipe, take) for pipe, take in pipes if pipe and take))

    def signal(self, number: int) -> None:
        if self._poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    async def wait(self) -> int:
        """Its status, negative for a signal. This polls, so first await `silent`, or kill it."""
        tries = itertools.count(1)
        while (status := self._poll()) is None:
            await asyncio.sleep(_POLL.delay(next(tries)))
        return status

    def _poll(self) -> int | None:
        popen = self._popen
        if popen.returncode is None:
            try:
                ended, status = os.waitpid(self.pid, os.WNOHANG)
                popen.returncode = os.waitstatus_to_exitcode(status) if ended else None
            except ChildProcessError:
                popen.returncode = _UNKNOWN_STATUS
        return popen.returncode


async def _read(pipe: IO[bytes], take: Reader) -> None:
    reader = asyncio.StreamReader()
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), pipe
    )
    try:
        while data := await reader.read(_READ_BYTES):
            take(data)
    finally:
        transport.close()
