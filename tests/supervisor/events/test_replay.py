import pytest

from hookrun.journal.store.delivery_policy import DAY
from hookrun.journal.store.tasks import RemoveTask
from hookrun.protocol.errors import HookError
from hookrun.supervisor.clock import unix_ms
from support.deliveries import Rig, plugin, throws


async def make_dead_letters(rig, count=1):
    """End tasks whose deliveries all fail their only attempt."""
    rig.script = dict.fromkeys(rig.plugins, throws)
    tasks = await rig.finish_many(count)
    await rig.drain()
    rig.script = {}
    return tasks


async def test_a_replay_has_the_same_id_bytes_and_permissions_and_a_new_life(tmp_path):
    async with Rig(tmp_path, "a.one", attempts=1, breaker_threshold=1) as rig:
        task = await rig.finish()
        original = rig.read("SELECT id, payload FROM deliveries")
        await make_dead_letters(rig, 0)
        await rig.store.writer.write(RemoveTask(task.id))
        rig.clock.advance(20 * DAY)
        everything = frozenset({"http", "notify", "storage"})
        await rig.change("a.one", plugin("a.one", permissions=everything))
        await rig.crash()
        assert (await rig.replay()).ids == [original[0][0]]
        assert rig.read("SELECT id, payload FROM deliveries") == original
        await rig.drain()
        assert rig.calls[0] == rig.calls[1]
        assert (rig.states(), rig.summary().attempts) == ([("delivered", 1)], 2)


async def test_replay_picks_by_id_plugin_or_time(tmp_path):
    async with Rig(tmp_path, "a.one", "b.two", attempts=1) as rig:
        times = []
        for _ in range(3):
            times.append(unix_ms(rig.clock))
            await make_dead_letters(rig)
            rig.clock.advance(60)
        a, b = ([row.id for row in rig.rows(plugin_id=name)] for name in rig.plugins)
        assert (await rig.replay(a[0])).ids == [a[0]]
        assert set((await rig.replay(since=times[1], until=times[2])).ids) == {a[1], b[1]}
        assert (await rig.replay(plugin_id="b.two")).ids == [b[0], b[2]]
        for wrong, code in [(a[0], "host.not_replayable"), ("nonsense", "host.unknown_delivery")]:
            with pytest.raises(HookError, match=code):
                await rig.replay(a[2], wrong)
        assert [row.id for row in rig.rows(status="dead_letter")] == [a[2]]


async def test_a_newer_version_takes_a_flag_and_gets_a_new_delivery(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        await rig.finish()
        await rig.enqueue("a.one", b'{"n":1}', key="k")
        old = [row.id for row in rig.rows()]
        await rig.change("a.one", plugin("a.one", "2.0.0"), "superseded")
        refused = await rig.replay()
        assert (refused.ids, refused.skipped[0].reason) == ([], "superseded")
        assert refused.skipped[0].ids == old
        new = (await rig.replay(upgrade=True)).ids
        assert [row.replayed_as for row in rig.rows(reason="superseded")] == new != old
        assert (await rig.replay(upgrade=True)).ids == []
        await rig.drain()
        event, command = rig.calls
        assert (event.version, event.content.delivery.id) == ("2.0.0", new[0])
        assert (command.version, command.content) == ("2.0.0", {"n": 1})
        assert (await rig.enqueue("a.one", key="k")).id == new[1]
        assert rig.summary().warnings == []


async def test_going_back_to_the_old_version_brings_its_own_row_back(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        await rig.finish()
        [first] = rig.rows()
        for version in ("2.0.0", "1.0.0"):
            await rig.change("a.one", plugin("a.one", version), "superseded")
            replayed = await rig.replay(upgrade=True)
        assert replayed.ids == [first.id]
        assert (await rig.drain()).delivered == 1
        assert rig.summary().dead_letters == 0


@pytest.mark.parametrize(
    ("now", "reason"),
    [
        (None, "uninstalled"),
        (plugin("a.one", enabled=False), "disabled"),
        (plugin("a.one", quarantined=True), "quarantined"),
        (plugin("a.one", permissions=frozenset()), "permission_revoked"),
        (plugin("a.one", "2.0.0", hooks=["onError"]), "identity_missing"),
    ],
)
async def test_a_plugin_that_cannot_take_its_dead_letters_keeps_them(tmp_path, now, reason):
    async with Rig(tmp_path, "a.one", "b.two", attempts=1) as rig:
        await make_dead_letters(rig)
        await rig.change("a.one", now)
        replayed = await rig.replay(upgrade=True)
        assert [(skip.plugin_id, skip.reason) for skip in replayed.skipped] == [("a.one", reason)]
        assert replayed.ids == [rig.rows(plugin_id="b.two")[0].id]


async def test_replay_is_admitted_under_the_quotas_and_loses_nothing(tmp_path):
    async with Rig(tmp_path, "a.one", attempts=1, plugin_active_rows=2) as rig:
        await make_dead_letters(rig, 2)
        await make_dead_letters(rig, 1)
        replayed = await rig.replay()
        assert (len(replayed.ids), replayed.skipped[0].reason) == (2, "queue_capacity")
        await rig.drain()
        await rig.replay()
        await rig.drain()
        assert (rig.states(), rig.summary().rejected) == ([("delivered", 1)] * 3, 0)
