"""The writer under 20 concurrent senders: `python tests/benchmarks/writer.py [--dir D]`.

Each comparison runs as A-B-B-A, so that a drift in the machine's speed hits both sides alike.
A is the writer as it is. B takes one thing away: group commit, or deciding without the loop.
Every block is printed, failed writes included.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from hookrun.journal.effects.seam import Effects
from hookrun.journal.store.store import Store
from hookrun.journal.store.tasks import SaveTask
from hookrun.journal.writer.cells import Cell
from hookrun.journal.writer.writer import WriterLimits
from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import Task

SENDERS = 20
TICK = 0.001
STALL = 0.02


@dataclass
class Block:
    queued: list[float] = field(default_factory=list)
    acknowledged: list[float] = field(default_factory=list)
    loop_delay: list[float] = field(default_factory=list)
    commits: int = 0
    failed: int = 0


class CountedCommits(Effects):
    def __init__(self, block):
        self.block = block

    def commit(self, connection):
        super().commit(connection)
        self.block.commits += 1


@dataclass
class TimedSave:
    task: Task
    ask: asyncio.AbstractEventLoop | None

    def apply(self, db):
        if self.ask:
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0), self.ask).result()
        admitted = time.perf_counter()
        SaveTask(self.task).apply(db)
        return admitted


async def send(writer, block, sender, until, ask):
    claims, url = [Cell(f"sender {sender}").claim()], "https://example.test/a.bin"
    while (sent := time.perf_counter()) < until:
        task = Task(
            id=f"{sender}-{sent}",
            status="queued",
            uris=[url],
            source_url=url,
            save_dir="/downloads",
            created_at=0,
            updated_at=0,
        )
        try:
            admitted = await writer.write(TimedSave(task, ask), claims)
        except HookError:
            block.failed += 1
            await asyncio.sleep(0)
        else:
            block.queued.append(admitted - sent)
            block.acknowledged.append(time.perf_counter() - sent)


async def watch_loop(block, until):
    while (before := time.perf_counter()) < until:
        await asyncio.sleep(TICK)
        block.loop_delay.append(time.perf_counter() - before - TICK)


async def stall_loop(until):
    while time.perf_counter() < until:
        time.sleep(STALL)
        await asyncio.sleep(TICK)


async def run_block(folder, seconds, *, batch=256, ask_loop=False, stalls=False):
    block = Block()
    with tempfile.TemporaryDirectory(dir=folder) as home:
        effects, limits = CountedCommits(block), WriterLimits(batch=batch)
        with closing(Store.open(Path(home), effects=effects, limits=limits)) as store:
            block.commits = 0
            ask = asyncio.get_running_loop() if ask_loop else None
            began = time.perf_counter()
            until = began + seconds
            await asyncio.gather(
                *(send(store.writer, block, sender, until, ask) for sender in range(SENDERS)),
                watch_loop(block, until),
                stall_loop(until if stalls else 0),
            )
            return block, len(block.acknowledged) / (time.perf_counter() - began)


def percentiles(samples):
    if len(samples) < 2:
        return f"{'too few':>20}"
    cuts = statistics.quantiles(samples, n=100, method="inclusive")
    return " ".join(f"{cuts[rank - 1] * 1000:6.1f}" for rank in (50, 95, 99))


def compare(title, options, a, b):
    print(f"\n{title}")
    print(
        f"  writes/s  commits/write {'queue':>20} {'acknowledgement':>20} {'loop delay':>20} failed"
    )
    rates = {"A": 0.0, "B": 0.0}
    for side in "ABBA":
        variant = a if side == "A" else b
        block, rate = asyncio.run(run_block(options.dir, options.seconds, **variant))
        rates[side] += rate
        timings = map(percentiles, (block.queued, block.acknowledged, block.loop_delay))
        share = block.commits / max(1, len(block.acknowledged))
        print(f"{side} {rate:8.0f} {share:14.3f}", *timings, f"{block.failed:6}")
    print(
        f"A/B throughput: {rates['A'] / rates['B']:.1f}x" if rates["B"] else "B committed nothing"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", help="a folder on the disk to measure")
    parser.add_argument("--seconds", type=float, default=2, help="the length of a block")
    options = parser.parse_args()
    print("Times are p50, p95 and p99, in ms.")
    compare("B commits each write alone", options, {}, {"batch": 1})
    compare(
        f"The loop stalls for {STALL * 1000:g} ms at a time; B asks it to admit each write",
        options,
        {"stalls": True},
        {"stalls": True, "ask_loop": True},
    )
