"""Nodes that share the work: storage, quotas, leases, watchers and tasks."""

import asyncio
import json
import shutil
import time

import pytest

from hookrun.journal.drivers.postgres import address
from hookrun.supervisor import App, migrate, read_home
from support.actors import Cast, actor, downloaded
from support.clock import ManualClock
from support.clusters import BRIEF, Cluster, until
from support.shop import install, refusal

TELL = 'on("created", (n) => api.heard(n))'
COUNT = """on("price", async () => {
    for (;;) {
        const {value, version} = await storage.get("count");
        try {
            await storage.compareAndSet("count", version, (value ?? 0) + 1);
            return (value ?? 0) + 1;
        } catch (error) {
            if (!error.code.endsWith("cas_mismatch")) throw error;
        }
    }
})"""


def linger(cluster, table, event, when="true"):
    """Each such write waits before it commits, so that writes which can overlap do."""
    cluster.sql(
        f"""CREATE FUNCTION linger() RETURNS TRIGGER LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(0.03); RETURN NULL; END';
        CREATE TRIGGER linger AFTER {event} ON {table}
        FOR EACH ROW WHEN ({when}) EXECUTE FUNCTION linger()"""
    )


@pytest.mark.parametrize("locks", [True, False])
async def test_compare_and_set_is_exact_and_is_not_with_the_locks_off(cluster, locks, monkeypatch):
    async def count(node):
        return [(await node.run(cluster.price, 0)).value for _ in range(8)]

    monkeypatch.setattr(address, "DRILL_SCHEMA", cluster.schema)
    async with cluster:
        nodes = await cluster.nodes(3, url={} if locks else {"_locks": "off"})
        await install(nodes[0], "a", COUNT, permissions=["storage"])
        await nodes[0].run(cluster.price, 0)
        linger(cluster, "plugin_storage", "UPDATE")
        counted = [n for each in await asyncio.gather(*map(count, nodes)) for n in each]
    assert (sorted(counted) == [*range(2, 26)]) is locks


async def test_a_quota_and_a_key_hold_across_nodes(cluster):
    async with cluster:
        tenants = [node.tenant("acme") for node in await cluster.nodes(3)]
        await install(tenants[0], "a", TELL)
        await tenants[0].set_limits(pending=4)
        linger(cluster, "occurrences", "INSERT")
        same = await asyncio.gather(
            *(each.emit(cluster.created, 0, key="k", delay=60) for each in tenants)
        )
        assert sorted(each.repeated for each in same) == [False, True, True]
        assert len({each.id for each in same}) == 1
        sent = await asyncio.gather(*(t.emit(cluster.created, 1, delay=60) for t in tenants * 2))
        assert sum(len(each.deliveries) for each in sent) == 3


async def test_each_event_is_delivered_once_in_order_and_a_watcher_misses_none(cluster):
    async def send(node, numbers):
        for number in numbers:
            await node.emit(cluster.created, number)

    async def watch(node, seen):
        async for delivery in node.deliveries.watch(history=True):
            seen.append(delivery.id)

    async with cluster:
        nodes = await cluster.nodes(3, settings={"delivery": {"workers": 1}})
        for name in "abc":
            await install(nodes[0], name, TELL)
        linger(cluster, "deliveries", "UPDATE", "NEW.plugin_id = 'acme.a' AND NEW.attempts > 0")
        watching = asyncio.create_task(watch(nodes[0], seen := []))
        await asyncio.gather(*(send(n, range(at, 30, 3)) for at, n in enumerate(nodes)))
        assert (await nodes[1].deliveries.drain()).remaining == 0
        for name in "abc":
            heard = [value for plugin, value in cluster.heard if plugin == f"acme.{name}"]
            for sender in range(3):
                assert [each for each in heard if each % 3 == sender] == [*range(sender, 30, 3)]
        await until(lambda: len(seen) >= 90)
        assert len(set(seen)) == len(seen) == 90
        watching.cancel()


async def test_one_tenants_lock_holds_up_no_other(cluster):
    async with cluster:
        here, there = await cluster.nodes(2)
        for name in ("slow", "quick"):
            await install(here.tenant(name), "a", TELL)
        cluster.sql(
            """CREATE FUNCTION hold() RETURNS TRIGGER LANGUAGE plpgsql
                AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';
            CREATE TRIGGER hold AFTER INSERT ON occurrences
            FOR EACH ROW WHEN (NEW.key = 'slow') EXECUTE FUNCTION hold()"""
        )
        with cluster.server.connect() as holder:
            holder.execute("SELECT pg_advisory_lock(7)")
            slow = asyncio.ensure_future(here.tenant("slow").emit(cluster.created, 1, key="slow"))
            await until(lambda: cluster.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
            await there.tenant("quick").emit(cluster.created, 2)
            await until(lambda: cluster.values == [2])
            assert not slow.done()
        await slow


async def test_a_clock_that_is_far_ahead_takes_no_lease(cluster):
    clock = ManualClock()
    clock.advance(time.time() + 200 - clock.time())
    async with cluster:
        here = await cluster.node()
        await install(here, "a", 'on("created", (n) => api.gate(n))')
        await here.emit(cluster.created, 1)
        await cluster.gate.holds(1)
        leased = cluster.sql("SELECT lease, node FROM deliveries")
        ahead = await cluster.node(clock=clock)
        assert (await refusal(lambda: ahead.deliveries.drain(timeout=0.5))).code == "host.timeout"
        assert cluster.sql("SELECT lease, node FROM deliveries") == leased
        cluster.gate.open()
        await ahead.deliveries.drain()
    assert cluster.gate.seen == [1]


async def test_a_node_stores_the_databases_time_and_not_its_own(cluster, monkeypatch):
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + 3600)
    async with cluster:
        await install(node := await cluster.node(), "a", TELL)
        await node.emit(cluster.created, 1)
        [(age,)] = cluster.sql("SELECT now_ms() - admitted_at FROM deliveries")
    assert -1000 < age < 60_000


async def test_another_node_takes_over_a_lease_and_the_first_settles_nothing(cluster):
    source = 'on("created", async (n) => { await api.gate(n); await api.heard(n); })'
    async with cluster:
        lost = await cluster.node(BRIEF)
        await install(lost, "a", source)
        [id] = (await lost.emit(cluster.created, 1)).deliveries
        await cluster.gate.holds(1)
        heir = await cluster.node()
        lost.wire.cut()
        await cluster.gate.holds(2)
        held = cluster.sql("SELECT lease, node FROM deliveries")
        assert [node.live for node in (await heir.status()).nodes] == [False, True]
        lost.wire.mend()
        await until(lambda: lost.run(cluster.price, 0))
        assert (await refusal(lambda: lost.deliveries.drain(timeout=0.5))).code == "host.timeout"
        assert cluster.sql("SELECT lease, node FROM deliveries") == held
        cluster.gate.open()
        await heir.deliveries.drain()
        assert ((await lost.deliveries.get(id)).status, cluster.values) == ("delivered", [1])


async def test_a_node_that_falls_silent_holding_locks_stalls_others_only_briefly(cluster):
    async with cluster:
        frozen, other = await cluster.node({"timeout": 2}), await cluster.node()
        await install(other, "a", TELL)
        cluster.sql(
            """CREATE FUNCTION hold() RETURNS TRIGGER LANGUAGE plpgsql
                AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';
            CREATE TRIGGER hold AFTER INSERT ON occurrences EXECUTE FUNCTION hold()"""
        )
        with cluster.server.connect() as holder:
            holder.execute("SELECT pg_advisory_lock(7)")
            stuck = asyncio.ensure_future(refusal(lambda: frozen.emit(cluster.created, 1)))
            await until(lambda: cluster.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
            frozen.wire.silence()
        await other.emit(cluster.created, 2)
        assert (await stuck).retryable
        await other.deliveries.drain()
    assert cluster.values == [2]


async def test_a_node_that_freezes_within_a_message_loses_its_locks_when_it_expires(cluster):
    source = 'on("price", async (n) => (await storage.set("k", `mark ${n}`)).version)'
    async with cluster:
        frozen, other = await cluster.node(BRIEF | {"timeout": 25}), await cluster.node()
        await install(other, "a", source, permissions=["storage"])
        frozen.wire.silence_at(b"mark 1")
        stuck = asyncio.ensure_future(frozen.run(cluster.price, 1))
        await until(lambda: b"mark 1" in frozen.wire.sent)
        assert (await other.run(cluster.price, 2)).value == 1
        assert (await stuck).warnings


async def test_processes_that_share_a_home_are_one_node(cluster):
    async with cluster:
        owner = await cluster.node(shared=True)
        second = await cluster.node(home=owner.folder, shared=True)
        await install(second, "a", TELL)
        [node] = (await second.status()).nodes
        await owner.close()
        await second.emit(cluster.created, 1)
        await second.deliveries.drain()
        assert [each.id for each in (await second.status()).nodes] == [node.id]
    assert cluster.values == [1]


async def test_an_event_waits_for_a_node_that_declares_it_even_one_that_has_expired(cluster):
    async with cluster:
        newer, older = await cluster.node(BRIEF), await cluster.node(app=App("shop"))
        await install(newer, "a", TELL)
        await newer.emit(cluster.created, 1, delay=3600)
        newer.wire.cut()
        await cluster.expired(newer)
        cluster.sql("UPDATE deliveries SET next_attempt_at = 0")
        assert (await older.deliveries.drain()).remaining == 1
        newer.wire.mend()
        await until(lambda: cluster.values == [1])


async def test_a_task_that_one_node_is_finalizing_is_left_to_it(cluster, tmp_path):
    cast = Cast()
    async with cluster:
        here, there = await cluster.nodes(2, commands=cast.commands)
        await here.plugins.install(actor(tmp_path, "acme.sort", "post-process"), approve=True)
        cast.scripts["acme.sort", "beforeFinalize"] = "await pause()"
        source, library = downloaded(tmp_path), tmp_path / "library"
        library.mkdir()
        finalizing = asyncio.ensure_future(here.finalize("t", source, save_dir=library))
        await cast.paused.wait()
        for meddle in (
            lambda: there.finalize("t", source, save_dir=library),
            lambda: there.tasks.cancel("t"),
            lambda: there.tasks.remove("t"),
        ):
            error = await refusal(meddle)
            assert (error.code, error.retryable) == ("host.task_conflict", True)
        await cluster.node(commands=cast.commands)
        assert (await there.tasks.get("t")).status == "finalizing"
        cast.resume.set()
        await finalizing
        assert (await there.tasks.get("t")).file_path == str(library / "a.bin")


async def test_a_delivery_that_reads_a_tasks_file_waits_for_the_home_that_has_it(cluster, tmp_path):
    cast = Cast()
    async with cluster:
        here, there = await cluster.nodes(2, commands=cast.commands)
        for name, permissions in (("reads", ["fs.task.read"]), ("hears", [])):
            folder = actor(
                tmp_path, f"acme.{name}", "audit", ["afterComplete"], permissions=permissions
            )
            await here.plugins.install(folder, approve=True)
            cast.scripts[f"acme.{name}", "afterComplete"] = "throw new Error('not yet')"
        await here.finalize("t", downloaded(tmp_path), save_dir=tmp_path)
        await here.deliveries.drain()
        await here.close()
        cast.clear()
        cluster.sql("UPDATE deliveries SET next_attempt_at = 0")
        assert (await there.deliveries.drain()).remaining == 1
        assert cast.order("afterComplete") == ["acme.hears"]
        again = await cluster.node(home=here.folder, commands=cast.commands)
        assert (await again.deliveries.drain()).remaining == 0


FILES = """import { fs } from "hookrun";
on("price", (n) => fs.storage.write(`f${n}`, "x".repeat(4096))
    .then(() => n, (e) => api.heard(e.code)))
"""


async def test_files_need_a_shared_volume_where_all_nodes_share_the_quota(cluster, tmp_path):
    async with cluster:
        await install(alone := await cluster.node(), "a", FILES, permissions=["fs.storage"])
        await alone.run(cluster.price, 0)
        assert cluster.values == ["plugin.capability.unavailable"]
        (volume := tmp_path / "volume").mkdir()
        nodes = await cluster.nodes(
            2, cluster={"shared_volume": str(volume)}, settings={"files": {"storage_bytes": 16384}}
        )
        for number, node in enumerate(nodes * 3):
            await asyncio.sleep(0.05)
            await node.run(cluster.price, number)
    assert sorted(path.name for path in (volume / "acme.a").iterdir()) == ["f0", "f1", "f2", "f3"]


async def test_a_hook_that_stores_nothing_makes_no_query(cluster):
    async with cluster:
        node = await cluster.node({"poll": 60, "expiry": 3600})
        await install(acme := node.tenant("acme"), "a", 'on("price", (n) => n + 1)')
        await acme.run(cluster.price, 0)
        node.wire.silence()
        for number in range(200):
            assert (await acme.run(cluster.price, number)).value == number + 1
        node.wire.mend()
        # Their records follow behind them, in batches.
        await until(lambda: cluster.sql("SELECT calls FROM plugin_usage") == [(201,)])


async def test_two_installations_in_one_database_share_nothing(cluster, tmp_path, postgres):
    with postgres.schema(migrated=False) as schema:
        await asyncio.to_thread(migrate, postgres.url(schema=schema))
        async with cluster, Cluster(tmp_path / "other", postgres, schema) as other:
            ours, theirs = await cluster.node(), await other.node()
            await install(ours, "a", TELL)
            assert (await theirs.emit(other.created, 1)).deliveries == []
            assert len((await theirs.status()).nodes) == 1


async def test_a_copy_of_a_home_displaces_the_first_which_says_so(cluster, tmp_path):
    async with cluster:
        first = await cluster.node(BRIEF)
        (copy := tmp_path / "copy").mkdir()
        shutil.copy(first.folder / "node.id", copy)
        await cluster.node(home=copy)

        async def refused():
            return (await asyncio.gather(first.run(cluster.price, 0), return_exceptions=True))[0]

        async def displaced():
            return "from a copy of this home" in str(await refused())

        await until(displaced)


async def test_status_lists_the_nodes_from_any_of_them_or_from_none(cluster, cluster_url, tmp_path):
    async with cluster:
        here, there, gone = await cluster.nodes(3)
        await gone.close()
        ids = [(await node.status()).node for node in (here, there)]
        assert [(n.id, n.live) for n in (await here.status()).nodes] == [(id, True) for id in ids]
        outsider = read_home(tmp_path / "nowhere", database=cluster_url)
        status = await asyncio.to_thread(outsider.status)
        assert ([node.id for node in status.nodes], status.node) == (ids, None)
        assert cluster.server.password not in json.dumps(status.to_dict())
