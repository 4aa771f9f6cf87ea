"""Once a change has returned, it is in force on every node that admits work."""

import asyncio

import pytest

from hookrun.journal.effects.seam import Effects
from hookrun.supervisor import HookError
from hookrun.supervisor.cluster.following import Follower
from hookrun.supervisor.plugins import configuration
from support.clusters import BRIEF, until
from support.shop import install, refusal
from support.writes import Gate

RATE = {"type": "object", "properties": {"rate": {"type": "integer", "default": 1}}}
TOKEN = {"type": "object", "properties": {"token": {"type": "string", "secret": True}}}
TELL = 'on("created", (n) => api.heard(n))'
PRICE = 'on("price", (n) => -n)'
# It hears of a change by no other way than the one under test.
ONLY_NOTIFIED = {"cluster": {"poll": 60, "expiry": 3600}}
ONLY_POLLING = {"url": {"pgbouncer": "true"}}


def of(node, tenant):
    return node.tenant(tenant) if tenant else node


@pytest.mark.parametrize(("tenant", "how"), [(None, ONLY_NOTIFIED), ("acme", ONLY_POLLING)])
async def test_each_kind_of_change_is_in_force_elsewhere_when_it_returns(cluster, tenant, how):
    async with cluster:
        here, there = (of(node, tenant) for node in await cluster.nodes(2, **how))

        async def price():
            result = await there.run(cluster.price, 10)
            assert result.warnings == []
            return result.value

        assert await price() == 10
        await install(here, "a", 'on("price", (n, c) => n + c.config.rate)', config=RATE)
        assert await price() == 11
        await here.plugins.configure("acme.a", {"rate": 5})
        assert await price() == 15
        await install(here, "a", 'on("price", (n, c) => n * c.config.rate)', config=RATE)
        assert await price() == 50
        for stop, resume in (("disable", "enable"), ("quarantine", "release")):
            await getattr(here.plugins, stop)("acme.a")
            assert await price() == 10
            await getattr(here.plugins, resume)("acme.a")
            assert await price() == 50
        await here.plugins.uninstall("acme.a")
        assert await price() == 10


async def test_a_secret_that_one_node_seals_is_read_by_another(cluster):
    async with cluster:
        here, there = await cluster.nodes(2)
        await install(here, "a", 'on("price", (n, c) => c.config.token.length)', config=TOKEN)
        await here.plugins.configure("acme.a", {"token": "swordfish"})
        assert (await there.run(cluster.price, 0)).value == len("swordfish")
        assert "swordfish" not in str(cluster.sql("SELECT * FROM plugin_config"))


async def test_limits_and_the_removal_of_a_tenant_reach_a_node_that_holds_it(cluster):
    async with cluster:
        here, there = (node.tenant("acme") for node in await cluster.nodes(2))
        assert (await there.run(cluster.price, 1)).value == 1
        await here.set_limits(memory_mb=8)
        await install(here, "a", 'on("price", (n) => "x".repeat(n).toUpperCase().length)')
        [warning] = (await there.run(cluster.price, 12_000_000)).warnings
        assert "memory_mb" in warning.message
        await here.remove()
        assert (await there.run(cluster.price, 12_000_000)).warnings == []
        await install(there, "a", 'on("price", (n) => "x".repeat(n).toUpperCase().length)')
        assert (await here.run(cluster.price, 12_000_000)).warnings == []


async def test_limits_whose_commit_is_answered_late_replace_no_newer_ones(cluster):
    class Late(Effects):
        def commit(self, connection):
            super().commit(connection)
            if cluster.sql("SELECT 1 FROM tenants WHERE limits ~ '64'"):
                stuck()

    async with cluster:
        stuck = Gate()
        here = (await cluster.node(effects=Late())).tenant("acme")
        there = (await cluster.node()).tenant("acme")
        await install(here, "a", 'on("price", (n) => "x".repeat(n).toUpperCase().length)')
        earlier = asyncio.ensure_future(here.set_limits(memory_mb=64))
        await stuck.reached()
        await there.set_limits(memory_mb=8)
        stuck.open()
        await earlier
        [warning] = (await here.run(cluster.price, 12_000_000)).warnings
        assert "memory_mb" in warning.message


async def test_settings_that_are_read_back_late_replace_no_newer_ones(cluster, monkeypatch):
    def read_late(db, key, read=configuration.stored_config):
        if (config := read(db, key)) == {"rate": 5}:
            stuck()
        return config

    async with cluster:
        stuck = Gate()
        here, there = await cluster.nodes(2)
        await install(here, "a", 'on("price", (n, c) => c.config.rate)', config=RATE)
        monkeypatch.setattr(configuration, "stored_config", read_late)
        earlier = asyncio.ensure_future(here.plugins.configure("acme.a", {"rate": 5}))
        await stuck.reached()
        later = asyncio.ensure_future(there.plugins.configure("acme.a", {"rate": 7}))
        # It may wait for the earlier one.
        await asyncio.wait([later], timeout=1)
        stuck.open()
        await asyncio.gather(earlier, later)
        assert (await here.run(cluster.price, 0)).value == 7


async def test_racing_changes_of_one_plugin_are_all_kept(cluster):
    held = ["storage", "notify", "fs.storage"]
    async with cluster:
        nodes = await cluster.nodes(3)
        await install(nodes[0], "a", TELL, permissions=held)
        await asyncio.gather(
            *(n.plugins.revoke("acme.a", [each]) for n, each in zip(nodes, held, strict=True))
        )
        assert not (await nodes[0].plugins.get("acme.a")).granted


@pytest.mark.parametrize("versions", [1, 3])
async def test_racing_installs_each_publish_once_and_leave_one_version(cluster, versions):
    async with cluster:
        nodes = await cluster.nodes(3)
        sources = [f'on("price", () => {number % versions})' for number in range(3)]
        await asyncio.gather(*map(install, nodes, "aaa", sources))
        assert len({(await node.run(cluster.price, -1)).value for node in nodes} - {-1}) == 1
        assert cluster.sql("SELECT last FROM plugin_generation") == [(versions,)]
        assert cluster.sql("SELECT state FROM installations") == [("active",)]


@pytest.mark.parametrize("state", ["queued", "staged", "activating"])
async def test_an_install_is_left_to_its_node_until_its_deadline(cluster, state):
    class CutOff(Effects):
        def commit(self, connection):
            super().commit(connection)
            if not cut and cluster.sql("SELECT state FROM installations") == [(state,)]:
                cut.append(state)
                lost.wire.cut()
                stuck()

    async with cluster:
        cut, stuck = [], Gate()
        lost, heir = await cluster.node(effects=CutOff()), await cluster.node()
        installing = asyncio.ensure_future(refusal(lambda: install(lost, "a", PRICE)))
        await stuck.reached()
        assert (await heir.plugins.recover()).outcomes == []
        stuck.open()
        assert (await installing).retryable
        cluster.sql("UPDATE installations SET deadline = 0")
        lost.wire.mend()
        assert (await heir.plugins.recover()).safe_to_admit
        assert (await lost.run(cluster.price, 1)).value == -1
        assert cluster.sql("SELECT last FROM plugin_generation") == [(1,)]


async def test_what_an_upgrade_and_an_uninstall_leave_goes_from_every_node(cluster):
    def unpacked():
        return [*there.folder.glob("packages/*/[0-9a-f]*")]

    async with cluster:
        here, there = await cluster.node(), await cluster.node(BRIEF)
        await install(here, "a", 'on("price", () => 1)')
        await install(here, "a", 'on("price", () => { log.info("hello"); return 2; })')
        await until(lambda: len(unpacked()) == 1)
        assert (await until(lambda: there.run(cluster.price, 0))).value == 2
        assert cluster.sql("SELECT count(*) FROM archives") == [(1,)]
        await until(lambda: [*there.folder.glob("logs/acme.a")])
        await here.plugins.uninstall("acme.a")
        await until(lambda: not (unpacked() or [*there.folder.glob("logs/acme.a")]))
        assert cluster.sql("SELECT count(*) FROM archives") == [(0,)]


async def test_a_change_outwaits_a_node_that_cannot_hear_and_that_node_admits_nothing(cluster):
    async with cluster:
        # The one that waits would itself expire sooner.
        here, there = await cluster.node(BRIEF), await cluster.node(BRIEF | {"expiry": 4})
        await install(here, "a", PRICE)
        assert (await there.run(cluster.price, 1)).value == -1
        there.wire.cut()
        await here.plugins.quarantine("acme.a")
        error = await refusal(lambda: there.run(cluster.price, 1))
        assert (error.code, error.retryable) == ("host.storage_unavailable", True)
        there.wire.mend()
        assert (await until(lambda: there.run(cluster.price, 1))).value == 1


async def test_a_run_that_outlasts_its_node_starts_no_more_plugins(cluster):
    async with cluster:
        here, there = await cluster.node(), await cluster.node(BRIEF)
        await install(here, "a", 'on("price", () => api.gate())')
        await install(here, "b", 'on("price", () => api.heard())')
        running = asyncio.ensure_future(there.run(cluster.price, 1))
        await cluster.gate.holds(1)
        there.wire.cut()
        await here.plugins.quarantine("acme.b")
        cluster.gate.open()
        warnings = (await running).warnings
        assert {each.code for each in warnings} == {"plugin.runtime.permission_generation_stale"}
        assert cluster.heard == []


@pytest.fixture
def behind(monkeypatch):
    """Heartbeats say that they have followed each change, and have not. Only the writes check."""

    async def follow(*_):
        pass

    monkeypatch.setattr(Follower, "follow", follow)


async def test_nothing_commits_under_a_revoked_generation(cluster, behind):
    source = """on("price", async (n) => { await api.gate(); await storage.set("k", n); })"""
    async with cluster:
        here = await cluster.node()
        await install(here, "a", source, permissions=["storage"])
        running = asyncio.ensure_future((await cluster.node()).run(cluster.price, 1))
        await cluster.gate.holds(1)
        await here.plugins.revoke("acme.a", ["storage"])
        cluster.gate.open()
        assert [each.code for each in (await running).warnings] == ["host.node_stale"]
        assert cluster.sql("SELECT * FROM plugin_storage") == []


async def test_a_revoke_under_load_comes_after_every_write_that_it_lets_through(cluster, behind):
    source = """on("price", async (n) => { await storage.set(`k${n}`, n); return -1; })"""

    async def load(node, numbers):
        for number in numbers:
            if (await node.run(cluster.price, number)).value != -1:
                return

    async with cluster:
        here = await cluster.node()
        await install(here, "a", source, permissions=["storage"])
        # It lingers between the check of a write and its commit, which is when a revoke could pass.
        cluster.sql(
            """CREATE TABLE seen (generation BIGINT);
            CREATE FUNCTION look() RETURNS TRIGGER LANGUAGE plpgsql AS $$ BEGIN
                PERFORM pg_sleep(0.1); INSERT INTO seen SELECT generation FROM plugins; RETURN NULL;
            END $$;
            CREATE TRIGGER look AFTER INSERT ON plugin_storage EXECUTE FUNCTION look()"""
        )
        numbers = iter(range(10_000))
        loads = asyncio.gather(*(load(node, numbers) for node in await cluster.nodes(2)))
        await until(lambda: len(cluster.sql("SELECT * FROM seen")) > 3)
        before = cluster.sql("SELECT generation FROM plugins")
        await here.plugins.revoke("acme.a", ["storage"])
        await loads
        assert cluster.sql("SELECT DISTINCT generation FROM seen") == before


async def test_a_stale_node_omits_no_subscriber(cluster, behind):
    async with cluster:
        here, there = await cluster.nodes(2)
        await install(here, "a", TELL)
        assert len((await there.emit(cluster.created, 1)).deliveries) == 1
        await install(here, "b", TELL)
        assert len((await there.emit(cluster.created, 2)).deliveries) == 2


async def test_a_stale_node_buries_no_delivery(cluster, behind):
    async with cluster:
        here, there = await cluster.nodes(2)
        await install(here, "a", TELL)
        await here.emit(cluster.created, 1, delay=3600)
        await here.close()
        cluster.sql("UPDATE deliveries SET next_attempt_at = 0")
        drained = await there.deliveries.drain()
        assert (drained.dead_letters, drained.remaining, cluster.values) == (0, 0, [1])


async def test_a_node_that_cannot_unpack_a_change_admits_nothing_until_it_can(cluster):
    async with cluster:
        here, there = await cluster.nodes(2, cluster=BRIEF)
        (blocker := there.folder / "packages" / "acme.a").parent.mkdir(exist_ok=True)
        blocker.touch()
        await install(here, "a", PRICE)
        with pytest.raises(HookError, match="cannot be unpacked"):
            await there.run(cluster.price, 1)
        blocker.unlink()
        assert (await until(lambda: there.run(cluster.price, 1))).value == -1
