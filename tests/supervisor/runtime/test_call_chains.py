import asyncio

import pytest

from support.stage import failure, id_of, open_stage, turns

REENTRANT = "plugin.runtime.reentrant_call"


@pytest.mark.guarantee(id="H22", holds=True)
async def test_nested_calls_run_to_the_limit_of_depth_and_are_recorded(tmp_path, clock):
    names = "abcdefghij"
    async with open_stage(tmp_path, clock) as stage:
        relay = "const relay = (rest) => rest ? ask(rest[0], `relay('${rest.slice(1)}')`)"
        for name in names:
            await stage.add(name, f"{relay}.catch((error) => error.code) : ID;")
        assert await stage.run("a", "relay('bcdefghi')") == id_of("i")
        records = await stage.host.invocations.list()
        assert [(each.caller, each.depth, each.outcome) for each in records] == [
            (id_of(names[depth - 1]) if depth else None, depth, "ok") for depth in range(9)
        ]
        assert await stage.run("a", "relay('bcdefghij')") == "plugin.command.chain_too_deep"


@pytest.mark.guarantee(id="H22", holds=False)
@pytest.mark.guarantee(id="H2", holds=False)
async def test_no_chain_enters_a_plugin_twice(tmp_path, clock):
    async def back(_):
        return await stage.run("a", "mark('entered')")

    async with open_stage(tmp_path, clock, "b", commands={"app.test.back": back}) as stage:
        await stage.add("a", invokes=["app.test.back"])
        for script in [
            "codeOf(ask('a', `mark('entered')`))",
            """ask('b', `codeOf(ask('a', "mark('entered')"))`)""",
            "codeOf(commands.execute('app.test.back'))",
        ]:
            assert await stage.run("a", script) == REENTRANT
        assert stage.marks == []


@pytest.mark.guarantee(id="H22", holds=False)
async def test_the_call_that_would_close_a_cycle_of_separate_chains_is_refused(tmp_path, clock):
    async with open_stage(tmp_path, clock, "a", "b", "c") as stage:
        last = await stage.reach("c", "gate('here').then(() => codeOf(ask('a', '1')))")
        middle = stage.run("b", "ask('c', '2')")
        await stage.queued("c")
        first = stage.run("a", "ask('b', '3')")
        await stage.queued("b")
        stage.open("here")
        assert await asyncio.gather(first, middle, last) == [3, 2, REENTRANT]


async def test_two_plugins_that_call_each_other_while_activating_both_start(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        for name, other in ["ab", "ba"]:
            greet = f"state.heard = await ask('{other}', `'hello'`).catch((error) => error.code)"
            await stage.add(name, f"lifecycle.onActivate(async () => {{ {greet}; }});")
        assert await stage.run("a", "state.heard") == "hello"
        assert await stage.run("b", "state.heard") == REENTRANT


@pytest.mark.parametrize("how", ["timeout", "cancellation"])
async def test_an_abort_reaches_descendants_and_capability_calls(tmp_path, clock, how):
    settings = {"plugins": {id_of("a"): {"timeouts": {"command": 2}}}}
    async with open_stage(tmp_path, clock, "a", "b", "c", **settings) as stage:
        bystander = await stage.reach("c", "gate('here')")
        script = (
            "Promise.all([gate('own'), ask('b', `gate('nested')`), ask('c', `mark('queued')`)])"
        )
        call = await stage.reach("a", script, "nested")
        await stage.queued("c")
        pids = [worker.pid for worker in (await stage.workers()).values()]

        if how == "timeout":
            await stage.wait(2)
            assert (await failure(call)).code == "plugin.hook.timeout"
        else:
            call.cancel()
        await turns()
        assert sorted(stage.cancelled) == ["nested", "own"]

        stage.open("here")
        await asyncio.gather(bystander, *(stage.run(name) for name in "abc"))
        assert "queued" not in stage.marks
        assert [worker.pid for worker in (await stage.workers()).values()] == pids


async def test_a_call_cancelled_in_the_queue_never_runs(tmp_path, clock):
    async with open_stage(tmp_path, clock, "a") as stage:
        busy, queued = await stage.reach("a", "gate('here')"), stage.run("a", "mark('ran')")
        await stage.queued("a")
        queued.cancel()
        stage.open("here")
        await asyncio.gather(busy, stage.run("a"))
        assert stage.marks == ["here"]
        assert len(await stage.host.invocations.list(outcome="cancelled")) == 1


WITNESS = """
async function witness(ctx) {
  const seen = (state.seen = []);
  ctx.signal.addEventListener("abort", () => seen.push(`abort ${ctx.signal.reason}`));
  seen.push(`rejected ${await codeOf(gate("here"))}`, `later ${await codeOf(mark("late"))}`);
  try { ctx.update({connections: 9}); } catch (error) { seen.push(`update ${error.code}`); }
}
"""


async def test_the_signal_fires_once_before_rejections_and_nothing_counts_after(tmp_path, clock):
    refused = [f"{what} plugin.hook.aborted" for what in ("rejected", "later", "update")]
    async with open_stage(tmp_path, clock) as stage:
        await stage.add("a", WITNESS, role="enrich")
        call = stage.resolve(a="witness(ctx)")
        await stage.reached("here")
        await stage.wait(10)
        request = await call
        assert (request.connections, request.warnings[0].code) == (None, "plugin.hook.timeout")
        assert await stage.run("a", "state.seen") == ["abort plugin.hook.timeout", *refused]

        call = stage.resolve(a="witness(ctx)")
        await stage.reached("here")
        call.cancel()
        assert await stage.run("a", "state.seen") == ["abort plugin.hook.aborted", *refused]
        assert "late" not in stage.marks


async def test_a_leftover_timer_waits_out_another_tasks_entry_and_has_no_authority(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        await stage.add("a", role="resolve")
        await stage.resolve(a="void setTimeout(() => (state.fired = codeOf(mark('stolen'))))")
        other = stage.resolve(a="gate('here').then(() => { if (state.fired) throw 'inside'; })")
        await stage.reached("here")
        await stage.wait(1)
        await stage.queued("a")
        stage.open("here")
        await other
        assert await stage.run("a", "state.fired") == "plugin.hook.aborted"
        assert stage.marks == ["here"]
