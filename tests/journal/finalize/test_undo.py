import os
import shutil
import stat

import pytest

from hookrun.cli.drills.volumes import SECOND_DEVICE, Volume
from hookrun.supervisor import Supervisor
from support.files import PLUGIN
from support.libraries import deciding, open_libraries, pack, tree
from support.stage import failure

FILES = {"a.mkv": "first", "Subs/a.srt": "words", "a.nfo": "notes"}
PLAN = deciding({"Pack/a.mkv": "Show/A.mkv", "Pack/Subs/a.srt": "Show/A.srt"})
WHOLE = "ctx.update({filePath: 'Moved'})"


async def refusal(desk, task):
    """Its reason. Nothing has changed."""
    before = tree(desk.downloads), tree(desk.tv)
    error = await failure(desk.host.undo(task.id))
    assert error.code == "host.undo_refused"
    assert (tree(desk.downloads), tree(desk.tv)) == before
    assert await desk.host.tasks.get(task.id) == task
    return error.details["reason"]


@pytest.mark.parametrize("mode", ["link", "copy", "move", "in_place"])
@pytest.mark.parametrize("script", [PLAN, WHOLE], ids=["plan", "whole"])
async def test_an_undo_leaves_all_as_it_was_and_the_task_can_be_finalized_again(
    tmp_path, script, mode
):
    async with open_libraries(tmp_path) as desk:
        source = pack(desk, FILES)
        (source / "Empty").mkdir()
        before = tree(desk.downloads)
        task = await desk.finalize(source, script, mode=mode, files=[source / "a.mkv"])
        after = tree(desk.downloads), tree(desk.tv)
        undone = await desk.host.undo(task.id)
        assert (tree(desk.downloads), tree(desk.tv)) == (before, {})
        assert (undone.status, undone.error.code) == ("queued", "host.task_undone")
        assert (undone.file_path, undone.files) == (str(source), [str(source / "a.mkv")])
        assert await desk.host.undo(task.id) == undone
        desk.scripts[PLUGIN, "beforeFinalize"] = script
        assert (await desk.host.finalize(task.id, source, mode=mode)).status == "completed"
        assert (tree(desk.downloads), tree(desk.tv)) == after


@pytest.mark.parametrize("old", ["Show/A.mkv", "Show/A.avi"])
async def test_a_predecessor_is_kept_out_of_sight_and_comes_back(tmp_path, old):
    async with open_libraries(tmp_path) as desk:
        await desk.finalize(desk.download("old", b"faulty"), deciding({"old": old}))
        proper = deciding({"new": {"library": "tv", "path": "Show/A.mkv", "replaces": old.lower()}})
        task = await desk.finalize(desk.download("new", b"proper"), proper, mode="link")
        (file,) = await desk.host.tasks.files(task.id)
        kept = os.path.relpath(file.replaced_kept_at, desk.tv)
        assert file.replaced == str(desk.tv / old)
        assert tree(desk.tv) == {"Show/A.mkv": "proper", kept: "faulty"}
        await desk.finalize(desk.downloads / "new", proper, mode="link")
        assert tree(desk.tv) == {"Show/A.mkv": "proper", kept: "faulty"}
        await desk.host.undo(task.id)
        assert tree(desk.tv) == {old: "faulty"}
        outcomes = [each.outcome for each in await desk.host.tasks.files(task.id)]
        assert outcomes == ["removed", "restored"]


async def test_only_what_the_task_itself_added_is_taken_back(tmp_path):
    async with open_libraries(tmp_path) as desk:
        await desk.finalize(pack(desk, {"a.mkv": "first"}), PLAN, mode="link")
        task = await desk.finalize(pack(desk, FILES), PLAN, mode="link")
        await desk.host.undo(task.id)
        assert tree(desk.tv) == {"Show/A.mkv": "first"}


@pytest.mark.parametrize("script", [PLAN, WHOLE], ids=["plan", "whole"])
async def test_it_refuses_when_a_file_has_changed_since(tmp_path, script):
    async with open_libraries(tmp_path) as desk:
        task = await desk.finalize(pack(desk, FILES), script, mode="copy")
        file = desk.tv / "Show/A.mkv" if script == PLAN else desk.downloads / "Moved/a.mkv"
        times = file.stat()
        file.write_text("FIRST")
        os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
        assert await refusal(desk, task) == "changed"
        file.unlink()
        assert await refusal(desk, task) == "changed"


@pytest.mark.parametrize("script", [PLAN, WHOLE], ids=["plan", "whole"])
async def test_it_refuses_to_remove_the_only_copy(tmp_path, script):
    async with open_libraries(tmp_path) as desk:
        task = await desk.finalize(source := pack(desk, FILES), script, mode="copy")
        (source / "a.mkv").write_text("FIRST")
        assert await refusal(desk, task) == "only_copy"
        shutil.rmtree(source)
        assert await refusal(desk, task) == "only_copy"


async def test_it_moves_back_across_volumes_but_not_over_another_file(tmp_path):
    far = {"path": tmp_path / SECOND_DEVICE}
    async with open_libraries(tmp_path, tv=far, effects=Volume()) as desk:
        task = await desk.finalize(source := desk.download(), deciding({"a.bin": "a"}))
        source.write_text("other")
        assert await refusal(desk, task) == "taken"
        source.unlink()
        await desk.host.undo(task.id)
        assert (source.read_text(), tree(desk.tv)) == ("0123456789", {})


async def test_a_folder_that_a_move_emptied_comes_back_with_its_mode(tmp_path):
    async with open_libraries(tmp_path) as desk:
        source = pack(desk, {"Subs/a.srt": "words"})
        source.chmod(0o700)
        (source / "Subs").chmod(0o2770)
        task = await desk.finalize(source, PLAN)
        assert not source.exists()
        await desk.host.undo(task.id)
        modes = [stat.S_IMODE(each.stat().st_mode) for each in (source, source / "Subs")]
        assert modes == [0o700, 0o2770]


async def test_plugins_hear_of_a_task_again_when_it_is_finalized_again(tmp_path):
    async with open_libraries(tmp_path) as desk:
        task = await desk.finalize(source := desk.download(), deciding({"a.bin": "wrong"}))
        await desk.host.deliveries.drain()
        await desk.host.undo(task.id)
        desk.results.clear()
        desk.scripts[PLUGIN, "beforeFinalize"] = deciding({"a.bin": "right"})
        desk.scripts[PLUGIN, "afterComplete"] = "return [ctx.filePath, (await fs.task.stat()).size]"
        await desk.host.finalize(task.id, source)
        await desk.host.deliveries.drain()
        assert desk.results[-1] == [f"{desk.tv}/right", 10]


async def test_only_the_node_that_has_the_files_can_undo(tmp_path, database):
    async with open_libraries(tmp_path) as desk, Supervisor(tmp_path / "other") as other:
        task = await desk.finalize(pack(desk, FILES), PLAN, mode="link")
        code = "host.task_conflict" if database == "postgres" else "host.unknown_task"
        assert (await failure(other.undo(task.id))).code == code
        assert (await desk.host.undo(task.id)).status == "queued"


async def test_only_a_completed_task_can_be_undone(tmp_path):
    async with open_libraries(tmp_path) as desk:
        task = await desk.host.create(["https://example.org/a"], save_dir=tmp_path)
        assert (await failure(desk.host.undo(task.id))).code == "host.task_conflict"
        assert (await failure(desk.host.undo("none"))).code == "host.unknown_task"
