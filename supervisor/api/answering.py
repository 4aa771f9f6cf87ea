"""How the caller of `run` answers the owner's questions, in each form of the API."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any

from hookrun.protocol.codes import HookCode
from hookrun.protocol.messages import Refusal
from hookrun.protocol.runs import CallFunction, CheckAnswer, Question, Response
from hookrun.supervisor.app.runs import Run
from hookrun.supervisor.tools.locks import to_the_end
from hookrun.supervisor.tools.threads import Threads, wait_for

GONE = Refusal(HookCode.ABORTED, "its caller has gone")

# None once the run has ended.
_Asked = tuple[CallFunction, Future[Response]] | None


class AsyncCaller:
    """Functions run with the context variables that the caller has now."""

    __slots__ = ("_context", "_run")

    def __init__(self, run: Run) -> None:
        self._run = run
        self._context = copy_context()

    async def ask(self, question: Question) -> Response:
        if isinstance(question, CheckAnswer):
            return self._run.check(question)
        call = self._run.function(question).run_async(Threads(1).call)
        return await to_the_end(asyncio.create_task(call, context=self._context.copy()))


class _WaitingCaller(ABC):
    """It waits for a run on the supervisor's own thread, and runs its functions meanwhile."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._latest: Future[Response] | None = None
        self._gone = False

    async def ask(self, question: Question) -> Response:
        if isinstance(question, CheckAnswer):
            return self._run.check(question)
        response = self._latest = Future()
        self._post((question, response))
        return GONE if self._gone else await asyncio.wrap_future(response)

    @abstractmethod
    def _post(self, asked: _Asked) -> None: ...

    @contextmanager
    def _serving(self, done: Future[Any]) -> Iterator[None]:
        done.add_done_callback(lambda _: self._post(None))
        try:
            yield
        finally:
            # After Ctrl-C or a cancellation, the run waits for a function that nobody will finish.
            done.cancel()
            self._gone = True
            if self._latest and not self._latest.done():
                self._latest.set_result(GONE)


class BlockedCaller(_WaitingCaller):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._inbox: SimpleQueue[_Asked] = SimpleQueue()

    def serve_until(self, done: Future[Any]) -> None:
        with self._serving(done):
            while asked := self._inbox.get():
                question, response = asked
                if response.set_running_or_notify_cancel():
                    response.set_result(self._run.function(question).run(wait_for))

    def _post(self, asked: _Asked) -> None:
        self._inbox.put(asked)


class AwaitingCaller(_WaitingCaller):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._loop = asyncio.get_running_loop()
        self._inbox: asyncio.Queue[_Asked] = asyncio.Queue()

    async def serve_until(self, done: Future[Any]) -> None:
        with self._serving(done):
            while asked := await self._inbox.get():
                question, response = asked
                if response.set_running_or_notify_cancel():
                    response.set_result(await AsyncCaller(self._run).ask(question))

    def _post(self, asked: _Asked) -> None:
        with suppress(RuntimeError):  # The caller's loop has ended.
            self._loop.call_soon_threadsafe(self._inbox.put_nowait, asked)
