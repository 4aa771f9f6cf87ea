"""The installed plugins, and which of them a hook concerns."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hookrun.journal.writer.cells import Cell, Claim
from hookrun.protocol.codes import HostCode
from hookrun.protocol.dto import Hook, TaskType
from hookrun.protocol.errors import HookError
from hookrun.protocol.hosts import HostMatcher, Target
from hookrun.protocol.manifest.model import ROLES, Manifest
from hookrun.supervisor.settings.runtime import PluginSettings


@dataclass(frozen=True, kw_only=True, eq=False)
class InstalledPlugin:
    """One generation of one plugin. A policy change publishes a new one."""

    manifest: Manifest
    # SHA-256 of the bundle file.
    digest: str
    directory: Path
    builtin: bool = False
    # Hooks whose failure is isolated whatever their role.
    optional_hooks: frozenset[Hook] = frozenset()
    enabled: bool = True
    quarantined: bool = False
    # The effective set: those required and not revoked, and the optional ones granted.
    permissions: frozenset[str] = frozenset()
    generation: int = 0
    # Stored settings, secrets still encrypted.
    config: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def id(self) -> str:
        return self.manifest.id

    @property
    def version(self) -> str:
        return self.manifest.version

    @cached_property
    def runnable(self) -> bool:
        granted = self.permissions.issuperset(self.manifest.permissions)
        return granted and self.enabled and not self.quarantined

    @cached_property
    def declared_hosts(self) -> HostMatcher:
        return HostMatcher(self.manifest.host_permissions)


class Reach:
    """The URLs that a plugin declared, less those that its operator left out."""

    def __init__(self, declared: HostMatcher, allowed: HostMatcher | None) -> None:
        self._declared = declared
        self._allowed = allowed

    def matches(self, target: Target) -> bool:
        allowed = self._allowed is None or self._allowed.matches(target)
        return allowed and self._declared.matches(target)


class Snapshot:
    """The registry at one revision. It never changes, so any thread may read it."""

    def __init__(self, plugins: Mapping[str, InstalledPlugin], claim: Claim) -> None:
        self.plugins = plugins
        self.claim = claim
        self._chains: dict[tuple[str, ...], list[InstalledPlugin]] = {}
        self._by_host: dict[str, dict[str | None, list[int]]] = {}

    def candidates(self, hook: Hook, task_type: TaskType) -> list[InstalledPlugin]:
        """Those that declare `hook` for this type of task, by role and then by id."""
        return self._chain(hook, f"onTaskType:{task_type}")

    def resolvers(self, target: Target) -> list[InstalledPlugin]:
        """The `beforeCreate` candidates whose patterns could match this host, in order."""
        chain = self._chain("beforeCreate", "onTaskType:http", f"onProtocol:{target.scheme}")
        by_host = self._by_host.get(target.scheme)
        if by_host is None:
            by_host = self._by_host[target.scheme] = defaultdict(list)
            for position, plugin in enumerate(chain):
                for host in plugin.declared_hosts.exact_hosts or [None]:
                    by_host[host].append(position)
        return [chain[at] for at in sorted(by_host.get(target.host, []) + by_host.get(None, []))]

    def _chain(self, hook: Hook, *events: str) -> list[InstalledPlugin]:
        key = (hook, *events)
        if key not in self._chains:
            selecting = {"*", *events}
            found = [
                plugin
                for plugin in self.plugins.values()
                if plugin.runnable
                and hook in plugin.manifest.hooks
                and not selecting.isdisjoint(plugin.manifest.activation_events)
            ]
            found.sort(key=lambda plugin: (ROLES.index(plugin.manifest.hooks[hook]), plugin.id))
            self._chains[key] = found
        return self._chains[key]


class Registry:
    """Owns the registry's authority cell, and each plugin's."""

    def __init__(self, overrides: Mapping[str, PluginSettings]) -> None:
        self.cell = Cell("registry")
        # Held from the cell's invalidation to its publication.
        self.changing = asyncio.Lock()
        # Awaited with the plugin's id before each policy change, once its worker has gone.
        self.before_change: list[Callable[[str], Awaitable[None]]] = []
        # Called after each policy change.
        self.listeners: list[Callable[[], None]] = []
        self._cells: dict[str, Cell] = {}
        self._snapshot = Snapshot({}, self.cell.claim())
        self.narrow(overrides)

    def narrow(self, overrides: Mapping[str, PluginSettings]) -> None:
        """Take the operator's host lists. A lane that exists keeps its own until a barrier."""
        self._allowed = {
            plugin_id: HostMatcher(table.hosts)
            for plugin_id, table in overrides.items()
            if table.hosts is not None
        }

    def load(self, plugins: Iterable[InstalledPlugin]) -> None:
        """Take what the tables hold at start-up."""
        self._snapshot = Snapshot({plugin.id: plugin for plugin in plugins}, self.cell.claim())

    def snapshot(self) -> Snapshot:
        return self._snapshot

    def get(self, plugin_id: str) -> InstalledPlugin | None:
        return self._snapshot.plugins.get(plugin_id)

    def require(self, plugin_id: str) -> InstalledPlugin:
        if plugin := self.get(plugin_id):
            return plugin
        advice = "not installed; `hookctl plugins list` shows what is"
        raise HookError(HostCode.UNKNOWN_PLUGIN, advice, plugin_id=plugin_id)

    def reach(self, plugin: InstalledPlugin) -> Reach:
        return Reach(plugin.declared_hosts, self._allowed.get(plugin.id))

    def cell_of(self, plugin_id: str) -> Cell:
        if plugin_id not in self._cells:
            self._cells[plugin_id] = Cell(f"plugin {plugin_id}")
        return self._cells[plugin_id]

    def claim(self, plugin_id: str) -> Claim:
        return self.cell_of(plugin_id).claim()

    def update_config(self, plugin_id: str, values: Mapping[str, Any]) -> None:
        """Settings grant nothing, so the generation stays."""
        self._put(plugin_id, replace(self.require(plugin_id), config=values))

    def publish(self, plugin_id: str, plugin: InstalledPlugin | None) -> None:
        """End a policy change. Only the barrier calls this, with both cells pending."""
        self.cell_of(plugin_id).publish()
        self.cell.publish()
        self._put(plugin_id, plugin)
        for listener in self.listeners:
            listener()

    def _put(self, plugin_id: str, plugin: InstalledPlugin | None) -> None:
        plugins = dict(self._snapshot.plugins)
        if plugin is None:
            plugins.pop(plugin_id, None)
        else:
            plugins[plugin_id] = plugin
        self._snapshot = Snapshot(plugins, self.cell.claim())
