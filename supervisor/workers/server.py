"""The supervisor's side of one fork server, from its start to its end. It is never restarted."""

import asyncio
import os
import resource
import select
import signal
import socket
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Final
from weakref import WeakSet

import msgspec

from hookrun.protocol.forking import (
    PACKET_BYTES,
    Confinement,
    Fork,
    Forked,
    ForkFailed,
    Kill,
    Ready,
    Reaped,
    Report,
)
from hookrun.protocol.text import printable
from hookrun.supervisor.workers import launch
from hookrun.supervisor.workers.child import Child
from hookrun.supervisor.workers.process import PythonProcess

# Real seconds, whatever the injected clock says. A server that takes longer is killed.
START_SECONDS: Final = 30.0
FORK_SECONDS: Final = 5.0
STOP_SECONDS: Final = 2.0

_decode_report = msgspec.json.Decoder(Report).decode


class ServerLost(Exception):
    """The fork server is gone, and the message says why."""


def hung_up(connection: socket.socket) -> bool:
    watch = select.poll()
    watch.register(connection, select.POLLHUP)
    return bool(watch.poll(0))


class Server:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._control.setblocking(False)
        self._loop.add_reader(self._control, self._receive)
        # Its workers', from before any loop knows of them.
        self.sockets: WeakSet[socket.socket] = WeakSet()
        self._children: dict[int, Child] = {}
        self._turn = asyncio.Lock()
        # Forks not yet answered, oldest first. A deadline stands even if its caller has left.
        self._forks: deque[tuple[asyncio.Future[Child], asyncio.TimerHandle]] = deque()
        self._start_deadline = self._deadline(START_SECONDS)
        self._confinement: Confinement | None = None
        self._settled = asyncio.Event()
        self._dismissed = asyncio.Event()
        self._hung = False
        self._end_reason = ""
        self._refusal: OSError | None = None
        self.life = asyncio.create_task(self._live(theirs), name="hookrun fork server")

    @property
    def usable(self) -> bool:
        return not self._dismissed.is_set()

    @property
    def alive(self) -> bool:
        """It is usable, and has not died since the loop last looked."""
        return self.usable and not hung_up(self._control)

    async def ready(self) -> Confinement:
        await self._settled.wait()
        if self._confinement is None:
            raise ServerLost(self._end_reason) from self._refusal
        return self._confinement

    async def fork(self, heap_mb: int) -> tuple[Child, socket.socket]:
        """A new worker and our end of its socket. OSError if the system has no room for one."""
        async with self._turn:
            if not self.usable:
                raise ServerLost("it has stopped")
            processes, _ = resource.getrlimit(resource.RLIMIT_NPROC)
            ours, theirs = socket.socketpair()
            self.sockets |= {ours, theirs}
            answer: asyncio.Future[Child] = self._loop.create_future()
            try:
                with theirs:
                    self._forks.append((answer, self._deadline(FORK_SECONDS)))
                    self._order(Fork(heap_mb, processes), theirs.fileno())
                return await answer, ours
            except BaseException:
                ours.close()  # A worker that arrives too late reads EOF, and leaves.
                raise

    def stop(self) -> None:
        """Kill every worker and let the server go. `life` ends when they are all gone."""
        for child in list(self._children.values()):
            child.kill()
        self._dismiss("the supervisor stopped it")

    async def _live(self, theirs: socket.socket) -> None:
        zone, stderr = os.environ.get("TZ", ":/etc/localtime"), bytearray()
        try:
            with theirs:
                process = PythonProcess(
                    launch.PROGRAM, zone, stdin=theirs.fileno(), on_stderr=stderr.extend
                )
            await self._attend(process, stderr)
        except OSError as error:
            self._refusal = error
            self._end_reason = f"Python could not be run: {error}"
        finally:
            self._dismiss("it has stopped")
            self._settled.set()
        if self._children:
            await asyncio.wait([child.ended for child in self._children.values()])

    async def _attend(self, process: PythonProcess, stderr: bytearray) -> None:
        try:
            await self._dismissed.wait()
            # At EOF it reaps its workers and leaves. If it is stuck, they are init's to reap.
            await asyncio.wait([process.silent], timeout=0 if self._hung else STOP_SECONDS)
        finally:
            process.signal(signal.SIGKILL)
            status = await process.wait()
        await process.silent
        last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2]
        silence = "it did not answer in time" if self._hung else f"it ended with status {status}"
        self._end_reason = printable(last_line) or silence

    def _order(self, order: Fork | Kill, *descriptors: int) -> None:
        if self.usable:
            try:
                socket.send_fds(self._control, [msgspec.json.encode(order)], descriptors)
            except OSError as error:
                self._dismiss(f"it takes no more orders: {error}")

    def _receive(self) -> None:
        try:
            packet, descriptors, _, _ = socket.recv_fds(self._control, PACKET_BYTES, 1)
        except BlockingIOError:
            return
        except OSError:
            packet = b""
        if not packet:
            self._dismiss("it died")
            return
        match _decode_report(packet):
            case Ready(confinement):
                self._start_deadline.cancel()
                self._confinement = confinement
                self._settled.set()
            case Forked(pid):
                self._adopt(pid, descriptors[0] if descriptors else None)
            case ForkFailed(reason):
                self._fail_next_fork(OSError(reason))
            case Reaped(pid, status):
                self._children.pop(pid).reaped(status)

    def _adopt(self, pid: int, pidfd: int | None) -> None:
        if pidfd is not None:
            os.set_inheritable(pidfd, False)
        child = self._children[pid] = Child(pid, pidfd, partial(self._order, Kill(pid)))
        answer, deadline = self._forks.popleft()
        deadline.cancel()
        if answer.cancelled():
            child.kill()
        else:
            answer.set_result(child)

    def _fail_next_fork(self, error: Exception) -> None:
        answer, deadline = self._forks.popleft()
        deadline.cancel()
        if not answer.cancelled():
            answer.set_exception(error)

    def _deadline(self, seconds: float) -> asyncio.TimerHandle:
        return self._loop.call_later(seconds, self._give_up)

    def _give_up(self) -> None:
        self._hung = True
        self._dismiss("it did not answer in time")

    def _dismiss(self, reason: str) -> None:
        if not self.usable:
            return
        self._dismissed.set()
        self._start_deadline.cancel()
        self._loop.remove_reader(self._control)
        # Closing alone sends no EOF while a fork of the application holds a copy.
        with self._control, suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        while self._forks:
            self._fail_next_fork(ServerLost(reason))
        for child in self._children.values():
            child.orphaned()
