"""An application's hooks, events and functions. A mistake is caught where it is declared."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Final, Generic, Literal, TypeVar, get_args, overload

import msgspec
from msgspec import UNSET

from hookrun.protocol import dto, limits
from hookrun.protocol.codes import HookCode, HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.model import ALWAYS_GRANTED, GRANTABLE
from hookrun.protocol.manifest.short import PERMISSION_NAME
from hookrun.protocol.mismatch import mismatch
from hookrun.protocol.runs import NAME, HookMode, HookRules, Offer, OnFailure
from hookrun.supervisor.app.functions import Function
from hookrun.supervisor.app.shapes import Shape

In = TypeVar("In")
Out = TypeVar("Out")
Body = TypeVar("Body", bound=Callable[..., Any])

# Deliveries of hookrun's own go by these names.
_RESERVED: Final = {"command", *get_args(dto.Hook)}


@dataclass(frozen=True, eq=False, repr=False)
class Event(Generic[In]):
    """What `App.event` gives, and `emit` takes."""

    app: "App"
    name: str
    input: Shape[In]
    max_bytes: int
    doc: str | None

    def __repr__(self) -> str:
        return f"<Event {self.name}>"


@dataclass(frozen=True, eq=False, repr=False)
class Hook(Generic[In, Out]):
    """What `App.hook` gives, and `run` takes. `Out` is the type of a result's `value`."""

    app: "App"
    rules: HookRules
    input: Shape[In]
    # None if plugins answer nothing.
    returns: Shape[Any] | None
    doc: str | None

    @property
    def name(self) -> str:
        return self.rules.name

    def __repr__(self) -> str:
        return f"<Hook {self.name}>"


class App:
    """What plugins may handle and call. Declare all of it before a supervisor starts."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.hooks: dict[str, Hook[Any, Any]] = {}
        self.events: dict[str, Event[Any]] = {}
        self.functions: dict[str, Function] = {}

    def __repr__(self) -> str:
        return f"App({self.name!r})"

    @overload
    def hook(
        self,
        name: str,
        input: type[In],
        *,
        returns: type[In] | None = ...,
        mode: Literal["chain"] = ...,
        on_failure: OnFailure = ...,
        timeout: float = ...,
        max_bytes: int = ...,
        doc: str | None = ...,
    ) -> Hook[In, In]: ...
    @overload
    def hook(
        self,
        name: str,
        input: type[In],
        *,
        returns: type[Out],
        mode: Literal["first"],
        on_failure: OnFailure = ...,
        timeout: float = ...,
        max_bytes: int = ...,
        doc: str | None = ...,
    ) -> Hook[In, Out | None]: ...
    @overload
    def hook(
        self,
        name: str,
        input: type[In],
        *,
        returns: type[Out],
        mode: Literal["collect"],
        on_failure: OnFailure = ...,
        timeout: float = ...,
        max_bytes: int = ...,
        doc: str | None = ...,
    ) -> Hook[In, list[Out]]: ...
    @overload
    def hook(
        self,
        name: str,
        input: type[In],
        *,
        mode: Literal["first"],
        on_failure: OnFailure = ...,
        timeout: float = ...,
        max_bytes: int = ...,
        doc: str | None = ...,
    ) -> Hook[In, In | None]: ...
    @overload
    def hook(
        self,
        name: str,
        input: type[In],
        *,
        mode: Literal["collect"],
        on_failure: OnFailure = ...,
        timeout: float = ...,
        max_bytes: int = ...,
        doc: str | None = ...,
    ) -> Hook[In, list[In]]: ...
    @overload
    def hook(
        self,
        name: str,
        input: type[In],
        *,
        returns: object,
        mode: Literal["first", "collect"],
        on_failure: OnFailure = ...,
        timeout: float = ...,
        max_bytes: int = ...,
        doc: str | None = ...,
    ) -> Hook[In, Any]: ...
    @overload
    def hook(
        self,
        name: str,
        input: Any,
        *,
        returns: Any = ...,
        mode: HookMode = ...,
        on_failure: OnFailure = ...,
        timeout: float = ...,
        max_bytes: int = ...,
        doc: str | None = ...,
    ) -> Hook[Any, Any]: ...
    def hook(
        self,
        name: str,
        input: Any,
        *,
        returns: Any = UNSET,
        mode: HookMode = "chain",
        on_failure: OnFailure = "skip",
        timeout: float = 10,
        max_bytes: int = limits.VALUE_BYTES,
        doc: str | None = None,
    ) -> Hook[Any, Any]:
        """A question that plugins answer while the application waits.

        `returns` is by default the input's type. `timeout` is in seconds, for each plugin.
        """
        with self._declaring("hook", name):
            rules = _rules(name, max_bytes, mode, on_failure, timeout)
            shape: Shape[Any] = Shape(input)
            answer: Shape[Any] | None = shape
            if returns is not UNSET and returns != input:
                answer = None if returns is None else Shape(returns)
                if answer and mode == "chain":
                    raise ValueError(
                        "a chain hands each answer to the next plugin, so `returns` must be the "
                        'input\'s type; choose the mode "first" or "collect"'
                    )
            if answer and mode == "chain" and (lost := shape.one_way_fields()):
                raise ValueError(
                    f"`{lost[0]}` would be lost when a plugin hands the value back, since it is "
                    "excluded, or is written under a name that is not read; give it one `alias`"
                )
            hook = self.hooks[name] = Hook(self, rules, shape, answer, doc)
        return hook

    @overload
    def event(
        self, name: str, payload: type[In], *, max_bytes: int = ..., doc: str | None = ...
    ) -> Event[In]: ...
    @overload
    def event(
        self, name: str, payload: Any, *, max_bytes: int = ..., doc: str | None = ...
    ) -> Event[Any]: ...
    def event(
        self,
        name: str,
        payload: Any,
        *,
        max_bytes: int = limits.VALUE_BYTES,
        doc: str | None = None,
    ) -> Event[Any]:
        """Something that has happened. Each subscriber hears of it at least once."""
        with self._declaring("event", name):
            _rules(name, max_bytes)
            event = self.events[name] = Event(self, name, Shape(payload), max_bytes, doc)
        return event

    def function(self, name: str, *, permission: str | None = None) -> Callable[[Body], Body]:
        """Let plugins call the decorated function as `api.<name>`.

        If its first parameter is a `Call`, that says who is calling.
        """

        def declare(body: Body) -> Body:
            with self._declaring("function", name):
                if permission is not None:
                    _check_permission(permission)
                self.functions[name] = Function(name, body, permission)
            return body

        if not isinstance(name, str):
            advice = 'function(): give it a name, as in @app.function("orders.get")'
            raise HookError(HostCode.INVALID_ARGUMENT, advice)
        return declare

    def types(self, config: Mapping[str, Any] | None = None) -> str:
        """The TypeScript declarations of the module "hookrun", for a plugin's editor and `tsc`.

        `config` is the JSON Schema of one plugin's settings. Without it they are not typed.
        """
        from hookrun.supervisor.app.module_types import module_types

        return module_types(self, config)

    @property
    def offer(self) -> Offer:
        return Offer(
            hooks=frozenset(self.hooks),
            events=frozenset(self.events),
            permissions=frozenset(filter(None, (f.permission for f in self.functions.values()))),
        )

    @contextmanager
    def _declaring(self, kind: str, name: str) -> Iterator[None]:
        try:
            if not (isinstance(name, str) and re.fullmatch(NAME, name)):
                raise ValueError("`name` must be words joined by dots, in at most 128 characters")
            if kind == "function":
                self._check_function_name(name)
            elif name in self.hooks or name in self.events or name in _RESERVED:
                raise ValueError("`name` is taken")
            yield
        except (TypeError, ValueError, NameError) as error:
            raise HookError(HostCode.INVALID_ARGUMENT, f"{kind} {name!r}: {error}") from None

    def _check_function_name(self, name: str) -> None:
        for word in ("then", "toJSON"):
            if word in name.split("."):
                raise ValueError(f"`name` holds `{word}`, which JavaScript calls by itself")
        for other in self.functions:
            if f"{other}.".startswith(f"{name}.") or name.startswith(f"{other}."):
                raise ValueError(f"`name` clashes with the function {other!r}")


def encode_input(name: str, shape: Shape[In], value: object, max_bytes: int) -> tuple[In, bytes]:
    try:
        typed, data = shape.write("value", value)
        if len(data) > max_bytes:
            raise ValueError(
                f"`value` is {len(data)} bytes of JSON, and `max_bytes` is {max_bytes}"
            )
    except ValueError as error:
        raise HookError(HookCode.INPUT_INVALID, f"{name}: {error}") from None
    return typed, data


def _rules(
    name: str, max_bytes: int, mode: str = "chain", on_failure: str = "skip", timeout: float = 1
) -> HookRules:
    given = {"name": name, "mode": mode, "on_failure": on_failure, "timeout": timeout}
    fields = {**given, "max_bytes": max_bytes}
    try:
        return msgspec.convert(fields, HookRules)
    except msgspec.ValidationError as error:
        raise ValueError(mismatch(fields, HookRules) or str(error)) from None


def _check_permission(permission: str) -> None:
    if not re.fullmatch(PERMISSION_NAME, permission, re.ASCII):
        raise ValueError("`permission` must be a name such as orders.read")
    if permission in GRANTABLE | ALWAYS_GRANTED:
        raise ValueError(f"`permission` is {permission!r}, which is one of hookrun's own")
