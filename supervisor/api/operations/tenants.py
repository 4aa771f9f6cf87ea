"""All that one tenant can do, and `host.tenants`. The host is itself the default tenant."""

from __future__ import annotations

import builtins
from collections.abc import Coroutine
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, Final, TypeVar, overload

from msgspec import UNSET, Meta, UnsetType

from hookrun.protocol.codes import HostCode
from hookrun.protocol.deliveries import Emitted
from hookrun.protocol.errors import HookError
from hookrun.protocol.runs import HookName
from hookrun.protocol.tenants import Limits, TenantInfo, Usage, checked_name
from hookrun.supervisor.api.operations.declare import (
    Async,
    Blocking,
    Channel,
    Mode,
    Namespace,
    operation,
    report,
)
from hookrun.supervisor.api.operations.deliveries import Deliveries, Key, Name
from hookrun.supervisor.api.operations.invocations import Invocations
from hookrun.supervisor.api.operations.logs import Logs
from hookrun.supervisor.api.operations.plugins import Plugins
from hookrun.supervisor.api.operations.signature import Limit
from hookrun.supervisor.app.declarations import Event, Hook, encode_input
from hookrun.supervisor.app.runs import Result, Run

if TYPE_CHECKING:
    from hookrun.supervisor.api.view import View

In = TypeVar("In")
Out = TypeVar("Out")

_YEAR: Final = 366 * 24 * 3600
Delay = Annotated[float, Meta(ge=0, le=_YEAR)]
Count = Annotated[int, Meta(ge=0, le=100_000_000)]
Concurrency = Annotated[int, Meta(ge=1, le=256)]
HeapSize = Annotated[int, Meta(ge=4, le=4096)]
CpuSeconds = Annotated[float, Meta(gt=0, le=1_000_000)]


class TenantApi(Namespace[Mode]):
    _known_as = "api"

    def __init__(self, channel: Channel, view: View | None = None, tenant: str | None = None):
        super().__init__(channel, view, tenant)
        self.plugins: Plugins[Mode] = Plugins(channel, None, tenant)
        self.deliveries: Deliveries[Mode] = Deliveries(channel, None, tenant)
        self.invocations: Invocations[Mode] = Invocations(channel, None, tenant)
        self.logs: Logs[Mode] = Logs(channel, None, tenant)

    @overload
    def run(
        self: TenantApi[Async], hook: Hook[In, Out], value: In, *, context: object = None
    ) -> Coroutine[Any, Any, Result[Out]]: ...
    @overload
    def run(
        self: TenantApi[Blocking], hook: Hook[In, Out], value: In, *, context: object = None
    ) -> Result[Out]: ...
    def run(self, hook: Hook[In, Out], value: In, *, context: object = None) -> Any:
        """Ask the plugins that handle `hook`. Functions that they call are given `context`."""
        return self._channel.run(Run(hook, value, self._tenant, context))

    @overload
    def emit(
        self: TenantApi[Async],
        event: Event[In],
        payload: In,
        *,
        key: str | None = None,
        delay: float | timedelta = 0,
        connection: object = None,
    ) -> Coroutine[Any, Any, Emitted]: ...
    @overload
    def emit(
        self: TenantApi[Blocking],
        event: Event[In],
        payload: In,
        *,
        key: str | None = None,
        delay: float | timedelta = 0,
        connection: object = None,
    ) -> Emitted: ...
    def emit(
        self,
        event: Event[In],
        payload: In,
        *,
        key: str | None = None,
        delay: float | timedelta = 0,
        connection: object = None,
    ) -> Any:
        """Return once the event, and a delivery for each subscriber, are on disk.

        Repeating a `key` changes nothing. `delay` puts the first attempts off by so many seconds.
        """
        if not isinstance(event, Event):
            advice = f"emit(): `event` must be what App.event() returned, and is {event!r:.100}"
            raise HookError(HostCode.INVALID_ARGUMENT, advice)
        if connection is not None:
            advice = "emit(): `connection` needs PostgreSQL; emit after your commit, with a `key`"
            raise HookError(HostCode.MISUSE, advice)
        _, data = encode_input(event.name, event.input, payload, event.max_bytes)
        seconds = delay.total_seconds() if isinstance(delay, timedelta) else delay
        host: Any = self
        return host._emit(event.name, data, key, seconds)

    @operation
    async def _emit(
        self, event: HookName, payload: bytes, key: Key | None, delay: Delay
    ) -> Emitted:
        registry = await self._core.registries.whole(self._tenant)
        return await self._core.events.emit(registry, event, payload, key, delay)

    @operation
    async def call(self, command_id: Name, args: Any = None) -> Any:
        """Run a plugin's command, public or not, checking any schemas that it declares."""
        return await self._core.commands.call(await self._registry(), command_id, args)

    @operation
    async def set_limits(
        self,
        *,
        concurrency: Concurrency | UnsetType | None = UNSET,
        pending: Count | UnsetType | None = UNSET,
        pending_mb: Count | UnsetType | None = UNSET,
        memory_mb: HeapSize | UnsetType | None = UNSET,
        cpu_per_minute: CpuSeconds | UnsetType | None = UNSET,
        plugins: Count | UnsetType | None = UNSET,
    ) -> Limits:
        """Store the limits that are given, and return them all. None restores a default."""
        given = {
            "concurrency": concurrency,
            "pending": pending,
            "pending_mb": pending_mb,
            "memory_mb": memory_mb,
            "cpu_per_minute": cpu_per_minute,
            "plugins": plugins,
        }
        changes = {name: value for name, value in given.items() if value is not UNSET}
        return await self._core.tenants.set_limits(await self._registry(), changes)

    @report
    def limits(self) -> Limits:
        """What `set_limits` has stored."""
        from hookrun.journal.store.tenants import tenant_limits

        return tenant_limits(self._view.db, self._prefix)

    @report
    def usage(self) -> builtins.list[Usage]:
        """Calls, failures and seconds of CPU for each plugin, its timers included."""
        from hookrun.journal.store.tenants import list_usage

        self._view.ask(lambda core: core.runtime.flush_records())
        return list_usage(self._view.db, self._prefix)


class Tenant(TenantApi[Mode]):
    """What `host.tenant(name)` gives. It sees that tenant alone, and costs nothing to make."""

    @property
    def name(self) -> str:
        assert self._tenant is not None
        return self._tenant

    def __repr__(self) -> str:
        return f"<Tenant {self._tenant!r}>"

    @operation
    async def remove(self) -> None:
        """Erase its plugins, settings, storage, files, logs, deliveries, usage and limits."""
        if self._tenant is None:
            raise HookError(HostCode.MISUSE, "the default tenant cannot be removed")
        await self._core.tenants.remove(await self._registry())


# For annotations.
AsyncTenant = Tenant[Async]
BlockingTenant = Tenant[Blocking]


class Tenants(Namespace[Mode]):
    @report
    def list(
        self, *, after: Name | None = None, limit: Limit | None = None
    ) -> builtins.list[TenantInfo]:
        """The named tenants that have stored anything, in order of name."""
        from hookrun.journal.store.tenants import list_tenants

        return list_tenants(self._view.db, after, limit or -1)

    @report
    def get(self, name: Name) -> TenantInfo | None:
        """None if that tenant has stored nothing."""
        from hookrun.journal.store.tenants import find_tenant

        return find_tenant(self._view.db, checked_name(name))
