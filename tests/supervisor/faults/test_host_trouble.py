"""The host's own trouble is blamed on no plugin, and passes."""

import asyncio
import os
import signal

import pytest

from hookrun.journal import inbox
from hookrun.journal.effects.seam import Effects
from hookrun.supervisor.workers import launch
from support.actors import actor, downloaded, staged
from support.stage import failure, id_of, open_stage, until
from support.subscribers import states
from support.workers import parent_of

SORTER, LISTENER = "acme.sorter", "acme.listener"
SORTING = {SORTER: "post-process"}


async def test_deliveries_wait_for_a_fork_server_that_cannot_start(tmp_path, clock, monkeypatch):
    async with staged(tmp_path, {LISTENER: "audit"}, clock=clock):
        pass
    async with staged(tmp_path, {}, clock=clock) as (host, cast):
        with monkeypatch.context() as broken:
            broken.setattr(launch, "PROGRAM", "absent")
            await host.fail("t", save_dir=tmp_path)
            # More tries than would open the breaker.
            for _ in range(6):
                await host.deliveries.drain()
                clock.advance(3600)
            await host.deliveries.drain()
            (row,) = await host.deliveries.list()
            assert (row.status, row.attempts) == ("pending", 0)
            assert row.last_error.code == "plugin.runtime.boot_failed"
            assert (await host.deliveries.summary()).plugins[0].paused_until is None

        clock.advance(60)
        await until(lambda: host.deliveries.list(status="delivered"))
        assert states(await host.deliveries.list()) == [("delivered", 1)]
        assert cast.order("onError") == [LISTENER]


async def upgrade(host, folder, clock):
    await host.plugins.install(actor(folder, SORTER, "post-process", version="2.0.0"), approve=True)


async def grant(host, folder, clock):
    await host.plugins.grant(SORTER, "http")


async def lose_worker(host, folder, clock):
    (worker,) = (await host.status()).workers
    os.kill(parent_of(worker.pid), signal.SIGKILL)


async def outwait_queue(host, folder, clock):
    async def queued():
        return any(worker.queued for worker in (await host.status()).workers)

    await until(queued)
    clock.advance(5)


TROUBLES = {
    upgrade: "plugin.runtime.permission_generation_stale",
    grant: "plugin.runtime.permission_generation_stale",
    lose_worker: "host.worker_lost",
    outwait_queue: "host.queue_timeout",
}


@pytest.mark.parametrize("route", ["finalize", "ingest"])
@pytest.mark.parametrize("trouble", TROUBLES)
async def test_trouble_in_before_finalize_ends_nothing(tmp_path, clock, trouble, route):
    source, settings = downloaded(tmp_path), {"timeouts": {"queue": 5}}
    async with staged(tmp_path, {}, clock=clock, settings=settings) as (host, cast):
        sorter = actor(tmp_path, SORTER, "post-process", optionalPermissions=["http"])
        await host.plugins.install(sorter, approve=True)
        if trouble is outwait_queue:
            cast.scripts[SORTER, "beforeCreate"] = "await pause()"
            ahead = asyncio.ensure_future(host.resolve(["https://a.example/"], save_dir=tmp_path))
            await cast.paused.wait()
        cast.scripts[SORTER, "beforeFinalize"] = "await pause(); ctx.update({filePath: 'b.bin'})"
        if route == "finalize":
            call = asyncio.ensure_future(host.finalize("t", source, save_dir=source.parent))
        else:
            report = {"downloader": "yt-dlp", "cwd": "/", "path": str(source)}
            inbox.drop(tmp_path / "home/inbox", report, Effects())
            call = asyncio.ensure_future(host.inbox.drain())
        await cast.paused.wait()
        await trouble(host, tmp_path, clock)

        if route == "finalize":
            error = await failure(call)
            assert (error.retryable, error.details["plugin"]) == (True, SORTER)
        else:
            await call
            (waiting,) = await host.inbox.list(state="waiting")
            error = waiting.reason
        assert (error.code, error.plugin_id) == (TROUBLES[trouble], None)
        (task,) = await host.tasks.list()
        assert (task.status, source.exists()) == ("queued", True)

        cast.resume.set()
        if trouble is outwait_queue:
            await ahead
        if route == "finalize":
            await host.finalize("t", source)
        else:
            clock.advance(30)
            await until(lambda: host.inbox.list(state="done"))
        assert os.listdir(source.parent) == ["b.bin"]
        assert [each.hook for each in await host.deliveries.list()] == ["afterComplete"]


async def test_a_scanner_refuses_every_infected_file_in_a_row(tmp_path):
    async with staged(tmp_path, SORTING) as (host, cast):
        cast.scripts[SORTER, "beforeFinalize"] = "throw new Error('infected')"
        for name in "abcd":
            source = downloaded(tmp_path, name)
            error = await failure(host.finalize(name, source, save_dir=tmp_path))
            assert (error.fault, error.plugin_id, error.retryable) == ("verdict", SORTER, False)
            assert (source.exists(), (tmp_path / name).exists()) == (True, False)


@pytest.mark.parametrize(("on_failure", "placed"), [("skip", True), ("stop", False)])
async def test_the_operator_says_what_a_broken_scanner_lets_by(tmp_path, on_failure, placed):
    settings = {"plugins": {SORTER: {"on_failure": on_failure}}}
    async with staged(tmp_path, SORTING, settings=settings) as (host, cast):
        cast.scripts[SORTER, "beforeFinalize"] = "ctx.update({colour: 1})"
        for name in "abc":
            await failure(host.finalize(name, downloaded(tmp_path, name), save_dir=tmp_path))
        fourth = host.finalize("d", downloaded(tmp_path, "d"), save_dir=tmp_path)
        notice = (await fourth).warnings[0] if placed else await failure(fourth)
        assert (notice.code, (tmp_path / "d").exists()) == ("host.circuit_open", placed)


@pytest.mark.parametrize("role", ["resolve", "post-process"])
async def test_a_failed_activation_counts_once_however_many_waited(tmp_path, clock, role):
    fails = "lifecycle.onActivate(async () => { await gate('starting'); throw new Error('no'); });"
    async with open_stage(tmp_path, clock) as stage:
        await stage.add("a", fails, role=role)
        waiting = [stage.resolve() for _ in range(5)]
        await stage.queued("a", 5)
        stage.open("starting")
        for call in waiting:
            assert (await failure(call)).plugin_id == id_of("a")
        # Three failures open the breaker.
        for _ in range(2):
            assert (await failure(stage.resolve())).code == "plugin.runtime.fault"
        assert (await stage.resolve()).warnings[0].code == "host.circuit_open"
        assert stage.marks == ["starting"] * 3
