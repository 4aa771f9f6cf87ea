"""Changes to one subject take turns, and one that has begun runs to its end."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError

T = TypeVar("T")


class Turns:
    def __init__(self) -> None:
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._running: set[asyncio.Task[Any]] = set()
        self._closed = False

    async def take(self, subject: str, change: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Cancellation withdraws a change that is waiting, and leaves a running one to finish.

        Stopping between a commit and its publication would leave the old policy in force. The
        cancelled caller does not wait: it may be a guest's call, which the change itself aborts.
        """
        lock = self._locks[subject]
        await lock.acquire()
        if self._closed:
            lock.release()
            raise HookError(HostCode.NOT_RUNNING, "the supervisor is closing")

        def ended(task: asyncio.Task[T]) -> None:
            lock.release()
            self._running.discard(task)
            if not task.cancelled():
                task.exception()  # Its caller may have gone.

        task = asyncio.create_task(change())
        self._running.add(task)
        task.add_done_callback(ended)
        return await asyncio.shield(task)

    async def close(self) -> None:
        """Nothing may touch the home once its lock is given up."""
        self._closed = True
        if self._running:
            await asyncio.wait(self._running)
