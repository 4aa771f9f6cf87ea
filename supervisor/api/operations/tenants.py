"""All that one tenant can do, and `host.tenants`. The host is itself the default tenant."""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Collection, Coroutine
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, Final, TypeVar, overload

from msgspec import UNSET, Meta, UnsetType

from hookrun.journal.drivers.postgres.address import Address
from hookrun.protocol.codes import HostCode
from hookrun.protocol.deliveries import Emitted
from hookrun.protocol.errors import HookError
from hookrun.protocol.invocations import ACTIVITY_HOURS, Activity
from hookrun.protocol.keys import key_range
from hookrun.protocol.runs import HookName
from hookrun.protocol.tasks import Concern
from hookrun.protocol.tenants import Limits, TenantInfo, Usage, checked_name
from hookrun.supervisor.api.consoles import AsgiApp, make_console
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
from hookrun.supervisor.api.outbox import Outbox, outbox_row
from hookrun.supervisor.app.declarations import Event, Hook, encode_input
from hookrun.supervisor.app.runs import Result, Run

if TYPE_CHECKING:
    from hookrun.supervisor.api.view import View

In = TypeVar("In")
Out = TypeVar("Out")

_YEAR: Final = 366 * 24 * 3600
Delay = Annotated[float, Meta(ge=0, le=_YEAR)]
Hours = Annotated[int, Meta(ge=1, le=ACTIVITY_HOURS)]
Count = Annotated[int, Meta(ge=0, le=100_000_000)]
Concurrency = Annotated[int, Meta(ge=1, le=256)]
HeapSize = Annotated[int, Meta(ge=4, le=4096)]
CpuSeconds = Annotated[float, Meta(gt=0, le=1_000_000)]


class TenantApi(Namespace[Mode]):
    _known_as = "api"

    def __init__(
        self,
        channel: Channel,
        view: View | None = None,
        tenant: str | None = None,
        outbox: Outbox | None = None,
    ) -> None:
        super().__init__(channel, view, tenant)
        self._outbox = outbox or Outbox()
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
        With `connection`, in a cluster, it only writes the event in that connection's transaction.
        """
        if not isinstance(event, Event):
            advice = f"emit(): `event` must be what App.event() returned, and is {event!r:.100}"
            raise HookError(HostCode.INVALID_ARGUMENT, advice)
        _, data = encode_input(event.name, event.input, payload, event.max_bytes)
        seconds = delay.total_seconds() if isinstance(delay, timedelta) else delay
        host: Any = self
        if connection is None:
            return host._emit(event.name, data, key, seconds)
        checked = vars(TenantApi)["_emit"].signature.check((event.name, data, key, seconds), {})
        awaited = inspect.iscoroutinefunction(self._channel.call)
        write = self._outbox.write if awaited else self._outbox.write_blocking
        return write(connection, outbox_row(self._tenant, **checked), host._schema)

    @report
    def _schema(self) -> str | None:
        database = self._view.home.database
        return Address.parse(database).schema if database else None

    def console(self, *, token: str | None = None, hosts: Collection[str] | None = None) -> AsgiApp:
        """The web console, as an ASGI app. A tenant's shows that tenant alone.

        Without a `token` it asks for no login, so mount it behind your own. With `hosts` it
        answers only to those names, to `localhost` and to IP addresses.
        """
        return make_console(self._channel, self._tenant, token, hosts)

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

    @report
    def activity(
        self, plugin_id: Name | None = None, *, hours: Hours = 24
    ) -> builtins.list[Activity]:
        """Calls and failures in each of the last `hours`, oldest first, the present one included.

        Without a `plugin_id`, the host's own covers every tenant.
        """
        from hookrun.journal.store.activity import EVERY_PLUGIN, list_activity

        if plugin_id is not None:
            subjects = (self._key(plugin_id),) * 2
        else:
            subjects = EVERY_PLUGIN if self._tenant is None else key_range(self._prefix)
        self._view.ask(lambda core: core.recorder.flush())
        return list_activity(self._view.db, subjects, self._view.now_ms(), hours)

    @report
    def attention(self) -> builtins.list[Concern]:
        """What needs a person now. It is quick in a home of any size, as `status` is not.

        The host's own adds the home's troubles, the tenants with the most dead letters, and their
        plugins that are paused or in quarantine.
        """
        from hookrun.supervisor.api.attention import gather_concerns

        return gather_concerns(self._view, self._prefix)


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
