"""What all the sandboxes of a process share: one thread with a loop, and one fork server.

Deadlines are kept on that thread, so they hold whatever the caller's own thread is doing.
"""

import asyncio
import atexit
import os
import selectors
import socket
import stat
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from contextvars import Context
from typing import Any, Final, TypeVar

from hookrun.protocol.errors import shortages
from hookrun.supervisor.clock import SystemClock
from hookrun.supervisor.runtime.activation import app_info
from hookrun.supervisor.runtime.capability import CapabilityTable
from hookrun.supervisor.runtime.deadline import LostTime
from hookrun.supervisor.runtime.vm import Services
from hookrun.supervisor.sandbox.capabilities import ROWS
from hookrun.supervisor.settings.runtime import WorkerSettings
from hookrun.supervisor.workers.factory import WorkerFactory

T = TypeVar("T")

_EXIT_SECONDS: Final = 5.0


class _Selector(selectors.DefaultSelector):
    """Remembers which file each descriptor was, so that a fork can tell those that still are."""

    def __init__(self) -> None:
        super().__init__()
        self.files: dict[int, os.stat_result] = {}
        self.note(self.fileno())

    def note(self, descriptor: int) -> None:
        self.files[descriptor] = os.fstat(descriptor)

    def register(self, fileobj: Any, events: int, data: Any = None) -> selectors.SelectorKey:
        key = super().register(fileobj, events, data)
        self.note(key.fd)
        return key


class Hub:
    def __init__(self) -> None:
        clock, table = SystemClock(), CapabilityTable()
        table.add(ROWS)
        self.services = Services(
            workers=_factory(),
            capabilities=table,
            hooks=[],
            clock=clock,
            lost_time=LostTime(clock),
            settings=WorkerSettings(),
            app=app_info(""),
            language="en-US",
        )
        # Whatever has a worker or a connection. Held here, it is never finalized in a fork.
        self.held: set[object] = set()
        self.inherited = False
        with ExitStack() as undo:
            self._selector = undo.enter_context(_Selector())
            # A loop that finds no descriptors is left half built, and complains on stderr.
            for end in os.pipe():
                os.close(end)
            self._loop = asyncio.SelectorEventLoop(self._selector)
            undo.callback(self._loop.close)
            self._loop.set_debug(False)
            for own in vars(self._loop).values():
                if isinstance(own, socket.socket):
                    self.note(own)
            threading.Thread(target=self._live, name="hookrun-sandboxes", daemon=True).start()
            undo.pop_all()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        # A connection lasts longer than its first caller, and must not keep that one's variables.
        return Context().run(asyncio.run_coroutine_threadsafe, work, self._loop)

    def start_soon(self, work: Callable[[], Coroutine[Any, Any, object]]) -> None:
        """For a finalizer too: it waits for nothing, and does nothing in a fork."""
        if not self.inherited:
            self.submit(work())

    def note(self, connection: socket.socket) -> None:
        """A fork is to drop this one too, though the loop never watches it."""
        self._selector.note(connection.fileno())

    def end_workers(self) -> None:
        """The loop goes on, since a later exit handler may yet use a sandbox."""

        async def replace_factory() -> None:
            old, self.services.workers = self.services.workers, _factory()
            await old.close()

        with suppress(TimeoutError):
            self.submit(replace_factory()).result(_EXIT_SECONDS)

    def disown(self) -> None:
        """In a fork. The numbers stay taken, since objects that we cannot reach still hold them."""
        self.inherited = True
        for connection in self.services.workers.sockets():
            with suppress(OSError):
                self.note(connection)
        with suppress(OSError), open(os.devnull, "rb", buffering=0) as nothing:
            for descriptor, was in self._selector.files.items():
                with suppress(OSError):
                    if _is_still(descriptor, was) or descriptor == self._selector.fileno():
                        os.dup2(nothing.fileno(), descriptor, inheritable=False)

    def _live(self) -> None:
        self._loop.run_forever()


def _is_still(descriptor: int, was: os.stat_result) -> bool:
    # Only sockets and pipes have inodes of their own. All pidfds and epolls may share one.
    now = os.fstat(descriptor)
    return os.path.samestat(now, was) and (stat.S_ISSOCK(now.st_mode) or stat.S_ISFIFO(now.st_mode))


def _factory() -> WorkerFactory:
    return WorkerFactory(require_confinement=False, keeps_spares=True)


class _Process:
    def __init__(self) -> None:
        self.hub: Hub | None = None
        self._lock = threading.Lock()
        self._inherited: list[Hub] = []

    def open_hub(self) -> Hub:
        with self._lock, shortages():
            self.hub = self.hub or Hub()
            return self.hub

    def forked(self) -> None:
        self._lock = threading.Lock()
        if hub := self.hub:
            self.hub = None
            self._inherited.append(hub)
            hub.disown()

    def exiting(self) -> None:
        if self.hub:
            self.hub.end_workers()


_PROCESS: Final = _Process()
os.register_at_fork(after_in_child=_PROCESS.forked)
atexit.register(_PROCESS.exiting)


def the_hub() -> Hub:
    return _PROCESS.hub or _PROCESS.open_hub()
