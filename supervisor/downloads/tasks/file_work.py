"""The finalizer's blocking work, in turns: so many for each volume, and one for each download.

A volume that hangs therefore holds up only its own downloads, and however many finalizes are asked
for at once, only a few have files open.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Final

from hookrun.journal.finalize.finalizer import Committer, Finalizer
from hookrun.journal.finalize.planning import HeldDownload, HookPlan
from hookrun.journal.finalize.watch import Watch
from hookrun.protocol.finalize import JournalEntry, Progress, RecoveryAction
from hookrun.protocol.tasks import Task
from hookrun.supervisor.downloads.tasks.leases import Lease
from hookrun.supervisor.runtime.invocation import CALLER
from hookrun.supervisor.tools.locks import KeyedLock
from hookrun.supervisor.tools.threads import Threads

AT_ONCE_PER_VOLUME: Final = 32
_MOST_THREADS: Final = 512


class FileWork:
    def __init__(self, finalizer: Finalizer) -> None:
        self.finalizer = finalizer
        self.threads = Threads(_MOST_THREADS)
        self._lookups = Threads(_MOST_THREADS // 2)
        self._folders = KeyedLock()
        self._volumes = KeyedLock(AT_ONCE_PER_VOLUME)
        self._sources = KeyedLock()

    @asynccontextmanager
    async def volume_turn(self, lease: Lease, source: str, folder: str) -> AsyncIterator[None]:
        # Those that have the turns may be waiting for the very hook that made this call.
        if CALLER.get():
            yield
            return
        folders = os.path.dirname(source), folder
        # Even to look at a folder can hang, so one thread looks for all who name it.
        async with _turn(lease, self._folders, folders):
            volumes = await lease.unless_stopped(partial(self._lookups.run, _volumes_of, folders))
        async with _turn(lease, self._volumes, volumes):
            yield

    @asynccontextmanager
    async def holding(
        self, lease: Lease, source: str, save_dir: str, watch: Watch, *, resolved: bool
    ) -> AsyncIterator[HeldDownload]:
        hold = await self.threads.run(
            self.finalizer.hold, lease.task_id, source, save_dir, watch, resolved=resolved
        )
        try:
            yield hold
        finally:
            await self.threads.clean_up(hold.close)

    async def commit(
        self, lease: Lease, hold: HeldDownload, plan: HookPlan, committer: Committer | None
    ) -> Task:
        # Two tasks may name one download.
        async with _turn(lease, self._sources, hold.path):
            return await self.threads.run(
                self.finalizer.commit, hold, plan, committer, claims=lease.claims
            )

    async def undo(self, lease: Lease, task: Task, watch: Watch) -> Task:
        async with _turn(lease, self._sources, task.file_path):
            return await self.threads.run(self.finalizer.undo, task, watch, lease.claims)

    async def recover(
        self, lease: Lease, entry: JournalEntry, action: RecoveryAction, committer: Committer
    ) -> JournalEntry:
        watch = Watch(cancelled=lease.stopping.is_set)
        async with (
            self.volume_turn(lease, entry.source, os.path.dirname(entry.target)),
            _turn(lease, self._sources, entry.source),
        ):
            return await self.threads.run(
                self.finalizer.recover,
                entry.id,
                committer,
                watch,
                action=action,
                claims=lease.claims,
            )


def watching(lease: Lease, progress: Callable[[Progress], object] | None) -> Watch:
    """`progress` is called on this loop."""
    if progress is None:
        return Watch(cancelled=lease.stopping.is_set)
    loop = asyncio.get_running_loop()
    return Watch(lambda now: loop.call_soon_threadsafe(progress, now), lease.stopping.is_set)


@asynccontextmanager
async def _turn(lease: Lease, lock: KeyedLock, key: Hashable) -> AsyncIterator[None]:
    if lock.is_free(key):
        await lock.acquire(key)
    else:
        await lease.unless_stopped(partial(lock.acquire, key))
    try:
        yield
    finally:
        lock.release(key)


def _volumes_of(folders: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(map(_volume_of, folders))


def _volume_of(folder: str) -> int:
    """That of the nearest folder that can be seen. The finalizer says what is wrong with it."""
    while True:
        with suppress(OSError, ValueError):
            return os.stat(folder).st_dev
        if folder == (folder := os.path.dirname(folder)):
            return 0
