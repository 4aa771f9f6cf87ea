"""Nothing that one entry starts runs inside another, and no entry can break the next."""

import pytest

from hookrun.protocol.messages import Abort, Chunk, Reply, RunLifecycle, RunTimers
from support.guest import parsed

ABORTED = "plugin.hook.aborted"


def test_an_entrys_own_timers_fire_inside_it_in_order(guest):
    guest.begin("""
        const seen = [];
        setTimeout(() => seen.push('late'), 8);
        setTimeout((extra) => { seen.push(`early ${extra}`); throw new Error('oops') }, 0, 'x');
        clearTimeout(setTimeout(() => seen.push('cleared'), 0));
        await new Promise((resolve) => {
            let ticks = 0;
            const id = setInterval(() => { if (++ticks === 3) resolve(clearInterval(id)) }, 1);
        });
        await sleep(10);
        return seen;
    """)
    left = guest.exit()
    assert (parsed(left.output), left.timer_due) == (["early x", "late"], None)
    assert guest.said == ["uncaught in a timer: oops"]


def test_a_busy_interval_does_not_starve_replies(guest):
    guest.begin("setInterval(() => {}, 0); await sleep(3); return config.get('a')")
    assert guest.reply(guest.call(), {"value": 1}).output() == 1


def test_delays_are_clamped_and_timers_are_counted(guest):
    left = guest.begin("""
        for (let i = 0; i < 100; i++) setTimeout(() => {}, 1e12);
        return codeOf(() => setTimeout(() => {}));
    """).exit()
    assert parsed(left.output) == "timer_quota_exceeded"
    assert 20_000 < left.timer_due <= 30_000


def test_a_leftover_timer_waits_for_its_own_entry_and_cannot_call(guest):
    guest.start("""
        hooks.onError(() => void setTimeout(async () => {
            log.info(await codeOf(() => config.get('a')));
            setTimeout(async () => log.info(await codeOf(() => config.get('a'))), 0);
        }, 0));
        commands.register('run', () => sleep(5));
    """)
    assert guest.hook("onError").exit().timer_due == 0
    assert guest.command().exit().timer_due == 0
    assert guest.said == []
    assert guest.open(RunTimers).exit().timer_due == 0
    assert guest.open(RunTimers).exit().timer_due is None
    assert guest.said == [ABORTED, ABORTED]


@pytest.mark.parametrize("where", ["{}", "lifecycle.onActivate(() => {{ {} }})"])
def test_a_background_timer_may_call_and_keeps_its_entry_open(guest, where):
    timer = "setTimeout(async () => log.info(await config.get('a') + await config.get('b')), 0)"
    guest.start(where.format(timer)).open(RunLifecycle, "activate").output()
    guest.open(RunTimers).reply(guest.call(), {"value": "a"})
    assert guest.reply(guest.call(), {"value": "b"}).exit().timer_due is None
    assert guest.said == ["ab"]


@pytest.mark.parametrize(
    "repeating",
    [
        "setTimeout(function tick() { config.get('a'); setTimeout(tick) })",
        "setTimeout(() => { config.get('a'); setInterval(() => config.get('a')) })",
    ],
)
def test_a_repeating_timer_with_overlapping_calls_gives_up_the_lane(guest, repeating):
    guest.start(repeating)
    first, second = guest.open(RunTimers).call(), guest.call()
    assert guest.reply(first, {}).reply(second, {}).exit().timer_due is not None


def test_each_attempt_of_a_background_timer_can_time_out(guest):
    guest.start("""setTimeout(async () => {
        for (const attempt of [1, 2, 3]) {
            await Promise.race([config.get('a'), sleep(1)]);
            log.info(attempt);
        }
    })""").open(RunTimers)
    for call in [guest.call() for _ in range(3)]:
        guest.reply(call, {})
    guest.output()
    assert guest.said == ["1", "2", "3"]


def test_a_leftover_timer_gains_nothing_from_being_due_with_a_background_one(guest):
    guest.start("""
        const say = async (key) => { await 0; log.info(await codeOf(() => config.get(key))) };
        const attempt = (key) => () => say(key);
        setTimeout(attempt('background'), 0);
        hooks.onError(() => void setTimeout(attempt('leftover'), 0));
    """)
    guest.hook("onError").output()
    call = guest.open(RunTimers).call()
    assert parsed(call.args) == {"key": "background"}
    assert guest.reply(call, {}).exit().timer_due == 0
    guest.open(RunTimers).output()
    assert guest.said == ["undefined", ABORTED]


def test_a_hook_that_awaits_a_background_timer_is_told_why_it_hung(guest):
    guest.start("""
        const ready = sleep(0).then(() => log.info('fired'));
        const aborted = (signal) => new Promise((resolve) => signal.onabort = resolve);
        hooks.onError(({ signal }) => Promise.race([ready, aborted(signal)]));
    """)
    guest.hook("onError").send(Abort(guest.entry, "plugin.hook.timeout"))
    guest.output()
    assert len(guest.said) == 1
    assert "do not await one" in guest.said[0]


def test_abort_sets_the_flag_then_fires_once_then_rejects(guest):
    guest.start("""hooks.beforeCreate(async (ctx) => {
        const { signal } = ctx;
        const removed = () => log.info('removed');
        const linked = new AbortController();
        signal.addEventListener('abort', () => { linked.abort(); throw new Error('oops') });
        signal.addEventListener('abort', removed);
        signal.addEventListener('abort', (event) => log.info(`listener ${JSON.stringify(event)}`));
        signal.removeEventListener('abort', removed);
        signal.onabort = () => log.info(`onabort ${signal.aborted} ${signal.reason}`);
        log.info(await codeOf(() => http.get('https://a/', { signal: linked.signal })));
        log.info(await codeOf(() => config.get('later')));
        log.info(await codeOf(() => ctx.update({})));
        await sleep(2);
    })""")
    call = guest.hook("beforeCreate").call()
    guest.send(Abort(guest.entry, "why"))
    guest.send(Abort(guest.entry, "again"))
    guest.reply(call, {}).output()
    assert guest.said == [
        "onabort true why",
        "uncaught in an abort listener: oops",
        'listener {"type":"abort"}',
        *[ABORTED] * 3,
    ]


def test_calls_left_pending_are_rejected_before_the_exit(guest):
    guest.begin("""
        config.get('a').catch(async (first) => {
            log.info(`${first.code} ${await codeOf(() => config.get('b'))}`);
        });
    """).call()
    guest.output()
    assert guest.said == [f"{ABORTED} {ABORTED}"]


def test_messages_that_crossed_an_exit_do_not_reach_the_next_entry(guest):
    guest.begin("const read = fs.storage.read('a'); return args && (await read).length")
    old, old_call = guest.entry, guest.call()
    guest.output()
    late = [Chunk(old, old_call.call, b"old"), Abort(old, "late"), Reply(old, old_call.call)]
    for message in late:
        guest.send(message)
    call = guest.command(args=True).call()
    for message in late:
        guest.send(message)
    assert guest.reply(call, data=b"x").output() == 1


def test_a_timeout_signal_ends_with_its_entry(guest):
    left = guest.begin("""
        AbortSignal.timeout(9000);
        const signal = AbortSignal.any([AbortSignal.timeout(0)]);
        await sleep(1);
        return signal.reason.name;
    """).exit()
    assert (parsed(left.output), left.timer_due) == ("TimeoutError", None)


@pytest.mark.parametrize(
    "hog",
    [
        "const kept = []; for (;;) kept.push('x'.repeat(1e5) + kept.length)",
        "let list; for (;;) list = { list }",
        "for (;;) globalThis.list = { list: globalThis.list }",
        "await sleep(0); for (;;) globalThis.list = [globalThis.list]",
        "await new Promise(() => setTimeout(() => { for (;;) globalThis.a = [globalThis.a] }))",
        "new Uint8Array(2 ** 30)",
    ],
)
def test_exhausting_the_heap_is_named_and_nothing_runs_afterwards(guest, hog):
    assert guest.begin(f"if (args) return; {hog}").failure().cause == "out_of_memory"
    assert guest.command(args=True).failure().cause == "out_of_memory"


def test_exhausting_the_heap_while_loading_is_named(guest):
    assert guest.load("const a = []; for (;;) a.push({})").failure().cause == "out_of_memory"


def test_the_whole_requested_heap_is_usable_beside_the_densest_message(guest):
    guest.start("""
        const kept = new Uint8Array(32 * 2 ** 20);
        commands.register('run', (args) => args.length + kept.length);
    """)
    assert guest.command(args=[[1, 2]] * 40_000).output() == 40_000 + 32 * 2**20


def test_the_bridge_is_out_of_reach(guest):
    guest.begin("""
        let frames = 'untouched';
        Error.prepareStackTrace = (_, sites) => frames = sites;
        new Error().stack;
        return [Object.getOwnPropertyNames(globalThis).filter((name) => /host|sdk/i.test(name)),
                Object.keys(await import('<input>')).length, frames,
                (0, eval)('typeof hostSend + typeof openEntry + typeof send')];
    """)
    assert guest.output() == [[], 19, "untouched", "undefined" * 3]


def test_replacing_built_ins_does_not_break_the_sdk(guest):
    guest.start("""
        JSON.stringify = JSON.parse = Math.min = Math.max = Date.now = () => { throw 1 };
        Object.prototype.extra = 1;
        const NativePromise = Promise;
        for (const name of ['Promise', 'Map', 'Set', 'Error', 'Object', 'Uint8Array', 'String'])
            globalThis[name] = undefined;
        hooks.beforeCreate(async (ctx) => {
            await new NativePromise((resolve) => setTimeout(resolve, 1));
            ctx.metadata.set('host', new URL(await config.get('url')).host);
        });
    """)
    guest.hook("beforeCreate").reply(guest.call(), {"value": "https://a.b/"})
    assert guest.output()["metadata"] == [{"op": "set", "key": "host", "value": "a.b"}]
