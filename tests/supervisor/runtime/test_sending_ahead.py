"""Hooks that a worker is sent before their turn."""

import asyncio
import time

import pytest

from hookrun.supervisor import App
from hookrun.supervisor.runtime import offers
from hookrun.supervisor.settings.runtime import Timeouts
from support import shop
from support.packages import settings_of
from support.plugins import install
from support.rogue import allow_rogues, rogue
from support.stage import failure, open_stage, turns, until

# The header `acme.rr` of each request is Python, which the worker runs with `entry` in scope.
PUPPET = rogue("""
    # motrix:plugin-api
    def mark(name, to):
        args = {"id": "app.test.mark", "args": name}
        send("Call", to, call=0, method="commands.execute", args=args)

    def leave(entry):
        send("Exit", entry, output={"patches": [], "metadata": []})

    def take(kind):
        while (message := receive())["kind"] != kind:
            pass
        return message

    loaded("beforeCreate")
    while True:
        entry = receive()
        if entry["kind"] == "RunHook":
            exec(entry["input"]["headers"][0]["value"])
        elif entry["kind"] == "RunLifecycle":
            send("Exit", entry)
""")
MARK = "mark({!r}, entry); take('Reply'); leave(entry)"
SPIN = "for (const end = Date.now() + {}; Date.now() < end; );"


@pytest.fixture
def patient(monkeypatch):
    """No offer lapses, however slow the machine."""
    monkeypatch.setattr(offers, "_GOOD_FOR", 60)


@pytest.fixture
def puppet(monkeypatch, tmp_path, patient):
    allow_rogues(monkeypatch, tmp_path)
    return lambda stage: install(
        stage.host,
        stage.folder,
        "acme.rr",
        PUPPET,
        hooks={"beforeCreate": "resolve"},
        invokesCommands=["app.test.mark"],
    )


@pytest.mark.guarantee(id="H3", holds=False)
async def test_it_has_no_authority_before_its_turn_and_outlives_a_kill(tmp_path, clock, puppet):
    async with open_stage(tmp_path, clock) as stage:
        await puppet(stage)
        forger = stage.resolve(r="mark('forged', receive())")
        behind = stage.resolve(r=MARK.format("in its turn"))
        assert (await failure(forger)).code == "plugin.hook.concurrent_protocol_violation"
        await behind
        assert stage.marks == ["in its turn"]


@pytest.mark.guarantee(id="H3", holds=False)
async def test_it_has_no_authority_once_its_caller_has_left(tmp_path, clock, puppet):
    async with open_stage(tmp_path, clock) as stage:
        await puppet(stage)
        first = stage.resolve(
            r="ahead = receive(); send('Log', entry, level='info', message='holding'); "
            "take('Abort'); leave(entry); mark('unwanted', ahead); take('Reply'); leave(ahead)"
        )
        ahead = stage.resolve(r="leave(entry)")

        async def holding():
            return "holding" in await stage.logged("r")

        await until(holding)
        ahead.cancel()
        await turns()
        first.cancel()
        await stage.resolve(r=MARK.format("later"))
        assert stage.marks == ["later"]


async def test_at_most_16_are_sent_at_once(tmp_path, clock, puppet):
    async with open_stage(tmp_path, clock) as stage:
        await puppet(stage)
        counting = stage.resolve(
            r="batch = [entry, *(receive() for _ in range(15))]; "
            "more = select.poll(); more.register(connection, select.POLLIN); "
            "assert not more.poll(0); "
            "list(map(leave, batch))"
        )
        await asyncio.gather(counting, *(stage.resolve(r="leave(entry)") for _ in range(40)))


async def test_a_worker_cannot_decline_what_it_was_not_offered(tmp_path, clock, puppet):
    async with open_stage(tmp_path, clock) as stage:
        await puppet(stage)
        error = await failure(stage.resolve(r="send('Declined', entry)"))
        assert error.code == "plugin.hook.concurrent_protocol_violation"


@pytest.mark.parametrize(
    "interruption",
    [
        "",
        "await sleep(1)",
        "await storage.get('key')",
        "storage.get('key').catch(() => {})",
        "storage.set('key', n)",
        "throw new Error('no')",
    ],
)
async def test_each_runs_once_and_in_order(tmp_path, interruption, patient):
    app = App("shop")
    count = app.hook("count", int, timeout=60)
    source = f"""let calls = 0;
        on("count", async (n) => {{ calls++; if (n === 5) {{ {interruption} }} return calls; }})"""
    async with shop.open_shop(tmp_path, app) as host:
        await host.set_limits(concurrency=1)
        await shop.install(host, "a", source, permissions=["storage"])
        await host.run(count, 1)
        results = await asyncio.gather(*(host.run(count, n) for n in range(2, 60)))
    assert [result.value for result in results] == [*range(2, 60)]
    failed = [result.value for result in results if result.warnings]
    assert failed == [5] * interruption.startswith("throw")


async def test_those_that_are_late_are_sent_again(tmp_path, monkeypatch):
    monkeypatch.setattr(offers, "_GOOD_FOR", -1)
    app = App("shop")
    count = app.hook("count", int, timeout=60)
    async with shop.open_shop(tmp_path, app) as host:
        await host.set_limits(concurrency=1)
        await shop.install(host, "a", 'let calls = 0; on("count", () => ++calls)')
        results = await asyncio.gather(*(host.run(count, 0) for _ in range(300)))
    assert [result.value for result in results] == [*range(1, 301)]


async def test_one_that_spins_keeps_no_other_from_a_second_worker(tmp_path, clock):
    app = App("shop")
    echo = app.hook("echo", int, timeout=60)
    async with shop.open_shop(tmp_path, app, clock=clock) as host:
        await shop.install(host, "a", 'on("echo", (n) => { while (!n); return -n; })')
        await host.run(echo, 1)
        first, spinning, *behind = (
            asyncio.ensure_future(host.run(echo, n)) for n in (1, 0, 2, 3, 4)
        )
        assert [result.value for result in await asyncio.gather(first, *behind)] == [-1, -2, -3, -4]
        clock.advance(60)
        assert [warning.code for warning in (await spinning).warnings] == ["plugin.hook.timeout"]
        clock.advance(1)


async def test_one_that_was_taken_back_is_not_also_run_by_the_slow_worker(tmp_path):
    app = App("shop")
    note = app.hook("note", int, timeout=60)
    source = f'on("note", (n) => {{ log.info(`ran ${{n}}`); if (n === 2) {SPIN.format(300)} }})'
    async with shop.open_shop(tmp_path, app) as host:
        await shop.install(host, "a", source)
        await host.run(note, 0)
        await asyncio.gather(*(host.run(note, n) for n in range(1, 9)))
        # A worker that ran one unasked would be killed for it by now.
        await asyncio.gather(*(host.run(note, n) for n in range(9, 20)))
        logged = [entry.message for entry in await host.logs.list("acme.a")]
    assert sorted(logged) == sorted(f"ran {n}" for n in range(20))


async def test_a_crash_fails_only_the_hook_that_was_running(tmp_path, patient):
    app = App("shop")
    echo = app.hook("echo", int, timeout=60)
    source = """const all = [];
        on("echo", (n) => { while (n === 4) all.push(new ArrayBuffer(1e6)); return -n; })"""
    async with shop.open_shop(tmp_path, app) as host:
        await shop.install(host, "a", source)
        await host.run(echo, 0)
        results = await asyncio.gather(*(host.run(echo, n) for n in range(1, 9)))
    assert [result.value for result in results] == [-1, -2, -3, 4, -5, -6, -7, -8]
    assert [warning.code for warning in results[3].warnings] == ["plugin.hook.worker_crashed"]


async def test_one_that_logs_without_end_keeps_no_other_from_a_second_worker(tmp_path, clock):
    app = App("shop")
    echo = app.hook("echo", int, timeout=60)
    source = """on("echo", async (n) => {
        if (n === 1) await sleep(0);
        while (!n) log.info("again");
        return -n;
    })"""
    async with shop.open_shop(tmp_path, app, clock=clock) as host:
        await host.set_limits(concurrency=2)
        await shop.install(host, "a", source)
        await host.run(echo, 1)
        calls = [asyncio.ensure_future(host.run(echo, n)) for n in (1, 0, 2, 3, 4)]
        endless = calls.pop(1)
        _, held = await asyncio.wait(calls, timeout=20)
        clock.advance(60)
        await endless
        clock.advance(1)
        assert not held
        assert [call.result().value for call in calls] == [-1, -2, -3, -4]


async def test_half_a_message_keeps_no_offer_open(tmp_path, clock, puppet, monkeypatch):
    monkeypatch.setattr(offers, "_GOOD_FOR", 0.2)
    async with open_stage(tmp_path, clock) as stage:
        await puppet(stage)
        stalling = stage.resolve(
            r="receive(); bye = frame('Exit', entry); connection.sendall(bye[:9]); "
            "take('Abort'); connection.sendall(bye[9:])"
        )
        ahead = stage.resolve(r=MARK.format("in its turn"))
        await stage.queued("r", 1)
        await asyncio.sleep(0.3)  # An offer lapses by the real clock.
        stalling.cancel()
        # This worker runs it only if it was taken back, and is now sent again.
        await asyncio.wait([ahead], timeout=20)
        assert stage.marks == ["in its turn"]


async def test_none_overtakes_the_news_of_changed_settings(tmp_path, clock, patient):
    async with open_stage(tmp_path, clock) as stage:
        await stage.add(
            "a",
            "const seen = []; config.onChange(() => { seen.push('change'); });",
            role="resolve",
            contributes=settings_of(size={"type": "integer"}),
        )
        busy = await stage.reach("a", "gate('here')")
        before = stage.resolve(a="seen.push('before')")
        await stage.queued("a", 1)
        await stage.host.plugins.configure("acme.aa", {"size": 2})
        after = stage.resolve(a="seen.push('after')")
        await stage.queued("a", 3)
        stage.open("here")
        await asyncio.gather(busy, before, after)
        assert await stage.run("a", "seen") == ["before", "change", "after"]


async def test_declining_one_late_earns_it_no_more_time(tmp_path, clock, puppet):
    async with open_stage(tmp_path, clock) as stage:
        await puppet(stage)
        first = stage.resolve(
            r="ahead = receive(); leave(entry); select.poll().poll(500); send('Declined', ahead)"
        )
        ahead = stage.resolve(r="mark('again', entry); take('Abort'); leave(entry)")
        await first
        await stage.wait(Timeouts().before_create - 1)
        await stage.reached("again")
        await stage.wait(1)
        await asyncio.wait([ahead], timeout=20)
        assert ahead.done()
        assert ahead.exception().code == "plugin.hook.timeout"


@pytest.mark.guarantee(id="H3", holds=False)
async def test_it_has_no_authority_in_the_turn_in_which_its_caller_left(tmp_path, clock, puppet):
    async with open_stage(tmp_path, clock) as stage:
        await puppet(stage)
        first = stage.resolve(
            r="ahead = receive(); send('Log', entry, level='info', message='holding'); "
            "take('Abort'); leave(entry); "
            "send('Call', ahead, call=0, method='config.getAll', args={}); "
            "send('Log', ahead, level='info', message=receive()['kind']); leave(ahead)"
        )
        ahead = stage.resolve(r="leave(entry)")

        async def holding():
            return "holding" in await stage.logged("r")

        await until(holding)
        first.cancel()
        await asyncio.sleep(0)
        # The exit and the call come while the loop is held, and are read right after the cancel.
        time.sleep(0.3)
        await asyncio.sleep(0)
        ahead.cancel()
        await stage.resolve(r="leave(entry)")
        assert {"Abort", "Reply"} & {*await stage.logged("r")} == {"Abort"}
