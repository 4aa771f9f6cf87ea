"""Starting a supervisor whose home holds 100,000 finished tasks, against an empty one."""

import asyncio
import sqlite3
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.peers.jobs import Block, abba, report

from hookrun.journal.store.store import DATABASE_NAME
from hookrun.supervisor import Supervisor
from support.plugins import install

TASKS = 100_000
# What one finished task leaves behind, and the columns that must differ between its copies.
ROWS = {
    "tasks": {"id"},
    "task_steps": {"task_id"},
    "finalize_journal": {"id", "task_id"},
    "occurrences": {"task_id"},
    "invocations": {"id", "task_id"},
}


async def prepare(home, finished):
    async with Supervisor(home) as host:
        source, hooks = "hooks.beforeFinalize(() => {});", {"beforeFinalize": "enrich"}
        await install(host, home.parent, "bench.one", source, hooks=hooks)
        if finished:
            (file := home.parent / "file").write_text("content")
            await host.finalize("task", file, save_dir=home.parent)
    if finished:
        multiply(home, finished - 1)


def multiply(home, copies):
    """Copying one real task's rows takes seconds, where finalizing each would take minutes."""
    numbers = "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies LIMIT ?)"
    with closing(sqlite3.connect(home / DATABASE_NAME)) as db, db:
        for table, distinct in ROWS.items():
            found = db.execute("SELECT name FROM pragma_table_info(?) WHERE NOT pk", [table])
            names = [name for (name,) in found]
            values = ", ".join(f"{name} || n" if name in distinct else name for name in names)
            insert = f"INSERT INTO {table} ({', '.join(names)})"
            added = db.execute(f"{insert} {numbers} SELECT {values} FROM {table}, copies", [copies])
            assert added.rowcount >= copies, table


def starts(home, finished):
    async def start():
        began = time.perf_counter()
        async with Supervisor(home) as host:
            took = time.perf_counter() - began
            if finished:
                assert (await host.tasks.get(f"task{finished - 1}")).status == "completed"
        return took

    return Block([asyncio.run(start()) for _ in range(15)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        homes = [(Path(scratch, str(finished)), finished) for finished in (TASKS, 0)]
        for home in homes:
            asyncio.run(prepare(*home))
        full, empty = abba(*(partial(starts, *home) for home in homes))
    report(f"start with {TASKS:,} finished tasks: none", full.p50, empty.p50, 1.5, "ms")
