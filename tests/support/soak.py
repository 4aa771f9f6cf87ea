"""Many calls over many plugins, among kills, timeouts, cancellations and policy changes.

Then several processes call a shared home, while its owner keeps being killed or closed.

The long form, from tests/: python -m support.soak 100000 [SEED]
"""

import asyncio
import gc
import os
import random
import signal
import sys
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hookrun.supervisor import App, Call, HookError, Supervisor
from hookrun.supervisor.tools.threads import end_spare_threads
from support.clock import ManualClock
from support.plugins import install
from support.shop import script
from support.soak_owners import soak_owners
from support.workers import is_running, parent_of, process_status

CALLERS = 12
HANG_SECONDS = 60
FAULTS_PER_CALL = 0.02

# It carries its token through every wait, and reports a stray if another entry ran meanwhile.
SOURCE = """
let current = null;
async function work({token, how, other}) {
  current = token;
  if (how === "spin") for (;;);
  if (how === "hang") await new Promise(() => {});
  if (how === "throw") throw new Error(token);
  if (how === "timer") setTimeout(() => commands.execute("app.soak.stray").catch(() => {}), 20);
  let echo = token;
  if (how === "file") await fs.storage.write("last", token);
  if (how === "app") echo = await commands.execute("app.soak.echo", token);
  if (how === "nested") {
    const call = commands.execute(`${other}.work`, {token, how: "app"});
    echo = await call.then((text) => text.split(" ")[1], () => token);
  }
  if (current !== token || echo !== token) await commands.execute("app.soak.stray");
  return `${ID} ${token}`;
}
commands.register(`${ID}.work`, work);
hooks.beforeCreate(async (ctx) => {
  ctx.metadata.set("answer", await work(Object.fromEntries(new URL(ctx.uris[0]).searchParams)));
});
"""
TENANTS = ["acme", "globex", "initech"]
TENANT_CALLS = 0.2
# Every tenant has it, under the same id.
TENANT_SOURCE = """
on("work", async (token, { tenant }) => `${tenant} ${await api.echo(token)}`);
on("happened", (token) => api.heard(token));
"""
TEXT = {"type": "string"}
WORK = {
    "id": "work",
    "public": True,
    "argsSchema": {
        "type": "object",
        "properties": {"token": TEXT, "how": TEXT, "other": TEXT},
        "additionalProperties": False,
    },
    "resultSchema": TEXT,
}
BEHAVIOURS = {
    "plain": 700,
    "app": 150,
    "nested": 120,
    "file": 50,
    "throw": 15,
    "timer": 10,
    "hang": 3,
    "spin": 2,
}
FAULTS = {
    "kill": 50,
    "grant": 20,
    "disable": 10,
    "quarantine": 10,
    "upgrade": 5,
    "kill the fork server": 1,
}
EXPECTED = {
    "host.circuit_open",
    "host.queue_timeout",
    "host.worker_lost",
    "plugin.command.not_available",
    "plugin.hook.timeout",
    "plugin.hook.worker_crashed",
    "plugin.lifecycle.activation_cap_exceeded",
    "plugin.runtime.permission_generation_stale",
}


class Footprint(NamedTuple):
    objects: int
    resident_kib: int
    descriptors: int
    processes: int
    threads: int


class Soak:
    def __init__(self, folder, seed, plugins):
        self.folder = folder
        self.random = random.Random(seed)
        self.ids = [f"soak.p{number}" for number in range(plugins)]
        self.cap = plugins * 4 // 5
        self.clock = ManualClock()
        self.seen = Counter()
        self.sent = 0
        self.strays = 0
        offered = {"app.soak.echo": self.echo, "app.soak.stray": self.stray}
        settings = {"workers": {"max_active": self.cap}, "timeouts": {"activation": 3600}}
        app = App("soak")
        self.work = app.hook("work", str, on_failure="stop", timeout=3600)
        self.happened = app.event("happened", str)
        # The events that have been accepted, and not yet heard.
        self.owed = set()
        app.function("echo")(self.echo)
        app.function("heard")(self.heard)
        self.host = Supervisor(
            folder / "home", app=app, settings=settings, clock=self.clock, commands=offered
        )

    async def heard(self, call: Call, token: str):
        self.strays += not token.startswith(f"{call.tenant} ")
        self.owed.discard(token)

    async def echo(self, token):
        await asyncio.sleep(0)
        return token

    async def stray(self, _):
        self.strays += 1

    async def add(self, plugin_id, version=0):
        await install(
            self.host,
            self.folder,
            plugin_id,
            f"const ID = '{plugin_id}';{SOURCE}",
            hooks={"beforeCreate": "resolve"},
            commands=[WORK],
            version=f"1.0.{version}",
            permissions=["metadata", "fs.storage"],
            optionalPermissions=["http"],
            hostPermissions=[f"https://{plugin_id}.example/*"],
            invokesCommands=["app.soak.echo", "app.soak.stray", *(f"{o}.work" for o in self.ids)],
        )

    async def call(self, plugin_id, args, as_hook):
        if not as_hook:
            return await self.host.call(f"{plugin_id}.work", args)
        query = "&".join(f"{name}={value}" for name, value in args.items())
        url = f"https://{plugin_id}.example/?{query}"
        request = await self.host.resolve([url], save_dir=self.folder)
        assert request.uris == [url]
        assert request.metadata.keys() <= {plugin_id}
        return request.metadata.get(plugin_id, {}).get("answer")

    async def one_call(self, behaviours=BEHAVIOURS):
        self.sent += 1
        pick, token = self.random, f"t{self.sent}"
        plugin_id, other = pick.sample(self.ids, 2)
        (how,) = pick.choices(list(behaviours), behaviours.values())
        args = {"token": token, "how": how, "other": other}
        call = asyncio.ensure_future(self.call(plugin_id, args, as_hook=pick.random() < 0.5))
        if pick.random() < FAULTS_PER_CALL:
            asyncio.get_running_loop().call_later(pick.uniform(0, 0.003), call.cancel)
        await asyncio.wait([call], timeout=HANG_SECONDS)
        assert call.done(), f"{token} hung: {await self.host.status()}"
        if call.cancelled():
            return "cancelled"
        if isinstance(error := call.exception(), HookError):
            named = error.details["plugin"] if error.fault == "host" else error.plugin_id
            assert named == plugin_id, error
            threw = error.code == "plugin.runtime.fault" and error.message.endswith(token)
            assert threw or error.code in EXPECTED, error
            return error.code
        answer = call.result()
        assert answer in (None, f"{plugin_id} {token}"), f"{token} got {answer}"
        return "answered" if answer else "not asked"

    async def one_tenant_call(self):
        self.sent += 1
        tenant, token = self.host.tenant(self.random.choice(TENANTS)), f"t{self.sent}"
        if self.random.random() < 0.3:
            self.owed.add(f"{tenant.name} {token}")
            await tenant.emit(self.happened, f"{tenant.name} {token}")
            return "emitted"
        try:
            result = await asyncio.wait_for(tenant.run(self.work, token), HANG_SECONDS)
        except HookError as error:
            result = error
        if isinstance(result, HookError):
            assert result.code in EXPECTED, result
            return result.code
        assert result.value == f"{tenant.name} {token}", f"{token} got {result}"
        return "ran"

    async def one_fault(self):
        plugins, plugin_id = self.host.plugins, self.random.choice(self.ids)
        untried = [kind for kind in FAULTS if kind not in self.seen]
        kind, *_ = untried or self.random.choices(list(FAULTS), FAULTS.values())
        if kind == "grant":
            await plugins.grant(plugin_id, "http")
            await plugins.revoke(plugin_id, "http")
        elif kind == "disable":
            await plugins.disable(plugin_id)
            await plugins.enable(plugin_id)
        elif kind == "quarantine":
            await plugins.quarantine(plugin_id)
            await plugins.release(plugin_id)
        elif kind == "upgrade":
            await self.add(plugin_id, self.sent)
        else:
            await self.kill(fork_server="server" in kind)
        return kind

    async def kill(self, fork_server):
        pids = [worker.pid for worker in (await self.host.status()).workers if worker.pid]
        with suppress(OSError, IndexError):  # There may be none, or it may just have ended.
            worker = self.random.choice(pids)
            if (server := parent_of(worker)) in _children(os.getpid()):
                os.kill(server if fork_server else worker, signal.SIGKILL)

    async def round(self, calls):
        end, one_at_a_time = self.sent + calls, asyncio.Lock()

        async def caller():
            while self.sent < end:
                of_tenant = self.random.random() < TENANT_CALLS
                self.seen.update([await (self.one_tenant_call() if of_tenant else self.one_call())])
                if self.random.random() < FAULTS_PER_CALL and not one_at_a_time.locked():
                    async with one_at_a_time:
                        self.seen.update([await self.one_fault()])

        await asyncio.gather(*(caller() for _ in range(CALLERS)))
        # Among the faults, every stuck call may have been killed before its deadline.
        self.seen.update([await self.one_call({"hang": 1})])
        async with asyncio.timeout(HANG_SECONDS):
            while (await self.host.deliveries.drain()).remaining:
                await asyncio.sleep(0.01)
        assert not self.owed, "an event was lost"
        # Beside an upgrade's trial and two spares, a spare that was dropped may still be dying.
        async with asyncio.timeout(HANG_SECONDS):
            while len(_grandchildren()) > self.cap + 3:
                await asyncio.sleep(0.01)
        assert not self.strays, "guest code ran with another entry's context or authority"

    async def pass_time(self):
        """Fast, and by turns of the loop, so that a loaded machine slows the clock too."""
        while True:
            await asyncio.sleep(0.01)
            self.clock.advance(0.25)

    async def footprint(self):
        """Once every worker has idled out."""
        while (await self.host.status()).workers:
            self.clock.advance(60)
            await asyncio.sleep(0.01)
        await self.host.invocations.list(limit=1)
        await self.host.logs.list(limit=1)
        self.clock.advance(3600)
        await asyncio.sleep(0)
        end_spare_threads()  # They would end by themselves, but in real seconds.
        gc.collect()
        return Footprint(
            objects=len(gc.get_objects()),
            resident_kib=int(process_status(os.getpid())["RssAnon"].split()[0]),
            # SQLite keeps the descriptors of a thread's closed connection for the next.
            descriptors=sum("hookrun.db" not in target for target in _open_files()),
            processes=len(_children(os.getpid()) + _grandchildren()),
            threads=threading.active_count(),
        )


def _open_files():
    for name in os.listdir("/proc/self/fd"):
        with suppress(FileNotFoundError):
            yield os.readlink(f"/proc/self/fd/{name}")


def _children(parent):
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            if parent_of(pid) == parent and is_running(pid):
                found.append(pid)
    return found


def _grandchildren():
    return [pid for child in _children(os.getpid()) for pid in _children(child)]


async def soak(folder, *, calls, seed, plugins=20, rounds=4):
    """What was seen, and the footprint after each round."""
    run, footprints = Soak(folder, seed, plugins), []
    async with run.host:
        for plugin_id in run.ids:
            await run.add(plugin_id)
        for name in TENANTS:
            await run.host.tenant(name).plugins.install(script("work", TENANT_SOURCE), approve=True)
        for _ in range(rounds):
            ticking = asyncio.create_task(run.pass_time())
            await run.round(calls // rounds)
            ticking.cancel()
            footprints.append(await run.footprint())
    return run.seen, footprints


if __name__ == "__main__":
    calls, seed, *_ = *map(int, sys.argv[1:]), 0
    with tempfile.TemporaryDirectory() as scratch:
        seen, footprints = asyncio.run(soak(Path(scratch), calls=calls, seed=seed, rounds=10))
        seen += soak_owners(Path(scratch, "shared"), changes=max(calls // 2000, 4), seed=seed)
    for line in [*seen.most_common(), *footprints]:
        sys.stdout.write(f"{line}\n")
