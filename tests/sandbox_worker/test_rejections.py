"""A rejection that nothing handles leaves a line in the log, and changes nothing else."""

from hookrun.protocol.messages import Abort, CancelCall
from support.guest import IMPORTS, parsed
from support.sdk import scripted


async def test_a_confined_worker_logs_what_a_forgotten_await_lost(tmp_path):
    source = "async function send() { await 0; throw new TypeError('lost') }"
    async with scripted(tmp_path, source) as plugin:
        assert await plugin.run("send(); return 1") == 1
        [line] = await plugin.logged()
    assert (line.level, line.message) == ("warn", "unhandled rejection: TypeError: lost")
    assert "at send (" in line.fields["stack"]


def test_a_call_that_was_not_awaited_is_named_once(guest):
    guest.begin("if (!args) http.get('https://example.com/')").call()
    guest.output()
    guest.command(args=True).output()
    [line] = guest.logs
    assert "await the work before returning" in line.message
    assert parsed(line.fields)["code"] == "plugin.hook.aborted"


def test_a_write_that_was_not_awaited_is_logged_only_if_it_fails(guest):
    kept, lost = guest.begin("storage.set('a', 1); fs.storage.delete('a')").call(), guest.call()
    guest.reply(kept, {"version": 1}).refuse(lost, "plugin.fs.not_a_file").output()
    assert [parsed(line.fields)["code"] for line in guest.logs] == ["plugin.fs.not_a_file"]


def test_waiting_for_such_a_write_keeps_no_request_alive_and_heeds_an_abort(guest):
    guest.begin("storage.set('a', 1); http.get('https://example.com/').catch(() => {})").call()
    request = guest.call()
    assert guest.receive() == CancelCall(guest.entry, request.call)
    guest.send(Abort(guest.entry, "plugin.hook.timeout"))
    assert guest.exit().failure is None


def test_one_that_is_handled_late_or_was_asked_for_is_not_logged(guest):
    guest.begin("""
        const early = Promise.reject(new Error('early'));
        await sleep(1);
        await Promise.allSettled([early, Promise.reject(1)]);
        ffmpeg.transcode({}).abort();
    """).call()
    guest.receive()
    guest.output()
    assert guest.said == []


def test_the_cause_of_a_hang_is_logged_at_the_abort(guest):
    guest.begin("await new Promise(async () => { throw new Error('why') })")
    guest.send(Abort(guest.entry, "plugin.hook.timeout"))
    assert guest.next_frame().message == "unhandled rejection: why"


def test_a_flood_is_cut_short_and_any_value_is_safe(guest):
    guest.begin("for (let i = 0; i < 100; i++) Promise.reject(null)").output()
    assert (
        guest.said == ["84 unhandled rejections are not shown"] + ["unhandled rejection: null"] * 16
    )


def test_rejecting_at_the_end_of_the_stack_is_an_ordinary_error(guest):
    guest.begin("const dive = async () => { await dive() }; await dive()")
    assert "RangeError" in guest.failure().message


def test_a_load_that_fails_says_so_only_once(guest):
    guest.load(f"{IMPORTS}throw new Error('bad')").failure()
    assert guest.said == []
