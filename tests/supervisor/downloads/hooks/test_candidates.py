"""Which plugins a task reaches, and the account of those that it does not."""

import asyncio

import pytest

from hookrun.supervisor import HookError
from support.actors import URL, actor, downloaded, staged

HASH = "C12FE1C06BBA254A9DC9F519B335AA7C1367A88A"
MAGNET = f"magnet:?xt=urn:btih:{HASH}&tr=https%3A%2F%2Ftracker.test%2Fhunter2"


async def reasons(host, task, hook):
    steps = (await host.tasks.timeline(task.id)).steps
    return {step.plugin_id: step.reason for step in steps if step.entry == hook}


@pytest.mark.guarantee(id="H18", holds=True)
async def test_every_type_of_task_reaches_its_plugins_under_a_safe_source(tmp_path):
    table = [
        ("http", URL, {}, URL),
        ("ftp", "ftp://example.org/a.bin", {}, "ftp://example.org/a.bin"),
        ("magnet", MAGNET, {}, f"urn:btih:{HASH.lower()}"),
        ("bt", f"{URL}?passkey=hunter2", {"type": "bt"}, "urn:motrix:bt:YnQ"),
        ("metalink", URL, {"type": "metalink"}, URL),
    ]
    async with staged(tmp_path, {}) as (host, cast):
        elsewhere = ["https://elsewhere.test/*"]
        every = actor(tmp_path, "acme.every", "enrich", hostPermissions=elsewhere)
        await host.plugins.install(every, approve=True)
        for task_type, url, facts, identity in table:
            cast.clear()
            task = await host.create([url], save_dir=tmp_path, task_id=task_type, **facts)
            assert (task.type, task.uris, cast.calls) == (task_type, [url], [])
            await host.finalize(task.id, downloaded(tmp_path, task_type))
            await host.deliveries.drain()
            before, after = (call["seen"] for call in cast.calls)
            assert (before["sourceUrl"], after["task"]["type"]) == (identity, task_type)
            assert "hunter2" not in str(cast.calls)


@pytest.mark.guarantee(id="H1", holds=False)
@pytest.mark.guarantee(id="H18", holds=False)
async def test_the_timeline_says_why_each_plugin_was_passed_over(tmp_path):
    manifests = {
        "acme.disabled": {},
        "acme.quarantined": {},
        "acme.hosts": {"hostPermissions": ["https://example.org.evil.test/*"]},
        "acme.torrents": {"activationEvents": ["onStartup", "onTaskType:bt"]},
        "acme.protocol": {"activationEvents": ["onProtocol:https"]},
    }
    async with staged(tmp_path, {}) as (host, cast):
        for plugin_id, manifest in manifests.items():
            folder = actor(tmp_path, plugin_id, "resolve", **manifest)
            await host.plugins.install(folder, approve=True)
        await host.plugins.disable("acme.disabled")
        await host.plugins.quarantine("acme.quarantined")
        task = await host.create([URL], save_dir=tmp_path)
        await host.finalize(task.id, downloaded(tmp_path))
        await host.deliveries.drain()
        never = {
            "acme.disabled": "disabled",
            "acme.quarantined": "quarantined",
            "acme.torrents": "task_type",
        }
        at_first = {**never, "acme.hosts": "hosts", "acme.protocol": None}
        later = {**never, "acme.hosts": None, "acme.protocol": "task_type"}
        assert await reasons(host, task, "beforeCreate") == at_first
        assert await reasons(host, task, "beforeFinalize") == later
        assert await reasons(host, task, "afterComplete") == later
        assert [call["plugin"] for call in cast.calls] == ["acme.protocol", *["acme.hosts"] * 2]

        magnet = await host.create([MAGNET], save_dir=tmp_path)
        assert (await reasons(host, magnet, "beforeCreate"))["acme.protocol"] == "not_http"


@pytest.mark.guarantee(id="H17", holds=True)
async def test_a_rewrite_may_leave_the_plugins_hosts_and_selects_no_one_new(tmp_path):
    async with staged(tmp_path, {}) as (host, cast):
        for plugin_id, site in [("acme.first", "example.org"), ("acme.second", "cdn.test")]:
            folder = actor(tmp_path, plugin_id, "resolve", hostPermissions=[f"https://{site}/*"])
            await host.plugins.install(folder, approve=True)
        cast.scripts["acme.first", "beforeCreate"] = "ctx.update({uris: ['https://cdn.test/a']})"
        assert (await host.resolve([URL], save_dir=tmp_path)).uris == ["https://cdn.test/a"]
        assert cast.order("beforeCreate") == ["acme.first"]


@pytest.mark.guarantee(id="H1", holds=True)
async def test_a_plugin_with_no_worker_is_started_for_its_hook(tmp_path):
    async with staged(tmp_path, {"acme.sorter": "post-process"}) as (host, _):
        task = await host.create([URL], save_dir=tmp_path)
    async with staged(tmp_path, {}) as (host, cast):
        cast.scripts["acme.sorter", "beforeFinalize"] = "ctx.update({filePath: 'b.bin'})"
        done = await host.finalize(task.id, downloaded(tmp_path))
    assert done.file_path == f"{tmp_path}/b.bin"


async def test_a_plugin_disabled_before_its_turn_is_passed_over(tmp_path):
    roles = {"acme.first": "resolve", "acme.second": "post-process"}
    async with staged(tmp_path, roles) as (host, cast):
        cast.scripts["acme.first", "beforeCreate"] = "await pause()"
        creating = asyncio.create_task(host.create([URL], save_dir=tmp_path))
        await cast.paused.wait()
        await host.plugins.disable("acme.second")
        cast.resume.set()
        task = await creating
        assert (cast.order("beforeCreate"), task.warnings) == (["acme.first"], [])
        assert (await reasons(host, task, "beforeCreate"))["acme.second"] == "policy_changed"


async def test_a_resolver_that_keeps_failing_is_skipped_then_probed(tmp_path, clock):
    async with staged(tmp_path, {"acme.flaky": "resolve"}, clock=clock) as (host, cast):
        cast.scripts["acme.flaky", "beforeCreate"] = "throw new Error('site is down')"
        for _ in range(3):
            with pytest.raises(HookError, match="site is down"):
                await host.create([URL], save_dir=tmp_path)
        task = await host.create([URL], save_dir=tmp_path)
        assert ([each.code for each in task.warnings], len(cast.calls)) == (
            ["host.circuit_open"],
            3,
        )
        assert await reasons(host, task, "beforeCreate") == {"acme.flaky": "breaker_open"}
        assert (await host.plugins.get("acme.flaky")).enabled

        cast.clear()
        clock.advance(60)
        for _ in range(2):
            assert (await host.create([URL], save_dir=tmp_path)).warnings == []
        assert len(cast.calls) == 2


async def test_ten_tasks_at_once_each_get_their_own_effects(tmp_path):
    async with staged(tmp_path, {"acme.sorter": "post-process"}) as (host, cast):
        cast.scripts["acme.sorter", "beforeCreate"] = "ctx.metadata.set('for', ctx.taskId)"
        cast.scripts["acme.sorter", "beforeFinalize"] = (
            "await pause(); ctx.update({filePath: 'for-' + ctx.metadata.get('for')})"
        )
        cast.resume.set()

        async def live(name):
            await host.create([URL], save_dir=tmp_path / "save", task_id=name)
            await host.finalize(name, downloaded(tmp_path, name, name.encode()))

        await asyncio.gather(*(live(str(n)) for n in range(10)))
    found = {path.name: path.read_text() for path in (tmp_path / "save").iterdir()}
    assert found == {f"for-{n}": str(n) for n in range(10)}
