"""What a worker costs to start and to keep, and what a flooding neighbour does to its latency.

Run from tests/: python -m benchmarks.workers
"""

import asyncio
import re
import statistics
import time
from pathlib import Path

from msgspec import Raw

from hookrun.protocol.messages import RunCommand
from support.workers import Inbox, load, open_factory, parent_of, start

PLUGIN = """
import { commands, log } from "motrix:plugin-api";
commands.register("acme.bench.echo", (args) => args);
commands.register("acme.bench.flood", () => { for (;;) log.info("again"); });
"""


class Sink(Inbox):
    count = 0

    def on_message(self, message):
        self.count += 1


def pss_mb(pid):
    return int(re.search(r"Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) / 1024


async def echo_times(worker, inbox, count):
    times = []
    for number in range(count):
        began = time.perf_counter()
        worker.send(RunCommand(str(number), "acme.bench.echo", Raw(b"%d" % number)))
        assert await inbox.output() == number
        times.append(time.perf_counter() - began)
    return times


async def activation(factory):
    began = time.perf_counter()
    await factory.confinement()
    print(f"fork server start      {(time.perf_counter() - began) * 1000:8.1f} ms")
    workers, spawns, loads = [], [], []
    for _ in range(100):
        inbox = Inbox()
        began = time.perf_counter()
        worker = await factory.spawn(32, inbox)
        spawns.append(time.perf_counter() - began)
        worker.send(load(PLUGIN))
        await inbox.output()
        loads.append(time.perf_counter() - began)
        await echo_times(worker, inbox, 10)
        workers.append(worker)
    print(f"spawn, p50             {statistics.median(spawns) * 1000:8.2f} ms")
    print(f"spawn and load, p50    {statistics.median(loads) * 1000:8.2f} ms")
    total = sum(pss_mb(worker.pid) for worker in workers) + pss_mb(parent_of(workers[0].pid))
    print(f"PSS a worker, of 100   {total / 100:8.2f} MiB, the fork server included")
    for worker in workers:
        worker.kill()
        await worker.wait()


async def flood(factory):
    healthy, inbox = await start(factory, PLUGIN)
    await inbox.output()
    times = {False: [], True: []}
    for flooded in (False, True, True, False):
        neighbour, sink = await start(factory, PLUGIN, Sink())
        while sink.count < 1:
            await asyncio.sleep(0.001)
        if flooded:
            neighbour.send(RunCommand("flood", "acme.bench.flood", Raw(b"null")))
        times[flooded] += await echo_times(healthy, inbox, 5000)
        assert (sink.count > 100) == flooded
        neighbour.kill()
        await neighbour.wait()
    quiet, loud = (statistics.quantiles(times[key], n=100)[98] * 1e6 for key in (False, True))
    print(f"echo p99, quiet        {quiet:8.0f} us")
    print(f"echo p99, in a flood   {loud:8.0f} us, {loud / quiet:.1f}x")


async def main():
    async with open_factory() as factory:
        await activation(factory)
        await flood(factory)


if __name__ == "__main__":
    asyncio.run(main())
