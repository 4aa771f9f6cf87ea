"""One tenant's installed plugins, and the barrier behind which one of them changes."""

from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, TypeVarTuple

from hookrun.journal.store.revisions import at_revision
from hookrun.journal.writer.cells import Cell, CellStatus
from hookrun.protocol.codes import HostCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import hookctl, plugin_key
from hookrun.protocol.manifest.model import ROLES
from hookrun.protocol.tenants import Limits
from hookrun.supervisor.logs.plugin_logs import PluginLog
from hookrun.supervisor.runtime.instance import InstalledPlugin, Instance
from hookrun.supervisor.runtime.tenant import TenantState
from hookrun.supervisor.settings.runtime import PluginSettings
from hookrun.supervisor.tools.locks import KeyedLock

T = TypeVar("T")
Args = TypeVarTuple("Args")

_CHANGED = "was upgraded, disabled or had its permissions changed meanwhile"


class Snapshot:
    """The instances at one moment. It never changes, so what is worked out from it can be kept."""

    def __init__(self, instances: Mapping[str, Instance]) -> None:
        self.instances = instances
        self._derived: dict[Hashable, Any] = {}

    def derived(self, work_out: Callable[["Snapshot", *Args], T], *args: *Args) -> T:
        key = work_out, args
        found: T | None = self._derived.get(key)
        if found is None:
            found = self._derived[key] = work_out(self, *args)
        return found

    def declaring(self, hook: str) -> list[Instance]:
        """Those that declare `hook`, whether or not they can run, by role and then by id."""
        return self.derived(_declaring, hook)

    def subscribed(self, name: str) -> list[Instance]:
        """Likewise for an application's hook or event, by priority and then by id."""
        return self.derived(_subscribed, name)

    def handling(self, name: str) -> list[Instance]:
        """Those subscribed that can run."""
        return self.derived(_handling, name)


def _subscribed(snapshot: Snapshot, name: str) -> list[Instance]:
    priorities = {
        each: each.plugin.manifest.subscriptions.get(name) for each in snapshot.instances.values()
    }
    found = [each for each, priority in priorities.items() if priority is not None]
    return sorted(found, key=lambda each: (priorities[each], each.id))


def _handling(snapshot: Snapshot, name: str) -> list[Instance]:
    return [each for each in snapshot.subscribed(name) if each.plugin.runnable]


def _declaring(snapshot: Snapshot, hook: str) -> list[Instance]:
    found = [each for each in snapshot.instances.values() if hook in each.plugin.manifest.hooks]
    return sorted(found, key=lambda each: (ROLES.index(each.plugin.manifest.hooks[hook]), each.id))


@dataclass
class PolicyChange:
    """What the barrier puts in force when it lifts. Left alone, that is the plugin as it was."""

    # None uninstalls.
    plugin: InstalledPlugin | None
    # The tables may or may not have changed, so the plugin stays shut until a later change.
    in_doubt: bool


@dataclass(kw_only=True)
class Wiring:
    """What all of a home's registries share. The functions take a plugin's key."""

    settings_of: Callable[[str], PluginSettings]
    open_log: Callable[[str], PluginLog]
    # Awaited before each change, once the plugin's workers have gone.
    before_change: list[Callable[[str], Awaitable[None]]] = field(default_factory=list)
    # Called with the new instance, if there is one, after each change.
    after_change: list[Callable[[Instance | None], None]] = field(default_factory=list)
    # Called with each instance before it can run, and again whenever its settings change.
    on_config: list[Callable[[Instance], None]] = field(default_factory=list)


class Registry:
    def __init__(self, wiring: Wiring, tenant: TenantState) -> None:
        self.tenant, tenant.registry = tenant, self
        self.snapshot = Snapshot({})
        # By id, the plugins whose records could not be read.
        self.damaged: dict[str, HookError] = {}
        self._wiring = wiring
        self._changes = KeyedLock()
        self.mark_seen(0)

    def mark_seen(self, revision: int) -> None:
        """It holds every change up to this one. A write that relies on all of it has `claim`."""
        self.revision = revision
        self.claim = Cell("the tenant's plugins", at_revision(self.tenant.prefix, revision)).claim()

    def set_limits(self, limits: Limits) -> None:
        before = self.tenant.limits
        self.tenant.set_limits(limits)
        # A worker's heap is fixed as it starts. One that is busy ends its entry first.
        if (before.memory_mb, before.concurrency) != (limits.memory_mb, limits.concurrency):
            for instance in self.snapshot.instances.values():
                if instance.lane:
                    instance.lane.dismiss()

    def load(self, plugins: Iterable[InstalledPlugin]) -> None:
        """Take what the tables hold, before anything runs."""
        self.snapshot = Snapshot({plugin.id: self._open(plugin) for plugin in plugins})

    def key_of(self, plugin_id: str) -> str:
        return plugin_key(self.tenant.prefix, plugin_id)

    def get(self, plugin_id: str) -> Instance | None:
        return self.snapshot.instances.get(plugin_id)

    def require(self, plugin_id: str) -> Instance:
        if instance := self.get(plugin_id):
            return instance
        advice = f"not installed; {hookctl('plugins list', self.tenant.prefix)} shows what is"
        raise HookError(HostCode.UNKNOWN_PLUGIN, advice, plugin_id=plugin_id)

    def for_trial(self, plugin: InstalledPlugin) -> Instance:
        """An instance that no hook reaches, and that leaves no log."""
        settings, log = self._settings_of(plugin.id), PluginLog(None, plugin.id, 1)
        return self._configured(Instance(plugin, settings, log, self.tenant))

    def update_config(self, plugin_id: str, values: Mapping[str, Any]) -> None:
        """Settings grant nothing, so the instance stays."""
        instance = self.require(plugin_id)
        instance.plugin = replace(instance.plugin, config=values)
        # Whether it can run may have changed, and that was worked out from the old snapshot.
        self.snapshot = Snapshot(self.snapshot.instances)
        self._configured(instance)

    async def settled(self, plugin_id: str) -> Instance | None:
        """The plugin's instance once no change of it is under way."""
        async with self._changes.hold(plugin_id):
            return self.get(plugin_id)

    @asynccontextmanager
    async def barrier(self, plugin_id: str, *, forced: bool = False) -> AsyncIterator[PolicyChange]:
        """While the body runs, the plugin has no worker and nothing commits in its name.

        `forced` skips `onDeactivate`, for a change that takes away the plugin's trust. No other
        plugin is held up.
        """
        async with self._changes.hold(plugin_id):
            old = self.get(plugin_id)
            uncertain = old is not None and old.cell.status is CellStatus.UNCERTAIN
            change = PolicyChange(old.plugin if old else None, uncertain)
            try:
                if old:
                    await self._shut(old, forced)
                yield change
            finally:
                if not change.in_doubt:
                    await self._replace(plugin_id, old, change.plugin)
                elif old:
                    old.cell.mark_uncertain()

    async def reconfigure(self) -> None:
        """New timeouts apply from the next entry. A new host list is a policy change."""
        for plugin_id in list(self.snapshot.instances):
            instance, settings = self.get(plugin_id), self._settings_of(plugin_id)
            if instance and instance.settings.hosts == settings.hosts:
                instance.settings = settings
            elif instance:
                # `onDeactivate` must not get a turn with hosts that are being taken away.
                async with self.barrier(plugin_id, forced=True):
                    pass

    async def close(self) -> None:
        for instance in self.snapshot.instances.values():
            await instance.close()

    def _settings_of(self, plugin_id: str) -> PluginSettings:
        return self._wiring.settings_of(self.key_of(plugin_id))

    def _open(self, plugin: InstalledPlugin) -> Instance:
        log = self._wiring.open_log(self.key_of(plugin.id))
        instance = Instance(plugin, self._settings_of(plugin.id), log, self.tenant)
        instance.installed = True
        log.tenant_secrets = self.tenant.secrets
        instance.held.callback(self.tenant.secrets.forget, log.secrets)
        return self._configured(instance)

    def _configured(self, instance: Instance) -> Instance:
        for listener in self._wiring.on_config:
            listener(instance)
        return instance

    async def _shut(self, instance: Instance, forced: bool) -> None:
        instance.admitting = False
        if lane := instance.lane:
            lane.evacuate(RuntimeCode.GENERATION_STALE, RuntimeCode.ADMISSION_CLOSED, _CHANGED)
            lane.dismiss(deactivate=not forced)
            await lane.gone()
        for prepare in self._wiring.before_change:
            await prepare(instance.key)
        await instance.cell.invalidate()

    async def _replace(
        self, plugin_id: str, old: Instance | None, plugin: InstalledPlugin | None
    ) -> None:
        instances = {key: each for key, each in self.snapshot.instances.items() if each is not old}
        if plugin:
            instances[plugin_id] = self._open(plugin)
        self.snapshot = Snapshot(instances)
        self.damaged.pop(plugin_id, None)
        for listener in self._wiring.after_change:
            listener(instances.get(plugin_id))
        if old:
            await old.close()
