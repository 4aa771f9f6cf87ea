"""Two job queues on PostgreSQL. Each drains a backlog of jobs that do as little as a plugin does.

Each function returns seconds a job, in a database of its own, with its tables logged.
"""

import asyncio
import itertools
import json
import logging
import time

import asyncpg
import procrastinate
from pgqueuer import AsyncpgDriver, Queries, QueueManager
from pgqueuer.types import QueueExecutionMode

_numbers = itertools.count()


def _new_database(server):
    server.sql(f"CREATE DATABASE {(name := f'peer_{next(_numbers)}')}")
    return f"{server.url().rpartition('/')[0]}/{name}"


def drain_pgqueuer(server, jobs, batch):
    async def run():
        connection = await asyncpg.connect(_new_database(server))
        queries, done = Queries(AsyncpgDriver(connection)), []
        await queries.install()
        manager = QueueManager(queries)

        @manager.entrypoint("created")
        async def created(job):
            done.append(json.loads(job.payload))

        await queries.enqueue(["created"] * jobs, [b"%d" % n for n in range(jobs)], [0] * jobs)
        await connection.execute("ANALYZE")
        began = time.perf_counter()
        await manager.run(batch_size=batch, mode=QueueExecutionMode.drain)
        elapsed = time.perf_counter() - began
        assert sorted(done) == [*range(jobs)]
        assert not await connection.fetchval("SELECT count(*) FROM pgqueuer")
        await connection.close()
        return elapsed / jobs

    return asyncio.run(run())


def drain_procrastinate(server, jobs, concurrency):
    async def run():
        connector = procrastinate.PsycopgConnector(conninfo=_new_database(server), max_size=8)
        app, done = procrastinate.App(connector=connector), []

        @app.task(name="created")
        async def created(order):
            done.append(order)

        async with app.open_async():
            await app.schema_manager.apply_schema_async()
            await created.batch_defer_async(*({"order": order} for order in range(jobs)))
            await connector.execute_query_async("ANALYZE")
            began = time.perf_counter()
            await app.run_worker_async(
                concurrency=concurrency, wait=False, install_signal_handlers=False
            )
            elapsed = time.perf_counter() - began
        assert sorted(done) == [*range(jobs)]
        return elapsed / jobs

    logging.getLogger("procrastinate").setLevel(logging.ERROR)
    return asyncio.run(run())
