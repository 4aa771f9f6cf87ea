"""The lives and deaths of workers and of the fork server."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from hookrun.protocol.errors import HookError
from hookrun.supervisor.workers import child, launch, server
from support.rogue import allow_rogues
from support.workers import Inbox, is_running, open_factory, parent_of, start, start_rogue

PIDFD_OR_NOT = pytest.mark.parametrize(
    "prelude", ["", "vars(os).pop('pidfd_open', None)"], ids=["pidfd", "no-pidfd"]
)


async def working(factory):
    worker, inbox = await start(factory, "")
    assert (await inbox.output())["hooks"] == []
    return worker


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


@PIDFD_OR_NOT
async def test_a_death_names_its_cause(monkeypatch, tmp_path, prelude):
    allow_rogues(monkeypatch, tmp_path, prelude)
    async with open_factory() as factory:
        bystander = await working(factory)
        for script, cause, words in (
            ("ctypes.string_at(0)", "signal", "SIGSEGV"),
            ("bytes(1 << 32)", "exit", "ran out of memory"),
            ("1 / 0", "exit", "internal error"),
        ):
            worker, inbox = await start_rogue(factory, script)
            death = await worker.wait()
            assert (death.cause, death.host_fault, inbox.deaths) == (cause, False, [death])
            assert words in death.description

        spinner, inbox = await start(factory, "for (;;);")
        spinner.kill()
        spinner.kill()
        assert inbox.deaths == []
        assert (await spinner.wait()).cause == "killed"
        assert not is_running(spinner.pid)
        assert is_running(bystander.pid)


@PIDFD_OR_NOT
async def test_a_dead_fork_server_is_replaced(monkeypatch, tmp_path, prelude):
    allow_rogues(monkeypatch, tmp_path, prelude)
    async with open_factory() as factory:
        first = await working(factory)
        os.kill(parent_of(first.pid), signal.SIGKILL)
        await working(factory)  # Asked for before the loop has seen the death.
        death = await first.wait()
        assert death.host_fault
        assert "fork server" in death.description
        await until_gone(first.pid)


async def test_a_stuck_fork_server_delays_nothing_for_long(monkeypatch):
    async with open_factory() as factory:
        worker = await working(factory)
        stuck = parent_of(worker.pid)
        os.kill(stuck, signal.SIGSTOP)
        monkeypatch.setattr(child, "REAP_SECONDS", 0.01)
        worker.kill()
        assert (await worker.wait()).cause == "killed"

        # The deadline outlives a caller that gives up sooner.
        with monkeypatch.context() as patch:
            patch.setattr(server, "FORK_SECONDS", 0.1)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(factory.spawn(32, Inbox()), 0.01)
        worker = await working(factory)
        await until_gone(stuck)

        stuck = parent_of(worker.pid)
        os.kill(stuck, signal.SIGSTOP)
        monkeypatch.setattr(server, "STOP_SECONDS", 0.01)
    assert not is_running(stuck)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("import a_missing_engine", "No module named 'a_missing_engine'"),
        ("import signal; signal.pause()", "did not answer in time"),
    ],
)
async def test_a_fork_server_that_cannot_start_says_why(monkeypatch, tmp_path, program, words):
    (tmp_path / "broken.py").write_text(program)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(launch, "PROGRAM", "broken")
    monkeypatch.setattr(server, "START_SECONDS", 0.1 if "pause" in program else 30)
    async with open_factory() as factory:
        with pytest.raises(HookError, match=words) as raised:
            await factory.spawn(32, Inbox())
    assert raised.value.code == "plugin.runtime.boot_failed"


async def test_a_refused_fork_is_a_coded_error(monkeypatch, tmp_path):
    prelude = """
        fork, forks = os.fork, iter([True, False, True])  # The first is the probe.
        def fork_if_room():
            if not next(forks):
                raise OSError(errno.EAGAIN, "Resource temporarily unavailable")
            return fork()
        os.fork = fork_if_room
    """
    allow_rogues(monkeypatch, tmp_path, prelude)
    async with open_factory() as factory:
        with pytest.raises(HookError, match="temporarily unavailable") as raised:
            await factory.spawn(32, Inbox())
        assert raised.value.retryable
        await working(factory)


async def test_churn_and_cancellation_leave_nothing_behind():
    before = descriptors("self")
    async with open_factory() as factory:
        workers = await asyncio.gather(*(working(factory) for _ in range(10)))
        (fork_server,) = {parent_of(worker.pid) for worker in workers}
        for turns in range(30):
            spawning = asyncio.create_task(factory.spawn(32, Inbox()))
            for _ in range(turns * turns // 4):
                await asyncio.sleep(0)
            if not spawning.cancel():
                spawning.result().kill()
        children = Path(f"/proc/{fork_server}/task/{fork_server}/children")
        workers.append(await working(factory))
        async with asyncio.timeout(10):
            while children.exists() and len(children.read_text().split()) > len(workers):
                await asyncio.sleep(0.01)
    assert not any(Path(f"/proc/{w.pid}").exists() for w in workers)
    assert {(await worker.wait()).cause for worker in workers} == {"killed"}
    assert not is_running(fork_server)
    assert descriptors("self") <= before


async def test_closing_refuses_spawns_that_are_waiting_and_later_ones():
    async with open_factory() as factory:
        waiting = asyncio.create_task(factory.spawn(32, Inbox()))
        await asyncio.sleep(0)
    for spawn in (waiting, factory.spawn(32, Inbox())):
        with pytest.raises(HookError) as raised:
            await spawn
        assert raised.value.code == "plugin.activation.host_shutting_down"


# No __main__ guard, read from standard input, and the loop is on a thread that is not the main one.
APPLICATION = """
import asyncio, os, signal, sys, threading
sys.path.append({tests!r})
from support.workers import *

async def host():
    factory = WorkerFactory(False)
    idle, inbox = await start(factory, "")
    await inbox.output()
    spinner, _ = await start(factory, "for (;;);")
    if {forks} and os.fork() == 0:
        os.read({release}, 1)
        os._exit(0)
    os.killpg(0, signal.SIGINT)  # What Ctrl-C does.
    late, inbox = await start(factory, "")
    await inbox.output()
    assert parent_of(late.pid) == parent_of(idle.pid) and "quickjs" not in sys.modules
    print(parent_of(idle.pid), idle.pid, spinner.pid, flush=True)
    await asyncio.Event().wait()

signal.signal(signal.SIGINT, lambda *_: None)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
thread = threading.Thread(target=asyncio.run, args=[host()])
thread.start()
thread.join()
"""


@contextmanager
def application(forks):
    release, held = os.pipe()
    script = APPLICATION.format(tests=str(Path(__file__).parents[2]), forks=forks, release=release)
    with subprocess.Popen(
        [sys.executable, "-"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        pass_fds=[release],
        start_new_session=True,
    ) as process:
        try:
            process.stdin.write(script)
            process.stdin.close()
            yield process
        finally:
            process.kill()
            os.close(release)
            os.close(held)


@pytest.mark.parametrize("forks", [False, True], ids=["alone", "survived-by-a-fork"])
async def test_a_killed_application_leaves_no_process(forks):
    with application(forks) as process:
        pids = [int(pid) for pid in process.stdout.readline().split()]
        assert [is_running(pid) for pid in pids] == [True] * 3
        process.kill()
        await until_gone(*pids)


async def until_gone(*pids):
    async with asyncio.timeout(10):
        while any(map(is_running, pids)):
            await asyncio.sleep(0.01)
