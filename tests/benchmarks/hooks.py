"""The hot path, with validation, confinement, logs and invocation records on.

`PYTHONPATH=tests python -m benchmarks.hooks [NAME...]`, after `npm install` in `peers`.
"""

import asyncio
import re
import sys
import tempfile
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from benchmarks.peers.jobs import Job, abba, report, timed
from benchmarks.peers.others import node, process_pool, raw_echo

from hookrun.supervisor import Supervisor
from support.plugins import install
from support.workers import parent_of

REWRITE = """
hooks.beforeCreate((ctx) => {
  ctx.update({ uris: [ctx.uris[0].replace("/files/", "/files/mirror/")] });
  ctx.metadata.set("from", ctx.uris[0]);
});
"""
READS = 100
READ = f"""
hooks.beforeCreate(async (ctx) => {{
  let sum = 0;
  for (let i = 0; i < {READS}; i++) sum += (await storage.get(`key ${{i}}`)).value.n;
  ctx.metadata.set("sum", sum);
}});
"""
FILL = """
commands.register("ID.fill", (all) => Promise.all(all.map((pair) => storage.set(...pair))));
"""
FLOODS = {
    "logs": "for (;;) log.info('again', { n: 1 });",
    "calls": "for (;;) await Promise.all(Array.from({ length: 64 }, () => storage.get('key')));",
}
SETTINGS = {"workers": {"max_active": 128, "require_confinement": True}}


def rewrite(url):
    return url.replace("/files/", "/files/mirror/"), {"from": url}


def urls(count):
    return [f"https://example.org/files/video.mkv?id={number}" for number in range(count)]


STORAGE = Job(
    READ,
    lambda url: (url, {"sum": sum(range(READS))}),
    urls(200),
    stored={f"key {number}": {"n": number} for number in range(READS)},
)


@asynccontextmanager
async def scratch_host(app=None, **settings):
    with tempfile.TemporaryDirectory() as scratch:
        async with Supervisor(Path(scratch, "home"), app=app, settings=SETTINGS | settings) as host:
            yield host, Path(scratch)


async def add(host, folder, plugin_id, job, site="example.org"):
    await install(
        host,
        folder,
        plugin_id,
        job.source + (FILL.replace("ID", plugin_id) if job.stored else ""),
        hooks={"beforeCreate": "resolve"},
        commands=["fill"] if job.stored else [],
        permissions=["metadata", "storage"],
        hostPermissions=[f"https://{site}/*"],
    )
    if job.stored:
        await host.call(f"{plugin_id}.fill", [*job.stored.items()])


async def resolve_all(host, job):
    return await timed(
        lambda url: host.resolve([url], save_dir="/downloads"),
        job.urls,
        lambda request: [request.uris, [*request.metadata.values()]],
    )


def ours(job, *, bystanders=0, flood=None):
    async def run():
        async with scratch_host(timeouts={"command": 600}) as (host, folder):
            for number in range(job.chain):
                await add(host, folder, f"bench.p{number}", job)
            for number in range(bystanders):
                await add(host, folder, f"bench.b{number}", job, f"site{number}.example")
            if not flood:
                return job.block(*await resolve_all(host, job))
            source = f"commands.register('bench.flood.go', async () => {{ {flood} }});"
            await install(
                host, folder, "bench.flood", source, commands=["go"], permissions=["storage"]
            )
            flooding = asyncio.ensure_future(host.call("bench.flood.go"))
            block = job.block(*await resolve_all(host, job))
            assert flooding.cancel(), "the flood ended early"
            return block

    return asyncio.run(run())


def ours_activating(job):
    def pss_kib(pid):
        return int(re.search(r"Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1])

    async def run():
        async with scratch_host() as (host, folder):
            for number, url in enumerate(job.urls):
                await add(host, folder, f"bench.p{number}", job, url.split("/")[2])
            empty = pss_kib("self")
            measured = await resolve_all(host, job)
            pids = [worker.pid for worker in (await host.status()).workers]
            assert len(pids) == len(job.urls)
            kib = sum(map(pss_kib, ["self", parent_of(pids[0]), *pids])) - empty
            return job.block(*measured, kib)

    return asyncio.run(run())


def one_plugin():
    job = Job(REWRITE, rewrite, urls(10_000))
    us, peer, pool, echo = abba(*(partial(s, job) for s in (ours, node, process_pool, raw_echo)))
    report("resolve, one plugin, p50: Node", us.p50, peer.p50, 1.5)
    report("  p99", us.p99, peer.p99)
    report("  p50: ProcessPoolExecutor", us.p50, pool.p50)
    report("  p50: raw echo", us.p50, echo.p50)


def three_plugins():
    job = Job(REWRITE, rewrite, urls(5000), chain=3)
    us, peer = abba(partial(ours, job), partial(node, job))
    report("resolve, three plugins, p50: Node", us.p50, peer.p50, 1.5)
    report("  p99", us.p99, peer.p99)


def storage():
    us, peer = abba(partial(ours, STORAGE), partial(node, STORAGE))
    report(f"storage.get, each of {READS} in a hook: Node", us.p50 / READS, peer.p50 / READS, 1)


def activation():
    sites = [f"https://site{number}.example/files/video.mkv" for number in range(100)]
    job = Job(REWRITE, rewrite, sites, chain=0, warm_up=0.1)
    us, peer = abba(partial(ours_activating, job), partial(node, job))
    report("activation and first hook, p50: Node", us.p50, peer.p50, 0.15, "ms")
    each = [side.kib / 1024 / len(sites) for side in (us, peer)]
    report("PSS a plugin, 100 active: Node", *each, 0.4, "MB")
    report("  against the ceiling", each[0], 4, 1, "MB")


def candidates():
    job = Job(REWRITE, rewrite, urls(5000))
    many, one = abba(partial(ours, job, bystanders=499), partial(ours, job))
    report("resolve, 500 installed: one installed", many.p50, one.p50, 1.5)


def floods():
    job = Job(REWRITE, rewrite, urls(8000))
    quiet, *loud = abba(*(partial(ours, job, flood=flood) for flood in (None, *FLOODS.values())))
    for kind, block in zip(FLOODS, loud, strict=True):
        report(f"resolve beside a flood of {kind}, p99: quiet", block.p99, quiet.p99, 5)


BENCHMARKS = [one_plugin, three_plugins, storage, activation, candidates, floods]

if __name__ == "__main__":
    by_name = {each.__name__: each for each in BENCHMARKS}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
