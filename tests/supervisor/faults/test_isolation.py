"""What hangs holds up only its own work, and what is gone leaves nothing behind."""

import asyncio
import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookrun.journal import inbox
from hookrun.journal.effects.seam import Effects
from hookrun.supervisor import Supervisor, connect
from support.actors import downloaded, staged
from support.http import LoopbackServer
from support.mounts import tmpfs
from support.sdk import scripted
from support.stage import failure, id_of, open_stage, until

PERMISSIONS = ["http", "storage", "notify", "fs.storage"]
EVERY_CAPABILITY = """
    await crypto.hmac("sha1", "key", new Uint8Array(1 << 20));
    await storage.set("key", 1);
    await storage.keys();
    await fs.storage.write("file", "text");
    await notify.show({ title: "title", body: "body" });
    await commands.execute("app.test.plain");
    await http.get(args.url, { cookies: "jar" });
    log.info("done");
"""


def using_everything(folder, source="", **manifest):
    host = {"notifier": id, "commands": {"app.test.plain": bool}, "listen": True}
    manifest |= {"permissions": PERMISSIONS, "invokesCommands": ["app.test.plain"]}
    return scripted(folder, source, host=host, **manifest)


async def test_the_applications_default_executor_is_never_needed(tmp_path):
    asked = []

    class Full(ThreadPoolExecutor):
        def submit(self, work, *_):
            asked.append(work)
            raise RuntimeError("the application has filled it")

    asyncio.get_running_loop().set_default_executor(Full())
    hooks = {"beforeFinalize": "enrich", "afterComplete": "audit"}
    source = "".join(f"hooks.{hook}(() => {{}});" for hook in hooks)
    with LoopbackServer() as site:
        async with using_everything(tmp_path, source, hooks=hooks) as plugin:
            url = site.route("/").replace("127.0.0.1", "localhost")
            await plugin.run(EVERY_CAPABILITY, url=url)
            async with connect(tmp_path / "home") as host:
                await host.finalize("t", downloaded(tmp_path), save_dir=tmp_path)
                await host.deliveries.drain()
                assert (await host.deliveries.summary()).delivered == 1
                await host.inbox.drain()
                await host.logs.list()
                await host.reload()
                await host.doctor(tmp_path)
                await host.plugins.uninstall(plugin.id)
    assert asked == []


class Frozen(Effects):
    """A sync on one volume waits for the thaw."""

    def __init__(self, volume):
        self.volume, self.thaw, self.stuck = volume, threading.Event(), []

    def fsync(self, fd):
        if os.fstat(fd).st_dev == self.volume.stat().st_dev:
            self.stuck.append(fd)
            self.thaw.wait(60)
        super().fsync(fd)

    async def holds(self, count):
        while len(self.stuck) < count:
            await asyncio.sleep(0.005)


@pytest.fixture
def frozen(tmp_path):
    with tmpfs(tmp_path / "frozen") as volume:
        yield Frozen(volume)


async def test_finalizes_that_hang_on_a_volume_hold_up_no_other(tmp_path, frozen):
    def finalize(name, source, target):
        return asyncio.ensure_future(host.finalize(name, downloaded(source, name), save_dir=target))

    volume = frozen.volume
    async with staged(tmp_path, {"acme.sorter": "enrich"}, effects=frozen) as (host, _):
        try:
            hanging = [finalize(f"within {n}", volume, volume) for n in range(40)]
            hanging += [finalize(f"onto {n}", tmp_path, volume) for n in range(40)]
            await frozen.holds(64)
            await finalize("healthy", tmp_path, tmp_path)
            await host.deliveries.drain()
            assert not any(call.done() for call in hanging)
        finally:
            frozen.thaw.set()
        assert {task.status for task in await asyncio.gather(*hanging)} == {"completed"}


async def test_reports_that_hang_on_a_volume_hold_up_no_other(tmp_path, frozen, clock):
    def report(downloader, name):
        path = downloaded(tmp_path, name)
        fields = {"downloader": downloader, "id": name, "files": "1", "cwd": "/", "path": str(path)}
        inbox.drop(tmp_path / "home/inbox", fields, Effects())

    async def done():
        clock.advance(1)
        return await host.inbox.list(state="done")

    settings = {"ingest": {"yt-dlp": {"save_dir": str(frozen.volume)}}}
    async with Supervisor(
        tmp_path / "home", effects=frozen, clock=clock, settings=settings
    ) as host:
        try:
            for number in range(70):
                report("yt-dlp", f"hangs{number}")
            report("aria2", "1")
            (first,) = await asyncio.wait_for(until(done), 30)
            assert first.task_id == "aria2-1"
        finally:
            frozen.thaw.set()
        await host.inbox.drain()
        assert len(await done()) == 71


async def test_a_policy_change_that_drags_on_holds_up_no_other_plugin(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        await stage.add("a", "lifecycle.onDeactivate(() => gate('leaving'));")
        await stage.add("b", role="enrich")
        await stage.run("a")
        disabling = asyncio.ensure_future(stage.host.plugins.disable(id_of("a")))
        await stage.reached("leaving")
        behind = stage.run("a")

        assert await stage.run("b", "1 + 1") == 2
        assert (await stage.resolve(b="ctx.update({connections: 2})")).connections == 2
        await stage.host.deliveries.enqueue(f"{id_of('b')}.run", "mark('delivered')")
        await stage.reached("delivered")
        await stage.host.finalize("t", downloaded(tmp_path), save_dir=tmp_path)
        await stage.host.plugins.disable(id_of("b"))
        assert (disabling.done(), behind.done()) == (False, False)
        stage.open("leaving")
        assert (await failure(behind)).code == "plugin.command.not_available"


async def test_threads_follow_the_work_and_not_the_number_of_plugins(tmp_path):
    host = {"settings": {"workers": {"max_active": 2}}, "notifier": id}
    script = "await fs.storage.write('a', 'b'); await notify.show({title: 'a', body: 'b'});"
    async with scripted(tmp_path, host=host) as first:
        counts = []
        for number in range(24):
            plugin = await first.another(f"acme.p{number}", permissions=PERMISSIONS)
            await plugin.run(script)
            counts.append(threading.active_count())
    assert counts[-1] - counts[0] < 8


def holders_of(plugin_id):
    """Whatever is keyed by the id, or is one of our objects and names it."""
    gc.collect()
    return [
        type(each).__name__
        for each in gc.get_objects()
        if isinstance(each, dict | set) or str(type(each).__module__).startswith("hookrun.")
        if any(isinstance(part, str) and part == plugin_id for part in parts_of(each))
    ]


def parts_of(holder):
    return list(holder) if isinstance(holder, dict | set) else gc.get_referents(holder)


async def test_an_uninstall_frees_all_that_was_kept_for_the_plugin(tmp_path):
    source = "hooks.beforeCreate(() => { throw 1; }); hooks.onError(() => { throw 1; });"
    hooks = {"beforeCreate": "enrich", "onError": "audit"}
    with LoopbackServer() as site:
        async with using_everything(tmp_path) as other:
            host, url = other.host, site.route("/", headers={"Set-Cookie": "a=1"})
            options = {"permissions": PERMISSIONS, "invokesCommands": ["app.test.plain"]}
            plugin = await other.another("acme.leaving", source, hooks=hooks, **options)
            await plugin.run(EVERY_CAPABILITY, url=url)
            await host.resolve([url], save_dir=tmp_path)
            await host.fail("t", save_dir=tmp_path)
            await host.deliveries.drain()
            assert "Instance" in holders_of(plugin.id)

            await host.plugins.uninstall(plugin.id)
            del plugin
            # The scheduler remembers whom it served last.
            await host.deliveries.enqueue(f"{other.id}.run", {"body": ""})
            await host.deliveries.drain()
            await host.invocations.list(limit=1)
            assert holders_of("acme.leaving") == []
            assert list((tmp_path / "home").rglob("*leaving*")) == []
