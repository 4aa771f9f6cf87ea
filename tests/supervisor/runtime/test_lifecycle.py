import asyncio
import os
import signal

import pytest

from support.stage import failure, id_of, open_stage, turns
from support.workers import is_running, parent_of

ON_DEACTIVATE = "lifecycle.onDeactivate(() => mark(`bye ${ID.at(-1)}`));"


@pytest.mark.guarantee(id="H2", holds=True)
async def test_calls_share_one_activation_and_run_one_at_a_time_in_order(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        await stage.add("a", "lifecycle.onActivate(() => gate('starting'));")
        script = "mark('in {0}').then(() => mark('out {0}')).then(() => {0})"
        calls = [stage.run("a", script.format(number)) for number in range(5)]
        await stage.reached("starting")
        worker = (await stage.workers())["a"]
        assert (worker.state, worker.running, worker.queued) == ("activating", "activate", 5)

        stage.open("starting")
        assert await asyncio.gather(*calls) == [0, 1, 2, 3, 4]
        visits = [f"{way} {number}" for number in range(5) for way in ("in", "out")]
        assert stage.marks == ["starting", *visits]


@pytest.mark.guarantee(id="H1", holds=True)
async def test_an_idle_plugin_is_disposed_of_and_is_still_asked_later(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        await stage.add("a", ON_DEACTIVATE, role="resolve")
        await stage.run("a", "state.seen = true")
        pid = await stage.pid("a")
        await stage.wait(299)
        assert await stage.run("a", "state.seen")
        await stage.wait(299)
        assert await stage.pid("a") == pid

        await stage.wait(1)
        await stage.gone("a")
        assert (stage.marks, is_running(pid)) == (["bye a"], False)
        request = await stage.resolve(a="ctx.update({connections: state.seen ? 1 : 2})")
        assert request.connections == 2


async def test_work_and_live_timers_hold_off_disposal(tmp_path, clock):
    async with open_stage(tmp_path, clock, "a", "b", "c", workers={"idle": 1}) as stage:
        await stage.run("a")
        call = await stage.reach("a", "gate('here')")
        await stage.run("b", "setTimeout(() => {}, 30000)")
        await stage.run("c")
        await stage.wait(5)
        await stage.gone("c")
        assert [each.state for each in (await stage.workers()).values()] == ["active", "active"]
        stage.open("here")
        await call


async def test_a_failed_activation_fails_all_who_waited_and_can_be_tried_again(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        await stage.add("a", "lifecycle.onActivate(() => gate('starting'));")
        calls = [stage.run("a"), stage.run("a")]
        await stage.reached("starting")
        await stage.wait(5)
        for call in calls:
            error = await failure(call)
            assert (error.code, error.plugin_id) == ("plugin.hook.timeout", id_of("a"))
            assert "onActivate took over 5 s (timeouts.activation)" in error.message

        stage.open("starting")
        assert await stage.run("a", "7") == 7


async def test_a_bundle_changed_on_disk_is_not_run(tmp_path, clock):
    async with open_stage(tmp_path, clock, "a") as stage:
        (bundle,) = (tmp_path / "home").rglob("plugin.js")
        bundle.chmod(0o600)
        bundle.write_text(bundle.read_text() + ";")
        error = await failure(stage.run("a"))
        assert error.code == "plugin.runtime.executable_identity_changed"


async def test_at_the_cap_the_least_needed_idle_plugin_gives_way(tmp_path, clock):
    async with open_stage(tmp_path, clock, workers={"max_active": 2}) as stage:
        for name, role in {"a": "resolve", "b": "audit", "c": "enrich"}.items():
            await stage.add(name, ON_DEACTIVATE, role=role)
        for name in "abc":
            await stage.run(name)
        assert (list(await stage.workers()), stage.marks) == (["a", "c"], ["bye b"])

        await stage.wait(61)
        await stage.run("c")
        await stage.run("b")
        assert (list(await stage.workers()), stage.marks) == (["b", "c"], ["bye b", "bye a"])


async def test_at_the_cap_work_waits_for_a_busy_plugin_or_is_refused(tmp_path, clock):
    limits = {"workers": {"max_active": 1, "queue_length": 2}, "timeouts": {"queue": 3}}
    async with open_stage(tmp_path, clock, "a", "b", **limits) as stage:
        busy = await stage.reach("a", "gate('here')")
        no_slot, behind = stage.run("b"), [stage.run("a"), stage.run("a")]
        await stage.queued("a", 2)
        assert (await failure(stage.run("a"))).code == "host.queue_full"

        await stage.wait(3)
        assert (await failure(no_slot)).code == "plugin.lifecycle.activation_cap_exceeded"
        assert [(await failure(each)).code for each in behind] == ["host.queue_timeout"] * 2

        patient = stage.run("b", "'served'")
        await stage.queued("b")
        stage.open("here")
        assert await asyncio.gather(busy, patient) == [None, "served"]


async def test_a_nested_call_never_deadlocks_on_the_cap(tmp_path, clock):
    async with open_stage(tmp_path, clock, "a", "b", "c", workers={"max_active": 2}) as stage:
        refusal = await stage.run("a", "ask('b', `codeOf(ask('c', '1'))`)")
        assert refusal == "plugin.lifecycle.activation_cap_exceeded"

        busy = await stage.reach("b", "gate('here')")
        nested = stage.run("a", "ask('c', '42')")
        await stage.queued("c")
        stage.open("here")
        assert await asyncio.gather(busy, nested) == [None, 42]


async def test_the_fork_server_dying_costs_one_call_and_no_blame(tmp_path, clock):
    async with open_stage(tmp_path, clock, workers={"breaker_threshold": 1}) as stage:
        await stage.add("a", role="resolve")
        running = stage.resolve(a="gate('here')")
        await stage.reached("here")
        waiting = stage.run("a", "'clean'")
        os.kill(parent_of(await stage.pid("a")), signal.SIGKILL)

        error = await failure(running)
        assert error.retryable
        assert error.code == "host.worker_lost"
        assert await waiting == "clean"
        assert (await stage.resolve(a="ctx.update({connections: 3})")).connections == 3


async def test_a_plugin_can_ask_to_start_with_the_host(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        greeting = "lifecycle.onActivate(() => mark('up'));"
        await stage.add("a", greeting, activationEvents=["onStartup"])
        await stage.add("b", greeting)
        await stage.reached("up")
    async with open_stage(tmp_path, clock) as stage:
        await stage.reached("up")
        assert list(await stage.workers()) == ["a"]


async def test_shutdown_finishes_accepted_work_then_deactivates(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        await stage.add("a", ON_DEACTIVATE)
        call = await stage.reach("a", "gate('here').then(() => 'done')")
        closing = asyncio.create_task(stage.host.close())
        await turns()
        assert (await failure(stage.run("a"))).code == "host.not_running"
        stage.open("here")
        await closing
        assert (await call, stage.marks) == ("done", ["here", "bye a"])


async def test_shutdown_outlasts_no_guest(tmp_path, clock):
    brief = {"shutdown": 0.01, "abort_grace": 0.01, "deactivation": 0.01}
    async with open_stage(tmp_path, clock, "a", timeouts=brief) as stage:
        await stage.add("b", "lifecycle.onDeactivate(() => { for (;;); });")
        await stage.add("c", "lifecycle.onActivate(() => gate('starting'));")
        await stage.run("b")
        calls = [await stage.reach("a", "mark('here'); for (;;);"), stage.run("a"), stage.run("c")]
        await stage.reached("starting")
        pids = [worker.pid for worker in (await stage.workers()).values()]

    assert [is_running(pid) for pid in pids] == [False] * 3
    for call in calls:
        assert (await failure(call)).code == "plugin.activation.host_shutting_down"
