"""The application's functions, and one call of one of them by a guest."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Final, get_type_hints

import msgspec

from hookrun.protocol import limits
from hookrun.protocol.codes import CapabilityCode, CommandCode, FunctionCode, HostCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.document import suggestion
from hookrun.protocol.messages import Refusal
from hookrun.protocol.runs import CallFunction, Response
from hookrun.protocol.text import clipped
from hookrun.supervisor.app.shapes import Shape

# Inside a function, the id of the invocation that called it.
CALLED_BY: Final[ContextVar[str | None]] = ContextVar("called_by", default=None)

# Raised by a call that a function makes, these are the guest's own doing.
OF_THE_CHAIN: Final = {RuntimeCode.REENTRANT_CALL, CommandCode.CHAIN_TOO_DEEP}
_split: Final = msgspec.json.Decoder(list[msgspec.Raw]).decode

_logger = logging.getLogger("hookrun.functions")


@dataclass(frozen=True)
class Call:
    """Who is calling a function."""

    # None for the default tenant.
    tenant: str | None
    plugin_id: str
    # What `run` was given as `context`. None during an event.
    context: Any = None


class GuestError(Exception):
    """Raised in a function, it reaches the plugin as an error with this code and message."""

    def __init__(self, code: str, message: str = "") -> None:
        super().__init__(code, message)
        self.code = str(code)
        self.message = str(message) or self.code


@dataclass(frozen=True)
class Parameter:
    name: str
    shape: Shape[Any]
    optional: bool
    # It takes all the remaining arguments.
    variadic: bool


class Function:
    def __init__(self, name: str, body: Callable[..., Any], permission: str | None) -> None:
        """Raises TypeError or NameError if its signature is not one that a guest can call."""
        self.name = name
        self.body = body
        self.permission = permission
        self.doc = inspect.getdoc(body) if inspect.isroutine(body) else None
        signature, hints = _signature(body)
        declared = list(signature.parameters.values())
        self._takes_call = bool(declared) and (
            hints.get(declared[0].name, Call if declared[0].name == "call" else None) is Call
        )
        self.parameters: list[Parameter] = []
        for each in declared[self._takes_call :]:
            optional = each.default is not each.empty
            if each.kind is each.KEYWORD_ONLY and not optional:
                raise TypeError(f"`{each.name}` is keyword-only, and JavaScript has no keywords")
            if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD):
                variadic = each.kind is each.VAR_POSITIONAL
                shape = Shape[Any](hints.get(each.name, Any))
                self.parameters.append(Parameter(each.name, shape, optional or variadic, variadic))
        self.returns = Shape[Any](hints.get("return", Any))

    def bind(self, asked: CallFunction, context: object) -> Callable[[], Any]:
        """Raises ValueError for arguments that do not fit."""
        given, parameters = _split(asked.args), self.parameters
        if parameters and parameters[-1].variadic:
            parameters = parameters + parameters[-1:] * (len(given) - len(parameters))
        if len(given) > len(parameters):
            raise ValueError(f"it takes {len(parameters)} argument(s), and was given {len(given)}")
        if missing := [each.name for each in parameters[len(given) :] if not each.optional]:
            raise ValueError(f"`{missing[0]}` is missing")
        args = [p.shape.read(p.name, bytes(raw)) for p, raw in zip(parameters, given, strict=False)]
        if self._takes_call:
            args.insert(0, Call(asked.tenant, asked.plugin_id, context))
        return partial(self.body, *args)


class FunctionCall:
    """Whatever happens, a guest gets a response, and learns nothing that was not meant for it."""

    def __init__(
        self, functions: Mapping[str, Function], asked: CallFunction, context: object = None
    ) -> None:
        self._functions = functions
        self._asked = asked
        self._context = context

    def run(self, wait: Callable[[Awaitable[Any]], Any]) -> Response:
        """On this thread. `wait` gives the result of a function that is async."""
        if isinstance(work := self._admit(), Refusal):
            return work
        outer = CALLED_BY.set(self._asked.invocation_id)
        try:
            result = work()
            return self._returned(wait(result) if inspect.isawaitable(result) else result)
        except Exception as error:
            return self._raised(error)
        finally:
            CALLED_BY.reset(outer)

    async def run_async(self, call: Callable[[Callable[[], Any]], Awaitable[Any]]) -> Response:
        """`call` awaits an async function, and finds a thread for any other."""
        if isinstance(work := self._admit(), Refusal):
            return work
        outer = CALLED_BY.set(self._asked.invocation_id)
        try:
            return self._returned(await call(work))
        except Exception as error:
            return self._raised(error)
        finally:
            CALLED_BY.reset(outer)

    def _admit(self) -> Callable[[], Any] | Refusal:
        asked = self._asked
        if (function := self._functions.get(asked.name)) is None:
            advice = suggestion(asked.name, self._functions)
            return Refusal(FunctionCode.UNKNOWN, f"api.{asked.name} is not a function{advice}")
        if function.permission and function.permission not in asked.permissions:
            needs = f"api.{asked.name} needs the permission `{function.permission}`"
            return Refusal(CapabilityCode.UNAVAILABLE, needs)
        try:
            return function.bind(asked, self._context)
        except (ValueError, RecursionError) as error:
            return Refusal(CapabilityCode.BAD_ARGS, f"api.{asked.name}: {error}")
        except Exception as error:  # A validator of the application's own.
            return self._raised(error)

    def _returned(self, result: object) -> Response:
        name = self._asked.name
        try:
            _, data = self._functions[name].returns.write("result", result)
            if len(data) <= limits.VALUE_BYTES:
                return data
            problem = f"it is over {limits.VALUE_BYTES} bytes of JSON"
        except ValueError as error:
            problem = str(error)
        _logger.error("%s returned a %s that cannot be sent: %s", name, type(result), problem)
        return Refusal(FunctionCode.FAILED, f"api.{name} has a result that cannot be sent")

    def _raised(self, error: Exception) -> Refusal:
        if isinstance(error, GuestError):
            return Refusal(clipped(error.code, limits.ERROR_CODE_BYTES), error.message)
        name = self._asked.name
        if isinstance(error, HookError) and error.code == HostCode.EXHAUSTED:
            return Refusal(error.code, error.message)
        if isinstance(error, HookError) and error.code in OF_THE_CHAIN:
            return Refusal(error.code, f"api.{name} nested too deeply, or entered a plugin twice")
        _logger.error("%s failed for %s", name, self._asked.plugin_id, exc_info=error)
        return Refusal(FunctionCode.FAILED, f"api.{name} failed")


def _signature(body: Callable[..., Any]) -> tuple[inspect.Signature, dict[str, Any]]:
    try:
        signature = inspect.signature(body)
    except ValueError:  # Some builtins have none.
        return inspect.signature(lambda *args: None), {}
    while isinstance(body, partial):
        body = body.func
    annotated = body if inspect.isroutine(body) else type(body).__call__
    return signature, get_type_hints(annotated, include_extras=True)
