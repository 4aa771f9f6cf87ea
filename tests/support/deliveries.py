"""The delivery service on a real home, with scripted plugins in place of workers."""

import asyncio
import itertools
from collections import namedtuple
from dataclasses import replace
from pathlib import Path

import msgspec

from hookrun.journal.store.deliveries import RetireDeliveries
from hookrun.journal.store.delivery_policy import DeliveryPolicy
from hookrun.journal.store.delivery_reports import DeliveryFilter, list_deliveries, summarize
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.model import Command, Engines, Manifest
from hookrun.protocol.tasks import Task, TaskError
from hookrun.supervisor.clock import unix_ms
from hookrun.supervisor.downloads.hooks.post_hooks import PostHookSpec
from hookrun.supervisor.downloads.tasks.leases import Lease
from hookrun.supervisor.downloads.tasks.states import TaskStates
from hookrun.supervisor.events.application import EmittedSpec
from hookrun.supervisor.events.commands import CommandSpec
from hookrun.supervisor.events.service import Events
from hookrun.supervisor.logs.plugin_logs import NO_LOG
from hookrun.supervisor.plugins.registries import Registries
from hookrun.supervisor.runtime.instance import InstalledPlugin
from hookrun.supervisor.runtime.registry import Wiring
from hookrun.supervisor.settings.runtime import PluginSettings
from support.clock import ManualClock
from support.postgres import open_store
from support.writes import Run, SteppedCommits

Call = namedtuple("Call", "plugin_id version subject content permissions")


def plugin(plugin_id, version="1.0.0", *, hooks=("afterComplete", "onError"), **policy):
    manifest = Manifest(
        id=plugin_id,
        name=plugin_id,
        version=version,
        description="",
        categories=(),
        engines=Engines(motrix="*"),
        main="main.js",
        activation_events=("*",),
        permissions=("http",),
        optional_permissions=("notify", "storage"),
        hooks=dict.fromkeys(hooks, "audit"),
        commands={f"{plugin_id}.run": Command(id=f"{plugin_id}.run", title="Run")},
    )
    policy = {"permissions": frozenset({"http", "notify"}), "digest": version, **policy}
    return InstalledPlugin(manifest=manifest, files=Path(), **policy)


async def throws():
    raise HookError("plugin.runtime.fault", "the webhook is down")


def refused(code):
    async def refuse():
        raise HookError(code, "refused")

    return refuse


class Held:
    """A plugin that stays in its hook until released."""

    def __init__(self):
        self.entered = asyncio.Event()
        self.release = asyncio.Event()

    async def __call__(self):
        self.entered.set()
        await self.release.wait()


class ScriptedHook(PostHookSpec):
    def __init__(self, name, rig):
        super().__init__(name, None, rig.store)
        self._rig = rig

    async def _send(self, instance, message, event, permissions):
        await self._rig.enter(instance, self.name, event, permissions)


class Rig:
    def __init__(self, root, *plugins, clock=None, jitter=1.0, **policy):
        self.root = root
        self.clock = clock or ManualClock()
        self.policy = DeliveryPolicy(**policy)
        self.jitter = jitter
        self.effects = SteppedCommits()
        self.plugins = {each.id: each for each in map(_as_plugin, plugins)}
        # What each plugin does when called; by default it returns at once.
        self.script = {}
        self.calls = []
        self._numbers = itertools.count(1)

    async def __aenter__(self):
        self.store = open_store(self.root, effects=self.effects)
        wiring = Wiring(settings_of=lambda _: PluginSettings(), open_log=lambda _: NO_LOG)
        registries = Registries(wiring, None)
        self.registry = registries.default
        self.registry.load(self.plugins.values())
        self.service = Events(
            self.store,
            registries,
            CommandSpec(self),
            EmittedSpec(None, ()),
            self.policy,
            self.clock,
            lambda: self.jitter,
        )
        await self.service.open()
        for hook in ("afterComplete", "onError"):
            self.service.declare(ScriptedHook(hook, self))
        self._states = TaskStates(self.store, self.service, self.registry, self.clock)
        return self

    async def __aexit__(self, *_):
        await self.service.close(0)
        self.store.close()

    async def crash(self):
        """Start again, the old owner having written nothing more."""
        self.store.close()
        await self.service.close(0)
        await self.__aenter__()

    async def enter(self, instance, subject, content, permissions):
        version = instance.plugin.version
        self.calls.append(Call(instance.id, version, subject, content, permissions))
        if act := self.script.get(instance.id):
            await act()

    async def run(self, instance, command_id, args, ceiling):
        await self.enter(instance, command_id, msgspec.json.decode(args), ceiling)

    async def vet(self, *_):
        pass

    def task(self, status="completed", **fields):
        now, number = unix_ms(self.clock), next(self._numbers)
        usual = {
            "id": f"task-{number}",
            "uris": [],
            "source_url": "https://example.com/a",
            "save_dir": "/downloads",
            "file_path": f"/downloads/{number}.bin",
            "error": TaskError(code="NETWORK", message="reset") if status == "error" else None,
            "created_at": now,
            "updated_at": now,
            "finished_at": now,
        }
        return Task(status=status, **usual | fields)

    async def finish(self, status="completed", **fields):
        return await self.end(self.task(status, **fields))

    async def end(self, task, also=None, lease=None):
        return await self._states.end(lease or Lease(task.id, False), task, also)

    async def finish_many(self, count, **fields):
        return await asyncio.gather(*(self.finish(**fields) for _ in range(count)))

    async def enqueue(self, plugin_id, args=b"{}", key=None):
        return await self.service.enqueue(self.registry, f"{plugin_id}.run", msgspec.Raw(args), key)

    async def drain(self, after=0):
        self.clock.advance(after)
        return await self.service.scheduler.drain(20)

    async def replay(self, *ids, upgrade=False, **wanted):
        return await self.service.replay(
            self.registry, ids or None, DeliveryFilter(**wanted), upgrade=upgrade
        )

    async def change(self, plugin_id, new, reason=None, *, meanwhile=None):
        async with self.registry.barrier(plugin_id) as change:
            if meanwhile:
                await meanwhile()
            if reason:
                keep = (new.version, new.digest) if reason == "superseded" else None
                await self.store.writer.write(
                    RetireDeliveries(plugin_id, unix_ms(self.clock), reason, keep, self.policy)
                )
            latest = next(self._numbers)
            bump = "UPDATE plugin_generation SET last = ?"
            self.store.writer.submit(Run(lambda db: db.execute(bump, [latest]).rowcount))
            change.plugin = new and replace(new, generation=latest)
        self.plugins = {key: each.plugin for key, each in self.registry.snapshot.instances.items()}

    async def sql(self, statement, *values):
        return await self.store.writer.write(
            Run(lambda db: db.execute(statement, values).fetchall())
        )

    def read(self, query, *values):
        return self.store.db.execute(query, values).fetchall()

    def rows(self, **wanted):
        return list_deliveries(self.store.db, DeliveryFilter(**wanted))

    def states(self, **wanted):
        return [(row.reason or row.status, row.attempts) for row in self.rows(**wanted)]

    def summary(self):
        return summarize(self.store.db)

    def ledger(self):
        return self.read(
            """SELECT plugin_id, pool = 'active', row_count, bytes, kept_bytes FROM delivery_ledger
               WHERE (row_count, bytes, kept_bytes) != (0, 0, 0) ORDER BY 1, 2"""
        )

    def recount(self):
        return self.read(
            """SELECT plugin_id, status IN ('pending', 'delivering') AS live, count(*),
                   sum(512 + iif(payload IS NULL,
                       coalesce(length(CAST(error_code || error_message AS BLOB)), 0),
                       length(payload))),
                   sum(kept_bytes)
               FROM deliveries GROUP BY 1, 2 ORDER BY 1, 2"""
        )


def _as_plugin(given):
    return plugin(given) if isinstance(given, str) else given


async def until(condition):
    """For what another thread commits, where there is no event to wait on."""
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.002)
