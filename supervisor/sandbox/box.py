"""What the forms of a sandbox have in common: its arguments and results, and its session."""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, ClassVar, Final, Unpack

import msgspec
from msgspec import Raw

from hookrun.protocol.codes import HostCode, SandboxCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.exact_json import exact_json
from hookrun.protocol.messages import CallExport, RunCode, SandboxEntry
from hookrun.supervisor.app.shapes import Shape
from hookrun.supervisor.app.typescript import api_declaration
from hookrun.supervisor.sandbox import failures
from hookrun.supervisor.sandbox.hub import the_hub
from hookrun.supervisor.sandbox.options import (
    SandboxOptions,
    call_limit,
    checked_code,
    invalid,
    read_options,
    seconds,
)
from hookrun.supervisor.sandbox.output import LogLine, Output
from hookrun.supervisor.sandbox.session import CLOSED, SandboxRequest, Session

# Inside a function, the sessions whose calls are waiting for it.
WAITING: Final[ContextVar[tuple[list[Session], ...]]] = ContextVar("sandboxes", default=())

_LONGEST_NAME: Final = 1024
_decode: Final = msgspec.json.Decoder().decode


class Box:
    _blocking: ClassVar[bool]

    def __init__(self, source: str | None = None, **options: Unpack[SandboxOptions]) -> None:
        self._setup, self._terms = read_options(source, options)
        self._output = Output()
        # One for each process, made at its first call there.
        self._sessions: dict[object, Session] = {}
        self._closed = False

    @property
    def logs(self) -> list[LogLine]:
        """The latest console output, oldest first. Clear it whenever you like."""
        return self._output.lines

    def types(self) -> str:
        """TypeScript declarations of `api`, for an editor or a model's prompt."""
        return api_declaration(self._terms.functions)

    def _session(self) -> Session:
        if self._closed:
            raise HookError(HostCode.MISUSE, CLOSED)
        if (session := self._sessions.get(hub := the_hub())) is None:
            fresh = Session(hub, self._setup, self._output, blocking=self._blocking)
            if (session := self._sessions.setdefault(hub, fresh)) is fresh:
                weakref.finalize(self, hub.start_soon, session.close).atexit = False
        for waiting in WAITING.get():
            if session in waiting:
                advice = "A sandbox's function cannot use that sandbox, which is waiting for it"
                raise HookError(HostCode.MISUSE, advice)
        return session

    def _started(self) -> Session | None:
        return next((each for each in [*self._sessions.values()] if not each.hub.inherited), None)

    def _starting(self) -> SandboxRequest:
        return SandboxRequest(None, self._terms.timeout, self._terms.max_calls)

    def _calling(
        self, name: str, args: tuple[Any, ...], timeout: float | None, max_calls: int | None
    ) -> SandboxRequest:
        if not isinstance(name, str) or len(name) > _LONGEST_NAME or not name.isprintable():
            raise invalid("`name` must be the name of a function")
        entry_id, max_bytes = the_hub().services.next_id(), self._terms.max_bytes
        entry = CallExport(entry_id, name, _encoded("args", args, max_bytes), max_bytes)
        return self._request(entry, timeout, max_calls)

    def _evaluating(
        self,
        code: str,
        variables: Mapping[str, Any] | None,
        timeout: float | None,
        max_calls: int | None,
    ) -> SandboxRequest:
        if variables is None:
            variables = {}
        if not isinstance(variables, Mapping) or not all(isinstance(k, str) for k in variables):
            raise invalid('`variables` must be a dict by name, such as {"price": 3}')
        entry_id, max_bytes = the_hub().services.next_id(), self._terms.max_bytes
        given = _encoded("variables", dict(variables), max_bytes)
        entry = RunCode(entry_id, checked_code("code", code), given, max_bytes)
        return self._request(entry, timeout, max_calls)

    def _request(
        self, entry: SandboxEntry, timeout: float | None, max_calls: int | None
    ) -> SandboxRequest:
        return SandboxRequest(
            entry,
            self._terms.timeout if timeout is None else seconds("timeout", timeout),
            self._terms.max_calls if max_calls is None else call_limit(max_calls),
        )

    def _result(self, output: Raw | None, shape: Shape[Any] | None) -> Any:
        assert output is not None
        if len(output) > self._terms.max_bytes:
            raise failures.too_large(self._terms.max_bytes)
        try:
            return shape.read("result", bytes(output)) if shape else _decode(output)
        except ValueError as error:
            raise HookError(SandboxCode.RESULT_INVALID, str(error)) from None
        except RecursionError:
            raise HookError(SandboxCode.RESULT_INVALID, "The result is nested too deeply") from None


@contextmanager
def waiting_for_functions(session: Session) -> Iterator[None]:
    # Emptied at the end: a task that a function has left behind keeps its context.
    waiting = [session]
    outer = WAITING.set((*filter(None, WAITING.get()), waiting))
    try:
        yield
    finally:
        waiting.clear()
        WAITING.reset(outer)


def shape_of(returns: Any) -> Shape[Any] | None:
    try:
        return None if returns is Any else _shape(returns)
    except TypeError as error:
        raise invalid(f"`returns` must be a type that JSON can hold: {error}") from None


_shape: Final = lru_cache(maxsize=256)(Shape[Any])


def _encoded(field: str, value: object, max_bytes: int) -> Raw:
    try:
        try:
            data = exact_json(field, value)
        except ValueError:
            data = exact_json(field, msgspec.to_builtins(value, enc_hook=_plain))
    except (TypeError, RecursionError) as error:
        raise invalid(f"`{field}` cannot be JSON: {error}") from None
    except ValueError as error:
        raise invalid(str(error)) from None
    if len(data) > max_bytes:
        raise invalid(f"`{field}` is {len(data)} bytes of JSON, and `max_bytes` is {max_bytes}")
    return Raw(data)


def _plain(value: Any) -> Any:
    if hasattr(value, "__pydantic_serializer__") and hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}")
