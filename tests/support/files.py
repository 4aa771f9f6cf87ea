"""A real supervisor, with plugins that run a test's script in a command or in any hook.

A script is the body of an async function that sees `ctx`, the SDK, `codeOf(promise)`, which is the
code of a rejection, and `ask(name, value)`, which awaits the test's `desk.answers[name](value)`.
"""

import asyncio
import inspect
import itertools
import os
from contextlib import asynccontextmanager, suppress

from hookrun.supervisor import Supervisor
from support.clock import ManualClock
from support.plugins import install

PLUGIN = "acme.files"
FILE_PERMISSIONS = ["fs.storage", "fs.task.write"]

_ROLES = {
    "beforeCreate": "resolve",
    "beforeFinalize": "post-process",
    "afterComplete": "enrich",
    "onError": "enrich",
}
_SOURCE = """
const ask = (name, value = null) => commands.execute("app.test.ask", {name, value});
const codeOf = (promise) => promise.then(() => "no error", (error) => error.code);
const text = (bytes) => bytes && new TextDecoder().decode(bytes);
const run = async (script, ctx) => (await eval(`(async () => {${script}})()`)) ?? null;
commands.register(`${ID}.run`, (script) => run(script));
for (const hook of ["beforeCreate", "beforeFinalize", "afterComplete", "onError"]) {
  hooks[hook](async (ctx) => {
    const script = await ask("script", [ID, hook]);
    if (script) await ask("result", await run(script, ctx));
  });
}
"""


class Desk:
    host: Supervisor

    def __init__(self, folder, permissions):
        self.folder = folder
        self.permissions = permissions
        self.clock = ManualClock()
        self.home = folder / "home"
        self.storage = self.home / "data" / PLUGIN
        self.downloads = folder / "downloads"
        self.downloads.mkdir(exist_ok=True)
        self.scripts = {}
        self.results = []
        self.answers = {
            "script": lambda key: self.scripts.pop(tuple(key), None),
            "result": self.results.append,
        }
        self._task_ids = (f"task-{number}" for number in itertools.count())

    async def answer(self, question):
        answer = self.answers[question["name"]](question["value"])
        return await answer if inspect.isawaitable(answer) else answer

    def inbox(self, name):
        """A queue of the values that scripts pass to `ask(name, value)`."""
        queue = asyncio.Queue()
        self.answers[name] = queue.put_nowait
        return queue

    async def add(self, plugin_id=PLUGIN, permissions=None, role="post-process", **manifest):
        return await install(
            self.host,
            self.folder,
            plugin_id,
            f'const ID = "{plugin_id}";{_SOURCE}',
            hooks=_ROLES | {"beforeFinalize": role},
            commands=["run"],
            invokesCommands=["app.test.ask"],
            permissions=permissions or self.permissions,
            **manifest,
        )

    def download(self, name="a.bin", data=b"0123456789"):
        path = self.downloads / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    async def command(self, script, plugin_id=PLUGIN):
        return await self.host.call(f"{plugin_id}.run", script)

    async def finalize(self, path, script=None, **options):
        """The completed task."""
        self.scripts[PLUGIN, "beforeFinalize"] = script
        options.setdefault("save_dir", self.downloads)
        return await self.host.finalize(next(self._task_ids), path, **options)

    async def hook(self, hook, script, path=None, **options):
        """What the script returns when it runs in that hook."""
        self.results.clear()
        self.scripts[PLUGIN, hook] = script
        options.setdefault("save_dir", self.downloads)
        self.task_id = next(self._task_ids)
        if hook == "beforeCreate":
            await self.host.resolve(["https://example.org/a"], **options)
        elif hook == "onError":
            await self.host.fail(self.task_id, path=path, **options)
        else:
            await self.host.finalize(self.task_id, path, **options)
        await self.host.deliveries.drain()
        assert self.results, [entry.fields for entry in await self.host.logs.list(PLUGIN)]
        return self.results.pop()

    def drafts(self):
        return list(self.home.rglob("draft-*"))


@asynccontextmanager
async def open_desk(folder, *, add=True, permissions=FILE_PERMISSIONS, effects=None, **settings):
    desk = Desk(folder, permissions)
    desk.host = Supervisor(
        desk.home,
        settings=settings,
        clock=desk.clock,
        commands={"app.test.ask": desk.answer},
        effects=effects,
    )
    async with desk.host:
        if add:
            await desk.add()
        yield desk


async def eventually(condition):
    """For what happens on another thread or in another process."""
    while not (value := condition()):
        await asyncio.sleep(0.005)
    return value


def times_open(path):
    """How many of this process's descriptors lead to `path`."""
    count = 0
    for number in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            count += os.readlink(f"/proc/self/fd/{number}") == str(path)
    return count
