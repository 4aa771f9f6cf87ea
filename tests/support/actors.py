"""Real plugins whose hooks run whatever JavaScript a test has given them.

cast = Cast()
with BlockingSupervisor(home, commands=cast.commands) as host:
    host.plugins.install(actor(folder, "acme.sorter", "post-process"), approve=True)
    cast.scripts["acme.sorter", "beforeFinalize"] = "ctx.update({filePath: 'b'})"
"""

import asyncio
from contextlib import asynccontextmanager

from hookrun.supervisor import Supervisor
from support.plugins import write_plugin

URL = "https://example.org/a.bin"
PRE_HOOKS = ("beforeCreate", "beforeFinalize")
HOOKS = (*PRE_HOOKS, "afterComplete", "onError")

_SOURCE = """
const AsyncFunction = (async () => {}).constructor;
const pause = () => commands.execute("app.test.pause");
for (const hook of HOOKS) hooks[hook](async (ctx) => {
  const seen = JSON.parse(JSON.stringify({ ...ctx, signal: 0, metadata: ctx.metadata.getAll() }));
  const script = await commands.execute("app.test.cue", { plugin: ID, hook, seen });
  await AsyncFunction("ctx", "pause", script)(ctx, pause);
});
"""


def actor(parent, plugin_id, role, hooks=HOOKS, **manifest):
    return write_plugin(
        parent,
        plugin_id,
        f"const ID = {plugin_id!r}, HOOKS = {list(hooks)};{_SOURCE}",
        hooks=dict.fromkeys(hooks, role),
        invokesCommands=["app.test.cue", "app.test.pause"],
        **{"permissions": ["metadata", "fs.task.write"], **manifest},
    )


class Cast:
    """A script that awaits `pause()` runs `on_pause`, sets `paused`, and waits for `resume`."""

    def __init__(self):
        self.commands = {"app.test.cue": self._cue, "app.test.pause": self._pause}
        self.clear()

    def clear(self):
        self.scripts, self.calls, self.on_pause = {}, [], None
        self.paused, self.resume = asyncio.Event(), asyncio.Event()

    def order(self, hook):
        return [call["plugin"] for call in self.calls if call["hook"] == hook]

    def seen(self, plugin_id, hook):
        """The context of each call."""
        return [c["seen"] for c in self.calls if (c["plugin"], c["hook"]) == (plugin_id, hook)]

    async def _cue(self, call):
        self.calls.append(call)
        return self.scripts.get((call["plugin"], call["hook"]), "")

    async def _pause(self, _):
        if self.on_pause:
            await self.on_pause()
        self.paused.set()
        await self.resume.wait()


@asynccontextmanager
async def staged(folder, roles, **options):
    """A supervisor with an actor for each of `roles`, by plugin id, and their cast."""
    cast = Cast()
    async with Supervisor(folder / "home", commands=cast.commands, **options) as host:
        for plugin_id, role in roles.items():
            await host.plugins.install(actor(folder, plugin_id, role), approve=True)
        yield host, cast


def downloaded(folder, name="a.bin", content=b"the download"):
    path = folder / "incoming" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
