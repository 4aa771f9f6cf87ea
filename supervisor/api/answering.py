"""How the caller of `run` answers the owner's questions, in each form of the API."""

import asyncio
from concurrent.futures import Future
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


class BlockedCaller:
    """A thread that waits for a run on the supervisor's loop, and runs its functions meanwhile."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._inbox: SimpleQueue[tuple[CallFunction, Future[Response]] | None] = SimpleQueue()
        self._latest: Future[Response] | None = None
        self._gone = False

    async def ask(self, question: Question) -> Response:
        if isinstance(question, CheckAnswer):
            return self._run.check(question)
        response = self._latest = Future()
        self._inbox.put((question, response))
        return GONE if self._gone else await asyncio.wrap_future(response)

    def serve_until(self, done: Future[Any]) -> None:
        done.add_done_callback(lambda _: self._inbox.put(None))
        try:
            while asked := self._inbox.get():
                question, response = asked
                if response.set_running_or_notify_cancel():
                    response.set_result(self._run.function(question).run(wait_for))
        finally:
            # After Ctrl-C. The run waits for its function, which nobody will finish now.
            self._gone = True
            if self._latest and not self._latest.done():
                self._latest.set_result(GONE)
