"""A worker is forked before it is asked for."""

import asyncio
import os
import signal
from pathlib import Path

from hookrun.supervisor.workers.factory import WorkerFactory
from support.workers import Inbox, is_running, load, parent_of


async def working(factory, heap_mb=32):
    worker = await factory.spawn(heap_mb, inbox := Inbox())
    worker.send(load(""))
    await inbox.output()
    return worker.pid


async def spares(count, *used):
    server = parent_of(used[0])
    children = Path(f"/proc/{server}/task/{server}/children")
    async with asyncio.timeout(10):
        while len(found := {*map(int, children.read_text().split())} - {*used}) != count:
            await asyncio.sleep(0.01)
    return found


async def test_a_spare_serves_only_its_own_size_of_heap_and_a_dead_one_nobody():
    before, factory = os.listdir("/proc/self/fd"), WorkerFactory(False, keeps_spares=True)
    try:
        used = [await working(factory)]
        (spare,) = await spares(1, *used)
        used.append(await working(factory, 64))
        used.append(await working(factory))
        assert used[1] != spare == used[2]

        for pid in await spares(2, *used):
            os.kill(pid, signal.SIGKILL)
        await spares(0, *used)
        used.append(await working(factory))
        await spares(1, *used)
        used += [await working(factory, heap_mb) for heap_mb in (16, 64, 128)]
        left = await spares(2, *used)
    finally:
        await factory.close()
    assert not any(map(is_running, left))
    assert len(os.listdir("/proc/self/fd")) <= len(before)


async def test_the_spare_of_a_dead_fork_server_is_not_used():
    factory = WorkerFactory(False, keeps_spares=True)
    try:
        first = await working(factory)
        (spare,) = await spares(1, first)
        # Until it has confined itself, it holds the fork server's socket open.
        while (
            os.readlink(f"/proc/{spare}/fd/0") != os.devnull
            or len(os.listdir(f"/proc/{spare}/fd")) > 4
        ):
            await asyncio.sleep(0.01)
        os.kill(server := parent_of(first), signal.SIGKILL)
        os.waitid(os.P_PID, server, os.WEXITED | os.WNOWAIT)
        assert parent_of(await working(factory)) != server
    finally:
        await factory.close()
