"""A real supervisor whose plugins run whatever JavaScript a test hands them.

    async with open_stage(tmp_path, clock, "a", "b") as stage:
        call = await stage.reach("a", "gate('here').then(() => ask('b', '1 + 1'))")
        stage.open("here")
        assert await call == 2

In a script, `gate(name)` waits until the test opens it, `mark(name)` only tells the test,
`ask(plugin, script)` calls another plugin, and `codeOf(promise)` is the code of its rejection.
"""

import asyncio
import json
from collections import defaultdict
from contextlib import asynccontextmanager

import pytest

from hookrun.supervisor import HookError, Supervisor
from support.plugins import install

URL = "https://example.org/file"
TEXT = {"type": "string"}

_ACTOR = """
const gate = (name) => commands.execute("app.test.gate", name);
const mark = (name) => commands.execute("app.test.mark", name);
const ask = (name, script) =>
  commands.execute(`acme.${name}${name}.serve`, script).then(JSON.parse);
const codeOf = (promise) => promise.then(() => "no error", (error) => error.code);
const state = {};
commands.register(`${ID}.run`, (script) => eval(script));
commands.register(`${ID}.serve`, async (script) => JSON.stringify((await eval(script)) ?? null));
hooks.beforeCreate((ctx) => eval(ctx.headers.find(({name}) => name === ID)?.value ?? ""));
"""


def id_of(name):
    return f"acme.{name}{name}"


async def failure(awaitable):
    with pytest.raises(HookError) as caught:
        await awaitable
    return caught.value


async def until(condition):
    """For what happens in another process, where no event can be set."""
    while not (value := await condition()):
        await asyncio.sleep(0.005)
    return value


async def turns():
    """Let the loop run what is ready, and what that makes ready."""
    for _ in range(20):
        await asyncio.sleep(0)


class Stage:
    host: Supervisor

    def __init__(self, folder, clock):
        self.folder = folder
        self.clock = clock
        self.marks = []
        self.cancelled = []
        self._reached = defaultdict(asyncio.Event)
        self._opened = defaultdict(asyncio.Event)

    async def mark(self, name):
        self.marks.append(name)
        self._reached[name].set()

    async def gate(self, name):
        await self.mark(name)
        try:
            await self._opened[name].wait()
        except asyncio.CancelledError:
            self.cancelled.append(name)
            raise

    def open(self, name):
        self._opened[name].set()

    async def reached(self, name):
        await self._reached[name].wait()
        self._reached[name].clear()

    async def add(self, name, top_level="", *, role=None, commands=(), invokes=(), **manifest):
        public = {"id": "serve", "public": True, "argsSchema": TEXT, "resultSchema": TEXT}
        others = [f"{id_of(other)}.serve" for other in "abcdefghij"]
        return await install(
            self.host,
            self.folder,
            id_of(name),
            f"const ID = {json.dumps(id_of(name))};{_ACTOR}{top_level}",
            hooks={"beforeCreate": role} if role else None,
            commands=["run", public, *commands],
            invokesCommands=["app.test.gate", "app.test.mark", *others, *invokes],
            **manifest,
        )

    def run(self, name, script="null"):
        return asyncio.ensure_future(self.host.call(f"{id_of(name)}.run", script))

    def resolve(self, url=URL, **scripts):
        """Each keyword is a plugin, and the script that its `beforeCreate` runs."""
        headers = {id_of(name): script for name, script in scripts.items()}
        resolving = self.host.resolve([url], save_dir=self.folder, headers=headers)
        return asyncio.ensure_future(resolving)

    async def reach(self, name, script, place="here"):
        """Start a script, and return its call once it has come to `place`."""
        call = self.run(name, script)
        await self.reached(place)
        return call

    async def workers(self):
        return {each.plugin_id[-1]: each for each in (await self.host.status()).workers}

    async def pid(self, name):
        return (await self.workers())[name].pid

    async def queued(self, name, count=1):
        async def enough():
            worker = (await self.workers()).get(name)
            return worker and worker.queued == count

        await until(enough)

    async def gone(self, name):
        async def absent():
            return name not in await self.workers()

        await until(absent)

    async def wait(self, seconds):
        self.clock.advance(seconds)
        await turns()

    async def logged(self, name):
        return [entry.message for entry in await self.host.logs.list(id_of(name))]


@asynccontextmanager
async def open_stage(folder, clock, *names, commands=None, adapters=None, **settings):
    stage = Stage(folder, clock)
    offered = {"app.test.gate": stage.gate, "app.test.mark": stage.mark, **(commands or {})}
    adapters = {"clock": clock, "commands": offered, **(adapters or {})}
    stage.host = Supervisor(folder / "home", settings=settings, **adapters)
    async with stage.host:
        for name in names:
            await stage.add(name)
        yield stage
