"""A library, or a download's volume, that is away before, during or after a plan."""

import errno

import pytest

from hookrun.cli.drills.steps import Steps
from hookrun.cli.drills.volumes import SECOND_DEVICE, Volume
from hookrun.journal import inbox
from hookrun.journal.effects.seam import Effects
from hookrun.journal.finalize.finalizer import Finalizer
from hookrun.supervisor import HookError
from support import mounts
from support.finalizing import at
from support.libraries import deciding, open_libraries, pack, tree
from support.stage import failure

FILES = {"a": "first", "b": "second"}
PLAN = deciding({"Pack/a": "a", "Pack/b": "b"})


async def report_of_a_pack(desk):
    desk.answers["script"] = lambda key: PLAN if key[1] == "beforeFinalize" else None
    source = pack(desk, FILES)
    fields = {"downloader": "aria2", "path": str(source), "save_dir": str(desk.downloads)}
    inbox.drop(desk.home / "inbox", fields, Effects())
    return await report_after(desk, 0)


async def report_after(desk, seconds):
    desk.clock.advance(seconds)
    await desk.host.inbox.drain()
    (report,) = await desk.host.inbox.list()
    return report


@pytest.mark.parametrize("absent", ["folder", "group"])
async def test_a_finalize_is_refused_for_now_and_makes_no_library(tmp_path, absent):
    settings = {"group": "no-such-group"} if absent == "group" else {}
    async with open_libraries(tmp_path, tv=settings) as desk:
        if absent == "folder":
            desk.tv.rmdir()
        error = await failure(desk.finalize(source := pack(desk, FILES), PLAN))
        assert (error.code, error.retryable) == ("host.library_unavailable", True)
        assert (tree(source), desk.tv.exists()) == (FILES, absent == "group")
        assert (await desk.host.tasks.get(error.task_id)).status == "queued"


async def test_ingest_waits_as_long_as_it_takes_and_reads_nothing_meanwhile(tmp_path, monkeypatch):
    holds, hold = [], Finalizer.hold
    monkeypatch.setattr(Finalizer, "hold", lambda *a, **k: holds.append(a) or hold(*a, **k))
    async with open_libraries(tmp_path) as desk:
        desk.tv.rmdir()
        desk.films.rmdir()
        await report_of_a_pack(desk)
        for _ in range(12):
            report = await report_after(desk, 3600)
            assert (report.state, report.reason.code) == ("waiting", "host.library_unavailable")
        assert (len(holds), desk.tv.exists()) == (1, False)
        await desk.host.inbox.retry()
        assert ((await report_after(desk, 0)).state, len(holds)) == ("waiting", 2)
        desk.tv.mkdir()
        assert ((await report_after(desk, 30)).state, tree(desk.tv)) == ("done", FILES)


async def test_a_task_that_is_cancelled_while_it_waits_stays_cancelled(tmp_path):
    async with open_libraries(tmp_path) as desk:
        desk.tv.rmdir()
        await desk.host.tasks.cancel((await report_of_a_pack(desk)).task_id)
        desk.tv.mkdir()
        report = await report_after(desk, 30)
        assert (report.state, report.reason.code) == ("failed", "host.task_cancelled")
        assert tree(desk.tv) == {}


async def test_a_library_that_goes_away_at_any_step_gets_all_of_a_plan_or_none(tmp_path):
    steps, far = Steps(Volume()), {"path": tmp_path / SECOND_DEVICE}
    async with open_libraries(tmp_path, tv=far, effects=steps.effects) as desk:
        away, endings = tmp_path / "away", set()

        async def attempt(number):
            (desk.tv / f"{number}").mkdir()
            (desk.tv / f"{number}/a").write_text("old")
            name = f"{number}/a"
            replacing = {"library": "tv", "path": name, "replaces": name}
            script = deciding({name: replacing, f"{number}/b": f"{number}/New/b"})
            source = pack(desk, FILES, f"{number}")
            await desk.host.deliveries.drain()
            steps.taken.clear()
            steps.fault = at(("after", number), lambda: desk.tv.rename(away))
            try:
                return (await desk.finalize(source, script)).id
            except HookError as error:
                return error.task_id
            finally:
                steps.fault = None

        await attempt(0)
        for number in range(1, len(steps.taken) + 1):
            task_id = await attempt(number)
            if away.exists():
                assert not desk.tv.exists()
                away.rename(desk.tv)
            for entry in await desk.host.journal.list():
                await desk.host.journal.recover(entry.id)
            assert await desk.host.journal.list() == [], number
            status = (await desk.host.tasks.get(task_id)).status
            library, left = tree(desk.tv / f"{number}"), tree(desk.downloads / f"{number}")
            if status == "completed":
                assert (sorted(library.values()), left) == (["first", "old", "second"], {}), number
            else:
                assert (library, left) == ({"a": "old"}, FILES), number
            endings.add(status)
        assert endings == {"queued", "completed"}


async def test_a_library_that_goes_away_while_a_plan_is_taken_back_keeps_none_of_it(tmp_path):
    steps, away = Steps(Effects()), tmp_path / "away"
    async with open_libraries(tmp_path, effects=steps.effects) as desk:

        def fault(point, step):
            if step.subjects[1:] == ("last",):
                raise OSError(errno.EIO, "failed")
            if (point.side, step.action) == ("after", "rename"):
                desk.tv.rename(away)

        source = pack(desk, files := {**FILES, "c": "third"})
        script = deciding({"Pack/a": "One/a", "Pack/b": "Two/b", "Pack/c": "Two/last"})
        steps.fault = fault
        await failure(desk.finalize(source, script))
        steps.fault = None
        assert "Two/b" in tree(away)
        away.rename(desk.tv)
        (entry,) = await desk.host.journal.list()
        assert (await desk.host.journal.recover(entry.id)).state == "rolled_back"
        assert (tree(source), tree(desk.tv)) == (files, {})


@pytest.mark.parametrize("script", [PLAN, None], ids=["plan", "whole"])
async def test_an_undo_returns_nothing_to_a_bare_mount_point(tmp_path, script):
    async with open_libraries(tmp_path) as desk:
        with mounts.tmpfs(desk.downloads):
            task = await desk.finalize(pack(desk, FILES), script, save_dir=desk.films)
        error = await failure(desk.host.undo(task.id))
        assert (error.code, tree(desk.downloads)) == ("host.library_unavailable", {})
        with mounts.tmpfs(desk.downloads):
            await desk.host.undo(task.id)
            assert tree(desk.downloads / "Pack") == FILES


async def test_an_undo_waits_for_its_library(tmp_path):
    async with open_libraries(tmp_path) as desk:
        task = await desk.finalize(pack(desk, FILES), PLAN, mode="link")
        away = desk.tv.rename(tmp_path / "away")
        assert (await failure(desk.host.undo(task.id))).code == "host.library_unavailable"
        away.rename(desk.tv)
        await desk.host.undo(task.id)
        assert tree(desk.tv) == {}
