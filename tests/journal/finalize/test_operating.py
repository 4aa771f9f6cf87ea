"""Finalize as an operator meets it: without privileges, among other users' files, by mistake."""

import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from hookrun.cli.drills import pictures
from hookrun.cli.drills.downloads import FILE, SAVE, TREE
from hookrun.journal.finalize.folders import Spot
from hookrun.protocol.tasks import new_task_id
from hookrun.supervisor import HookError, Supervisor
from support import mounts
from support.finalizing import PLACEHOLDERS, installs, rigged
from support.hookctl import hookctl
from support.plugins import install

DOWNLOADER = 1234


@pytest.fixture
def unprivileged(tmp_path):
    """hookctl, held to permissions like any user, and a member of the downloader's group."""
    if os.geteuid() or not shutil.which("setpriv"):
        pytest.skip("needs root and setpriv")
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", f"--groups={DOWNLOADER}"]
    command = [*drop, sys.executable, "-m", "hookrun.cli", "--home", tmp_path / "home"]
    return lambda *args: subprocess.run(
        [*command, *args], capture_output=True, text=True, check=False
    )


def test_a_tree_that_only_the_downloader_may_change(tmp_path, unprivileged):
    pictures.draw(TREE, source := tmp_path / "clip")
    for path in [source, *source.rglob("*")]:
        os.chown(path, DOWNLOADER, DOWNLOADER)
        path.chmod(0o050 if path.is_dir() else 0o040)
    with mounts.tmpfs(tmp_path / SAVE) as save:
        done = unprivileged("finalize", source, "--save-dir", save)
        assert done.returncode == 0, done.stderr
        assert pictures.take(save) == pictures.placed(TREE, "clip")
        copy = (save / "clip/sub/two.bin").stat()
    assert (copy.st_gid, stat.S_IMODE(copy.st_mode)) == (DOWNLOADER, 0o440)
    assert pictures.take(source) == TREE
    (entry,) = json.loads(hookctl(tmp_path / "home", "journal", "--all", "--json").stdout)
    assert entry["state"] == "completed"
    assert f"left is at {source}." in entry["problem"]
    assert entry["problem"] in done.stderr


@pytest.mark.parametrize(("content", "theirs"), [(FILE, "."), (TREE, "sub/two.bin")])
def test_link_mode_says_that_it_copied_another_users_file(tmp_path, unprivileged, content, theirs):
    if Path("/proc/sys/fs/protected_hardlinks").read_text() != "1\n":
        pytest.skip("this kernel lets anyone link to any file")
    (tmp_path / SAVE).mkdir()
    (tmp_path / "dl").mkdir()
    pictures.draw(content, source := tmp_path / "dl/clip")
    doctor = "doctor", tmp_path / SAVE, "--from", source.parent
    assert "another user" not in unprivileged(*doctor).stderr
    os.chown(source / theirs, DOWNLOADER, DOWNLOADER)
    (source / theirs).chmod(0o644)
    assert "belongs to another user" in unprivileged(*doctor).stderr
    done = unprivileged("finalize", source, "--save-dir", tmp_path / SAVE, "--mode", "link")
    assert pictures.take(tmp_path / SAVE) == pictures.placed(content, "clip")
    assert "belongs to another user" in done.stderr
    assert ("part of the download" in done.stderr) == (content is TREE)


@pytest.mark.parametrize("closed", ["clip/sub/two.bin", SAVE])
def test_a_refusal_names_the_whole_path(tmp_path, unprivileged, closed):
    pictures.draw(TREE, tmp_path / "clip")
    (tmp_path / SAVE).mkdir()
    (tmp_path / closed).chmod(0o555 if closed == SAVE else 0)
    done = unprivileged("finalize", tmp_path / "clip", "--save-dir", tmp_path / SAVE)
    assert done.returncode == 1
    assert str(tmp_path / closed) in done.stderr
    assert (pictures.take(tmp_path / "clip"), os.listdir(tmp_path / SAVE)) == (TREE, [])


async def test_the_home_is_no_download_and_no_place_for_one(tmp_path):
    home = tmp_path / SAVE / "state"
    intruder = "hooks.beforeFinalize((ctx) => ctx.update({filePath: 'state/hookrun.toml'}));"
    pictures.draw(FILE, tmp_path / "clip")
    async with Supervisor(home) as host:
        for source in home.parent, home, home / "hookrun.db-wal", home / "owner.lock":
            with pytest.raises(HookError, match="hookrun's own"):
                await host.finalize("mistake", source, save_dir=tmp_path / "out")
        await install(host, tmp_path, "acme.in", intruder, hooks={"beforeFinalize": "post-process"})
        for save_dir in home.parent, home:
            with pytest.raises(HookError, match="hookrun's own"):
                await host.finalize(save_dir.name, tmp_path / "clip", save_dir=save_dir)
    assert not (home / "hookrun.toml").exists()


async def test_a_name_that_exfat_refuses_is_not_worth_a_retry(tmp_path):
    with mounts.exfat(tmp_path / "stick") as stick:
        async with Supervisor(tmp_path / "home", settings={"finalize": PLACEHOLDERS}) as host:
            for number, name in enumerate(["Part 2: Why?.mkv", os.fsdecode(b"caf\xe9")]):
                pictures.draw({".": None, name: b"x", "a": b"x"}, tree := tmp_path / str(number))
                for source, save in (tree, stick), (tree / "a", stick / name):
                    with pytest.raises(HookError, match="does not allow the name") as raised:
                        await host.finalize(new_task_id(), source, save_dir=save)
                    assert not raised.value.retryable
            assert (os.listdir(stick), await host.journal.list()) == ([], [])


def test_a_folder_bound_into_a_tree_is_not_emptied(host, tmp_path):
    pictures.draw(TREE, tmp_path / "clip")
    pictures.draw(TREE, library := tmp_path / "library")
    with (
        mounts.mounted(tmp_path / "clip/empty", "--bind", library),
        mounts.tmpfs(tmp_path / SAVE) as save,
        pytest.raises(HookError, match="Another volume"),
    ):
        host.finalize("bound", tmp_path / "clip", save_dir=save)
    assert pictures.take(library) == TREE


def sets_aside(step):
    return step.action == "rename" and step.subjects[-1].endswith(".aside")


async def test_cleanup_waits_for_a_target_whose_volume_is_away(tmp_path):
    async with rigged("cross-device-file", tmp_path) as rig:
        site = await rig.interrupted(sets_aside)
        (site.folder / SAVE).rename(tmp_path / "away")
        assert [entry.state for entry in await rig.recover(site)] == ["open"]
        (tmp_path / "away").rename(site.folder / SAVE)
        await rig.recover(site)
        await rig.case.check_settled(rig.host, site, "once it is back")


@pytest.mark.parametrize("after", [installs, sets_aside])
async def test_a_target_put_back_by_hand_is_synced_before_the_source_goes(tmp_path, after):
    async with rigged("cross-device-tree", tmp_path) as rig:
        site = await rig.interrupted(after)
        shutil.rmtree(site.folder / rig.case.target)
        pictures.draw(TREE, site.folder / rig.case.target)
        rig.steps.taken.clear()
        await rig.recover(site)
        steps = list(map(str, rig.steps.taken))
    assert steps.index("fsync two.bin") < steps.index("unlink one.bin")


def test_a_free_number_is_found_without_trying_each(host, tmp_path, monkeypatch):
    pictures.draw(FILE, tmp_path / "a.part")
    for name in ["a.bin", *(f"a ({number}).bin" for number in range(1, 3000))]:
        (tmp_path / name).touch()
    looks = []
    monkeypatch.setattr(Spot, "stat", lambda spot, real=Spot.stat: looks.append(spot) or real(spot))
    task = host.finalize("many", tmp_path / "a.part", save_dir=tmp_path, filename="a.bin")
    assert task.file_path == str(tmp_path / "a (3000).bin")
    assert len(looks) < 100


@pytest.mark.parametrize("verb", ["cancel", "remove"])
async def test_stopping_an_interrupted_task_does_not_finish_it(tmp_path, verb):
    async with rigged("cross-device-file", tmp_path) as rig:
        site = await rig.interrupted(lambda step: step.action == "write")
        entry = await rig.entry(site)
        assert entry.state == "open"
        await getattr(rig.host.tasks, verb)(entry.task_id)
        assert (await rig.entry(site)).state == "rolled_back"
    assert pictures.take(Path(entry.source)) == FILE
    assert not Path(entry.target).exists()
