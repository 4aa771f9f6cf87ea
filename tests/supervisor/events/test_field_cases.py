"""What goes wrong with deliveries in the field, through the public API and real workers."""

import asyncio
import errno
import json
import os
import signal
import subprocess
import sys
from collections import Counter

import pytest

from hookrun.journal.effects.seam import Effects
from hookrun.supervisor import Supervisor
from support.plugins import install
from support.subscribers import World, complete, states, subscriber
from support.writes import SteppedCommits

HOUR = 3600


@pytest.fixture
def world():
    return World()


@pytest.fixture
def supervisor(tmp_path, world, clock):
    def build(**options):
        return Supervisor(
            tmp_path / "home", commands=world.commands, clock=clock, jitter=lambda: 1.0, **options
        )

    return build


async def subscribe(host, tmp_path, *plugin_ids):
    for plugin_id in plugin_ids:
        await host.plugins.install(subscriber(tmp_path, plugin_id), approve=True)


@pytest.mark.guarantee(id="H15", holds=True)
async def test_the_middle_one_of_three_throws_and_alone_retries(tmp_path, supervisor, world, clock):
    async with supervisor() as host:
        await subscribe(host, tmp_path, "acme.one", "acme.two", "acme.zed")
        world.down.add("acme.two")
        task = await complete(host, tmp_path, "t")
        assert (await host.deliveries.drain()).remaining == 1
        assert {row.plugin_id: row.status for row in await host.deliveries.list()} == {
            "acme.one": "delivered",
            "acme.two": "pending",
            "acme.zed": "delivered",
        }
        assert [each.task_id for each in await host.occurrences.list()] == [task.id]
        world.down.clear()
        clock.advance(1)
        assert (await host.deliveries.drain()).remaining == 0
        assert await host.tasks.get(task.id) == task
    calls = {plugin_id: len(effects) for plugin_id, effects in world.effects.items()}
    assert calls == {"acme.one": 1, "acme.two": 2, "acme.zed": 1}


KILLED = """
import json, os, pathlib, signal, sys
from hookrun.supervisor import BlockingSupervisor
from support.subscribers import World, complete, subscriber

folder, backlog, fatal = pathlib.Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
world = World()
with BlockingSupervisor(folder / "home", commands=world.commands) as host:
    host.plugins.install(subscriber(folder, "acme.hook"), approve=True)
    first = world.hold("acme.hook", "before")
    last = world.hold("acme.hook", "after", skip=fatal - 1)
    for number in range(backlog):
        complete(host, folder, f"t{number}")
    first.release()
    last.wait()
    print(json.dumps(world.effects["acme.hook"]), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.guarantee(id="H14", holds=True)
async def test_a_kill_before_the_receipt_repeats_the_same_id_and_bytes_for_at_most_eight(
    tmp_path, world, pytestconfig
):
    command = [sys.executable, "-c", KILLED, tmp_path, "20", "16"]
    child = subprocess.run(
        command, cwd=pytestconfig.rootpath / "tests", stdout=subprocess.PIPE, check=False
    )
    assert child.returncode == -signal.SIGKILL
    before = json.loads(child.stdout)

    async with Supervisor(tmp_path / "home", commands=world.commands) as host:
        assert (await host.deliveries.drain()).remaining == 0
        rows = await host.deliveries.list(status="delivered")
    after = world.effects["acme.hook"]
    assert before[-1] in after
    times = Counter((effect["id"], effect["event"]) for effect in before + after)
    assert sorted(id for id, _ in times) == [row.id for row in rows]
    assert len(rows) == 20
    assert times.total() - 20 <= 8


async def test_the_attempt_its_error_and_its_log_line_outlive_a_restart(
    tmp_path, supervisor, world
):
    world.down.add("acme.hook")
    async with supervisor() as host:
        await subscribe(host, tmp_path, "acme.hook")
        await complete(host, tmp_path, "t")
        await host.deliveries.drain()
    async with supervisor() as host:
        [row] = await host.deliveries.list()
        [attempt] = await host.invocations.list(task_id="t")
        logged = {entry.message: entry for entry in await host.logs.list("acme.hook", task_id="t")}
    assert (row.status, row.attempts, row.category) == ("pending", 1, "plugin.post.retryable")
    assert "the webhook is down" in row.last_error.message
    assert (attempt.outcome, attempt.error_code) == ("failed", row.last_error.code)
    assert "the webhook answered 503" in logged
    assert logged["afterComplete.error"].fields["delivery"] == row.id


async def test_a_webhook_that_was_down_overnight_takes_one_replay(
    tmp_path, supervisor, world, clock
):
    world.down.add("acme.hook")
    async with supervisor() as host:
        await subscribe(host, tmp_path, "acme.hook")
        for task_id in ("a", "b"):
            await complete(host, tmp_path, task_id)
        evening = clock.now
        while (drained := await host.deliveries.drain()).remaining:
            clock.advance(drained.next_attempt_at / 1000 - clock.now + 0.001)
        assert clock.now - evening < 8 * HOUR
        assert states(await host.deliveries.list()) == [("attempts_exhausted", 12)] * 2
        assert "deliveries replay --plugin acme.hook" in (await host.status()).warnings[0].message

        world.down.clear()
        await host.deliveries.replay(plugin_id="acme.hook")
        await host.deliveries.drain()
        assert states(await host.deliveries.list()) == [("delivered", 1)] * 2
    assert sorted(Counter(each["event"] for each in world.effects["acme.hook"]).values()) == [
        13,
        13,
    ]


KILLED_AFTER_THREE_RENAMES = """
import asyncio, os, pathlib, signal, sys, threading
from hookrun.journal.effects.seam import Effects
from hookrun.supervisor import Supervisor

renamed = threading.Barrier(3, lambda: os.kill(os.getpid(), signal.SIGKILL), timeout=60)

class Killing(Effects):
    def rename_noreplace(self, src, dst, **folders):
        super().rename_noreplace(src, dst, **folders)
        if os.fsdecode(dst) == "done.bin":
            renamed.wait()

async def main(home, *folders):
    async with Supervisor(home, effects=Killing()) as host:
        await asyncio.gather(*(
            host.finalize(each.name, each / "part", save_dir=each, filename="done.bin")
            for each in folders
        ))

asyncio.run(main(*map(pathlib.Path, sys.argv[1:])))
"""


class FaultyFolder(Effects):
    def __init__(self, broken):
        self.broken = str(broken)

    def fsync(self, fd):
        if os.readlink(f"/proc/self/fd/{fd}") == self.broken:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        super().fsync(fd)


async def test_an_error_while_recovering_row_two_of_three_defers_only_that_row(
    tmp_path, supervisor, clock
):
    folders = [tmp_path / name for name in ("t1", "t2", "t3")]
    for folder in folders:
        folder.mkdir()
        (folder / "part").write_text(folder.name)
    async with supervisor() as host:
        await subscribe(host, tmp_path, "acme.hook")
    command = [sys.executable, "-c", KILLED_AFTER_THREE_RENAMES, tmp_path / "home", *folders]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL

    effects = FaultyFolder(folders[1])
    async with supervisor(effects=effects) as host, asyncio.timeout(20):
        outcomes = host.deliveries.watch(history=True)
        assert {(await anext(outcomes)).task_id for _ in range(2)} == {"t1", "t3"}
        assert (await host.tasks.get("t2")).status == "finalizing"
        effects.broken = None
        later = asyncio.ensure_future(anext(outcomes))
        while not later.done():
            clock.advance(1)
            await asyncio.wait([later], timeout=0.05)
        assert (later.result().task_id, later.result().status) == ("t2", "delivered")
        assert [each.task_id for each in await host.occurrences.list()][2:] == ["t2"]
    assert [(folder / "done.bin").read_text() for folder in folders] == ["t1", "t2", "t3"]


async def test_one_completion_reported_twenty_times_at_once_is_one_delivery(
    tmp_path, supervisor, world
):
    (source := tmp_path / "a.bin").write_text("a")
    async with supervisor() as host:
        await subscribe(host, tmp_path, "acme.hook")
        await asyncio.gather(*(host.finalize("t", source, save_dir=tmp_path) for _ in range(20)))
        await host.deliveries.drain()
        assert len(await host.occurrences.list()) == len(world.effects["acme.hook"]) == 1


@pytest.mark.sqlite_only("a node has a heartbeat")
async def test_an_idle_supervisor_sets_no_timer_that_touches_the_database(
    tmp_path, supervisor, clock
):
    effects = SteppedCommits()
    async with supervisor(effects=effects) as host:
        await subscribe(host, tmp_path, "acme.hook")
        await complete(host, tmp_path, "t")
        await host.deliveries.drain()
        # Once its record and its usage are on disk, the host has nothing left to do.
        loop = asyncio.get_running_loop()
        limit = loop.time() + 30
        while timers := [timer for timer in loop._scheduled if not timer.cancelled()]:
            assert loop.time() < limit, timers
            await asyncio.sleep(0.02)
        await host.usage()
        commits = effects.commits
        for _ in range(48):
            clock.advance(HOUR)
            await host.deliveries.list()
        assert effects.commits == commits


NOSY = """
hooks.onError(async (ctx) => {
  const {size} = await fs.task.stat();
  const refusal = await fs.task.rename("renamed").then(() => null, (error) => error.code);
  log.info("saw", {size, refusal, metadata: ctx.metadata.getAll()});
  throw new Error("not yet");
});
"""


async def test_an_old_delivery_does_not_reach_a_new_task_under_the_same_id(
    tmp_path, supervisor, clock
):
    async def fail(name, **facts):
        (tmp_path / name).write_text(name)
        await host.fail("t", save_dir=tmp_path, path=tmp_path / name, **facts)
        await host.deliveries.drain()

    options = {"hooks": {"onError": "audit"}, "activationEvents": ["onTaskType:http"]}
    (tmp_path / "renamed").touch()
    async with supervisor() as host:
        await install(host, tmp_path, "acme.nosy", NOSY, permissions=["fs.task.write"], **options)
        await fail("old")
        await host.tasks.remove("t")
        (tmp_path / "renamed").unlink()
        clock.advance(0.5)
        await fail("the new one", type="ftp", metadata={"acme.nosy": {"whose": "new"}})
        clock.advance(1)
        await host.deliveries.drain()
        _, retry = [each for each in await host.logs.list("acme.nosy") if each.message == "saw"]
    assert retry.fields == {"size": 3, "refusal": "host.task_conflict", "metadata": {}}
    assert (tmp_path / "the new one").exists()


async def test_a_clock_that_steps_back_does_not_hide_the_tasks_metadata(
    tmp_path, supervisor, clock
):
    source = "hooks.onError((ctx) => log.info('saw', ctx.metadata.getAll()));"
    async with supervisor() as host:
        await install(host, tmp_path, "acme.reader", source, hooks={"onError": "audit"})
        metadata = {"acme.reader": {"k": 1}}
        task = await host.create(["https://example.org/a"], save_dir=tmp_path, metadata=metadata)
        clock.advance(-5)
        await host.fail(task.id)
        await host.deliveries.drain()
        assert (await host.logs.list("acme.reader"))[-1].fields == {"k": 1}
