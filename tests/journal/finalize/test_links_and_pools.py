"""What a move or a link keeps when it cannot be one call, and what it says about that."""

import errno
import os
import struct

import pytest

from hookrun.cli.drills import pictures
from hookrun.cli.drills.downloads import FILE, TREE, FinalizeCase
from hookrun.cli.drills.volumes import SECOND_DEVICE, Volume, refusal
from hookrun.journal.effects import linux
from hookrun.journal.finalize.disk import SYNCFS_ABOVE
from hookrun.supervisor import Supervisor
from support import mounts
from support.finalizing import rigged
from support.hookctl import hookctl

BOTH = pytest.mark.parametrize("content", [FILE, TREE], ids=["file", "tree"])
# The owner may read, and so may user 1234.
ACL = struct.pack("<I", 2) + b"".join(
    struct.pack("<HHi", *entry)
    for entry in [(1, 4, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
)


def route_of(host, task):
    [entry] = host.journal.list(task_id=task.id, finished=True)
    assert (entry.state, entry.problem) == ("completed", None)
    return entry.route


@pytest.mark.parametrize(
    ("options", "second", "route"),
    [
        ("category.create=epmfs", "b", "link_tree"),
        ("category.create=mfs", "b", "link_tree"),
        ("category.create=epmfs,xattr=nosys", "b", "link_tree"),
        ("category.create=epmfs", "a", "rename"),
    ],
)
def test_a_tree_on_a_mergerfs_pool_ends_up_whole(host, tmp_path, options, second, route):
    for path in "a/dl/show/one/1.mkv", f"{second}/dl/show/two/2.mkv", "a/lib/old", "b/other":
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(path)
    with mounts.mergerfs(tmp_path / "pool", [tmp_path / "a", tmp_path / "b"], options) as pool:
        whole = pictures.take(pool / "dl/show")
        task = host.finalize(tmp_path.name, pool / "dl/show", save_dir=pool / "lib")
        assert pictures.take(pool / "lib/show") == whole
        assert (os.listdir(pool / "dl"), sorted(os.listdir(pool / "lib"))) == ([], ["old", "show"])
    assert (route_of(host, task), task.warnings) == (route, [])


def extended(path):
    return {name: os.getxattr(path, name) for name in os.listxattr(path)}


def test_a_copy_keeps_extended_attributes_but_no_capabilities(host, tmp_path):
    (source := tmp_path / "show").mkdir()
    (source / "a").write_text("a")
    kept = {"user.xdg.origin.url": b"https://example.org/\xff", "system.posix_acl_access": ACL}
    os.setxattr(source, "user.tag", b"red")
    for name, value in kept.items():
        os.setxattr(source / "a", name, value)
    if not os.geteuid():
        os.setxattr(source / "a", "security.capability", struct.pack("<5I", 2 << 24, 1, 0, 0, 0))
    host.finalize(tmp_path.name, source, save_dir=tmp_path / "save", mode="copy")
    assert extended(tmp_path / "save/show") == {"user.tag": b"red"}
    assert extended(tmp_path / "save/show/a") == kept


@pytest.mark.parametrize("code", [errno.EOPNOTSUPP, errno.ENOSPC, errno.E2BIG])
async def test_an_attribute_that_the_volume_refuses_stops_nothing(tmp_path, code):
    class Choosy(Volume):
        def setxattr(self, fd, name, value):
            if name == "user.large":
                raise refusal(code)
            super().setxattr(fd, name, value)

    (source := tmp_path / "a").write_text("a")
    for name in "user.a", "user.large", "user.z":
        os.setxattr(source, name, b"1")
    async with Supervisor(tmp_path / "home", effects=Choosy()) as host:
        task = await host.finalize("t", source, save_dir=tmp_path / "save", mode="copy")
    assert sorted(extended(task.file_path)) == ["user.a", "user.z"]


@BOTH
def test_link_mode_across_volumes_says_that_it_copied(host, tmp_path, content):
    pictures.draw(content, source := tmp_path / "clip")
    linked = host.finalize(f"near-{tmp_path.name}", source, save_dir=tmp_path / "in", mode="link")
    assert not linked.warnings + host.doctor(tmp_path / "in", source=tmp_path).warnings
    with mounts.tmpfs(tmp_path / "save") as save:
        foreseen = hookctl(tmp_path / "home", "doctor", save, "--from", tmp_path).stderr
        task = host.finalize(tmp_path.name, source, save_dir=save, mode="link")
    [warning] = task.warnings
    assert (warning.code, route_of(host, task)) == ("host.link_copied", "copy")
    assert "another volume" in warning.message
    assert "another volume" in foreseen


async def test_doctor_checks_the_folders_that_a_downloader_links_from(tmp_path):
    with mounts.tmpfs(tmp_path / "save") as save:
        table = {"mode": "link", "save_dir": str(save), "path_map": {"/dl": str(tmp_path)}}
        async with Supervisor(tmp_path / "home", settings={"ingest": {"aria2": table}}) as host:
            [warning] = (await host.doctor(save)).warnings
            assert not (await host.doctor(tmp_path)).warnings
    assert f"from {tmp_path}: the save folder is on another volume" in warning.message


@BOTH
async def test_the_warning_outlives_a_crash(tmp_path, content):
    case = FinalizeCase("far", content, mode="link", source=f"{SECOND_DEVICE}/clip")
    async with rigged(case, tmp_path) as rig:
        site = await rig.interrupted(lambda step: step.action == "rename_noreplace")
        await rig.recover(site)
        assert [warning.code for warning in (await rig.task(site)).warnings] == ["host.link_copied"]


@pytest.mark.parametrize("spelling", ["link/show", "alias", "bound/show", "dl/show"])
def test_files_are_rebased_through_any_spelling(host, tmp_path, spelling):
    pictures.draw({".": None, "show": None, "show/s1": None, "show/s1/a": b"a"}, tmp_path / "dl")
    (tmp_path / "link").symlink_to("dl")
    (tmp_path / "alias").symlink_to("dl/show")
    outside = [f"{tmp_path}/link/show 2/a", f"{tmp_path}/show/a"]
    with mounts.mounted(tmp_path / "bound", "--bind", tmp_path / "dl"):
        files = [f"{tmp_path}/{spelling}/s1/a", f"{tmp_path}/link/show", *outside]
        task = host.finalize(
            tmp_path.name, tmp_path / "dl/show", save_dir=tmp_path / "save", files=files
        )
    assert task.files == [f"{tmp_path}/save/show/s1/a", f"{tmp_path}/save/show", *outside]


def test_a_c_library_without_the_wrappers(host, tmp_path, monkeypatch):
    class Musl:
        def __getattr__(self, name, real=linux._libc):
            return getattr(real, "absent" if name in ("renameat2", "statx") else name)

    monkeypatch.setattr(linux, "_libc", Musl())
    assert host.doctor(tmp_path).volume.file_method == "noreplace"
    assert linux.is_mount_root(b"/proc")


@pytest.mark.parametrize(("release", "used"), [("5.7.19-generic", False), ("5.10.0", True)])
async def test_syncfs_is_used_only_where_it_reports_errors(tmp_path, monkeypatch, release, used):
    system, name, _, *rest = os.uname()
    monkeypatch.setattr(os, "uname", lambda: os.uname_result((system, name, release, *rest)))
    monkeypatch.setattr(linux, "filesystem_magic", lambda _: 0xEF53)
    content = {".": None} | {str(number): b"x" for number in range(SYNCFS_ABOVE + 1)}
    async with rigged(FinalizeCase("many", content), tmp_path) as rig:
        assert ("syncfs" in {step.action for step in await rig.rehearse()}) == used
