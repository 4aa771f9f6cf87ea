"""Each task's artifact lease: one piece of work at a time, in the order it was asked for.

Work runs in an asyncio task of its own, which is never cancelled. Asking it to stop raises an
error at the next point where stopping is safe, so it always gets to leave things in order.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Final, TypeVar

from hookrun.journal.writer.cells import Cell
from hookrun.journal.writer.failures import storage_errors
from hookrun.protocol.codes import HostCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.timeline import Step
from hookrun.supervisor.runtime.invocation import CALLER
from hookrun.supervisor.tools.locks import KeyedLock

T = TypeVar("T")

# At shutdown, how long stopped work may take to put things back. Recovery does the rest.
STOP_SECONDS: Final = 5.0


class Lease:
    def __init__(self, task_id: str, preempts: bool) -> None:
        self.task_id = task_id
        self.preempts = preempts
        self.cell = Cell(f"the lease on task {task_id}")
        self.claims = (self.cell.claim(),)
        self.stopping = threading.Event()
        # For the task's timeline. Each write of the task saves those so far, under this id.
        self.id = os.urandom(8).hex()
        self.steps: list[Step] = []
        self._step: asyncio.Future[Any] | None = None

    def stop(self) -> None:
        self.stopping.set()
        if self._step:
            self._step.cancel()

    async def unless_stopped(self, start: Callable[[], Awaitable[T]]) -> T:
        """Run a step that is safe to cancel."""
        if not self.stopping.is_set():
            self._step = step = asyncio.ensure_future(start())
            try:
                return await step
            except asyncio.CancelledError:
                if not self.stopping.is_set():
                    raise
            finally:
                self._step = None
        message = "The work was cancelled. No file was changed."
        raise HookError(HostCode.TASK_CANCELLED, message, task_id=self.task_id)


class Leases:
    def __init__(self) -> None:
        self._lock = KeyedLock()
        self._jobs: dict[asyncio.Task[Any], Lease] = {}
        self.closed = False

    def is_taken(self, task_id: str) -> bool:
        return any(lease.task_id == task_id for lease in self._jobs.values())

    def start(
        self, task_id: str, work: Callable[[Lease], Awaitable[T]], *, preempt: bool = False
    ) -> asyncio.Task[T]:
        """Take a place in the task's line now, and do `work` when its turn comes.

        `preempt` asks the ordinary work ahead of it, running or waiting, to stop.
        """
        if self.closed:
            message = "The supervisor is shutting down. Try again once it has restarted."
            raise HookError(HostCode.NOT_RUNNING, message, task_id=task_id)
        for ahead in self._jobs.values() if preempt else ():
            if ahead.task_id == task_id and not ahead.preempts:
                ahead.stop()
        lease = Lease(task_id, preempt)
        job = asyncio.create_task(self._take_turn(lease, work), name=f"task {task_id}")
        self._jobs[job] = lease
        job.add_done_callback(self._leave)
        return job

    async def run(
        self, task_id: str, work: Callable[[Lease], Awaitable[T]], *, preempt: bool = False
    ) -> T:
        """A cancelled caller asks the work to stop, and waits until it has.

        Work that has stopped other work is seen through.
        """
        if not preempt:
            _refuse_own_hook(task_id)
        job = self.start(task_id, work, preempt=preempt)
        try:
            await asyncio.wait([job])
        finally:
            if not job.done():
                if not preempt:
                    self._jobs[job].stop()
                await asyncio.wait([job])
        return job.result()

    async def close(self, budget: float) -> None:
        """Let accepted work finish for `budget` seconds, then ask it to stop."""
        self.closed = True
        await self._wait(budget)
        for lease in self._jobs.values():
            lease.stop()
        await self._wait(STOP_SECONDS)
        # What is left is stuck in the kernel. Should it ever return, it may write nothing.
        for lease in self._jobs.values():
            lease.cell.revoke_nowait()

    async def _take_turn(self, lease: Lease, work: Callable[[Lease], Awaitable[T]]) -> T:
        await lease.unless_stopped(partial(self._lock.acquire, lease.task_id))
        try:
            with storage_errors():
                return await work(lease)
        except HookError as error:
            error.task_id = error.task_id or lease.task_id
            raise
        finally:
            try:
                # A write that outlived its wait must not land under the next holder.
                await lease.cell.revoke()
            finally:
                self._lock.release(lease.task_id)

    def _leave(self, job: asyncio.Task[Any]) -> None:
        del self._jobs[job]
        # An error is an answer to a caller, who may have stopped listening.
        if not job.cancelled():
            job.exception()

    async def _wait(self, seconds: float) -> None:
        # Real time: a test's clock must not be able to hold a shutdown up.
        if self._jobs:
            await asyncio.wait(self._jobs, timeout=seconds)


def _refuse_own_hook(task_id: str) -> None:
    """Through an application's command, a pre-hook could wait for the lease that it runs under."""
    caller = CALLER.get()
    while caller and not caller.ended:
        if caller.subject == task_id and caller.name in ("beforeCreate", "beforeFinalize"):
            problem = f"the task is waiting for its {caller.name} hook, which made this call"
            raise HookError(RuntimeCode.REENTRANT_CALL, problem, task_id=task_id)
        caller = caller.parent
