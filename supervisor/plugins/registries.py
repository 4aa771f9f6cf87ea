"""Every tenant's registry. One is read from the tables when it is first needed."""

import math
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine
from typing import Any, Final, NamedTuple
from weakref import WeakValueDictionary

from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import DEFAULT_TENANT, tenant_of, tenant_prefix
from hookrun.protocol.tenants import Limits
from hookrun.supervisor.runtime.instance import InstalledPlugin
from hookrun.supervisor.runtime.registry import Registry, Wiring
from hookrun.supervisor.runtime.tenant import TenantState
from hookrun.supervisor.tools.locks import KeyedLock
from hookrun.supervisor.tools.threads import in_thread

KEPT_IN_MEMORY: Final = 2048

# Reads something of a tenant's, and puts it in force.
Refresh = Callable[[], Coroutine[Any, Any, None]]


class StoredTenant(NamedTuple):
    name: str | None
    limits: Limits
    being_removed: bool
    plugins: list[InstalledPlugin]
    # By id, why a plugin's record cannot be read.
    damaged: dict[str, HookError]
    # Read first, so the rest is at least as new.
    revision: int


class Peers:
    """The other nodes. This class is for a home that has none, and so is never out of date."""

    # By `time.monotonic`. Until then, no change can have returned that is not in force here.
    current_until = math.inf

    async def confirm(self) -> None:
        """Return once that time lies ahead again, or raise why it cannot."""

    async def catch_up(self, registry: Registry, revision: int | None = None) -> None:
        """Put in force the tenant's changes up to `revision`, or else all that are stored."""

    async def in_turn(self, registry: Registry, refresh: Refresh) -> None:
        """Never while catching up, or what it has read could replace what is newer."""
        await refresh()

    async def spread(self, tenant: str) -> None:
        """Return once what is stored for the tenant is in force on every node that admits work."""

    async def close(self) -> None:
        pass


class Registries:
    """A tenant that nobody has asked for lately is forgotten once nothing refers to it.

    So a tenant never has two registries at once, and no call needs to say when it is done with one.
    """

    def __init__(self, wiring: Wiring, read: Callable[[str], StoredTenant]) -> None:
        self.wiring = wiring
        self.default = Registry(wiring, TenantState())
        self.peers = Peers()
        self._read = read
        self._default_is_loaded = False
        self._alive: WeakValueDictionary[str, Registry] = WeakValueDictionary()
        self._recent: OrderedDict[str, Registry] = OrderedDict()
        self._loading = KeyedLock()

    @property
    def current(self) -> bool:
        return time.monotonic() < self.peers.current_until

    def at_hand(self, name: str | None) -> Registry | None:
        """The registry, if it is in memory, whole, and known to be current."""
        if time.monotonic() >= self.peers.current_until:
            return None
        if name is None:
            return None if self.default.damaged else self.default
        if (registry := self._recent.get(name)) is None or registry.damaged:
            return None
        self._recent.move_to_end(name)
        return registry

    async def named(self, name: str | None) -> Registry:
        if registry := self.at_hand(name):
            return registry
        await self.peers.confirm()
        return self.default if name is None else await self._load(tenant_prefix(name), name)

    async def whole(self, name: str | None) -> Registry:
        """For running plugins: one that is left out by damage may have been a check."""
        registry = await self.named(name)
        for error in registry.damaged.values():
            raise HookError(**error.to_dict())
        return registry

    async def holding(self, key: str) -> Registry:
        """That of the tenant whose plugin, or whose prefix, this is."""
        prefix = tenant_of(key)
        return await self._load(prefix, None) if prefix else self.default

    async def in_memory(self, tenant: str) -> Registry | None:
        """One that is being read counts, since it may have been read too early."""
        async with self._loading.hold(tenant):
            if tenant == DEFAULT_TENANT:
                return self.default if self._default_is_loaded else None
            return self._alive.get(tenant)

    def all_in_memory(self) -> list[Registry]:
        return [self.default, *self._alive.values()]

    async def load_default(self) -> None:
        """Before anything runs. One damaged record is enough to stop it."""
        async with self._loading.hold(DEFAULT_TENANT):
            stored = await in_thread(self._read, DEFAULT_TENANT)
            for error in stored.damaged.values():
                raise error
            _fill(self.default, stored)
            self._default_is_loaded = True

    async def reconfigure(self) -> None:
        for registry in self.all_in_memory():
            await registry.reconfigure()

    async def leave_peers(self) -> None:
        await self.peers.close()

    async def close(self) -> None:
        for registry in self.all_in_memory():
            await registry.close()

    async def _load(self, prefix: str, name: str | None) -> Registry:
        async with self._loading.hold(prefix):
            if (registry := self._alive.get(prefix)) is None:
                stored = await in_thread(self._read, prefix)
                registry = Registry(self.wiring, TenantState(name or stored.name, prefix))
                _fill(registry, stored)
                self._alive[prefix] = registry
        # Known by its prefix alone if its rows had gone by the time that they were read.
        registry.tenant.name = name = registry.tenant.name or name
        if name is not None:
            self._recent[name] = registry
            self._recent.move_to_end(name)
            if len(self._recent) > KEPT_IN_MEMORY:
                self._recent.popitem(last=False)
        return registry


def _fill(registry: Registry, stored: StoredTenant) -> None:
    registry.tenant.set_limits(stored.limits)
    if stored.being_removed:
        registry.tenant.cell.mark_uncertain()
    registry.load(stored.plugins)
    registry.damaged = stored.damaged
    registry.mark_seen(stored.revision)
