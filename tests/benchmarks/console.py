"""The console's pages in a home with 100,000 tasks, against one with 100."""

import asyncio
import os
import tempfile
from collections import defaultdict
from pathlib import Path

import httpx
from benchmarks.peers.jobs import Block, report, timed
from benchmarks.startup import prepare

from hookrun.supervisor import App, Script, Supervisor

TASKS = int(os.environ.get("TASKS", "100000"))
# As many of a plugin's post-hook calls as a home keeps.
DELIVERIES = 4_000
PAGES = [
    "/",
    "/downloads",
    "/downloads?status=error",
    "/downloads?before=task50",
    "/downloads/task",
    "/journal",
    "/deliveries",
    "/deliveries?status=dead_letter",
    "/deliveries?status=pending",
    "/plugins/bench.one",
]
app = App("bench")
ended = app.event("ended", int)


async def fill(home, tasks):
    await prepare(home, tasks)
    async with Supervisor(home, app=app) as host:
        listener = Script("bench.two", 'import { on } from "hookrun"; on("ended", () => {});')
        await host.plugins.install(listener, approve=True)
        await asyncio.gather(*(host.emit(ended, n) for n in range(min(tasks, DELIVERIES))))
        await host.deliveries.drain()


async def visit(home, seconds):
    async with Supervisor(home, app=app) as host:
        transport = httpx.ASGITransport(host.console())
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as web:
            for page in PAGES:
                taken, _ = await timed(web.get, [page] * 60, httpx.Response.raise_for_status)
                seconds[page] += taken[10:]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        homes = {tasks: Path(scratch, str(tasks)) for tasks in (TASKS, 100)}
        seconds = {tasks: defaultdict(list) for tasks in homes}
        for tasks, home in homes.items():
            asyncio.run(fill(home, tasks))
        for tasks in (*homes, *reversed(homes)):
            asyncio.run(visit(homes[tasks], seconds[tasks]))
    for page in PAGES:
        large, small = (Block(each[page]).p50 for each in seconds.values())
        report(f"{page}, {TASKS:,} tasks: 100", large, small, 1.5, "ms")
