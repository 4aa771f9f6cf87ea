"""Blocking work, off the event loop and never on the application's default executor.

Whatever can hang by itself gets a `Threads` of its own, so that it holds up nothing else. That
costs nothing at rest: a thread is borrowed only while there is work. They are daemons, because one
that is stuck in the kernel must not keep the application from exiting.
"""

import asyncio
import inspect
import os
import selectors
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import closing, suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Final, ParamSpec, TypeVar

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError

P = ParamSpec("P")
T = TypeVar("T")

_SPARE_THREADS: Final = 32
_SPARE_SECONDS: Final = 5.0

_Job = tuple[Future[Any], Callable[[], Any]]


class Threads:
    """Runs at most `limit` jobs at once, in the order they came."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._reset()

    async def run(self, work: Callable[P, T], *args: P.args, **keywords: P.kwargs) -> T:
        """Cancelling this withdraws work that has not begun, and abandons work that has."""
        return await asyncio.wrap_future(self.submit(work, *args, **keywords))

    def submit(self, work: Callable[P, T], *args: P.args, **keywords: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        if not self._start((future, partial(copy_context().run, work, *args, **keywords))):
            advice = "No thread could be started. Raise the limit on processes, and try again."
            raise HookError(HostCode.EXHAUSTED, advice)
        return future

    async def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call one of the application's functions, which may be async, or may block."""
        if inspect.iscoroutinefunction(function):
            return await function(*args)
        result = await self.run(function, *args)
        return await result if inspect.isawaitable(result) else result

    def clean_up(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Work that gives something back. It cannot be withdrawn, and needs no thread to spare."""
        job: _Job = Future(), work
        if not self._start(job):
            _perform(*job)
        return asyncio.shield(asyncio.wrap_future(job[0]))

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._queue: deque[_Job] = deque()
        self._running = 0

    def _start(self, job: _Job) -> bool:
        with self._lock:
            if self._running < self._limit and _borrow_thread(self._serve):
                self._running += 1
            if self._running:
                self._queue.append(job)
            return bool(self._running)

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    self._running -= 1
                    return
                job = self._queue.popleft()
            _perform(*job)


def _perform(future: Future[T], work: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except StopIteration:  # An asyncio future cannot hold it, and would never end.
            future.set_exception(RuntimeError("a function raised StopIteration"))
        except BaseException as error:
            future.set_exception(error)


# Threads with nothing to do, each waiting on its own queue. The last to rest is the first to work.
_spare: list[tuple[threading.Thread, SimpleQueue[Callable[[], None] | None]]] = []


def _borrow_thread(serve: Callable[[], None]) -> bool:
    try:
        _, orders = _spare.pop()
    except IndexError:
        orders = SimpleQueue()
        try:
            threading.Thread(target=_live, args=[orders], name="hookrun-work", daemon=True).start()
        except RuntimeError:
            return False
    orders.put(serve)
    return True


def _live(orders: SimpleQueue[Callable[[], None] | None]) -> None:
    spare = threading.current_thread(), orders
    while serve := orders.get():
        serve()
        del serve
        if len(_spare) >= _SPARE_THREADS:
            return
        _spare.append(spare)
        try:
            orders.put(orders.get(timeout=_SPARE_SECONDS))
        except Empty:
            # Unless it was borrowed at this very moment.
            with suppress(ValueError):
                _spare.remove(spare)
                return


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, which leaves half a loop to complain on stderr if descriptors are short."""
    with closing(main):
        # As many as a loop needs.
        with selectors.DefaultSelector():
            for end in os.pipe():
                os.close(end)
        return asyncio.run(main)


def wait_for(awaitable: Awaitable[T]) -> T:
    """Block until it is done. It runs on this thread, unless a loop is already running here."""

    async def main() -> T:
        return await awaitable

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return Threads(1).submit(run_loop, main()).result()
    return run_loop(main())


def end_spare_threads() -> None:
    with suppress(IndexError):
        while True:
            thread, orders = _spare.pop()
            orders.put(None)
            thread.join()


# For short work on the home's own disk.
_HOME: Final = Threads(32)
in_thread: Final = _HOME.run
clean_up: Final = _HOME.clean_up

os.register_at_fork(after_in_child=_spare.clear)
os.register_at_fork(after_in_child=_HOME._reset)
