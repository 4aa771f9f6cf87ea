"""What a person or a downloader waits for, against a Python that only imports click."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.peers.jobs import Block, abba, report

from support.http import LoopbackServer
from support.operating import BIN, Operator

RUNS = 20


def block(op, command):
    seconds = []
    for _ in range(RUNS):
        words = command()
        began = time.perf_counter()
        subprocess.run(words, env=op.env, check=True, stdout=subprocess.DEVNULL)
        seconds.append(time.perf_counter() - began)
        # The owner's work on one report is not to slow the next program.
        op.client.inbox.drain()
    return Block(seconds)


def main():
    with tempfile.TemporaryDirectory() as scratch, LoopbackServer() as site:
        op = Operator(Path(scratch), site)

        def event():
            number = str(len(op.files()))
            return [number, "1", op.write(number)]

        commands = [
            lambda: [sys.executable, "-c", "import click"],
            lambda: [BIN / "hookctl", "--help"],
            lambda: [BIN / "hookctl-aria2", *event()],
            lambda: [BIN / "hookctl", "ingest", "aria2", *event()],
        ]
        with op.serving():
            click, usage, adapter, ingest = abba(*(partial(block, op, c) for c in commands))
            assert len(op.client.tasks.list(status="completed")) == 4 * RUNS, "a lost report"
    report("hookctl --help: import click", usage.p50, click.p50, 1.5, "ms")
    report("hookctl-aria2 beside serve: import click", adapter.p50, click.p50, 2.5, "ms")
    report("hookctl ingest aria2 beside serve: import click", ingest.p50, click.p50, 2.5, "ms")


if __name__ == "__main__":
    main()
