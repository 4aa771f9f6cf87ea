"""A download that a plugin places file by file, and what a preview says of it beforehand."""

import asyncio
import errno
import grp
import os
import stat
import threading

import pytest

from hookrun.cli.drills.steps import Steps
from hookrun.cli.drills.volumes import SECOND_DEVICE, Volume
from hookrun.journal.effects.seam import Effects
from hookrun.journal.finalize.identity import Inspector
from hookrun.protocol import limits
from hookrun.supervisor import HookError
from support import mounts
from support.files import PLUGIN
from support.finalizing import before_first
from support.libraries import deciding, open_libraries, pack, tree
from support.stage import failure

FILES = {"a.mkv": "first", "Subs/a.srt": "words", "a.nfo": "notes", "b.mkv.part": "half"}
SEASON = deciding(
    {
        "Pack/a.mkv": {"library": "tv", "path": "Show/Season 01/A.mkv", "rule": "episode"},
        "Pack/Subs/a.srt": "Show/Season 01/A.en.srt",
        "Pack/a.nfo": {"leave": True, "rule": "notes", "warning": "not needed"},
    }
)
SORTED = {"Show/Season 01/A.mkv": "first", "Show/Season 01/A.en.srt": "words"}


async def fates(desk, task):
    return {each.name: each.outcome for each in await desk.host.tasks.files(task.id)}


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", ["link", "copy", "move"])
async def test_each_file_goes_where_it_was_told_in_the_tasks_mode(tmp_path, mode):
    async with open_libraries(tmp_path) as desk:
        source = pack(desk, FILES)
        inode = (source / "a.mkv").stat().st_ino
        task = await desk.finalize(source, SEASON, mode=mode, files=[source / "a.mkv"])
        episode = desk.tv / "Show/Season 01/A.mkv"
        assert tree(desk.tv) == SORTED
        assert tree(source) == (
            {"a.nfo": "notes", "b.mkv.part": "half"} if mode == "move" else FILES
        )
        assert (episode.stat().st_ino == inode) == (mode != "copy")
        assert (task.file_path, task.files) == (str(episode.parent), [str(episode)])
        assert [each.message for each in task.warnings] == ["Pack/a.nfo: not needed"]
        files = await desk.host.tasks.files(task.id)
        assert [(each.name, each.outcome, each.plugin_id, each.rule) for each in files] == [
            ("Pack/Subs/a.srt", "placed", PLUGIN, None),
            ("Pack/a.mkv", "placed", PLUGIN, "episode"),
            ("Pack/a.nfo", "left_out", PLUGIN, "notes"),
            ("Pack/b.mkv.part", "partial", None, None),
        ]
        assert await desk.host.tasks.files(task.id, after=0, limit=2) == files[1:3]


async def test_a_preview_says_what_the_finalize_then_does_and_touches_nothing(tmp_path):
    steps = Steps(Effects())
    async with open_libraries(tmp_path, effects=steps.effects) as desk:
        source = pack(desk, FILES)
        (desk.tv / "SHOW/season 01").mkdir(parents=True)
        (desk.tv / "SHOW/season 01/A.mkv").write_text("other")
        desk.scripts[PLUGIN, "beforeFinalize"] = SEASON
        steps.taken.clear()
        preview = await desk.host.preview(source, save_dir=desk.downloads, mode="link")
        assert {step.action for step in steps.taken} <= {"commit"}
        assert await desk.host.tasks.list() == []
        task = await desk.finalize(source, SEASON, mode="link")
        assert preview.files == await desk.host.tasks.files(task.id)
        assert (preview.file_path, preview.warnings) == (task.file_path, task.warnings)
        assert preview.files[1].target == f"{desk.tv}/SHOW/season 01/A (1).mkv"


@pytest.mark.parametrize("remark", ["", deciding({"Pack/a.mkv": {"rule": "unknown"}})])
async def test_a_download_with_no_decision_goes_whole_and_has_its_record_too(tmp_path, remark):
    async with open_libraries(tmp_path) as desk:
        source, script = pack(desk, FILES), remark + "ctx.update({filePath: 'Taken'})"
        desk.download("Taken")
        desk.scripts[PLUGIN, "beforeFinalize"] = script
        preview = await desk.host.preview(source, save_dir=desk.downloads)
        task = await desk.finalize(source, script)
        assert tree(desk.downloads / "Taken (1)") == FILES
        assert preview.files == await desk.host.tasks.files(task.id)
        assert {(each.outcome, each.plugin_id) for each in preview.files} == {("placed", PLUGIN)}
        last = f"{task.file_path}/b.mkv.part" if remark else task.file_path
        assert preview.files[-1].target == last


async def test_an_undecided_file_follows_the_download_and_folders_merge(tmp_path):
    async with open_libraries(tmp_path) as desk:
        desk.download("Rest/old", b"old")
        script = (
            deciding({"Pack/a.mkv": {"path": ".Video/a.mkv"}}) + "ctx.update({filePath: 'Rest'})"
        )
        await desk.finalize(pack(desk, {"a.mkv": "first", "Sub/b": "second"}), script)
        assert tree(desk.downloads) == {
            "Video/a.mkv": "first",
            "Rest/old": "old",
            "Rest/Sub/b": "second",
        }


@pytest.mark.parametrize("mode", ["link", "copy"])
async def test_importing_again_adds_only_what_is_new(tmp_path, mode):
    async with open_libraries(tmp_path) as desk:
        (desk.tv / "a.mkv").write_text("other")
        script = deciding({"Pack/a": "a.mkv", "Pack/b": "a.mkv", "Pack/c": "c.mkv"})
        source = pack(desk, {"a": "first", "b": "again"})
        await desk.finalize(source, script, mode=mode)
        task = await desk.finalize(pack(desk, {"c": "third"}), script, mode=mode)
        assert await fates(desk, task) == {
            "Pack/a": "present",
            "Pack/b": "present",
            "Pack/c": "placed",
        }
        assert tree(desk.tv) == {
            "a.mkv": "other",
            "a (1).mkv": "first",
            "a (2).mkv": "again",
            "c.mkv": "third",
        }


async def test_two_files_of_one_plan_with_the_same_name_and_bytes_arrive_once(tmp_path):
    async with open_libraries(tmp_path) as desk:
        source = pack(desk, {"a": "first", "b": "other", "c": "first"})
        script = desk.scripts[PLUGIN, "beforeFinalize"] = deciding(
            {"Pack/a": "A", "Pack/b": "A", "Pack/c": "a"}
        )
        preview = await desk.host.preview(source, save_dir=desk.downloads)
        task = await desk.finalize(source, script)
        assert (tree(desk.tv), tree(source)) == ({"A": "first", "A (1)": "other"}, {"c": "first"})
        assert preview.files == await desk.host.tasks.files(task.id)
        assert (preview.files[2].outcome, preview.files[2].target) == ("present", f"{desk.tv}/A")


async def test_a_folder_made_meanwhile_in_other_letters_is_used(tmp_path):
    steps = Steps(Effects())
    async with open_libraries(tmp_path, effects=steps.effects) as desk:
        steps.fault = before_first(lambda step: step.action == "mkdir", (desk.tv / "SHOW").mkdir)
        await desk.finalize(desk.download(data=b"first"), deciding({"a.bin": "Show/a"}))
        assert tree(desk.tv) == {"SHOW/a": "first"}


async def test_a_new_save_folder_is_made_as_it_is_spelled(tmp_path):
    async with open_libraries(tmp_path) as desk:
        script = deciding({"a.bin": {"path": "Show/a"}})
        await desk.finalize(desk.download(data=b"first"), script, save_dir=tmp_path / "TV")
        assert (tree(tmp_path / "TV"), tree(desk.tv)) == ({"Show/a": "first"}, {})


async def test_a_name_that_is_taken_can_fail_the_whole_plan(tmp_path):
    async with open_libraries(tmp_path, finalize={"on_collision": "fail"}) as desk:
        (desk.tv / "b").write_text("other")
        source = pack(desk, {"a": "first", "b": "second"})
        error = await failure(desk.finalize(source, deciding({"Pack/a": "a", "Pack/b": "b"})))
        assert error.code == "plugin.finalize.target_exists"
        assert tree(desk.tv) == {"b": "other"}


@pytest.mark.parametrize("volume", [Volume(), Volume(noreplace=False)], ids=["local", "nfs"])
async def test_a_racer_keeps_its_file_and_the_plan_is_drawn_up_again(tmp_path, volume):
    steps = Steps(volume)
    async with open_libraries(tmp_path, effects=steps.effects) as desk:
        steps.fault = before_first(
            lambda step: step.subjects[1:] == ("b",), lambda: (desk.tv / "b").write_text("racer")
        )
        source = pack(desk, {"a": "first", "b": "second"})
        await desk.finalize(source, deciding({"Pack/a": "a", "Pack/b": "b"}))
        assert tree(desk.tv) == {"a": "first", "b": "racer", "b (1)": "second"}
        assert not source.exists()


async def test_no_link_in_a_library_is_followed_and_no_plan_reaches_the_home(tmp_path):
    async with open_libraries(tmp_path, tv={"path": tmp_path}) as desk:
        (tmp_path / "link").symlink_to(desk.films)
        for path in ("link/a", "HOME/hookrun.toml"):
            error = await failure(desk.finalize(desk.download(), deciding({"a.bin": path})))
            assert error.code == "plugin.finalize.plan_invalid"
        assert tree(desk.films) == {}
        assert not (desk.home / "hookrun.toml").exists()


@pytest.mark.parametrize("mode", ["link", "copy", "move"])
async def test_a_librarys_modes_are_given_to_all_but_a_link_to_a_seeding_file(tmp_path, mode):
    group = grp.getgrgid(1 if os.geteuid() == 0 else os.getgid())
    access = {"file_mode": "0664", "folder_mode": "2775", "group": group.gr_name}
    async with open_libraries(tmp_path, tv=access) as desk:
        source = desk.download()
        source.chmod(0o600)
        task = await desk.finalize(source, deciding({"a.bin": "Show/a"}), mode=mode)
        assert (mode_of(desk.tv / "Show"), (desk.tv / "Show").stat().st_gid) == (
            0o2775,
            group.gr_gid,
        )
        assert mode_of(desk.tv / "Show/a") == (0o600 if mode == "link" else 0o664)
        assert mode == "link" or (desk.tv / "Show/a").stat().st_gid == group.gr_gid
        assert [each.code for each in task.warnings] == ["host.access_not_set"] * (mode == "link")
        await desk.host.undo(task.id)
        assert mode_of(source) == 0o600


async def test_a_group_that_cannot_be_given_is_a_warning(tmp_path):
    class Outsider(Effects):
        def chown(self, *_):
            raise OSError(errno.EPERM, "Operation not permitted")

    async with open_libraries(tmp_path, tv={"group": 54321}, effects=Outsider()) as desk:
        task = await desk.finalize(desk.download(), deciding({"a.bin": "Show/a"}), mode="copy")
        assert tree(desk.tv) == {"Show/a": "0123456789"}
        assert [each.code for each in task.warnings] == ["host.access_not_set"]


async def test_a_plan_that_is_cancelled_halfway_is_taken_back(tmp_path):
    loop, reached, asked = asyncio.get_running_loop(), asyncio.Event(), threading.Event()
    steps, files = Steps(Effects()), {"a": "first", "b": "second", "c": "third"}

    def pause():
        loop.call_soon_threadsafe(reached.set)
        asked.wait()

    async with open_libraries(tmp_path, effects=steps.effects) as desk:
        steps.fault = before_first(lambda step: step.subjects[1:] == ("B",), pause)
        script = deciding({f"Pack/{name}": f"Show/{name.upper()}" for name in files})
        finalizing = asyncio.create_task(desk.finalize(source := pack(desk, files), script))
        await reached.wait()
        assert (desk.tv / "Show/A").exists()
        cancelling = asyncio.create_task(desk.host.tasks.cancel("task-0"))
        await desk.host.tasks.get("task-0")
        asked.set()
        assert (await failure(finalizing)).code == (await cancelling).error.code
        assert (tree(source), tree(desk.tv)) == (files, {})


async def test_a_plan_may_have_as_many_files_as_the_limit_and_no_more(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PLAN_FILES", 2)
    async with open_libraries(tmp_path) as desk:
        script = deciding({"Pack/a": "a"})
        await desk.finalize(pack(desk, {"a": "first", "b": "second"}), script, mode="link")
        error = await failure(desk.finalize(pack(desk, {"c": "third"}), script, mode="link"))
        assert "At most 2 files" in error.message
        assert tree(desk.tv) == {"a": "first"}


async def test_mode_link_copies_to_another_volume_and_says_so(tmp_path):
    far = {"path": tmp_path / SECOND_DEVICE}
    async with open_libraries(tmp_path, tv=far, effects=Volume()) as desk:
        task = await desk.finalize(desk.download(), deciding({"a.bin": "a"}), mode="link")
        assert tree(desk.tv) == {"a": "0123456789"}
        assert [each.code for each in task.warnings] == ["host.link_copied"]


async def test_mode_in_place_ignores_a_plan_and_says_so(tmp_path):
    async with open_libraries(tmp_path) as desk:
        task = await desk.finalize(desk.download(), deciding({"a.bin": "a"}), mode="in_place")
        assert (tree(desk.tv), await fates(desk, task)) == ({}, {"a.bin": "in_place"})
        assert [each.code for each in task.warnings] == ["host.rename_ignored"]


async def test_names_keep_their_bytes_and_are_made_to_fit_the_volume(tmp_path):
    script = """await plan.decide((await plan.files()).map(
        ({id, path}) => ({file: id, library: "tv", path: `Why?/${path.split("/").pop()}`})))"""
    async with open_libraries(tmp_path) as desk:
        await desk.finalize(pack(desk, {"caf\udce9.mkv": "first"}), script)
        assert tree(desk.tv) == {"Why?/caf\udce9.mkv": "first"}
    with mounts.exfat(tmp_path / "stick") as stick:
        settings = {"tv": {"path": stick}, "finalize": {"allow_placeholder": True}}
        (tmp_path / "second").mkdir()
        async with open_libraries(tmp_path / "second", **settings) as desk:
            for _ in range(2):
                await desk.finalize(pack(desk, {"a: b.mkv": "first"}), script, mode="link")
                assert tree(stick) == {"Why_/a_ b.mkv": "first"}


@pytest.mark.guarantee(id="H8", holds=False)
async def test_a_source_that_changes_before_it_is_removed_is_kept(tmp_path):
    steps, far = Steps(Volume()), {"path": tmp_path / SECOND_DEVICE}
    async with open_libraries(tmp_path, tv=far, effects=steps.effects) as desk:
        source = pack(desk, {"a": "first", "b": "second"})
        steps.fault = before_first(
            lambda step: step.action == "rename", lambda: (source / "a").write_text("FIRST")
        )
        await desk.finalize(source, deciding({"Pack/a": "a", "Pack/b": "b"}))
        assert (tree(source), tree(desk.tv)) == ({"a": "FIRST"}, {"a": "first", "b": "second"})
        assert [each.state for each in await desk.host.journal.list()] == ["quarantined"]


async def test_going_back_never_removes_the_last_copy_of_a_file(tmp_path):
    steps = Steps(Effects())
    async with open_libraries(tmp_path, effects=steps.effects) as desk:
        source = pack(desk, {"a": "first", "b": "second"})

        def vanish():
            (source / "a").unlink()
            raise OSError(errno.EIO, "failed")

        steps.fault = before_first(lambda step: step.subjects[1:] == ("b",), vanish)
        with pytest.raises(HookError, match="recovery_quarantined"):
            await desk.finalize(source, deciding({"Pack/a": "a", "Pack/b": "b"}), mode="link")
        (entry,) = await desk.host.journal.list()
        places = (await desk.host.journal.explain(entry.id)).places
        stage = next(each for each in places if each.role == "stage")
        assert (stage.holds, tree(desk.tv)[os.path.basename(stage.path)]) == ("original", "first")


async def test_linking_reads_each_file_once_and_syncs_do_not_grow_with_the_files(
    tmp_path, monkeypatch
):
    steps, read, digest_file = Steps(Effects()), [], Inspector.digest_file
    monkeypatch.setattr(
        Inspector, "digest_file", lambda *args: read.append(args[2]) or digest_file(*args)
    )
    async with open_libraries(tmp_path, effects=steps.effects) as desk:
        if not (await desk.host.doctor(tmp_path)).volume.reuses_digests:
            pytest.skip("this volume's timestamps cannot stand in for reading")
        source = pack(desk, {f"{number}": f"{number}" for number in range(200)})
        script = deciding({f"Pack/{number}": f"{number}/a" for number in range(200)})
        steps.taken.clear()
        await desk.finalize(source, script, mode="link")
        assert len(read) == len(tree(desk.tv)) == 200
        assert sum(step.action in ("fsync", "syncfs", "commit") for step in steps.taken) < 20
