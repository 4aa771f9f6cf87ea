import asyncio
import re
import sqlite3
from contextlib import closing

import pytest

from hookrun.journal.store.delivery_policy import DAY, HOUR, MINUTE
from hookrun.protocol.errors import HookError
from hookrun.supervisor.clock import unix_ms
from support.deliveries import Held, Rig, plugin, refused, throws, until
from support.writes import raising


def seconds_until(rig, at_ms):
    return (at_ms - unix_ms(rig.clock)) / 1000


@pytest.mark.parametrize(("jitter", "factor"), [(0.75, 0.75), (1.25, 1.25), (9, 1.25)])
async def test_retries_back_off_up_to_the_cap_and_then_run_out(tmp_path, jitter, factor):
    policy = {"attempts": 9, "max_delay": 60, "breaker_threshold": 100}
    async with Rig(tmp_path, "a.one", jitter=jitter, **policy) as rig:
        rig.script["a.one"] = throws
        await rig.finish()
        waits = []
        while (drained := await rig.drain()).remaining:
            [row] = rig.rows()
            assert (row.category, row.last_error.code) == (
                "plugin.post.retryable",
                "plugin.runtime.fault",
            )
            waits.append(seconds_until(rig, drained.next_attempt_at))
            assert (await rig.drain(after=waits[-1] - 0.125)).failed == 0
            rig.clock.now += 0.125
        assert waits == [wait * factor for wait in (1, 2, 4, 8, 16, 32, 60, 60)]
        assert rig.states() == [("attempts_exhausted", 9)]
        assert rig.rows()[0].category == "plugin.post.dead_letter"
        assert len({repr(call) for call in rig.calls}) == 1


async def test_it_wakes_on_a_commit_and_when_a_retry_is_due_and_otherwise_sleeps(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        await rig.service.start()
        rig.script["a.one"] = throws
        await rig.finish()
        await until(lambda: rig.states() == [("pending", 1)])
        del rig.script["a.one"]
        rig.clock.advance(1)
        await until(lambda: rig.states() == [("delivered", 2)])
        await rig.drain()
        commits = rig.effects.commits
        for _ in range(13 * 24):
            rig.clock.advance(HOUR)
            await asyncio.sleep(0)
        await asyncio.sleep(0.1)
        assert rig.effects.commits == commits


async def test_a_delivery_expires_at_the_age_limit_even_behind_an_open_breaker(tmp_path):
    policy = {"max_age": HOUR, "breaker_threshold": 1, "breaker_pause": DAY}
    async with Rig(tmp_path, "a.one", **policy) as rig:
        rig.script["a.one"] = throws
        await rig.finish_many(2)
        await rig.drain()
        assert (await rig.drain(after=HOUR)).remaining == 2
        rig.clock.advance(1)
        await until(lambda: rig.states() == [("expired", 1), ("expired", 0)])


async def test_the_breaker_pauses_without_using_attempts_then_lets_one_probe_through(tmp_path):
    async with Rig(tmp_path, "a.down", "b.fine") as rig:
        rig.script["a.down"] = throws
        await rig.finish_many(10)
        drained = await rig.drain()
        assert (drained.failed, drained.delivered, drained.remaining) == (5, 10, 10)
        assert seconds_until(rig, drained.next_attempt_at) == 15 * MINUTE
        assert [(w.plugin_id, w.code) for w in rig.summary().warnings] == [
            ("a.down", "plugin.post.retryable")
        ]
        await rig.crash()
        assert (await rig.drain(after=15 * MINUTE - 1)).failed == 0
        assert (await rig.drain(after=1)).failed == 1
        assert (await rig.drain(after=15 * MINUTE - 1)).failed == 0
        assert sum(row.attempts for row in rig.rows(plugin_id="a.down")) == 6

        probe = rig.script["a.down"] = Held()
        rig.clock.advance(1)
        await probe.entered.wait()
        assert len(rig.rows(status="delivering")) == 1
        probe.release.set()
        assert (await rig.drain()).remaining == 0
        assert rig.summary().warnings == []


async def test_failures_outside_the_window_do_not_open_the_breaker(tmp_path):
    async with Rig(tmp_path, "a.one", breaker_threshold=2, attempts=1) as rig:
        rig.script["a.one"] = throws
        for wait, paused in [(0, False), (10 * MINUTE, False), (10 * MINUTE - 1, True)]:
            rig.clock.advance(wait)
            await rig.finish()
            await rig.drain()
            assert bool(rig.summary().plugins[0].paused_until) is paused


@pytest.mark.parametrize(("claim_batch", "share"), [(64, 8), (4, 2), (1, 1)])
async def test_plugins_take_turns_and_none_takes_a_whole_batch(tmp_path, claim_batch, share):
    names = ["a.one", "b.two", "c.three"]
    async with Rig(tmp_path, *names, workers=1, claim_batch=claim_batch) as rig:
        tasks = await rig.finish_many(16)
        await rig.drain()
        one_round = [name for name in names for _ in range(share)]
        assert [call.plugin_id for call in rig.calls] == one_round * (16 // share)
        heard = [call.content.task.id for call in rig.calls if call.plugin_id == "b.two"]
        assert heard == [task.id for task in tasks]


@pytest.mark.guarantee(id="H15", holds=False)
async def test_a_slow_plugin_gives_up_its_worker_between_deliveries(tmp_path):
    async with Rig(tmp_path, "a.slow", "b.quick", workers=1) as rig:

        async def slowly():
            rig.clock.advance(2)

        rig.script["a.slow"] = slowly
        await rig.finish_many(3)
        await rig.drain()
        assert "".join(call.plugin_id[0] for call in rig.calls) == "abbbaa"


async def test_no_more_run_at_once_than_there_are_workers_and_one_per_plugin(tmp_path):
    async with Rig(tmp_path, "a.one", "b.two", "c.three", workers=2) as rig:
        held = Held()
        rig.script = dict.fromkeys(rig.plugins, held)
        await rig.finish_many(12)
        with pytest.raises(HookError, match=r"host\.timeout"):
            await rig.service.scheduler.drain(0.1)
        await until(lambda: len(rig.calls) >= 2)
        assert [call.plugin_id for call in rig.calls] == ["a.one", "b.two"]
        held.release.set()
        assert (await rig.drain()).delivered == 36


async def test_a_backlog_shares_its_commits(tmp_path):
    async with Rig(tmp_path, *(f"p.{n}" for n in "abcdefgh")) as rig:
        await rig.finish_many(40)
        before = rig.effects.commits
        assert (await rig.drain()).delivered == 320
        assert rig.effects.commits - before <= 320 / 4


async def test_a_running_delivery_renews_its_lease(tmp_path):
    async with Rig(tmp_path, "a.one", lease=30) as rig:
        held = rig.script["a.one"] = Held()
        await rig.finish()
        await rig.service.start()
        await until(lambda: rig.states() == [("delivering", 1)])
        for _ in range(6):
            rig.clock.advance(10)
            renewed = [(unix_ms(rig.clock) + 30_000,)]
            await until(
                lambda to=renewed: rig.read("SELECT lease_expires_at FROM deliveries") == to
            )
        held.release.set()
        await rig.drain()
        assert (rig.states(), len(rig.calls)) == ([("delivered", 1)], 1)


async def test_a_claim_whose_outcome_is_unknown_comes_back_when_its_lease_expires(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        await rig.service.scheduler.drain()
        await rig.sql("SELECT 1")
        rig.script["a.one"] = throws
        await rig.finish()
        await rig.drain()
        del rig.script["a.one"]
        rig.effects.after = raising(OSError("the disk did not answer"))
        rig.clock.now += 1
        with pytest.raises(HookError, match="outcome_unknown"):
            await rig.drain()
        assert (await rig.drain(after=2 * MINUTE - 1)).remaining == 1
        rig.clock.advance(1)
        await until(lambda: rig.states() == [("delivered", 2)])


async def test_after_a_crash_leases_come_back_at_once_and_unstarted_rows_used_no_attempt(tmp_path):
    async with Rig(tmp_path, "a.one", attempts=1, breaker_threshold=1) as rig:
        rig.script["a.one"] = Held()
        await rig.finish_many(10)
        await rig.service.start()
        claimed = [("delivering", 1), *[("delivering", 0)] * 7, *[("pending", 0)] * 2]
        await until(lambda: rig.states() == claimed)
        del rig.script["a.one"]
        await rig.crash()
        await rig.drain()
        assert rig.states() == [("delivered", 2), *[("delivered", 1)] * 9]
        assert rig.calls[0] == rig.calls[1]


async def test_closing_finishes_what_is_due_and_hands_back_what_outlasts_the_budget(tmp_path):
    async with Rig(tmp_path, "a.stuck", "b.fine", breaker_threshold=1) as rig:
        rig.script["a.stuck"] = Held()
        await rig.service.start()
        await rig.finish_many(2)
        await until(lambda: rig.summary().delivered == 2)
        await rig.service.close(0.1)
        assert rig.states(plugin_id="a.stuck") == [("pending", 0)] * 2
        assert rig.summary().warnings == []
    async with rig:
        del rig.script["a.stuck"]
        await rig.service.start()
        await rig.service.close(20)
        assert rig.summary().delivered == 4


@pytest.mark.parametrize(
    "code",
    [
        "plugin.activation.host_shutting_down",
        "plugin.lifecycle.activation_cap_exceeded",
        "host.queue_timeout",
        "host.confinement_unavailable",
    ],
)
async def test_the_hosts_own_trouble_uses_no_attempt_and_does_not_spin(tmp_path, code):
    async with Rig(tmp_path, "a.one", attempts=1, breaker_threshold=1) as rig:
        rig.script["a.one"] = refused(code)
        await rig.finish_many(3)
        await rig.drain()
        assert (rig.states(), len(rig.calls)) == ([("pending", 0)] * 3, 1)
        del rig.script["a.one"]
        rig.clock.advance(5)
        await until(lambda: rig.states() == [("delivered", 1)] * 3)


def disk_is_full():
    error = sqlite3.OperationalError("database or disk is full")
    error.sqlite_errorcode = sqlite3.SQLITE_FULL
    return raising(error)


async def test_a_receipt_that_cannot_be_written_is_retried_and_the_hook_is_not(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:

        async def fill_the_disk():
            rig.effects.commit = disk_is_full()

        rig.script["a.one"] = fill_the_disk
        await rig.finish()
        with pytest.raises(HookError, match="storage_full") as raised:
            await rig.drain()
        assert raised.value.plugin_id is None
        with pytest.raises(HookError, match="storage_full"):
            await rig.drain(after=HOUR)
        del rig.effects.commit
        rig.clock.advance(5)
        await until(lambda: rig.states() == [("delivered", 1)])
        assert (len(rig.calls), rig.rows()[0].last_error) == (1, None)


@pytest.mark.sqlite_only("the lock is on its file")
async def test_a_locked_database_holds_deliveries_up_and_loses_none(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        await rig.finish()
        await rig.sql("PRAGMA busy_timeout = 10")
        with closing(sqlite3.connect(rig.store.path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(HookError, match="storage_locked") as raised:
                await rig.drain()
        assert raised.value.plugin_id is None
        assert (await rig.drain()).delivered == 1


async def test_storage_trouble_inside_an_attempt_is_not_the_plugins(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        rig.script["a.one"] = refused("host.storage_corrupt")
        await rig.finish()
        with pytest.raises(HookError, match="storage_corrupt"):
            await rig.drain()
        assert (rig.states(), rig.rows()[0].last_error.plugin_id) == ([("pending", 0)], None)


@pytest.mark.parametrize(
    "damage",
    [
        (rb".+", b"\xff\0"),
        (rb".+", b"{}"),
        (rb"^{", b'{"extra":1,'),
        (rb'("delivery":{[^}]*?"id":")', rb"\1another"),
        (rb'("totalBytes":)\w+', rb"\1-1"),
    ],
)
async def test_a_malformed_row_is_a_dead_letter_that_replay_rebuilds(tmp_path, damage):
    async with Rig(tmp_path, "a.one") as rig:
        await rig.finish_many(3)
        [(payload,)] = await rig.sql("SELECT payload FROM deliveries WHERE seq = 2")
        await rig.sql("UPDATE deliveries SET payload = ? WHERE seq = 2", re.sub(*damage, payload))
        await rig.drain()
        assert rig.states() == [("delivered", 1), ("malformed", 0), ("delivered", 1)]
        assert rig.rows()[1].category == "plugin.post.permanent"
        await rig.replay()
        await rig.drain()
        assert rig.states() == [("delivered", 1)] * 3


@pytest.mark.parametrize(
    ("now", "reason"),
    [
        (None, "identity_missing"),
        (plugin("a.one", "2.0.0"), "identity_missing"),
        (plugin("a.one", digest="edited"), "identity_missing"),
        (plugin("a.one", enabled=False), "disabled"),
        (plugin("a.one", quarantined=True), "quarantined"),
        (plugin("a.one", permissions=frozenset({"notify"})), "permission_revoked"),
    ],
)
async def test_each_attempt_checks_the_plugin_itself(tmp_path, now, reason):
    async with Rig(tmp_path, "a.one") as rig:
        await rig.finish()
        await rig.change("a.one", now)
        await rig.drain()
        assert (rig.states(), rig.calls) == ([(reason, 0)], [])


async def test_an_attempt_holds_only_what_was_granted_both_then_and_now(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        await rig.finish()
        await rig.change("a.one", plugin("a.one", permissions=frozenset({"http", "storage"})))
        await rig.drain()
        assert [call.permissions for call in rig.calls] == [{"http"}]


async def test_rows_in_hand_are_not_attempted_once_they_were_retired(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        held = rig.script["a.one"] = Held()
        await rig.finish_many(3)
        await rig.service.start()
        await held.entered.wait()
        await rig.change("a.one", plugin("a.one", enabled=False), "disabled")
        await rig.change("a.one", plugin("a.one"))
        held.release.set()
        assert (await rig.drain()).delivered == 0
        assert ([row.reason for row in rig.rows()], len(rig.calls)) == (["disabled"] * 3, 1)
