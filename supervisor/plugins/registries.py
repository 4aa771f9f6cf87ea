"""Every tenant's registry. One is read from the tables when it is first needed."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Final, NamedTuple
from weakref import WeakValueDictionary

from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import tenant_of, tenant_prefix
from hookrun.protocol.tenants import Limits
from hookrun.supervisor.runtime.instance import InstalledPlugin
from hookrun.supervisor.runtime.registry import Registry, Wiring
from hookrun.supervisor.runtime.tenant import TenantState
from hookrun.supervisor.tools.locks import KeyedLock
from hookrun.supervisor.tools.threads import in_thread

KEPT_IN_MEMORY: Final = 2048


class StoredTenant(NamedTuple):
    name: str | None
    limits: Limits
    being_removed: bool
    plugins: list[InstalledPlugin]
    # By id, why a plugin's record cannot be read.
    damaged: dict[str, HookError]


class Registries:
    """A tenant that nobody has asked for lately is forgotten once nothing refers to it.

    So a tenant never has two registries at once, and no call needs to say when it is done with one.
    """

    def __init__(self, wiring: Wiring, read: Callable[[str], StoredTenant]) -> None:
        self.wiring = wiring
        self.default = Registry(wiring, TenantState())
        self._read = read
        self._alive: WeakValueDictionary[str, Registry] = WeakValueDictionary()
        self._recent: OrderedDict[str, Registry] = OrderedDict()
        self._loading = KeyedLock()

    def at_hand(self, name: str | None) -> Registry | None:
        """The registry, if it is in memory and whole."""
        if name is None:
            return self.default
        if (registry := self._recent.get(name)) is None or registry.damaged:
            return None
        self._recent.move_to_end(name)
        return registry

    async def named(self, name: str | None) -> Registry:
        return self.at_hand(name) or await self._load(tenant_prefix(name), name)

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

    async def reconfigure(self) -> None:
        for registry in [self.default, *self._alive.values()]:
            await registry.reconfigure()

    async def close(self) -> None:
        for registry in [self.default, *self._alive.values()]:
            await registry.close()

    async def _load(self, prefix: str, name: str | None) -> Registry:
        async with self._loading.hold(prefix):
            if (registry := self._alive.get(prefix)) is None:
                stored = await in_thread(self._read, prefix)
                registry = Registry(self.wiring, TenantState(name or stored.name, prefix))
                registry.tenant.set_limits(stored.limits)
                if stored.being_removed:
                    registry.tenant.cell.mark_uncertain()
                registry.load(stored.plugins)
                registry.damaged = stored.damaged
                self._alive[prefix] = registry
        # Known by its prefix alone if its rows had gone by the time that they were read.
        registry.tenant.name = name = registry.tenant.name or name
        if name is not None:
            self._recent[name] = registry
            self._recent.move_to_end(name)
            if len(self._recent) > KEPT_IN_MEMORY:
                self._recent.popitem(last=False)
        return registry
