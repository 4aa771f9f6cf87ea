"""An application as a plugin on trial sees it: its functions can be mocked, and calls are noted."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.document import suggestion
from hookrun.protocol.records import Record
from hookrun.protocol.runs import CallFunction
from hookrun.supervisor.app.declarations import App, Event, Hook
from hookrun.supervisor.app.functions import Function


class CalledFunction(Record, frozen=True, kw_only=True):
    name: str
    # As the plugin gave them, in JSON's types.
    args: list[Any]
    mocked: bool


class MockApp(App):
    """A copy, so that the application itself never changes."""

    def __init__(self, real: App) -> None:
        super().__init__(real.name)
        self.calls: list[CalledFunction] = []
        self._mockable = {name: _Mockable(f, self.calls) for name, f in real.functions.items()}
        self.functions = {**self._mockable}
        self.events = {name: replace(event, app=self) for name, event in real.events.items()}
        # A trial reports the failure that an application might pass over.
        self.hooks = {
            name: replace(
                hook, app=self, rules=msgspec.structs.replace(hook.rules, on_failure="stop")
            )
            for name, hook in real.hooks.items()
        }

    def own_hook(self, hook: Hook[Any, Any] | str) -> Hook[Any, Any]:
        return self.hooks[self._known(hook, self.hooks, "hook")]

    def own_event(self, event: Event[Any] | str) -> Event[Any]:
        return self.events[self._known(event, self.events, "event")]

    def mock(self, name: str, outcome: Any) -> None:
        function = self._mockable[self._known(name, self.functions, "function")]
        try:
            function.mock(outcome)
        except (TypeError, ValueError, NameError) as error:
            raise HookError(HostCode.INVALID_ARGUMENT, f"The mock of {name}: {error}") from None

    def _known(self, given: object, declared: dict[str, Any], kind: str) -> str:
        name = str(getattr(given, "name", given))
        if name not in declared:
            advice = f"The application has no {kind} {name!r}{suggestion(name, declared)}"
            raise HookError(HostCode.INVALID_ARGUMENT, advice)
        return name


class _Mockable(Function):
    """A mock keeps the real function's permission, and its checks of arguments and result."""

    def __init__(self, real: Function, calls: list[CalledFunction]) -> None:
        super().__init__(real.name, real.body, real.permission)
        self._calls = calls
        self._mocked = False

    def mock(self, outcome: Any) -> None:
        def fixed(*_: Any) -> Any:
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

        if not (callable(outcome) or isinstance(outcome, Exception)):
            self.returns.write("result", outcome)
        mock = Function(self.name, outcome if callable(outcome) else fixed, None)
        self.body, self._takes_call, self._mocked = mock.body, mock._takes_call, True

    def bind(self, asked: CallFunction, context: object) -> Callable[[], Any]:
        work = super().bind(asked, context)
        args = json.loads(asked.args)
        self._calls.append(CalledFunction(name=self.name, args=args, mocked=self._mocked))
        return work
