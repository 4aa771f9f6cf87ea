"""Waiting for a call, and running its functions meanwhile: on the caller's thread, or its loop.

No function outlasts its call. An async one is cancelled when the call ends, and a plain one, which
nothing can interrupt, is waited for.
"""

import asyncio
from collections.abc import Awaitable, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from hookrun.protocol.codes import HookCode
from hookrun.protocol.errors import HookError, shortages
from hookrun.protocol.runs import CallFunction, Response
from hookrun.supervisor.app.functions import Function, FunctionCall, GuestError
from hookrun.supervisor.tools.locks import to_the_end
from hookrun.supervisor.tools.threads import Threads, wait_for

T = TypeVar("T")


class ThreadCaller:
    def __init__(self, functions: Mapping[str, Function]) -> None:
        self._functions = functions
        self._inbox: SimpleQueue[tuple[CallFunction, Future[Response]] | None] = SimpleQueue()

    def ask(self, asked: CallFunction, response: Future[Response]) -> None:
        self._inbox.put((asked, response))

    def wait(self, outcome: Future[T]) -> T:
        outcome.add_done_callback(lambda _: self._inbox.put(None))
        while job := self._inbox.get():
            asked, response = job
            if not (response.cancelled() or outcome.done()):
                call = FunctionCall(self._functions, asked)
                _respond(response, call.run(partial(_wait_while_wanted, response)))
        return outcome.result()


class LoopCaller:
    """Async functions run side by side. Plain ones take turns on another thread."""

    def __init__(self, functions: Mapping[str, Function]) -> None:
        self._functions = functions
        self._loop = asyncio.get_running_loop()
        self._context = copy_context()
        self._thread = Threads(1)
        self._running: set[asyncio.Task[None]] = set()
        self._cut_short = self._ended = False

    def ask(self, asked: CallFunction, response: Future[Response]) -> None:
        self._loop.call_soon_threadsafe(self._start, asked, response, context=self._context)

    async def wait(self, outcome: Future[T]) -> T:
        try:
            return await asyncio.wrap_future(outcome)
        finally:
            self._ended = True
            if self._running or self._cut_short:
                await to_the_end(self._stop_functions())

    def _start(self, asked: CallFunction, response: Future[Response]) -> None:
        async def answer() -> None:
            call = FunctionCall(self._functions, asked).run_async(self._thread.call)
            try:
                _respond(response, await call)
            except asyncio.CancelledError:
                self._cut_short = True
                raise

        if not self._ended:
            task = self._loop.create_task(answer())
            self._running.add(task)
            task.add_done_callback(self._running.discard)
            _cancel_with(response, task)

    async def _stop_functions(self) -> None:
        for task in self._running:
            if not task.cancelling():
                task.cancel()
        if self._running:
            await asyncio.wait(self._running)
        # It comes after any plain function that is still running.
        with suppress(HookError):
            await self._thread.run(lambda: None)


def _respond(response: Future[Response], answer: Response) -> None:
    with suppress(InvalidStateError):  # It was cancelled meanwhile.
        response.set_result(answer)


def _cancel_with(response: Future[Response], task: asyncio.Future[Any]) -> None:
    def cancel() -> None:
        if not (isinstance(task, asyncio.Task) and task.cancelling()):
            task.cancel()

    def settled(_: object) -> None:
        if response.cancelled():
            with suppress(RuntimeError):  # Its loop has ended.
                task.get_loop().call_soon_threadsafe(cancel)

    response.add_done_callback(settled)


def _wait_while_wanted(response: Future[Response], result: Awaitable[T]) -> T:
    async def watched() -> T:
        task = asyncio.ensure_future(result)
        _cancel_with(response, task)
        try:
            return await task
        except asyncio.CancelledError:
            if response.cancelled():
                raise GuestError(HookCode.ABORTED) from None
            raise

    with shortages():
        return wait_for(watched())
