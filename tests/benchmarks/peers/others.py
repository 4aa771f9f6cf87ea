"""What hookrun is measured against. Each runs a job once, in processes of its own."""

import asyncio
import json
import multiprocessing
import socket
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.peers.jobs import Block, timed

_spawn = multiprocessing.get_context("spawn")


def node(job):
    given = {name: getattr(job, name) for name in ("source", "urls", "chain", "stored")}
    command = ["node", Path(__file__).with_name("host.js")]
    return job.block(
        **json.loads(subprocess.check_output(command, input=json.dumps(given).encode()))
    )


def process_pool(job):
    """Trusted Python in another process."""

    async def run(pool):
        call = partial(asyncio.get_running_loop().run_in_executor, pool, job.effect)
        return await timed(call, job.urls, lambda output: [[output[0]], [output[1]]])

    with ProcessPoolExecutor(1, _spawn) as pool:
        return job.block(*asyncio.run(run(pool)))


def raw_echo(job):
    """The floor: the URL goes to another process and back."""
    ours, theirs = socket.socketpair()
    child = _spawn.Process(target=_echo, args=[theirs])
    with theirs:
        child.start()
    seconds = []
    with ours:
        for url in map(str.encode, job.urls):
            began = time.perf_counter()
            ours.sendall(url)
            echoed = ours.recv(4096)
            seconds.append(time.perf_counter() - began)
            assert echoed == url
    child.join()
    return Block(seconds[int(len(seconds) * job.warm_up) :])


def _echo(connection):
    while data := connection.recv(4096):
        connection.sendall(data)
