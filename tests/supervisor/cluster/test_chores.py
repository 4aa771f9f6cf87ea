"""A node's start, its sweeps and its care for expired nodes stop no write, and undo none."""

import asyncio
from contextlib import asynccontextmanager

from hookrun.supervisor import App
from support.actors import downloaded
from support.clock import ManualClock
from support.clusters import BRIEF, until
from support.shop import install

QUIET = {"poll": 60, "expiry": 3600}
TELL = 'on("created", (n) => api.heard(n))'
DAY = 86400


@asynccontextmanager
async def in_the_middle(cluster, change, write):
    """`write` has its locks, and has just made `change`, until the block ends."""
    cluster.sql(
        f"""CREATE FUNCTION hold() RETURNS TRIGGER LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';
        CREATE TRIGGER hold AFTER {change} FOR EACH ROW EXECUTE FUNCTION hold()"""
    )
    with cluster.server.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(7)")
        writing = asyncio.ensure_future(write())
        await until(lambda: waiting(cluster))
        yield
        assert not writing.done()
    await writing


def waiting(cluster):
    return len(cluster.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))


def emitting(cluster, tenant):
    return in_the_middle(
        cluster, "INSERT ON occurrences", lambda: tenant.emit(cluster.created, 0, key="held")
    )


async def test_a_node_starts_and_sweeps_while_another_is_in_a_write(cluster, tmp_path):
    clock = ManualClock()
    async with cluster:
        first = await cluster.node(QUIET, clock=clock)
        await first.finalize("old", downloaded(tmp_path), save_dir=tmp_path)
        await first.close()
        other = await cluster.node(QUIET)
        async with emitting(cluster, other.tenant("slow")):
            await cluster.node(QUIET, clock=clock, settings={"delivery": {"task_retention": DAY}})
            clock.advance(2 * DAY)
            await until(lambda: not cluster.sql("SELECT 1 FROM tasks"))


async def test_an_expired_nodes_lease_is_taken_over_while_another_is_in_a_write(cluster):
    async with cluster:
        lost = await cluster.node(BRIEF)
        await install(lost, "a", 'on("created", (n) => api.gate(n))')
        await lost.emit(cluster.created, 1)
        await cluster.gate.holds(1)
        other, _ = await cluster.node(QUIET), await cluster.node()
        async with emitting(cluster, other.tenant("slow")):
            lost.wire.cut()
            await cluster.gate.holds(2)


async def test_old_receipts_are_pruned_while_another_tenant_is_in_a_write(cluster):
    clock = ManualClock()
    async with cluster:
        node = await cluster.node(QUIET, clock=clock)
        other = await cluster.node(QUIET, clock=clock)
        await install(old := node.tenant("old"), "a", 'on("created", () => {})')
        await asyncio.gather(*(old.emit(cluster.created, n, key=str(n)) for n in range(400)))
        await node.deliveries.drain()
        async with emitting(cluster, other.tenant("slow")):
            clock.advance(31 * DAY)
            await until(lambda: not cluster.sql("SELECT 1 FROM occurrences"))
        assert cluster.sql("SELECT delivered FROM delivery_totals") == [(400,)]
        assert cluster.sql("SELECT sum(row_count) FROM delivery_ledger") == [(0,)]
        assert not (await old.emit(cluster.created, 0, key="0")).repeated


async def test_the_sweep_waits_its_turn_at_a_busy_tenants_receipts(cluster):
    clock = ManualClock()
    async with cluster:
        node = await cluster.node(QUIET, clock=clock)
        await install(busy := node.tenant("busy"), "a", TELL)
        [old] = (await busy.emit(cluster.created, 1)).deliveries
        await node.deliveries.drain()
        other = await cluster.node(QUIET, clock=ManualClock())
        async with emitting(cluster, other.tenant("busy")):
            clock.advance(31 * DAY)
            await until(lambda: waiting(cluster) == 2)
        await until(lambda: not cluster.sql("SELECT 1 FROM deliveries WHERE id = %s", old))


async def test_the_sweep_leaves_an_old_task_that_is_being_tried_again(cluster, tmp_path):
    clock, settings = ManualClock(), {"delivery": {"task_retention": DAY}}
    async with cluster:
        await cluster.node(QUIET, clock=clock, settings=settings)
        other = await cluster.node(QUIET, clock=ManualClock())
        for id in ("again", "old"):
            await other.fail(id, save_dir=tmp_path)
        source = downloaded(tmp_path)
        async with in_the_middle(
            cluster, "UPDATE ON tasks", lambda: other.finalize("again", source, save_dir=tmp_path)
        ):
            clock.advance(2 * DAY)
            await until(lambda: cluster.sql("SELECT id FROM tasks") == [("again",)])
        assert (await other.tasks.get("again")).status == "completed"


async def test_a_queue_that_suited_no_node_is_looked_at_again(cluster):
    """A node that joins while its queue is being passed over cannot restore it."""
    clock = ManualClock()
    async with cluster:
        newer = await cluster.node(QUIET, clock=clock)
        await install(newer, "a", TELL)
        await newer.emit(cluster.created, 1, delay=10)
        await newer.close()
        older = await cluster.node(QUIET, clock=clock, app=App("shop"))
        clock.advance(10)
        await older.deliveries.drain()
        [(due,)] = cluster.sql("SELECT due FROM delivery_queues")
        assert due == (clock.time() + 300) * 1000


async def test_a_claim_that_is_late_shortens_no_delay_that_another_node_has_just_stored(cluster):
    ahead, late = ManualClock(), ManualClock()
    ahead.advance(5)
    async with cluster:
        await install(node := await cluster.node(QUIET, clock=ahead), "a", TELL)
        [id] = (await node.emit(cluster.created, 1, delay=10)).deliveries
        await (await cluster.node(QUIET, clock=late)).deliveries.drain()
        assert (await node.deliveries.get(id)).next_attempt_at == (ahead.time() + 10) * 1000
