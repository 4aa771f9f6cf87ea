"""Real plugins whose post-hooks call into the test, which stands in for the outside world."""

import asyncio
import threading
from collections import defaultdict

from support.plugins import write_plugin

# `effect` is the side effect. The test can hold the guest before it or after it, or fail it.
_SOURCE = """
const handle = async ({task, filePath, delivery, error}) => {
  const event = JSON.stringify({task, filePath, delivery, error});
  const call = (step, more) => commands.execute(`app.world.${step}`, {plugin: PLUGIN, ...more});
  await call("before");
  const stores = await storage.get("probe").then(() => true, () => false);
  await call("effect", {id: delivery.id, event, version: VERSION, stores});
  if (await call("after")) {
    log.warn("the webhook answered 503");
    throw new Error("the webhook is down");
  }
};
hooks.afterComplete(handle);
hooks.onError(handle);
"""
_STEPS = ("before", "effect", "after")


def subscriber(parent, plugin_id, version="1.0.0"):
    return write_plugin(
        parent / version,
        plugin_id,
        f"const PLUGIN = {plugin_id!r}, VERSION = {version!r};{_SOURCE}",
        hooks={"afterComplete": "audit", "onError": "audit"},
        version=version,
        permissions=["http"],
        optionalPermissions=["storage"],
        invokesCommands=[f"app.world.{step}" for step in _STEPS],
    )


class Hold:
    """Keeps one guest call waiting, after letting `skip` of them through."""

    def __init__(self, skip):
        self.skip = skip
        self._reached, self._released = threading.Event(), threading.Event()

    def wait(self):
        assert self._reached.wait(20), "no guest got this far"

    def release(self):
        self._released.set()

    async def enter(self):
        self.skip -= 1
        if self.skip == -1:
            self._reached.set()
            await asyncio.to_thread(self._released.wait, 20)


class World:
    def __init__(self):
        self.effects = defaultdict(list)
        # Plugins that throw after their side effect.
        self.down = set()
        self._holds = {}
        self.commands = {f"app.world.{step}": getattr(self, f"_{step}") for step in _STEPS}

    def hold(self, plugin_id, step, *, skip=0):
        hold = self._holds[plugin_id, step] = Hold(skip)
        return hold

    def release_all(self):
        for hold in self._holds.values():
            hold.release()

    async def _before(self, call):
        await self._pass(call["plugin"], "before")

    async def _effect(self, call):
        self.effects[call["plugin"]].append(call)

    async def _after(self, call):
        await self._pass(call["plugin"], "after")
        return call["plugin"] in self.down

    async def _pass(self, plugin_id, step):
        if hold := self._holds.get((plugin_id, step)):
            await hold.enter()


def complete(host, folder, task_id):
    """Finalize a new file. With an asyncio host, await the result."""
    source = folder / f"{task_id}.bin"
    source.write_text(task_id)
    return host.finalize(task_id, source, save_dir=folder)


def states(rows):
    return [(row.reason or row.status, row.attempts) for row in rows]
