"""Python instructions and calls on the event loop for one hook. They repeat where times do not.

Only hookrun's own are counted: asyncio's depend on whether the worker answers while it is polled.
"""

import asyncio
import sys
from collections import Counter
from pathlib import Path

from benchmarks.application import routing
from benchmarks.hooks import READS, REWRITE, STORAGE, add, rewrite, scratch_host, urls
from benchmarks.peers.jobs import Job

from hookrun import protocol, supervisor

# Its loop turns for as long as the worker takes.
POLLING = "Polling.arrived"
OURS = tuple(str(Path(package.__file__).parent) for package in (protocol, supervisor))


async def count(title, call, rounds, each=1):
    counts = Counter()

    def step(_frame, event, _arg):
        counts[event] += 1
        return step

    def enter(frame, _event, _arg):
        code = frame.f_code
        if not code.co_filename.startswith(OURS) or code.co_qualname == POLLING:
            return None
        # A coroutine that is resumed is not called again.
        counts["call"] += frame.f_lineno == code.co_firstlineno
        frame.f_trace_opcodes = True
        return step

    warming, *measured = urls(rounds + 1)
    await call(warming)
    sys._getframe().f_trace_opcodes = True
    sys.settrace(enter)
    try:
        for url in measured:
            await call(url)
    finally:
        sys.settrace(None)
    instructions, calls = (counts[event] / rounds / each for event in ("opcode", "call"))
    assert instructions, "nothing was counted"
    print(f"{title:<28}{instructions:7.0f} instructions in {calls:4.0f} calls")


async def count_resolve(title, job, rounds, each=1):
    async with scratch_host() as (host, folder):
        await add(host, folder, "bench.p0", job)
        await count(title, lambda url: host.resolve([url], save_dir="/downloads"), rounds, each)


async def main():
    async with routing() as call:
        await count("an application's hook", call, 500)
    await count_resolve("resolve", Job(REWRITE, rewrite, []), 500)
    await count_resolve("storage.get", STORAGE, 20, READS)


if __name__ == "__main__":
    asyncio.run(main())
