"""Many tenants, and what one can do to another.

`PYTHONPATH=tests python -m benchmarks.tenants [NAME...]`. Installing 10,000 plugins takes minutes.
"""

import asyncio
import gc
import sys
import tempfile
import time
import tracemalloc
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks.peers.jobs import Block, abba, report, timed

from hookrun.supervisor import App, HookError, Script, Supervisor

TENANTS = 10_000
STARTS = 15

shop = App("shop")
price = shop.hook("price", int, on_failure="stop")
noisy = shop.hook("noisy", int, timeout=0.2)
created = shop.event("created", int)


def script(source):
    return Script("acme.sale", f'import {{ log, on }} from "hookrun"; {source}')


QUIET = script('on("price", (cents) => cents - 1);')


async def priced(tenant, calls=4000, pause=None):
    """With a pause, the calls are spread over several of a neighbour's timeouts."""
    seconds = []
    for cents in range(calls):
        taken, [result] = await timed(partial(tenant.run, price), [cents])
        assert result.value == cents - 1
        seconds += taken
        if pause:
            await asyncio.sleep(pause)
    return Block(seconds[calls // 4 :])


async def fill(home, tenants):
    async def install_some(first):
        for number in range(first, tenants, 8):
            await host.tenant(f"t{number}").plugins.install(QUIET, approve=True)

    async with Supervisor(home, app=shop) as host:
        await asyncio.gather(*map(install_some, range(8)))


async def starting(home):
    """With no hook declared, so that the wait for the fork server does not hide the rest."""
    seconds = []
    for _ in range(STARTS):
        began = time.perf_counter()
        async with Supervisor(home):
            seconds.append(time.perf_counter() - began)
    return Block(seconds)


async def calling(home):
    async with Supervisor(home, app=shop) as host:
        return await priced(host.tenant("t0"))


async def kib_in_memory(home, tenants=1000):
    """For each tenant that has been called, and whose worker has gone."""
    async with Supervisor(home, app=shop, settings={"workers": {"max_active": 1}}) as host:
        await host.tenant("t0").run(price, 1)
        tracemalloc.start()
        for number in range(1, tenants + 1):
            await host.tenant(f"t{number}").run(price, 1)
        await host.usage()
        gc.collect()
        size, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return size / tenants / 1024


async def asking(name, home):
    async with Supervisor(home, app=shop) as host:
        seconds, _ = await timed(lambda _: getattr(host, name)(), range(5))
    return Block(seconds)


def many():
    with tempfile.TemporaryDirectory() as scratch:
        homes = [Path(scratch, "many"), Path(scratch, "one")]
        for home, tenants in zip(homes, (TENANTS, 1), strict=True):
            asyncio.run(fill(home, tenants))
        for title, measure, unit in (("start", starting, "ms"), ("warm call", calling, "us")):
            large, small = abba(*(lambda h=h, m=measure: asyncio.run(m(h)) for h in homes))
            report(f"{title}, {TENANTS:,} tenants: one", large.p50, small.p50, 1.5, unit)
        for name in ("attention", "status"):
            large, small = abba(*(lambda h=h, n=name: asyncio.run(asking(n, h)) for h in homes))
            report(f"{name}, {TENANTS:,} tenants: one", large.p50, small.p50, unit="ms")
        report(
            "an idle tenant's memory: the ceiling",
            asyncio.run(kib_in_memory(homes[0])),
            20,
            1,
            "KB",
        )
        disk = sum(path.lstat().st_blocks / 2 for path in homes[0].rglob("*"))
        report("  its files and rows: the ceiling", disk / TENANTS, 20, 1, "KB")


async def keep_running(tenant, callers):
    async def call():
        while True:
            await tenant.run(noisy, 1)
            await asyncio.sleep(0.001)

    await asyncio.gather(*(call() for _ in range(callers)))


async def keep_emitting(tenant):
    await tenant.set_limits(pending=1000)
    while not (await tenant.emit(created, 1)).full:
        pass
    while True:
        await tenant.emit(created, 1)
        await asyncio.sleep(0.001)


NEIGHBOURS = {
    "spins": ('on("noisy", () => { for (;;); });', partial(keep_running, callers=8)),
    "floods its log": (
        'on("noisy", () => { for (;;) log.info("x"); });',
        partial(keep_running, callers=8),
    ),
    "floods calls": ('on("noisy", (n) => n);', partial(keep_running, callers=64)),
    "has a full queue": ('on("created", () => { throw new Error("down"); });', keep_emitting),
}


def beside(neighbour):
    async def run(home):
        # The breaker would soon silence the neighbour, and leave nothing to measure.
        settings = {"workers": {"breaker_threshold": 100, "breaker_pause": 0.001}}
        async with Supervisor(home, app=shop, settings=settings) as host:
            quiet, loud = host.tenant("quiet"), host.tenant("loud")
            await quiet.plugins.install(QUIET, approve=True)
            if neighbour is None:
                return await priced(quiet, 2000, 0.001)
            source, disturb = NEIGHBOURS[neighbour]
            await loud.plugins.install(script(source), approve=True)
            noise = asyncio.ensure_future(disturb(loud))
            block = await priced(quiet, 2000, 0.001)
            assert noise.cancel(), "the neighbour ended early"
            with suppress(asyncio.CancelledError, HookError):
                await noise
            return block

    with tempfile.TemporaryDirectory() as scratch:
        return asyncio.run(run(scratch))


def neighbours():
    alone, *disturbed = abba(*(partial(beside, each) for each in (None, *NEIGHBOURS)))
    for what, block in zip(NEIGHBOURS, disturbed, strict=True):
        report(f"p99 beside a tenant that {what}: alone", block.p99, alone.p99, 5)


def waiting():
    async def run(home):
        async with Supervisor(home, app=shop) as host:
            slow = script(
                'on("price", (n) => new Promise((done) => setTimeout(() => done(n), 500)));'
            )
            await host.tenant("a").plugins.install(slow, approve=True)
            began = time.perf_counter()
            await asyncio.gather(*(host.tenant("a").run(price, cents) for cents in range(8)))
            return time.perf_counter() - began

    with tempfile.TemporaryDirectory() as scratch:
        report("eight calls that each await 0.5 s: 1 s", asyncio.run(run(scratch)), 1, 1.1, "ms")


BENCHMARKS = [many, neighbours, waiting]

if __name__ == "__main__":
    by_name = {each.__name__: each for each in BENCHMARKS}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
