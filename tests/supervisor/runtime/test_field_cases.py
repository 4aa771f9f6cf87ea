import asyncio
import json
import os
import select
import signal
import subprocess
import sys

import pytest

from support.plugins import write_plugin
from support.stage import URL, failure, id_of, open_stage, turns, until
from support.workers import is_running, parent_of, process_status

RUNAWAYS = [
    "for (;;);",
    "(async () => { for (;;) await 1; })()",
    "/^(a+)+$/.test('a'.repeat(64) + 'b')",
    "for (const huge = Array(1e6).fill(0); ; ) JSON.stringify(huge);",
    "new Promise(() => {})",
]


async def test_a_runaway_ends_at_its_deadline_and_grace_unnoticed_by_others(tmp_path, clock):
    async with open_stage(tmp_path, clock, "a", "b") as stage:
        await stage.run("b", "state.kept = 'intact'")
        for script in RUNAWAYS:
            call = await stage.reach("a", f"mark('here'); {script}")
            pid = await stage.pid("a")
            await stage.wait(10)
            assert await stage.run("b", "state.kept") == "intact"
            await stage.wait(0.75)
            assert not call.done()

            await stage.wait(0.25)
            assert call.done()
            error = await failure(call)
            assert (error.code, error.details["killed"]) == ("plugin.hook.timeout", True)
            assert await stage.run("a", "'next'") == "next"
            assert not is_running(pid)


async def test_a_spin_in_a_timer_after_its_hook_costs_only_the_worker(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        await stage.add("a", role="resolve")
        await stage.resolve(a="void setTimeout(() => { for (;;); })")
        await stage.wait(0.01)
        spinning = (await stage.workers())["a"]
        assert spinning.running == "timers"
        following = stage.resolve(a="ctx.update({connections: 2})")

        await stage.wait(10)
        await stage.wait(1)
        assert (await following).connections == 2
        assert not is_running(spinning.pid)
        assert any("a timer took over 10 s" in line for line in await stage.logged("a"))


async def test_a_worker_stopped_or_killed_under_a_large_write_blocks_nothing(tmp_path, clock):
    uris = [f"{URL}/{number}/{'x' * 14_000}" for number in range(128)]
    async with open_stage(tmp_path, clock, "b", logs={"level": "error"}) as stage:
        await stage.add("a", role="resolve")
        for killed, code in [(False, "plugin.hook.timeout"), (True, "plugin.hook.worker_crashed")]:
            await stage.run("a")
            pid = await stage.pid("a")
            os.kill(pid, signal.SIGSTOP)

            async def stopped(pid=pid):
                return process_status(pid)["State"].startswith("T")

            await until(stopped)
            call = asyncio.ensure_future(stage.host.resolve(uris, save_dir=tmp_path))
            assert await stage.run("b", "'free'") == "free"
            assert (await stage.workers())["a"].running == "beforeCreate"
            if killed:
                os.kill(pid, signal.SIGKILL)
            else:
                await stage.wait(10)
                await stage.wait(1)
            assert (await failure(call)).code == code
        assert (await stage.host.resolve(uris, save_dir=tmp_path)).uris == uris


async def test_a_segfault_or_a_full_heap_fails_one_invocation_and_is_named(tmp_path, clock):
    async with open_stage(tmp_path, clock, "a") as stage:
        crashing, behind = await stage.reach("a", "gate('here')"), stage.run("a", "'clean'")
        os.kill(await stage.pid("a"), signal.SIGSEGV)
        error = await failure(crashing)
        assert (error.code, "SIGSEGV" in error.message) == ("plugin.hook.worker_crashed", True)
        assert (await behind, stage.cancelled) == ("clean", ["here"])

        hog = stage.run("a", "state.kept = []; for (;;) state.kept.push(new ArrayBuffer(1 << 22));")
        behind = stage.run("a", "Object.keys(state)")
        error = await failure(hog)
        assert (error.code, "requestedHeapMB" in error.message) == (crashing.exception().code, True)
        assert await behind == []


async def test_a_failed_capability_is_a_rejection_with_a_code(tmp_path, clock):
    async with open_stage(tmp_path, clock, "a") as stage:
        script = "(async () => { try { await http.get('%s'); } catch (e) { return e.code; } })()"
        assert await stage.run("a", script % "http://127.0.0.1/") == "plugin.capability.unavailable"


@pytest.mark.guarantee(id="H3", holds=True)
async def test_ten_tasks_at_once_each_get_their_own_context_and_effects(tmp_path, clock):
    script = (
        "mark(ctx.taskId).then(() => { ctx.update({uris: [ctx.uris[0] + '/seen']});"
        " ctx.metadata.set('keys', ctx.metadata.keys()); ctx.metadata.set('task', ctx.taskId); })"
    )
    async with open_stage(tmp_path, clock) as stage:
        await stage.add("a", role="resolve", permissions=["metadata"])
        options = {"save_dir": tmp_path, "headers": {id_of("a"): script}}
        tasks = await asyncio.gather(
            *(stage.host.create([f"{URL}/{n}"], task_id=f"t{n}", **options) for n in range(10))
        )
        for number, task in enumerate(tasks):
            assert task.uris == [f"{URL}/{number}/seen"]
            assert task.metadata == {id_of("a"): {"keys": [], "task": f"t{number}"}}


async def test_a_resolver_that_always_hangs_is_named_then_skipped_then_probed(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        await stage.add("a", role="resolve")

        async def hang():
            call = stage.resolve(a="gate('here')")
            await stage.reached("here")
            await stage.wait(10)
            error = await failure(call)
            assert (error.code, error.plugin_id) == ("plugin.hook.timeout", id_of("a"))

        async def warnings():
            request = await stage.resolve(a="ctx.update({connections: 2})")
            assert request.connections == (None if request.warnings else 2)
            return [(each.code, each.plugin_id) for each in request.warnings]

        skipped = [("host.circuit_open", id_of("a"))]
        for _ in range(3):
            await hang()
        assert await warnings() == skipped
        await stage.wait(60)
        await hang()
        await stage.wait(59)
        assert await warnings() == skipped
        await stage.wait(1)
        assert await warnings() == []
        await hang()
        assert await warnings() == []
        records = await stage.host.invocations.list(outcome="skipped")
        assert [each.error_code for each in records] == ["host.circuit_open"] * 2


async def test_an_open_breaker_starts_no_worker_and_an_upgrade_closes_it(tmp_path, clock):
    async with open_stage(tmp_path, clock, workers={"breaker_threshold": 1, "idle": 1}) as stage:
        await stage.add("a", role="enrich")
        assert (await stage.resolve(a="throw 1")).warnings[0].code == "plugin.runtime.fault"
        await stage.wait(1)
        await stage.gone("a")
        assert (await stage.resolve()).warnings[0].code == "host.circuit_open"
        await turns()
        assert await stage.workers() == {}

        await stage.add("a", role="enrich", version="1.0.1")
        assert (await stage.resolve()).warnings == []


APPLICATION = """
import asyncio, json, sys, threading
from hookrun.supervisor import Supervisor

print("top level", flush=True)
threading.Thread(target=threading.Event().wait, daemon=True).start()

async def main(home, *plugins):
    spinning = asyncio.Event()

    async def spin(_):
        spinning.set()

    settings = {"timeouts": {"command": 100}}
    async with Supervisor(home, settings=settings, commands={"app.test.spin": spin}) as host:
        for plugin in plugins:
            await host.plugins.install(plugin, approve=True)
        await host.call("acme.idler.go")
        call = asyncio.ensure_future(host.call("acme.spinner.go"))
        await spinning.wait()
        print(json.dumps([each.pid for each in (await host.status()).workers]), flush=True)
        await call

asyncio.run(main(*sys.argv[1:]))
"""


def test_an_unguarded_threaded_script_on_stdin_works_and_its_death_leaves_nothing(tmp_path):
    bodies = {"acme.idler": "", "acme.spinner": "commands.execute('app.test.spin'); for (;;);"}
    plugins = [
        write_plugin(
            tmp_path,
            plugin_id,
            f"commands.register('{plugin_id}.go', () => {{ {body} }});",
            commands=["go"],
            invokesCommands=["app.test.spin"],
        )
        for plugin_id, body in bodies.items()
    ]
    command = [sys.executable, "-", tmp_path / "home", *plugins]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as application:
        try:
            application.stdin.write(APPLICATION.encode())
            application.stdin.close()
            assert application.stdout.readline() == b"top level\n"
            idler, spinner = json.loads(application.stdout.readline())
            handles = [os.pidfd_open(pid) for pid in (idler, spinner, parent_of(idler))]
        finally:
            application.kill()
    for handle in handles:
        assert select.select([handle], [], [], 60)[0], "a process outlived the application"
        os.close(handle)


async def test_an_opening_breaker_lets_the_queued_downloads_go_on(tmp_path, clock):
    async with open_stage(tmp_path, clock, workers={"breaker_threshold": 1}) as stage:
        await stage.add("a", role="resolve")
        first = stage.resolve(a="gate('here').then(() => process.exit())")
        await stage.reached("here")
        command = stage.run("a", "gate('behind')")
        await stage.queued("a")
        burst = [stage.resolve(a="new Promise(() => {})") for _ in range(5)]
        await stage.queued("a", 6)
        stage.open("here")
        await failure(first)
        for request in await asyncio.gather(*burst):
            assert [warning.code for warning in request.warnings] == ["host.circuit_open"]
        stage.open("behind")
        await command

        hosts = f'[plugins."{id_of("a")}"]\nhosts = ["https://example.org/*"]'
        (tmp_path / "home" / "hookrun.toml").write_text(hosts)
        await stage.host.reload()
        assert (await stage.resolve()).warnings == []
