"""Draining a backlog, against huey: `python tests/benchmarks/deliveries.py [--dir D]`.

Needs the `bench` extra. hookrun calls 8 real plugins, each in its confined worker, and its time
includes starting them. huey calls a Python function that does as little, from its SQLite queue
with fsync on and results stored. It gets the better of one thread and eight, and never polls.
The blocks run as A-B-B-A, so that a drift in the machine's speed hits both sides alike.
"""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from huey import SqliteHuey

from hookrun.journal.store.delivery_claims import ClaimDue
from hookrun.supervisor.api.purpose import Purpose
from hookrun.supervisor.api.supervisor import Owner
from hookrun.supervisor.api.surface import Api
from hookrun.supervisor.home import Home

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks.peers.jobs import report

from support.deliveries import Rig
from support.plugins import install
from support.writes import Run, SteppedCommits

PLUGINS = 8
HOOK = "hooks.onError((ctx) => { if (!ctx.task.id) throw new Error('no task'); });"
CLAIMS = SYNCS = 300


async def drain_hookrun(folder, tasks):
    effects = SteppedCommits()
    # An owner that only administers delivers nothing until it is asked to drain.
    owner = Owner(
        Home(folder / "home"), None, {"effects": effects}, listen=False, purpose=Purpose.ADMINISTER
    )
    host = Api(owner)
    await owner.start()
    try:
        for number in range(PLUGINS):
            await install(host, folder, f"bench.p{number}", HOOK, hooks={"onError": "audit"})
        await asyncio.gather(*(host.fail(f"t{n}", save_dir=folder) for n in range(tasks)))
        effects.commits, began = 0, time.perf_counter()
        drained = await host.deliveries.drain()
        elapsed, commits = time.perf_counter() - began, effects.commits
    finally:
        await owner.close()
    assert (drained.delivered, drained.remaining) == (tasks * PLUGINS, 0), drained
    return drained.delivered / elapsed, commits / drained.delivered


def drain_huey(folder, jobs, threads):
    huey = SqliteHuey(filename=str(folder / f"huey-{threads}.db"), fsync=True, timeout=600)

    @huey.task()
    def hook(task):
        return bool(task["id"])

    def consume(_):
        while job := huey.dequeue():
            huey.execute(job)

    for number in range(jobs):
        hook({"id": f"t{number}"})
    began = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(consume, range(threads)))
    elapsed = time.perf_counter() - began
    assert (huey.pending_count(), huey.result_count()) == (0, jobs)
    return jobs / elapsed


def sync_cost(parent):
    """huey syncs twice for each job, so the ratio depends on this more than on anything else."""
    with tempfile.TemporaryFile(dir=parent, buffering=0) as file:
        began = time.perf_counter()
        for _ in range(SYNCS):
            file.write(bytes(4096))
            os.fdatasync(file.fileno())
        return (time.perf_counter() - began) / SYNCS


def compare_drains(parent, tasks):
    rates = {"hookrun": 0.0, "huey": 0.0}
    print(f"Draining {tasks * PLUGINS} deliveries; a sync takes {sync_cost(parent) * 1000:.2f} ms")
    for side in ("hookrun", "huey", "huey", "hookrun"):
        with tempfile.TemporaryDirectory(dir=parent) as folder:
            if side == "hookrun":
                rate, commits = asyncio.run(drain_hookrun(Path(folder), tasks))
                note = f"{commits:.3f} commits per delivery (target: at most 0.25)"
            else:
                rate, threads = max(
                    (drain_huey(Path(folder), tasks * PLUGINS, n), n) for n in (1, PLUGINS)
                )
                note = f"best with {threads} thread(s)"
        rates[side] += rate
        print(f"  {side:8} {rate:7.0f}/s  {note}")
    report("time a delivery: huey", 2 / rates["hookrun"], 2 / rates["huey"], 0.25)


async def claim_cost(folder, rows):
    """The median time of one claim for 8 workers, its commit left out."""
    async with Rig(folder, *(f"bench.p{number}" for number in range(10))) as rig:
        await rig.finish_many(rows // 10)
        assert rig.summary().pending == rows
        claim = ClaimDue(lanes=8, after="", now_ms=rig.task().created_at, policy=rig.policy)

        def measure(db):
            db.execute("SAVEPOINT claim")
            began = time.perf_counter()
            leases = claim.apply(db).leases
            elapsed = time.perf_counter() - began
            db.execute("ROLLBACK TO claim")
            assert sum(len(lease.deliveries) for lease in leases) == 64
            return elapsed

        write = rig.store.writer.write
        return statistics.median([await write(Run(measure)) for _ in range(CLAIMS)])


def compare_claims(parent):
    costs = {1_000: 0.0, 10_000: 0.0}
    print("\nClaiming 64 rows")
    for rows in (1_000, 10_000, 10_000, 1_000):
        with tempfile.TemporaryDirectory(dir=parent) as folder:
            cost = asyncio.run(claim_cost(Path(folder), rows))
        costs[rows] += cost
        print(f"  {rows:6} active rows {cost * 1000:6.2f} ms")
    print(f"10,000/1,000: {costs[10_000] / costs[1_000]:.2f}x (target: flat)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", help="a folder on the disk to measure")
    parser.add_argument("--tasks", type=int, default=500, help="each is owed to all 8 plugins")
    options = parser.parse_args()
    compare_drains(options.dir, options.tasks)
    compare_claims(options.dir)
