"""What a log entry costs its caller, beside what masking and writing it cost the log thread.

Run it with `python tests/benchmarks/logs.py`.
"""

import asyncio
import tempfile
import time
from pathlib import Path

from hookrun.supervisor.clock import SystemClock
from hookrun.supervisor.logs.files import read_entries
from hookrun.supervisor.logs.plugin_logs import PluginLogs
from hookrun.supervisor.settings.runtime import LogSettings

ROUNDS, ENTRIES = 20, 1000


async def main(folder):
    logs = PluginLogs(folder, LogSettings(), SystemClock())
    caller, everyone = 0.0, -time.process_time()
    for round_number in range(ROUNDS):
        requests = [
            {"uris": [f"https://example.com/{round_number}/{n}?id={n}&token=abc"], "headers": []}
            for n in range(ENTRIES)
        ]
        caller -= time.thread_time()
        for fields in requests:
            logs.open("acme.resolver").host("info", "beforeCreate.input", fields, task_id="task")
        caller += time.thread_time()
        await logs.flush()
    everyone += time.process_time()
    logs.close()

    started = time.perf_counter()
    read_entries(folder, limit=100)
    reading = time.perf_counter() - started
    each = 1e6 / (ROUNDS * ENTRIES)
    print(f"caller      {caller * each:6.2f} us of CPU an entry")
    print(f"log thread  {(everyone - caller) * each:6.2f} us ({everyone / caller - 1:.0f}x)")
    print(f"reading the last 100 of a full log  {reading * 1000:.2f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
