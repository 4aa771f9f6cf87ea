"""Taking turns, by key. A key costs nothing while nobody holds or awaits it."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError

T = TypeVar("T")


class KeyedLock:
    """Each key has up to `holders` at once, first come first served."""

    def __init__(self, holders: int = 1) -> None:
        self._holders = holders
        self._locks: dict[Hashable, asyncio.Semaphore] = {}
        self._users: Counter[Hashable] = Counter()

    def is_free(self, key: Hashable) -> bool:
        return self._users[key] < self._holders

    async def acquire(self, key: Hashable) -> None:
        if key not in self._locks:
            self._locks[key] = asyncio.Semaphore(self._holders)
        self._users[key] += 1
        try:
            await self._locks[key].acquire()
        except BaseException:
            self._leave(key)
            raise

    def release(self, key: Hashable) -> None:
        self._locks[key].release()
        self._leave(key)

    @asynccontextmanager
    async def hold(self, key: Hashable) -> AsyncIterator[None]:
        await self.acquire(key)
        try:
            yield
        finally:
            self.release(key)

    def _leave(self, key: Hashable) -> None:
        self._users[key] -= 1
        if not self._users[key]:
            del self._users[key], self._locks[key]


class Turns:
    """Changes to one subject take turns, and one that has begun runs to its end."""

    def __init__(self) -> None:
        self._lock = KeyedLock()
        self._running: set[asyncio.Task[Any]] = set()
        self._closed = False

    async def take(self, subject: Hashable, change: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Cancellation withdraws a change that is waiting, and leaves a running one to finish.

        Stopping between a commit and its publication would leave the old policy in force. The
        cancelled caller does not wait: it may be a guest's call, which the change itself aborts.
        """
        await self._lock.acquire(subject)
        if self._closed:
            self._lock.release(subject)
            raise HookError(HostCode.NOT_RUNNING, "the supervisor is closing")

        def ended(task: asyncio.Task[T]) -> None:
            self._lock.release(subject)
            self._running.discard(task)
            if not task.cancelled():
                task.exception()  # Its caller may have gone.

        task = asyncio.create_task(change())
        self._running.add(task)
        task.add_done_callback(ended)
        return await asyncio.shield(task)

    async def idle(self) -> None:
        """Wait for those that have begun."""
        if self._running:
            await asyncio.wait(self._running)

    async def close(self) -> None:
        """Nothing may touch the home once its lock is given up."""
        self._closed = True
        await self.idle()


async def to_the_end(step: Awaitable[T]) -> T:
    """A cancelled caller still waits for `step`, which holds things that must be given back."""
    task = asyncio.ensure_future(step)
    try:
        return await asyncio.shield(task)
    finally:
        if not task.done():
            await asyncio.wait([task])
