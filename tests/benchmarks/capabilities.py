"""What a guest's calls cost beside an empty command, and how long the largest hold the loop.

Run it with `PYTHONPATH=tests python tests/benchmarks/capabilities.py`.
"""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from support.http import LoopbackServer
from support.sdk import scripted

REPEATS = 300
SMALL = [
    "config.get('key')",
    "crypto.hash('sha256', 'text')",
    "crypto.hmac('sha256', 'key', 'text')",
    "storage.get('key')",
    "storage.set('key', 1)",
    "http.get(args.small)",
]
AES = "{ mode: 'cbc', op: 'encrypt', key: new Uint8Array(32), iv: new Uint8Array(16), data: big }"
LARGE = {
    "nothing (a 300 ms timer)": "new Promise((done) => setTimeout(done, 300))",
    "hash 16 MiB": "crypto.hash('sha512', big)",
    "encrypt 16 MiB": f"crypto.aes({AES})",
    "post 16 MiB": "http.post(args.small, big)",
    "get 16 MiB": "http.get(args.large, { responseType: 'bytes' })",
    "store 5 MB": "storage.set('key', 'x'.repeat(5e6)).then(() => storage.get('key'))",
    "store 5,000 keys": "Promise.all([...Array(5000)].map((_, n) => storage.set(`${n}`, 0)))",
    "list 5,000 keys": "storage.keys()",
}


async def seconds(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def longest_stall(work):
    """In CPU time of the loop's thread, which other programs on the machine do not add to."""
    running, stalls = asyncio.ensure_future(work), []
    while not running.done():
        began = time.thread_time()
        await asyncio.sleep(0)
        stalls.append(time.thread_time() - began)
        time.sleep(0.0002)
    running.result()
    return max(stalls)


async def main(folder, server):
    urls = {"small": server.route("/small", "ok"), "large": server.route("/large", bytes(2**24))}
    manifest = {"permissions": ["http", "storage"], "requestedHeapMB": 64}
    async with scripted(folder, "const big = new Uint8Array(2 ** 24);", **manifest) as plugin:
        empty = statistics.median([await seconds(plugin.run("", **urls)) for _ in range(REPEATS)])
        print(f"{'an empty command':40}{empty * 1e6:7.0f} µs")
        for call in SMALL:
            await plugin.run(f"await {call}", **urls)
            loop = plugin.run(f"for (let n = 0; n < {REPEATS}; n++) await {call};", **urls)
            each = await seconds(loop) / REPEATS
            print(f"{call:40}{each * 1e6:7.0f} µs {each / empty:6.1f}x")
        print("\nlongest stall of the event loop, median of 3")
        for name, call in LARGE.items():
            stalls = [await longest_stall(plugin.run(f"await {call}", **urls)) for _ in range(3)]
            print(f"{name:40}{statistics.median(stalls) * 1e3:7.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, LoopbackServer() as site:
        asyncio.run(main(Path(scratch), site))
