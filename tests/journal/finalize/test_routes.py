"""Each mode and route when nothing goes wrong, and the downloads that are refused."""

import asyncio
import hashlib
import os
import resource
import subprocess
import threading
from dataclasses import replace

import pytest

from hookrun.cli.drills import pictures
from hookrun.cli.drills.downloads import FILE, SAVE, TREE, FinalizeCase
from hookrun.journal.finalize.disk import is_trusted
from hookrun.journal.finalize.folders import Folder
from hookrun.supervisor import BlockingSupervisor, HookError, Supervisor
from support import mounts
from support.finalizing import CASES, OUTPUT, Replaced, before_first, installs, rigged
from support.plugins import install

MIB = 1 << 20
LARGE = {".": bytes(5 * MIB)}


@pytest.mark.parametrize("content", [FILE, TREE, {".": b""}, {".": None}])
@pytest.mark.parametrize("mode", ["move", "link", "copy", "in_place"])
def test_each_mode(host, tmp_path, content, mode):
    source = tmp_path / "clip.part"
    pictures.draw(content, source)
    inode = source.stat().st_ino
    task = host.finalize(
        tmp_path.name, source, save_dir=tmp_path / SAVE, filename="clip", mode=mode
    )
    target = source if mode == "in_place" else tmp_path / SAVE / "clip"
    assert (task.file_path, pictures.take(target)) == (str(target), content)
    assert pictures.take(source) == ({} if mode == "move" else content)
    is_tree = content["."] is None
    assert (target.stat().st_ino == inode) == (mode != "copy" and not (mode == "link" and is_tree))
    if content is TREE:
        assert (target / "one.bin").stat().st_nlink == (2 if mode == "link" else 1)
    assert [each.code for each in task.warnings] == ["host.rename_ignored"] * (mode == "in_place")
    assert not list(tmp_path.rglob(".hookrun*"))


def test_the_audit_record(host, tmp_path, caplog):
    pictures.draw(FILE, tmp_path / "clip")
    with caplog.at_level("INFO", "hookrun.finalize"):
        task = host.finalize("audited", tmp_path / "clip", save_dir=tmp_path / SAVE)
    (entry,) = host.tasks.timeline(task.id).journal
    assert (entry.state, entry.phase, entry.route) == ("completed", "cleaned", "rename")
    assert (entry.source, entry.target) == (str(tmp_path / "clip"), task.file_path)
    assert entry.sha256 == hashlib.sha256(FILE["."]).hexdigest()
    assert (entry.promoted_bytes, entry.discarded_bytes) == (len(FILE["."]), 0)
    assert (entry.recovered, entry.compensated) == (False, False)
    assert [record.audit for record in caplog.records] == [entry.to_dict()]


@pytest.mark.guarantee(id="H11", holds=True)
@pytest.mark.parametrize(
    "case",
    [
        CASES["replace"],
        CASES["replace-elsewhere"],
        CASES["replace-exfat"],
        Replaced("seeding", FILE, source=f"{SAVE}/clip", target=f"{SAVE}/clip (1)", mode="link"),
    ],
    ids=lambda case: case.name,
)
async def test_a_replacement_is_installed_instead_of_the_download(tmp_path, case):
    async with rigged(case, tmp_path) as rig:
        await rig.rehearse()
        (entry,) = await rig.host.journal.list(finished=True)
        assert (await rig.host.tasks.get(entry.task_id)).total_bytes == len(OUTPUT)
    assert (entry.route, entry.replacement_owner) == ("replace", "acme.transcoder")
    assert entry.promoted_bytes == len(OUTPUT)
    assert entry.discarded_bytes == (len(FILE["."]) if case.mode == "move" else 0)


@pytest.mark.guarantee(id="H11", holds=False)
@pytest.mark.parametrize("content", [FILE, TREE], ids=["output changes", "file for a tree"])
async def test_an_output_that_cannot_be_vouched_for_replaces_nothing(tmp_path, content):
    async with rigged(replace(CASES["replace"], content=content), tmp_path) as rig:
        site = await rig.new_site()
        tamper = before_first(
            lambda step: step.action == "link", lambda: (rig.home / "output").write_bytes(b"other")
        )
        error = await rig.finalize(site, tamper)
        assert (error.code, error.plugin_id) == (
            "plugin.finalize.staging_invalid",
            "acme.transcoder",
        )
        assert (await rig.case.check_settled(rig.host, site, "once refused")).status == "error"


async def test_in_place_ignores_a_replacement_and_says_so(tmp_path):
    async with rigged(replace(CASES["replace"], mode="in_place"), tmp_path) as rig:
        site = await rig.new_site()
        await rig.finalize(site)
        assert [each.code for each in (await rig.task(site)).warnings] == [
            "host.replacement_ignored"
        ]
    assert pictures.take(site.folder) == rig.case.before


@pytest.mark.parametrize("racer", [False, True])
async def test_a_collision_can_be_an_error(tmp_path, racer):
    async with rigged(
        FinalizeCase("strict", FILE, policy={"on_collision": "fail"}), tmp_path
    ) as rig:
        site = await rig.new_site()
        take = (site.folder / SAVE / "clip").mkdir
        error = await rig.finalize(site, before_first(installs if racer else bool, take))
        assert error.code == "plugin.finalize.target_exists"
        assert await rig.host.journal.list() == []
    assert pictures.take(site.folder) == {**rig.case.before, f"{SAVE}/clip": None}


async def test_a_plugins_subfolders_are_made_and_a_link_among_them_is_refused(tmp_path):
    sorter = "hooks.beforeFinalize((ctx) => ctx.update({filePath: `${ctx.task.id}/2024/clip`}));"
    save, outside = tmp_path / SAVE, tmp_path / "outside"
    pictures.draw({".": None, "one": b"1", "two": b"2"}, save)
    outside.mkdir()
    (save / "planted").symlink_to(outside)
    async with Supervisor(tmp_path / "home") as host:
        await install(
            host, tmp_path, "acme.sorter", sorter, hooks={"beforeFinalize": "post-process"}
        )
        await host.finalize("video", save / "one", save_dir=save)
        assert (await host.journal.list(finished=True))[0].contributors == ["acme.sorter"]
        with pytest.raises(HookError, match="symbolic link"):
            await host.finalize("planted", save / "two", save_dir=save)
    assert (save / "video/2024/clip").read_bytes() == b"1"
    assert (os.listdir(outside), (save / "two").read_bytes()) == ([], b"2")


@pytest.mark.guarantee(id="H23", holds=False)
@pytest.mark.parametrize(
    "plant", [os.mkfifo, lambda path: path.symlink_to("../one.bin")], ids=["FIFO", "link"]
)
def test_a_tree_with_a_special_entry_is_refused(host, tmp_path, plant):
    pictures.draw(TREE, tmp_path / "clip")
    plant(tmp_path / "clip/sub/odd")
    with pytest.raises(HookError, match="clip/sub/odd") as raised:
        host.finalize("special", tmp_path / "clip", save_dir=tmp_path / SAVE)
    assert raised.value.code == "plugin.finalize.plan_invalid"
    assert os.listdir(tmp_path) == ["clip"]


def test_a_tree_cannot_go_inside_itself_or_take_a_mount_along(host, tmp_path):
    pictures.draw(TREE, tree := tmp_path / "clip")
    with pytest.raises(HookError, match="inside itself"):
        host.finalize("itself", tree, save_dir=tree / "sub")
    with mounts.tmpfs(tree / "empty"), pytest.raises(HookError, match="Another volume"):
        host.finalize("mount", tree, save_dir=tmp_path / SAVE)
    assert pictures.take(tree) == TREE


def test_a_download_that_is_a_mount_point_is_copied(host, tmp_path):
    with mounts.tmpfs(tmp_path / "volume") as volume:
        (volume / "a").write_text("a")
        host.finalize("mount point", volume, save_dir=tmp_path / SAVE)
        assert pictures.take(tmp_path / SAVE / "volume") == pictures.take(volume)


def test_a_filename_that_mode_in_place_ignores_is_reported(host, tmp_path):
    pictures.draw(FILE, source := tmp_path / "clip.part")
    task = host.finalize("named", source, save_dir=tmp_path, mode="in_place", filename="clip")
    assert [each.code for each in task.warnings] == ["host.rename_ignored"]


@pytest.mark.parametrize("limit", [3, 4])
async def test_the_entry_limit(tmp_path, limit):
    async with rigged(
        FinalizeCase("limited", TREE, policy={"max_entries": limit}), tmp_path
    ) as rig:
        error = await rig.finalize(await rig.new_site())
    assert (error and error.code) == ("plugin.finalize.artifact_too_large" if limit < 4 else None)


def test_a_tree_needs_no_descriptor_per_file_and_no_recursion_per_level(host, tmp_path):
    deep = "/d" * 1100
    subprocess.run(["mkdir", "-p", f"{tmp_path}/clip{deep}"], check=True)
    for number in range(200):
        (tmp_path / f"clip{deep}/{number}").touch()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir("/proc/self/fd")))
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + 30, limits[1]))
    try:
        task = host.finalize("deep", tmp_path / "clip", save_dir=tmp_path / SAVE, mode="link")
        assert task.file_count == len(os.listdir(task.file_path + deep)) == 200
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        # pytest's own cleanup does recurse.
        subprocess.run(["rm", "-r", tmp_path / "clip", tmp_path / SAVE], check=False)


@pytest.fixture
def trusted(tmp_path):
    with Folder.open(str(tmp_path)) as folder:
        if not is_trusted(folder.fd):
            pytest.skip("the temporary folder is not on ext4, xfs, btrfs or zfs")


@pytest.mark.parametrize(
    ("content", "verify", "passes"),
    [(LARGE, "changed", 2), (pictures.placed(LARGE, "a"), "changed", 1), (LARGE, "always", 4)],
    ids=["file", "tree", "always"],
)
def test_how_often_a_renamed_download_is_read(tmp_path, trusted, content, verify, passes):
    pictures.draw(content, tmp_path / "clip")
    seen = []
    with BlockingSupervisor(tmp_path / "home", settings={"finalize": {"verify": verify}}) as host:
        host.finalize("read", tmp_path / "clip", save_dir=tmp_path / SAVE, progress=seen.append)
    ends = [each.stage for each in seen if each.done_bytes == each.total_bytes == 5 * MIB]
    assert ends == ["hashing", *["verifying"] * (passes - 1)]


async def test_a_reused_digest_does_not_hide_an_edit_whose_mtime_was_put_back(tmp_path, trusted):
    async with rigged(FinalizeCase("large", pictures.placed(LARGE, "a")), tmp_path) as rig:
        site = await rig.new_site()

        def edit(path=site.folder / "incoming/clip/a"):
            before = path.stat()
            with path.open("r+b") as file:
                file.write(b"x")
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

        error = await rig.finalize(site, before_first(installs, edit))
    assert error.code == "plugin.finalize.recovery_quarantined"


@pytest.mark.parametrize(
    ("case", "during", "status"),
    [("copy-tree", "write", "error"), ("rename-tree", "rename_noreplace", "completed")],
)
async def test_a_cancel_is_heeded_until_the_target_is_installed(tmp_path, case, during, status):
    loop, reached, asked = asyncio.get_running_loop(), asyncio.Event(), threading.Event()

    def pause():
        loop.call_soon_threadsafe(reached.set)
        asked.wait()

    async with rigged(case, tmp_path) as rig:
        site = await rig.new_site()
        fault = before_first(lambda step: step.action == during, pause)
        finalizing = asyncio.create_task(rig.finalize(site, fault))
        await reached.wait()
        cancelling = asyncio.create_task(rig.host.tasks.cancel(site.folder.name))
        await rig.task(site)
        asked.set()
        await asyncio.gather(finalizing, cancelling)
        assert (await rig.case.check_settled(rig.host, site, "once cancelled")).status == status
