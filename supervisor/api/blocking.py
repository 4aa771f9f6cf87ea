"""The embedded supervisor, for synchronous code on any thread."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeVar, Unpack

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError, shortages
from hookrun.supervisor.api.adapters import Adapters
from hookrun.supervisor.api.answering import BlockedCaller
from hookrun.supervisor.api.connect_or_own import EitherChannel
from hookrun.supervisor.api.contender import Contender
from hookrun.supervisor.api.operations.declare import Arguments, Blocking, Declared
from hookrun.supervisor.api.outbox import Outbox
from hookrun.supervisor.api.supervisor import Owner
from hookrun.supervisor.api.surface import Api
from hookrun.supervisor.app.runs import Run
from hookrun.supervisor.home import Home, chosen_database
from hookrun.supervisor.settings.tree import Overrides
from hookrun.supervisor.tools.threads import run_loop

T = TypeVar("T")


class BlockingSupervisor(Api[Blocking]):
    """`Supervisor` on a thread of its own. Its methods block, and may be called from any thread."""

    def __init__(
        self,
        home: str | os.PathLike[str],
        *,
        database: str | None = None,
        settings: Overrides | None = None,
        listen: bool = False,
        shared: bool = False,
        **adapters: Unpack[Adapters],
    ) -> None:
        self._thread: OwnerThread | EitherChannel
        if shared:
            self._thread = EitherChannel(Contender(Home(home, database), settings, adapters))
        else:
            self._thread = OwnerThread(
                Owner(Home(home, database), settings, adapters, listen=listen)
            )
        super().__init__(self._thread, outbox=Outbox(chosen_database(database)))

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """Finish accepted work within `timeouts.shutdown`, stop the workers, give up the home."""
        self._thread.close()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class OwnerThread:
    """The channel to a host whose loop runs on another thread of this process."""

    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._hurried = False
        self._thread: threading.Thread | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stop = asyncio.Event()
        self._closed: Future[None] = Future()
        self._tasks: set[asyncio.Task[Any]] = set()
        # Held to submit and to stop accepting, so that nothing is left on a loop that has ended.
        self._accepting = threading.Lock()

    @shortages()
    def start(self) -> None:
        self.check_caller()
        if self._thread:
            raise HookError(HostCode.MISUSE, "the supervisor has already been started")
        started: Future[None] = Future()
        self._stop, self._closed = asyncio.Event(), Future()
        self._thread = threading.Thread(
            target=self._serve, args=[started], name="hookrun", daemon=True
        )
        try:
            self._thread.start()
        except RuntimeError:
            self._thread = None
            raise
        try:
            started.result()
        except BaseException:
            started.exception()
            self.close()
            raise

    def close(self, *, hurried: bool = False) -> None:
        self.check_caller()
        self._hurried = hurried
        if thread := self._thread:
            with self._accepting:
                if self._loop:
                    self._loop.call_soon_threadsafe(self._stop.set)
            thread.join()
            self._thread = None
            self._closed.result()

    def call(self, declared: Declared, arguments: Arguments) -> Any:
        return self._run(lambda owner: owner.call(declared, arguments))

    def iterate(self, declared: Declared, arguments: Arguments) -> Iterator[Any]:
        async def begin(owner: Owner) -> AsyncIterator[Any]:
            return owner.iterate(declared, arguments)

        async def step(_: Owner) -> Any:
            return await anext(items, None)

        items = self._run(begin)
        while (item := self._run(step)) is not None:
            yield item

    def run(self, run: Run) -> Any:
        caller = BlockedCaller(run)
        return self._run(lambda owner: owner.run(run, caller.ask), caller.serve_until)

    def submit(self, work: Callable[[Owner], Awaitable[T]]) -> Future[T]:
        """Cancelling the future cancels the work. Nothing else does: that is an error instead."""
        outcome: Future[T] = Future()

        def begin(loop: asyncio.AbstractEventLoop) -> None:
            async def perform() -> T:
                return await work(self._owner)

            # Naming `outcome` here would make a cycle, which keeps the result until a collection.
            def cancel(ended: Future[T]) -> None:
                if ended.cancelled():
                    with suppress(RuntimeError):  # The loop has ended, and the task with it.
                        loop.call_soon_threadsafe(task.cancel)

            task = loop.create_task(perform())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            task.add_done_callback(partial(_pass_on, outcome))
            outcome.add_done_callback(cancel)

        with self._accepting:
            if not self._loop:
                raise _not_running()
            self._loop.call_soon_threadsafe(begin, self._loop)
        return outcome

    def _serve(self, started: Future[None]) -> None:
        try:
            run_loop(self._live(started))
        except BaseException as error:
            if started.done():
                raise
            self._closed.set_result(None)
            started.set_exception(error)

    async def _live(self, started: Future[None]) -> None:
        await self._owner.start()
        self._loop = asyncio.get_running_loop()
        started.set_result(None)
        await self._stop.wait()
        try:
            await self._owner.close(hurried=self._hurried)
            self._closed.set_result(None)
        except BaseException as error:
            self._closed.set_exception(error)
        with self._accepting:
            self._loop = None
        # Calls submitted until now become tasks, and are refused. `run_loop` cancels older ones.
        await asyncio.sleep(0)
        await asyncio.sleep(0)

    def _run(
        self,
        work: Callable[[Owner], Awaitable[T]],
        meanwhile: Callable[[Future[T]], None] | None = None,
    ) -> T:
        self.check_caller()
        future = self.submit(work)
        try:
            if meanwhile:
                meanwhile(future)
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, the work ends with its caller.

    def check_caller(self) -> None:
        self._owner.check_process()
        if threading.current_thread() is self._thread:
            advice = "the supervisor's own loop cannot wait for it; call from a plain function"
            raise HookError(HostCode.MISUSE, advice)


def _pass_on(outcome: Future[T], task: asyncio.Task[T]) -> None:
    error = _not_running(begun=True) if task.cancelled() else task.exception()
    if outcome.set_running_or_notify_cancel():
        if error:
            outcome.set_exception(error)
        else:
            outcome.set_result(task.result())


def _not_running(**details: bool) -> HookError:
    advice = "the supervisor is not running; call start()"
    return HookError(HostCode.NOT_RUNNING, advice, details=details)
