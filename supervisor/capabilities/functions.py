"""`api`: a guest's call to one of the application's functions."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, Final

from hookrun.protocol import limits
from hookrun.protocol.calls.functions import FunctionName
from hookrun.protocol.codes import CapabilityCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.messages import Refusal
from hookrun.protocol.runs import CallFunction, Question, Response
from hookrun.supervisor.app.functions import CALLED_BY, Function, FunctionCall
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.runtime.capability import Attached, Capability
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import CALLER, Invocation
from hookrun.supervisor.tools.locks import Turns
from hookrun.supervisor.tools.threads import Threads

# Puts a question to whoever called `run`, wherever that is.
Ask = Callable[[Question], Awaitable[Response]]

_THREADS_PER_PLUGIN: Final = 8


class RunScope:
    """One run's functions share its caller's transaction, so they take turns, and end before it."""

    __slots__ = ("_ask", "functions")

    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        # Made at the first call.
        self.functions: Turns | None = None

    async def call(self, caller: Invocation, asked: CallFunction) -> Response:
        async def when_its_turn_comes() -> Response:
            caller.check_live()
            return await self._ask(asked)

        self.functions = self.functions or Turns()
        return await self.functions.take(None, when_its_turn_comes)


def application_threads(_: Instance) -> Threads:
    """A part of an instance: where the application's blocking code runs for it."""
    return Threads(_THREADS_PER_PLUGIN)


def function_call(caller: Invocation, call: FunctionName, args: bytes | None) -> CallFunction:
    if args is None or len(args) > limits.VALUE_BYTES:
        excess = f"api.{call.name}: its arguments must fit {limits.VALUE_BYTES} bytes of JSON"
        raise HookError(CapabilityCode.BAD_ARGS, excess)
    tenant, plugin_id = caller.instance.tenant.name, caller.instance.id
    return CallFunction(call.name, args, tenant, plugin_id, caller.permissions, caller.id)


class Functions:
    def __init__(self, own: Mapping[str, Function], clock: Clock) -> None:
        """`own` serve whatever is not part of a run, such as an event."""
        self._own = own
        self._clock = clock
        # By id, the open entries that have called a function.
        self._callers: dict[str, Invocation] = {}

    def rows(self) -> list[Capability[Any]]:
        return [Capability("api.call", FunctionName, self._call)]

    def join_chain(self) -> None:
        """If a function is asking, what follows in this task is part of its guest's call."""
        if (invocation_id := CALLED_BY.get()) is not None:
            CALLER.set(self._callers.get(invocation_id))

    async def _call(self, caller: Invocation, call: FunctionName, args: bytes | None) -> Attached:
        asked = function_call(caller, call, args)
        if caller.id not in self._callers:
            self._callers[caller.id] = caller
            caller.on_close(partial(self._callers.pop, caller.id))
        if (tenant := caller.instance.tenant).prefix:
            await tenant.reading.admit(asked.args, self._clock)
        if isinstance(caller.scope, RunScope):
            response = await caller.scope.call(caller, asked)
        else:
            threads = caller.instance.part(application_threads)
            response = await FunctionCall(self._own, asked).run_async(threads.call)
        if isinstance(response, Refusal):
            raise HookError(response.code, response.message)
        return Attached(None, response, "json")
