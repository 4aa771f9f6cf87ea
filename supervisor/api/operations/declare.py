"""Declare a public operation once, and get it in every form of the API.

    class Plugins(Namespace[Mode]):
        @operation                      # runs on the owner's event loop
        async def enable(self, plugin_id: str) -> Plugin:
            return await self._core.packages.enable(plugin_id)

        @report                         # only reads: runs in a thread, and needs no owner
        def get(self, plugin_id: str) -> Plugin:
            return find(self._view.db, plugin_id)

        @stream                         # an iterator that may never end
        async def watch(self) -> AsyncIterator[Plugin]: ...

The signature is the contract. Arguments are checked against it, and results cross the control
socket by it, so its types are ones that msgspec knows, `PathArg`, or a `Callable`. The blocking
client imports these modules: they import asyncio and the runtime only inside a body.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from functools import wraps
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Concatenate,
    Final,
    Generic,
    ParamSpec,
    Protocol,
    TypeVar,
    overload,
)

from hookrun.protocol.codes import TenantCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import plugin_key, tenant_prefix
from hookrun.supervisor.api.operations.signature import Signature

if TYPE_CHECKING:
    from hookrun.supervisor.api.assembly import Core, Downloads
    from hookrun.supervisor.api.view import View
    from hookrun.supervisor.app.runs import Run
    from hookrun.supervisor.runtime.registry import Registry


class Async:
    """The mode in which an operation returns an awaitable."""


class Blocking:
    """The mode in which an operation returns its result."""


Mode = TypeVar("Mode", Async, Blocking)
P = ParamSpec("P")
R = TypeVar("R")
Arguments = dict[str, Any]
# Among the arguments, the name of the tenant that is asking. No parameter can be called this.
TENANT: Final = "@tenant"


def split_tenant(arguments: Arguments) -> tuple[str | None, Arguments]:
    if TENANT not in arguments:
        return None, arguments
    return arguments[TENANT], {name: it for name, it in arguments.items() if name != TENANT}


class Channel(Protocol):
    """Carries a checked call to wherever it runs."""

    def call(self, declared: Declared, arguments: Arguments) -> Any: ...

    def iterate(self, declared: Declared, arguments: Arguments) -> Any: ...

    def run(self, run: Run) -> Any: ...


class Namespace(Generic[Mode]):
    """With a channel, it is what callers use. With a view, it is the `self` of the bodies."""

    _view: View

    def __init__(
        self, channel: Channel, view: View | None = None, tenant: str | None = None
    ) -> None:
        self._channel = channel
        self._tenant = tenant
        if view:
            self._view = view

    @property
    def _core(self) -> Core:
        return self._view.owner.core

    @property
    def _prefix(self) -> str:
        return tenant_prefix(self._tenant)

    def _key(self, plugin_id: str) -> str:
        return plugin_key(self._prefix, plugin_id)

    def _registry(self) -> Awaitable[Registry]:
        return self._core.registries.named(self._tenant)

    def _require_default_tenant(self, what: str) -> None:
        if self._tenant is not None:
            raise HookError(
                TenantCode.DEFAULT_ONLY, f"{what} concerns the whole home; ask the host"
            )

    @property
    def _downloads(self) -> Downloads:
        return self._view.owner.downloads


class Declared:
    by_name: ClassVar[dict[str, Declared]] = {}

    def __init__(self, body: Callable[..., Any]) -> None:
        self.body = body
        self._signature: Signature | None = None
        self.__doc__ = body.__doc__

    def __set_name__(self, namespace: type[Namespace[Any]], attribute: str) -> None:
        self.namespace = namespace
        self._attribute = attribute
        # An owner of an earlier version goes by it too, so it must not change.
        self.name = f"{vars(namespace).get('_known_as', namespace.__name__.lower())}.{attribute}"
        self.by_name[self.name] = self

    @property
    def signature(self) -> Signature:
        # Not `cached_property`, whose lock in Python 3.11 can be left held by a fork.
        self._signature = self._signature or Signature(self.body)
        return self._signature

    def _bind(self, namespace: Namespace[Any] | None) -> Any:
        if namespace is None:
            return self
        channel = namespace._channel
        asker = {} if namespace._tenant is None else {TENANT: namespace._tenant}
        send = channel.iterate if isinstance(self, Stream) else channel.call

        @wraps(self.body.__get__(namespace))
        def bound(*args: Any, **keywords: Any) -> Any:
            return send(self, self.signature.check(args, keywords) | asker)

        vars(namespace)[self._attribute] = bound
        return bound


class Operation(Declared, Generic[P, R]):
    @overload
    def __get__(self, on: Namespace[Async], _: Any) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __get__(self, on: Namespace[Blocking], _: Any) -> Callable[P, R]: ...
    def __get__(self, on: Namespace[Any] | None, _: Any) -> Any:
        return self._bind(on)


class Report(Operation[P, R]):
    pass


class Stream(Declared, Generic[P, R]):
    @overload
    def __get__(self, on: Namespace[Async], _: Any) -> Callable[P, AsyncIterator[R]]: ...
    @overload
    def __get__(self, on: Namespace[Blocking], _: Any) -> Callable[P, Iterator[R]]: ...
    def __get__(self, on: Namespace[Any] | None, _: Any) -> Any:
        return self._bind(on)


def operation(body: Callable[Concatenate[Any, P], Awaitable[R]]) -> Operation[P, R]:
    return Operation(body)


def report(body: Callable[Concatenate[Any, P], R]) -> Report[P, R]:
    return Report(body)


def stream(body: Callable[Concatenate[Any, P], AsyncIterator[R]]) -> Stream[P, R]:
    return Stream(body)
