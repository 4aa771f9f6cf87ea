"""The caller's side of one run: it holds the types, the context and the functions."""

from typing import Any, Generic, TypeVar

from msgspec import Struct

from hookrun.protocol.codes import HookCode, HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.messages import Refusal
from hookrun.protocol.runs import CallFunction, CheckAnswer, Response, RunOutcome, RunRequest
from hookrun.protocol.tasks import Notice
from hookrun.supervisor.app.declarations import Hook, encode_input
from hookrun.supervisor.app.functions import FunctionCall

Out = TypeVar("Out")


class Result(Struct, Generic[Out], frozen=True):
    """What `run` gives: the plugins' answer, and a warning for each that was dropped."""

    value: Out
    warnings: list[Notice]


class Run:
    __slots__ = ("_answers", "_context", "_hook", "_value", "request")

    def __init__(self, hook: Hook[Any, Any], value: object, tenant: str | None, context: object):
        if not isinstance(hook, Hook):
            advice = f"run(): `hook` must be what App.hook() returned, and is {hook!r:.100}"
            raise HookError(HostCode.INVALID_ARGUMENT, advice)
        rules = hook.rules
        typed, data = encode_input(rules.name, hook.input, value, rules.max_bytes)
        self.request = RunRequest(rules, tenant, data)
        self._hook = hook
        self._value = value if type(value) is type(typed) else typed
        self._context = context
        self._answers: dict[str, object] = {}

    def check(self, asked: CheckAnswer) -> Response:
        """The answer as the next plugin in a chain gets it, if there is one."""
        if (returns := self._hook.returns) is None:
            advice = "this hook takes no answer; call reject() to say no"
            return Refusal(HookCode.OUTPUT_INVALID, advice)
        try:
            value = returns.read("answer", asked.answer)
            data = returns.json_of("answer", value) if asked.passed_on else b""
        except ValueError as error:
            return Refusal(HookCode.OUTPUT_INVALID, str(error))
        except (
            Exception
        ) as error:  # A validator of the application's own, on a value it cannot use.
            return Refusal(HookCode.OUTPUT_INVALID, f"`answer` raised {type(error).__name__}")
        self._answers[asked.plugin_id] = value
        return data

    def function(self, asked: CallFunction) -> FunctionCall:
        return FunctionCall(self._hook.app.functions, asked, self._context)

    def result(self, outcome: RunOutcome) -> Result[Any]:
        answered, mode = outcome.answered, self._hook.rules.mode
        if mode == "collect":
            return Result([self._answers[each] for each in answered], outcome.warnings)
        if answered:
            return Result(self._answers[answered[-1]], outcome.warnings)
        return Result(self._value if mode == "chain" else None, outcome.warnings)
