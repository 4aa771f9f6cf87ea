"""A cluster on a PostgreSQL of its own: `python -m benchmarks.cluster [PART ...] [--scale 0.1]`.

The server is on loopback, with fsync on. Round trips are counted where the driver makes them, and
that is also where `nodes` adds its delay, so that no proxy competes for the cores.
"""

import argparse
import asyncio
import multiprocessing
import os
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.peers.jobs import Block, abba, report, timed
from benchmarks.peers.queues import drain_pgqueuer, drain_procrastinate

from hookrun.journal.drivers.postgres.session import Session
from hookrun.supervisor import App, Script, Supervisor
from hookrun.supervisor.api.purpose import Purpose
from hookrun.supervisor.api.supervisor import Owner
from hookrun.supervisor.api.surface import Api
from hookrun.supervisor.home import Home
from support.postgres import Server

PLUGINS = 8
DELAY = 0.001
HEARTBEAT_TRIPS = 3
SOURCE = """
import { on, storage } from "hookrun";
on("price", (total) => total + 1);
on("keep", async (total) => { await storage.set("total", total); });
on("created", (order) => { if (order < 0) throw new Error("no order"); });
"""

app = App("bench")
price, keep = (app.hook(name, int, on_failure="stop") for name in ("price", "keep"))
created = app.event("created", int)


class Traffic:
    """This process's, with the database."""

    delay = 0.0
    sent = Counter()

    @staticmethod
    def exchange(session, waiting, real=Session._exchange):
        Traffic.sent.update(trips=1, statements=len(waiting))
        if Traffic.delay:
            time.sleep(Traffic.delay)
        real(session, waiting)


Session._exchange = Traffic.exchange


@contextmanager
def counted():
    before, used = Traffic.sent.copy(), Counter()
    yield used
    used.update(Traffic.sent - before)


def each(used, count, what):
    trips, statements = used["trips"] / count, used["statements"] / count
    return f"{trips:.3g} round trips and {statements:.3g} statements {what}"


def install(tenant, number=0):
    script = Script(f"bench.p{number}", SOURCE, permissions=["storage"])
    return tenant.plugins.install(script, approve=True)


@contextmanager
def installation(server):
    """A new one's URL. With no server, that of none."""
    with ExitStack() as stack:
        yield server.url(schema=stack.enter_context(server.schema())) if server else ""


@asynccontextmanager
async def node(url, **cluster):
    with tempfile.TemporaryDirectory() as home:
        async with Supervisor(home, database=url, app=app, settings={"cluster": cluster}) as host:
            yield host


def hooks(server, scale):
    async def calls(url, hook, count):
        # No heartbeat falls in the run, so what is counted is the calls' own.
        async with node(url, poll=60, expiry=3600) as host:
            await install(host)
            await host.run(hook, 0)
            with counted() as used:
                seconds, _ = await timed(partial(host.run, hook), range(count))
            if url:
                print(f"  {hook.name}: {each(used, count, 'a call')}, its record included")
            return Block(seconds[count // 3 :])

    def side(server, hook, count):
        with installation(server) as url:
            return asyncio.run(calls(url, hook, int(count * scale)))

    async def waits():
        """With a second added to each round trip, a call that made one would show it."""
        with installation(server) as url:
            async with node(url) as host:
                await install(host)
                await host.run(price, 0)
                Traffic.delay = 1
                seconds, _ = await timed(partial(host.run, price), range(int(5000 * scale)))
                Traffic.delay = 0
        waited = sum(took >= 1 for took in seconds)
        verdict = "MISSED" if waited else "met"
        print(f"calls that store nothing, and waited for a query: {waited}  {verdict}: 0")

    asyncio.run(waits())
    ours, sqlite = abba(*(partial(side, each, price, 20_000) for each in (server, None)))
    report("a hook that stores nothing, p50: SQLite", ours.p50, sqlite.p50, 1.1)
    report("a hook that stores nothing, mean: SQLite", *map(mean, (ours, sqlite)))
    ours, sqlite = abba(*(partial(side, each, keep, 1000) for each in (server, None)))
    report("a hook that stores a value, p50: SQLite", ours.p50, sqlite.p50)


def mean(block):
    return sum(block.seconds) / len(block.seconds)


def deliveries(server, scale):
    events = int(1000 * scale)
    jobs = events * PLUGINS

    async def drain(url, folder, delivery):
        # An owner that only administers delivers nothing until it is asked to drain.
        home = Home(folder, url)
        owner = Owner(
            home, {"delivery": delivery}, {"app": app}, listen=False, purpose=Purpose.ADMINISTER
        )
        await owner.start()
        try:
            host = Api(owner)
            for number in range(PLUGINS):
                await install(host, number)
            await asyncio.gather(*(host.emit(created, order) for order in range(events)))
            server.sql("ANALYZE")
            with counted() as used:
                began = time.perf_counter()
                drained = await host.deliveries.drain()
                elapsed = time.perf_counter() - began
        finally:
            await owner.close()
        assert (drained.delivered, drained.remaining) == (jobs, 0), drained
        print(f"  {each(used, jobs, 'a delivery')}")
        return elapsed / jobs

    def hookrun(**delivery):
        with installation(server) as url, tempfile.TemporaryDirectory() as folder:
            return asyncio.run(drain(url, folder, delivery))

    peers = {
        "procrastinate, 8 at once": partial(drain_procrastinate, server, jobs // 4, PLUGINS),
        "pgqueuer, its default batch of 10": partial(drain_pgqueuer, server, jobs, 10),
        "pgqueuer, a batch of 64": partial(drain_pgqueuer, server, jobs, 64),
    }
    longer = partial(hookrun, lease_rows=32, claim_batch=256)
    ours, tuned, *theirs = (twice / 2 for twice in abba(hookrun, longer, *peers.values()))
    for name, seconds in zip(peers, theirs, strict=True):
        report(f"time a delivery: {name}", ours, seconds, 0.5)
    for name, seconds in [*zip(peers, theirs, strict=True)][1:]:
        report(f"lease_rows = 32: {name}", tuned, seconds)


def send(url, tenant, count, barrier, results):
    """One node, which delivers as well. Its sender waits for each event before the next."""

    async def run():
        async with node(url) as host:
            sender = host.tenant(tenant)
            await sender.emit(created, 0)
            await sender.deliveries.drain()
            await asyncio.to_thread(barrier.wait)
            Traffic.delay, began = DELAY, time.monotonic()
            with counted() as used:
                for order in range(count):
                    assert len((await sender.emit(created, order)).deliveries) == 1
            results.put((began, time.monotonic(), used))
            await asyncio.to_thread(barrier.wait)
            Traffic.delay = 0
            assert not (await sender.deliveries.drain()).remaining

    asyncio.run(run())


def nodes(server, scale):
    count, context = int(400 * scale), multiprocessing.get_context("spawn")

    async def prepare(url, tenants):
        async with node(url) as host:
            for name in set(tenants):
                await install(host.tenant(name))

    def side(tenants):
        barrier, results = context.Barrier(len(tenants), timeout=600), context.Queue()
        with installation(server) as url:
            asyncio.run(prepare(url, tenants))
            senders = [
                context.Process(target=send, args=(url, name, count, barrier, results))
                for name in tenants
            ]
            for sender in senders:
                sender.start()
            began, ended, used = zip(*(results.get(timeout=600) for _ in senders), strict=True)
            for sender in senders:
                sender.join()
                assert sender.exitcode == 0
        events = count * len(tenants)
        print(f"  {tenants:4}: {each(sum(used, Counter()), events, 'an event')}, with its delivery")
        return (max(ended) - min(began)) / events

    one, four, shared = (s / 2 for s in abba(*(partial(side, n) for n in ("a", "abcd", "aaaa"))))
    report("time an event, four nodes: one node", four, one, 1 / 2.5)
    report("the same, with all four on one tenant", shared, one)


def costs(server, scale):
    """What docs/scaling.md estimates from."""
    count = int(200 * scale)

    def cpu():
        """Seconds that the server's sessions have computed, and this process."""
        pids = server.sql("SELECT pid FROM pg_stat_activity WHERE application_name ~ '^hookrun'")
        spent = sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for (pid,) in pids)
        return spent / 1e9, time.process_time()

    def size(schema):
        server.sql("VACUUM FULL")
        query = "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r'"
        return int(server.sql(f"{query} AND relnamespace = to_regnamespace(%s)", schema)[0][0])

    @contextmanager
    def measuring(what, count):
        before, began = cpu(), time.perf_counter()
        with counted() as used:
            yield
        elapsed = (time.perf_counter() - began) / count * 1000
        theirs, ours = ((b - a) / count * 1000 for a, b in zip(before, cpu(), strict=True))
        spent = f"CPU {theirs:.2f} ms in the database, {ours:.2f} in the node; {elapsed:.2f} ms"
        print(f"{what:<34}{each(used, count, 'each')}; {spent}", flush=True)

    async def measure(url, schema):
        quiet = {"poll": 60, "expiry": 3600}
        async with node(url, poll=0.02) as host:
            await asyncio.sleep(0.5)
            enough = Traffic.sent["trips"] + 100 * HEARTBEAT_TRIPS
            with measuring("a heartbeat", 100):
                while Traffic.sent["trips"] < enough:
                    await asyncio.sleep(0.02)
        async with node(url, **quiet) as host:
            await install(host)
            await host.emit(created, 0)
            empty = size(schema)
            with measuring("an install for a new tenant", count):
                for number in range(count):
                    await install(host.tenant(f"tenant {number}"))
            print(f"{'a tenant with one plugin':<34}{(size(schema) - empty) / count:.0f} bytes")
        async with node(url, **quiet) as host:
            await host.tenant("tenant 0").run(price, 0)
            with measuring("a tenant's first call on a node", count - 1):
                for number in range(1, count):
                    await host.tenant(f"tenant {number}").run(price, 0)
        async with node(url, **quiet) as host:
            await host.run(keep, 0)
            with measuring("a hook that stores nothing", count * 50):
                for number in range(count * 50):
                    await host.run(price, number)
                await asyncio.sleep(0.2)
            with measuring("a hook that stores a value", count * 5):
                for number in range(count * 5):
                    await host.run(keep, number)
            with measuring("an event and its delivery, alone", count * 5):
                for order in range(count * 5):
                    await host.emit(created, order)
                await host.deliveries.drain()
            before = size(schema)
            with measuring("the same, 64 senders at once", count * 5):
                for first in range(0, count * 5, 64):
                    orders = range(first, min(first + 64, count * 5))
                    await asyncio.gather(*(host.emit(created, order) for order in orders))
                await host.deliveries.drain()
            kept = (size(schema) - before) / (count * 5)
            print(f"{'its receipt and its record':<34}{kept:.0f} bytes")
            [(connections,)] = server.sql(
                "SELECT count(*) FROM pg_stat_activity WHERE application_name ~ '^hookrun'"
            )
            print(f"{'connections of a busy node':<34}{connections}")
        for tenants in (0, int(1_000_000 * scale)):
            # What grows with the tenants that have ever had an event, and that a start reads.
            server.sql(
                f"""INSERT INTO {schema}.delivery_ledger
                    SELECT n, pool, n || '/bench.p0', 0, 0, 0 FROM generate_series(1, %s) AS n,
                        unnest(ARRAY['events', 'event_receipts']) AS pool""",
                tenants,
            )
            server.sql("VACUUM ANALYZE")
            async with AsyncExitStack() as running:
                with measuring(f"a start, {tenants:,} more tenants", 1):
                    host = await running.enter_async_context(node(url, **quiet))
                    await host.deliveries.drain()

    with server.schema() as schema:
        asyncio.run(measure(server.url(schema=schema), schema))


PARTS = {part.__name__: part for part in (hooks, deliveries, nodes, costs)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(PARTS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every count")
    options = parser.parse_args()
    with Server(fsync="on", wal_log_hints="off", shared_buffers="128MB") as server:
        (key := server.folder / "secret.key").write_bytes(os.urandom(32))
        os.environ["HOOKRUN_SECRET_KEY_FILE"] = str(key)
        for name in options.parts or PARTS:
            PARTS[name](server, options.scale)
