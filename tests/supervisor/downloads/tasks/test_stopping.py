"""Quiescing a downloader, and stopping a finalize that has begun."""

import asyncio
import threading
from pathlib import Path

import pytest

from hookrun.supervisor import HookError
from support.actors import URL, downloaded, staged

SORTER = {"acme.sorter": "post-process"}


async def error_of(work):
    with pytest.raises(HookError) as caught:
        await work
    return caught.value


async def held_in_its_hook(host, cast, folder):
    cast.scripts["acme.sorter", "beforeFinalize"] = "ctx.update({filePath: 'b'}); await pause()"
    await host.create([URL], save_dir=folder, task_id="t")
    finalizing = asyncio.create_task(host.finalize("t", downloaded(folder)))
    await cast.paused.wait()
    return finalizing


@pytest.mark.guarantee(id="H8", holds=True)
@pytest.mark.parametrize("kind", ["plain", "async"])
async def test_the_download_is_first_read_after_its_writer_has_stopped(tmp_path, kind):
    source = downloaded(tmp_path, content=b"half")

    def flush():
        source.write_bytes(b"the whole")

    async def flush_later():
        await asyncio.to_thread(flush)

    async with staged(tmp_path, {}) as (host, _):
        quiesce = flush if kind == "plain" else flush_later
        done = await host.finalize("t", source, save_dir=tmp_path, quiesce=quiesce)
    assert (done.total_bytes, Path(done.file_path).read_bytes()) == (9, b"the whole")


@pytest.mark.guarantee(id="H8", holds=False)
@pytest.mark.parametrize("fault", ["throws", "hangs"])
async def test_a_writer_that_will_not_stop_leaves_the_task_retryable(tmp_path, clock, fault):
    source, loop, released = downloaded(tmp_path), asyncio.get_running_loop(), threading.Event()

    def quiesce():
        if fault == "throws":
            raise ConnectionError("the engine is away")
        loop.call_soon_threadsafe(clock.advance, 3600)
        released.wait()

    async with staged(tmp_path, {}, clock=clock) as (host, _):
        error = await error_of(host.finalize("t", source, save_dir=tmp_path, quiesce=quiesce))
        released.set()
        assert (error.code, error.retryable) == ("host.quiesce_failed", True)
        task = await host.tasks.get("t")
        assert (task.status, task.error.message) == ("queued", error.message)
        assert source.exists()
        assert await host.occurrences.list() == []
        assert (await host.finalize("t", source)).error is None


@pytest.mark.guarantee(id="H9", holds=True)
async def test_nothing_moves_until_the_chain_has_ended(tmp_path):
    async with staged(tmp_path, SORTER) as (host, cast):
        finalizing = await held_in_its_hook(host, cast, tmp_path)
        timeline = await host.tasks.timeline("t")
        assert (timeline.status, timeline.journal) == ("finalizing", [])
        assert timeline.steps[-1].outcome == "running"
        assert Path(timeline.file_path).read_bytes() == b"the download"
        cast.resume.set()
        assert (await finalizing).file_path == f"{tmp_path}/b"


async def test_cancel_stops_a_hook_and_the_finalizes_behind_it(tmp_path):
    async with staged(tmp_path, SORTER) as (host, cast):
        source = tmp_path / "incoming/a.bin"
        running = await held_in_its_hook(host, cast, tmp_path)
        waiting = asyncio.create_task(host.finalize("t", source))
        task = await asyncio.create_task(host.tasks.cancel("t"))
        assert (task.status, task.error.code) == ("error", "host.task_cancelled")
        assert {(await error_of(each)).code for each in (running, waiting)} == {task.error.code}
        await host.deliveries.drain()
        assert [call["hook"] for call in cast.calls[1:]] == ["beforeFinalize", "onError"]
        assert (await host.tasks.timeline("t")).steps[1].outcome == "cancelled"

        cast.resume.set()
        assert Path((await host.finalize("t", source)).file_path).read_bytes() == b"the download"


async def test_a_caller_that_gives_up_leaves_the_task_waiting(tmp_path):
    async with staged(tmp_path, SORTER) as (host, cast):
        finalizing = await held_in_its_hook(host, cast, tmp_path)
        finalizing.cancel()
        await asyncio.wait([finalizing])
        assert (await host.tasks.get("t")).status == "queued"
        assert await host.occurrences.list() == []
        assert (tmp_path / "incoming/a.bin").exists()


async def test_a_shutdown_in_a_hook_fails_no_task(tmp_path):
    async with staged(tmp_path, SORTER, settings={"timeouts": {"shutdown": 0.01}}) as (host, cast):
        finalizing = await held_in_its_hook(host, cast, tmp_path)
    assert (await error_of(finalizing)).retryable
    async with staged(tmp_path, {}) as (host, _):
        assert (await host.tasks.get("t")).status == "queued"
        assert await host.occurrences.list() == []


async def test_a_download_that_changes_during_a_hook_is_not_moved(tmp_path):
    async with staged(tmp_path, SORTER) as (host, cast):
        finalizing = await held_in_its_hook(host, cast, tmp_path)
        source = downloaded(tmp_path, content=b"THE DOWNLOAD")
        cast.resume.set()
        assert (await error_of(finalizing)).code == "host.source_changed"
        assert (source.read_bytes(), (tmp_path / "b").exists()) == (b"THE DOWNLOAD", False)


async def test_a_hook_that_ends_its_own_task_is_refused_at_once(tmp_path):
    """It would wait for the lease that its own finalize holds."""
    async with staged(tmp_path, SORTER) as (host, cast):
        codes = []

        async def meddle():
            codes.append((await error_of(host.fail("t"))).code)

        cast.on_pause = meddle
        cast.resume.set()
        finalizing = await held_in_its_hook(host, cast, tmp_path)
        assert (await finalizing).status == "completed"
        assert codes == ["plugin.runtime.reentrant_call"]


async def test_a_hook_may_have_the_application_cancel_its_task(tmp_path):
    async with staged(tmp_path, SORTER) as (host, cast):
        cast.scripts["acme.sorter", "beforeFinalize"] = "await pause()"
        cast.on_pause = lambda: host.tasks.cancel("t")
        error = await error_of(host.finalize("t", downloaded(tmp_path), save_dir=tmp_path))
        ending = await anext(host.occurrences.watch())
        assert (error.code, ending.status) == ("host.task_cancelled", "error")


async def test_progress_is_reported_on_the_callers_loop(tmp_path):
    reports = []

    def progress(now):
        reports.append((threading.current_thread(), now.stage, now.done_bytes, now.total_bytes))

    async with staged(tmp_path, {}) as (host, _):
        source = downloaded(tmp_path)
        await host.finalize("t", source, save_dir=tmp_path, mode="copy", progress=progress)
    assert (threading.current_thread(), "copying", 12, 12) in reports


@pytest.mark.guarantee(id="H23", holds=False)
async def test_an_empty_folder_does_not_pass_for_an_empty_file(tmp_path):
    async with staged(tmp_path, SORTER) as (host, cast):
        cast.scripts["acme.sorter", "beforeFinalize"] = "ctx.update({filePath: 'b'}); await pause()"
        source = downloaded(tmp_path, content=b"")
        finalizing = asyncio.create_task(host.finalize("t", source, save_dir=tmp_path))
        await cast.paused.wait()
        source.unlink()
        source.mkdir()
        cast.resume.set()
        assert (await error_of(finalizing)).code == "host.source_changed"
    assert (source.is_dir(), (tmp_path / "b").exists()) == (True, False)
