"""While the database cannot be reached, and afterwards."""

import asyncio
import logging
import time

import httpx
import pytest

from hookrun.journal.effects.seam import Effects
from support.actors import downloaded
from support.clusters import BRIEF, Cluster, until
from support.postgres import Server
from support.shop import install, refusal
from support.writes import SteppedCommits

TELL = 'on("created", (n) => api.heard(n))'
ONE_STRIKE = {"workers": {"breaker_threshold": 1}, "delivery": {"attempts": 1}}


@pytest.mark.parametrize("outage", ["cut", "silence"])
async def test_calls_fail_retryably_and_the_node_comes_back(cluster, outage, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    async with cluster:
        node = await cluster.node(BRIEF | {"timeout": 1})
        await install(node, "a", f'{TELL}; on("price", (n) => -n)')
        await node.run(cluster.price, 1)
        source = downloaded(tmp_path)
        getattr(node.wire, outage)()
        calls = (
            lambda: node.emit(cluster.created, 1),
            lambda: node.tenant("new").run(cluster.price, 1),
            lambda: node.plugins.disable("acme.a"),
            lambda: install(node, "b", TELL),
            lambda: node.finalize("t", source, save_dir=tmp_path),
            node.deliveries.list,
            node.deliveries.drain,
            node.status,
        )
        errors = await asyncio.gather(*map(refusal, calls))
        await cluster.expired(node)
        errors.append(await refusal(lambda: node.run(cluster.price, 1)))
        found = {(each.code, each.retryable, each.plugin_id) for each in errors}
        assert found == {("host.storage_unavailable", True, None)}
        assert source.exists()
        node.wire.mend()
        assert (await until(lambda: node.run(cluster.price, 1))).value == -1
        await until(lambda: node.emit(cluster.created, 2, key="k"))
        await until(lambda: node.finalize("t", source, save_dir=tmp_path))
        await until(lambda: cluster.values == [2])
    assert "out of touch" in caplog.text
    assert cluster.server.password not in caplog.text + repr(errors)


async def test_a_removal_that_could_not_begin_leaves_the_tenant_open(cluster):
    async with cluster:
        node = await cluster.node()
        await install(acme := node.tenant("acme"), "a", TELL)
        node.wire.cut()
        assert (await refusal(acme.remove)).code == "host.storage_unavailable"
        node.wire.mend()
        await until(node.status)
        await acme.emit(cluster.created, 1)
        await until(lambda: cluster.values == [1])


async def test_a_removal_that_another_node_has_finished_ends_on_the_first_too(cluster):
    class CutOff(Effects):
        def commit(self, connection):
            super().commit(connection)
            if not cut and cluster.sql("SELECT 1 FROM tenants WHERE removing"):
                cut.append(lost.wire.cut())

    async with cluster:
        cut = []
        lost = await cluster.node(
            BRIEF | {"poll": 0.6}, effects=CutOff(), url={"pgbouncer": "true"}
        )
        heir = await cluster.node()
        await install(acme := lost.tenant("acme"), "a", TELL)
        assert (await refusal(acme.remove)).retryable
        await heir.tenant("acme").remove()
        lost.wire.mend()
        await until(lambda: acme.emit(cluster.created, 1), seconds=10)


@pytest.mark.parametrize("outage", ["cut", "silence"])
@pytest.mark.parametrize("call", ['storage.get("k")', 'storage.set("k", 1)'])
async def test_a_hook_that_meets_the_outage_is_not_blamed(cluster, outage, call):
    brisk = cluster.app.hook("brisk", int, timeout=1.5)
    async with cluster:
        node = await cluster.node(settings=ONE_STRIKE | {"timeouts": {"abort_grace": 0.1}})
        source = f'on("brisk", async (n) => {{ await {call}; return -n; }}); on("price", () => 0)'
        await install(node, "a", source, permissions=["storage"])
        await node.run(cluster.price, 1)
        getattr(node.wire, outage)()
        [warning] = (await node.run(brisk, 1)).warnings
        assert warning.code.startswith("host.storage_")
        await asyncio.sleep(0.3)  # Past its grace, when it would be judged.
        node.wire.mend()
        await until(node.deliveries.drain)
        assert (await node.run(brisk, 1)).value == -1
    assert cluster.sql("SELECT failures FROM plugin_usage") == [(0,)]


@pytest.mark.parametrize("outage", ["cut", "silence"])
async def test_a_delivery_that_meets_the_outage_uses_no_attempt(cluster, outage):
    source = """on("created", async (n) => {
        await api.gate();
        await storage.set("k", n).finally(() => api.heard(n)).catch((error) => { throw error; });
    })"""
    timeouts = {"post_hook": 2, "abort_grace": 0.1}
    async with cluster:
        node = await cluster.node(settings=ONE_STRIKE | {"timeouts": timeouts})
        await install(node, "a", source, permissions=["storage"])
        [id] = (await node.emit(cluster.created, 1)).deliveries
        await cluster.gate.holds(1)
        getattr(node.wire, outage)()
        cluster.gate.open()
        await until(lambda: node.logs.list("acme.a"))
        node.wire.mend()

        async def settled():
            return (await node.deliveries.drain()).remaining == 0

        await until(settled)
        delivery = await node.deliveries.get(id)
    assert (delivery.status, delivery.attempts) == ("delivered", 1)


async def test_a_lock_that_another_program_holds_is_named_and_loses_nothing(cluster):
    async with cluster:
        await install(node := await cluster.node({"timeout": 2}), "a", TELL)
        with cluster.server.connect(cluster.schema) as other, other.transaction():
            other.execute("LOCK TABLE occurrences IN EXCLUSIVE MODE")
            error = await refusal(lambda: node.emit(cluster.created, 1))
        assert (error.code, error.retryable) == ("host.storage_locked", True)
        await node.emit(cluster.created, 2)
        await until(node.deliveries.drain)
    assert cluster.values == [2]


async def test_one_silent_connection_ends_the_trust_in_all_that_are_as_old(cluster, caplog):
    async with cluster:
        await install(node := await cluster.node({"timeout": 2}), "a", TELL)
        await asyncio.gather(*(node.deliveries.list() for _ in range(8)))
        node.wire.strand()
        await until(lambda: "in touch with its cluster again" in caplog.text)
        await node.emit(cluster.created, 1)
        assert len(await node.deliveries.list()) == 1
        await until(lambda: node.wire.sent.count(b"LISTEN") >= 2)


async def test_a_watcher_outlasts_an_outage(cluster):
    async with cluster:
        here, there = await cluster.nodes(2)
        await install(here, "a", TELL)
        watcher = here.deliveries.watch(history=True)
        await there.emit(cluster.created, 1)
        await anext(watcher)
        here.wire.cut()
        waiting = asyncio.ensure_future(anext(watcher))
        await refusal(lambda: here.emit(cluster.created, 0))
        [id] = (await there.emit(cluster.created, 2)).deliveries
        await there.deliveries.drain()
        here.wire.mend()
        assert (await waiting).id == id


@pytest.mark.parametrize("reached", [True, False])
async def test_a_commit_whose_answer_is_lost_is_resolved(cluster, reached):
    class Commits(SteppedCommits):
        armed = False

        def commit(self, connection):
            if self.armed and b"never again" in node.wire.sent:
                self.armed = False
                node.wire.lose_next(answer=reached)
            super().commit(connection)

    async with cluster:
        node = await cluster.node(url={"pgbouncer": "true"}, effects=(commits := Commits()))
        source = 'on("price", async () => (await storage.set("k", "never again")).version)'
        await install(node, "a", source, permissions=["storage"])
        commits.armed = True
        assert (await node.run(cluster.price, 0)).value == 1
        assert (node.wire.lost, cluster.sql("SELECT version FROM plugin_storage")) == (1, [(1,)])


async def test_nothing_acknowledged_is_lost_when_the_server_crashes(tmp_path, shared_key):
    async def send(node, numbers):
        for number in numbers:
            sent.append(await until(lambda n=number: emit(node, n)))

    async def emit(node, number):
        [outcome] = await asyncio.gather(
            node.emit(cluster.created, number, key=str(number)), return_exceptions=True
        )
        # Only a COMMIT that the crash met, and that outlasts the timeout, stays in doubt.
        if isinstance(outcome, Exception) and outcome.code != "host.outcome_unknown":
            raise outcome
        return not isinstance(outcome, Exception) and outcome

    with Server() as server, server.schema() as schema:
        async with Cluster(tmp_path, server, schema) as cluster:
            nodes, sent = await cluster.nodes(2, settings=ONE_STRIKE), []
            await install(nodes[0], "a", TELL)
            sending = asyncio.gather(send(nodes[0], range(60)), send(nodes[1], range(60, 120)))
            await until(lambda: len(sent) > 20)
            await asyncio.to_thread(server.stop)
            await asyncio.to_thread(server.start)
            await sending
            drained = await until(nodes[0].deliveries.drain)
            rows = cluster.sql("SELECT id FROM deliveries WHERE status = 'delivered'")
    assert (drained.remaining, set(cluster.values)) == (0, set(range(120)))
    assert sorted(rows) == sorted(tuple(each.deliveries) for each in sent)


async def test_a_node_closes_without_its_database(cluster):
    async with cluster:
        node = await cluster.node(BRIEF)
        await install(node, "a", 'on("created", (n) => api.gate(n))')
        await node.emit(cluster.created, 1)
        await cluster.gate.holds(1)
        node.wire.cut()
        await node.close()
        cluster.gate.open()
        again = await cluster.node(home=node.folder)
        assert (await again.deliveries.drain()).remaining == 0


async def test_time_in_which_a_node_did_not_run_is_charged_to_no_plugin(cluster):
    brisk = cluster.app.hook("brisk", int, timeout=1)
    source = """on("price", () => 0);
        on("brisk", async (n) => { await api.gate(); await sleep(50); return -n; })"""
    async with cluster:
        await install(node := await cluster.node(), "a", source)
        await node.run(cluster.price, 0)
        running = asyncio.ensure_future(node.run(brisk, 1))
        await cluster.gate.holds(1)
        time.sleep(1.5)
        cluster.gate.open()
        assert (await running).value == -1


async def test_a_node_without_its_database_is_healthy_but_not_ready(cluster):
    async with cluster:
        node = await cluster.node(BRIEF)
        web = httpx.AsyncClient(transport=httpx.ASGITransport(node.console()))

        async def probes():
            answers = [await web.get(f"http://localhost/{path}") for path in ("healthz", "readyz")]
            return [answer.status_code for answer in answers]

        assert await probes() == [200, 200]
        node.wire.silence()
        assert await probes() == [200, 503]
        node.wire.mend()
        while await probes() != [200, 200]:
            await asyncio.sleep(0.05)
