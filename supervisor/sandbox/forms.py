"""`Sandbox`, `BlockingSandbox` and `evaluate`."""

import asyncio
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Final, Self, Unpack

from msgspec import Raw

from hookrun.protocol.codes import SandboxCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.messages import Exit
from hookrun.supervisor.sandbox import failures
from hookrun.supervisor.sandbox.box import WAITING, Box, shape_of, waiting_for_functions
from hookrun.supervisor.sandbox.callers import LoopCaller, ThreadCaller
from hookrun.supervisor.sandbox.hub import Hub, the_hub
from hookrun.supervisor.sandbox.options import TIMEOUT, SandboxOptions, Setup
from hookrun.supervisor.sandbox.output import Output
from hookrun.supervisor.sandbox.session import SandboxRequest, Session


class Sandbox(Box):
    """JavaScript in a confined process of its own, for async code. Its calls take turns."""

    _blocking = False

    async def call(
        self,
        name: str,
        /,
        *args: Any,
        timeout: float | None = None,
        max_calls: int | None = None,
        returns: Any = Any,
    ) -> Any:
        """Call a function that `source` exports, or that a script has declared."""
        request, shape = self._calling(name, args, timeout, max_calls), shape_of(returns)
        return self._result(await self._run(request), shape)

    async def eval(
        self,
        code: str,
        variables: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        max_calls: int | None = None,
        returns: Any = Any,
    ) -> Any:
        """The value of the code's last expression. Its variables, and those given, last."""
        request, shape = self._evaluating(code, variables, timeout, max_calls), shape_of(returns)
        return self._result(await self._run(request), shape)

    async def start(self) -> None:
        """Run `source` now, and not at the first call."""
        await self._run(self._starting())

    async def reset(self) -> None:
        """Kill the process, even during a call. The next call starts from `source` again."""
        if session := self._started():
            await asyncio.shield(asyncio.wrap_future(session.hub.submit(session.reset())))

    async def close(self) -> None:
        """Kill the process, and refuse further calls."""
        self._closed = True
        if session := self._started():
            await asyncio.shield(asyncio.wrap_future(session.hub.submit(session.close())))

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _run(self, request: SandboxRequest) -> Raw | None:
        session = self._session()
        with waiting_for_functions(session):
            caller = LoopCaller(self._terms.functions)
            return await caller.wait(session.hub.submit(session.run(request, caller.ask)))


class BlockingSandbox(Box):
    """`Sandbox` for synchronous code, on any thread. Functions run on the calling thread."""

    _blocking = True

    def call(
        self,
        name: str,
        /,
        *args: Any,
        timeout: float | None = None,
        max_calls: int | None = None,
        returns: Any = Any,
    ) -> Any:
        """Call a function that `source` exports, or that a script has declared."""
        request, shape = self._calling(name, args, timeout, max_calls), shape_of(returns)
        return self._result(self._run(request), shape)

    def eval(
        self,
        code: str,
        variables: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        max_calls: int | None = None,
        returns: Any = Any,
    ) -> Any:
        """The value of the code's last expression. Its variables, and those given, last."""
        request, shape = self._evaluating(code, variables, timeout, max_calls), shape_of(returns)
        return self._result(self._run(request), shape)

    def start(self) -> None:
        """Run `source` now, and not at the first call."""
        self._run(self._starting())

    def reset(self) -> None:
        """Kill the process, even during a call. The next call starts from `source` again."""
        if session := self._started():
            session.hub.submit(session.reset()).result()

    def close(self) -> None:
        """Kill the process, and refuse further calls."""
        self._closed = True
        if session := self._started():
            session.hub.submit(session.close()).result()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, request: SandboxRequest) -> Raw | None:
        session = self._session()
        # Two threads, each in a function of the sandbox that the other wants, would wait for ever.
        if not session.calling.acquire(timeout=request.timeout if WAITING.get() else -1):
            busy = f"The sandbox was busy for more than {request.timeout:g} s (`timeout`)"
            raise HookError(SandboxCode.TIMEOUT, busy)
        entry, begun, outcome = request.entry, None, None
        try:
            if entry and (shortcut := session.shortcut):
                if isinstance(left := shortcut.run(entry, request.timeout), Exit):
                    if left.failure:
                        raise failures.guest_error(entry, left.failure)
                    return left.output
                begun = left
            caller = ThreadCaller(self._terms.functions)
            outcome = session.hub.submit(session.run(request, caller.ask, begun))
            with waiting_for_functions(session):
                return caller.wait(outcome)
        except HookError:
            raise
        except BaseException:  # Such as Ctrl-C. The code must not run on with nobody there.
            if outcome:
                outcome.cancel()
            self.reset()
            raise
        finally:
            session.calling.release()


class _Once(BlockingSandbox):
    """Takes a process that is waiting for it, and leaves another for the next."""

    def _session(self) -> Session:
        # It has no source to load, so that limit must not tell one waiting process from another.
        session = _take(the_hub(), replace(self._setup, load_timeout=_START_SECONDS))
        self._sessions[session.hub] = session
        return session

    def leave(self) -> None:
        if used := self._started():
            used.hub.submit(_replace(used))


_START_SECONDS: Final = 30.0
_WAITING_PROCESSES: Final = 2
# Started or starting, and used by nothing yet. Oldest first.
_unused: Final[deque[Session]] = deque()


def _take(hub: Hub, setup: Setup) -> Session:
    for session in [*_unused]:
        if session.hub is hub and session.setup == setup:
            with suppress(ValueError):  # Another thread was quicker.
                _unused.remove(session)
                return session
    return Session(hub, setup, Output(), blocking=True)


async def _replace(used: Session) -> None:
    fresh = Session(used.hub, used.setup, Output(), blocking=True)
    _unused.append(fresh)
    ending = [used]
    with suppress(IndexError):
        while len(_unused) > _WAITING_PROCESSES:
            ending.append(_unused.popleft())
    # If it cannot start, whoever takes it tries again, and hears why.
    starting = fresh.run(SandboxRequest(None, TIMEOUT, 0), lambda *_: None)
    closing = [each.close() for each in ending if not each.hub.inherited]
    await asyncio.gather(*closing, starting, return_exceptions=True)


def evaluate(
    code: str,
    variables: Mapping[str, Any] | None = None,
    *,
    returns: Any = Any,
    **options: Unpack[SandboxOptions],
) -> Any:
    """The value of the code's last expression, from a process that nothing else has used."""
    once = _Once(**options)
    try:
        return once.eval(code, variables, returns=returns)
    finally:
        once.leave()
