"""An application's own typed hook, doing the rewrite that the Node host does."""

import asyncio
import time
from contextlib import asynccontextmanager
from functools import partial

import msgspec
from benchmarks.hooks import REWRITE, rewrite, scratch_host, urls
from benchmarks.peers.jobs import Block, Job, abba, report, timed
from benchmarks.peers.others import node

from hookrun.supervisor import App, Script

CALLERS = 64
MIRROR = """
import { on } from "hookrun";
on("route", (request) => ({
  ...request,
  uris: [request.uris[0].replace("/files/", "/files/mirror/")],
  metadata: { from: request.uris[0] },
}));
"""


class Download(msgspec.Struct):
    uris: list[str]
    source_url: str
    save_dir: str = "/downloads"
    headers: list[tuple[str, str]] = []
    metadata: dict[str, str] = {}


app = App("bench")
route = app.hook("route", Download, timeout=10.0)


@asynccontextmanager
async def routing():
    """Gives the function that passes one URL through the plugin."""
    async with scratch_host(app) as (host, _):
        await host.plugins.install(Script("bench.mirror", MIRROR), approve=True)
        yield lambda url: host.run(route, Download([url], url))


def _output(result):
    return [result.value.uris, [result.value.metadata]]


def one_caller(job):
    async def run():
        async with routing() as call:
            return job.block(*await timed(call, job.urls, _output))

    return asyncio.run(run())


def seconds_a_call(job, callers):
    async def run():
        async with routing() as call:
            shares = [job.urls[first::callers] for first in range(callers)]
            for _ in ("to warm up", "to measure"):
                began = time.perf_counter()
                done = await asyncio.gather(*(timed(call, share, _output) for share in shares))
                elapsed = time.perf_counter() - began
        for share, (_, outputs) in zip(shares, done, strict=True):
            assert outputs == [job.expected(url) for url in share], "a wrong output"
        return Block([elapsed / len(job.urls)])

    return asyncio.run(run())


def main():
    job = Job(REWRITE, rewrite, urls(10_000))
    us, peer = abba(partial(one_caller, job), partial(node, job))
    report("an application's hook, p50: Node", us.p50, peer.p50, 1)
    report("an application's hook, p99: Node", us.p99, peer.p99, 2)
    many, one = abba(*(partial(seconds_a_call, job, callers) for callers in (CALLERS, 1)))
    report(f"time a call, {CALLERS} callers: one caller", many.p50, one.p50, 0.4)


if __name__ == "__main__":
    main()
