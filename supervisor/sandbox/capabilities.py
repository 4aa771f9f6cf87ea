"""All that a sandbox's code may ask for: the caller's functions, and `fetch`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Final

from hookrun.protocol.calls.functions import FunctionName
from hookrun.protocol.calls.http import FetchRequest
from hookrun.protocol.codes import HttpCode, SandboxCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.messages import Refusal
from hookrun.protocol.runs import CallFunction, Response
from hookrun.supervisor.capabilities.functions import function_call
from hookrun.supervisor.runtime.capability import Attached, Capability
from hookrun.supervisor.runtime.invocation import Invocation

if TYPE_CHECKING:
    from hookrun.supervisor.sandbox.network import Network

# Hands a function call to the caller's thread. The future is cancelled once nobody wants it.
Ask = Callable[[CallFunction, Future[Response]], None]


@dataclass
class Scope:
    """What one entry may use."""

    ask: Ask
    max_calls: int
    network: Network | None
    calls: int = 0


def _call(invocation: Invocation, call: FunctionName, args: bytes | None) -> Any:
    scope = invocation.scope
    assert isinstance(scope, Scope)
    scope.calls += 1
    if scope.calls > scope.max_calls:
        excess = f"The code called its functions more than {scope.max_calls} times (`max_calls`)"
        invocation.abort(HookError(SandboxCode.TOO_MANY_CALLS, excess))
        return None
    return _answer(scope.ask, function_call(invocation, call, args))


async def _answer(ask: Ask, asked: CallFunction) -> Attached:
    future: Future[Response] = Future()
    ask(asked, future)
    if isinstance(response := await asyncio.wrap_future(future), Refusal):
        raise HookError(response.code, response.message)
    return Attached(None, response, "json")


def _fetch(invocation: Invocation, request: FetchRequest, body: bytes | None) -> Any:
    assert isinstance(invocation.scope, Scope)
    if (network := invocation.scope.network) is None:
        raise HookError(HttpCode.HOST_NOT_PERMITTED, "this sandbox was given no `hosts`")
    return network.fetch(request, body)


ROWS: Final[list[Capability[Any]]] = [
    Capability("api.call", FunctionName, _call),
    Capability("http.fetch", FetchRequest, _fetch),
]
