"""The storage that people really have: on real mounts, and by errno where there is none."""

import asyncio
import errno
import json
import os
import shutil
import stat
import threading
from dataclasses import dataclass, replace

import pytest

from hookrun.cli.drills import pictures
from hookrun.cli.drills.downloads import FILE, SAVE, TREE, FinalizeCase
from hookrun.cli.drills.steps import path_of
from hookrun.cli.drills.volumes import Volume, refusal
from hookrun.supervisor import HookError, Supervisor
from support import mounts
from support.finalizing import (
    CASES,
    EXFAT,
    PLACEHOLDERS,
    Rig,
    before_first,
    failing_from,
    failure,
    installs,
    rigged,
)
from support.hookctl import hookctl
from support.plugins import install

BOTH = pytest.mark.parametrize("content", [FILE, TREE], ids=["file", "tree"])
TAKEN = {"target": f"{SAVE}/clip (1)", "bystanders": (f"{SAVE}/clip",)}


@dataclass(frozen=True, kw_only=True)
class Quirky(Volume):
    rename_errno: int = 0
    link_errno: int = 0
    # Only the download itself may not be linked to.
    protected: bool = False
    syncs_folders: bool = True
    name_bytes: int = 255

    def rename_noreplace(self, src, dst, **folders):
        self._measure(dst)
        if self.rename_errno:
            raise refusal(self.rename_errno)
        super().rename_noreplace(src, dst, **folders)

    def link(self, src, dst, **folders):
        if self.link_errno and (src == "clip" or not self.protected):
            raise refusal(self.link_errno)
        super().link(src, dst, **folders)

    def fsync(self, fd):
        if not self.syncs_folders and os.path.isdir(path_of(fd)) and "trial" in path_of(fd):
            raise refusal(errno.EINVAL)
        super().fsync(fd)

    def create(self, path, *mode, **folder):
        self._measure(os.path.basename(path))
        return super().create(path, *mode, **folder)

    def _measure(self, name):
        if len(os.fsencode(name)) > self.name_bytes:
            raise refusal(errno.ENAMETOOLONG)


async def completes(rig, fault=None):
    site = await rig.new_site()
    assert await rig.finalize(site, fault) is None
    await rig.case.check_settled(rig.host, site, "in the end")
    return await rig.entry(site)


async def is_refused(rig, setting):
    site = await rig.new_site()
    error = await rig.finalize(site)
    assert (error.code, error.details) == ("host.volume_unsupported", {"setting": setting})
    assert setting in error.message
    assert (await rig.case.check_settled(rig.host, site, "once refused")).status == "error"


@BOTH
@pytest.mark.parametrize("code", [errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP])
async def test_without_a_no_replace_rename_nothing_is_copied(tmp_path, content, code):
    case = FinalizeCase("nfs", content, disk=Quirky(rename_errno=code), **TAKEN)
    async with rigged(case, tmp_path) as rig:
        entry = await completes(rig)
        assert entry.method == ("link" if content is FILE else "placeholder")
        assert "write" not in {step.action for step in rig.steps.taken}


@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOSYS])
async def test_without_links_either_the_operator_must_opt_in(tmp_path, code):
    case = FinalizeCase("rclone", FILE, disk=Quirky(rename_errno=errno.EINVAL, link_errno=code))
    async with rigged(case, tmp_path) as rig:
        await is_refused(rig, "finalize.allow_placeholder")
    (tmp_path / "again").mkdir()
    async with rigged(replace(case, policy=PLACEHOLDERS), tmp_path / "again") as rig:
        assert (await completes(rig)).method == "placeholder"


async def test_a_volume_is_refused_before_anything_is_copied_to_it(tmp_path):
    async with rigged(FinalizeCase("stick", FILE, mode="copy", disk=EXFAT), tmp_path) as rig:
        await is_refused(rig, "finalize.allow_placeholder")
        assert "write" not in {step.action for step in rig.steps.taken}


async def test_on_real_exfat(tmp_path):
    with mounts.exfat(tmp_path / "stick") as stick:
        report = await asyncio.to_thread(hookctl, tmp_path / "home", "doctor", stick, status=1)
        assert "a and A are one name" in report.stdout
        assert "finalize.allow_placeholder" in report.stderr
        assert not os.listdir(stick)
        async with rigged("rename-file", tmp_path, stick) as rig:
            await is_refused(rig, "finalize.allow_placeholder")
        async with Supervisor(tmp_path / "home", settings={"finalize": PLACEHOLDERS}) as host:
            for name, content in ("file", FILE), ("tree", TREE):
                pictures.draw(content, tmp_path / name)
                copied = await host.finalize(name, tmp_path / name, save_dir=stick)
                moved = await host.finalize(name * 2, copied.file_path, save_dir=stick / "in")
                # Another spelling of the same entry is no collision, and no second copy.
                same = await host.finalize(
                    name * 3, moved.file_path, save_dir=stick / "in", filename=name.upper()
                )
                assert same.file_path == moved.file_path
                assert pictures.take(stick / "in" / name) == content
            assert sorted(os.listdir(stick / "in")) == ["file", "tree"]

            twins = {".": None, "a": b"small", "A": b"capital"}
            pictures.draw(twins, tmp_path / "twins")
            with pytest.raises(HookError, match="only in case"):
                await host.finalize("twins", tmp_path / "twins", save_dir=stick / "in")
            assert pictures.take(tmp_path / "twins") == twins
            assert sorted(os.listdir(stick / "in")) == ["file", "tree"]


async def test_a_file_that_only_its_owner_may_link_is_copied(tmp_path):
    disk = Quirky(rename_errno=errno.EINVAL, link_errno=errno.EPERM, protected=True)
    async with rigged(FinalizeCase("theirs", FILE, disk=disk), tmp_path) as rig:
        entry = await completes(rig)
    assert (entry.route, entry.method) == ("copy", "link")


async def test_a_volume_that_cannot_sync_a_folder_needs_an_opt_in(tmp_path):
    case = FinalizeCase("cifs", TREE, disk=Quirky(syncs_folders=False))
    async with rigged(case, tmp_path) as rig:
        await is_refused(rig, "finalize.allow_reduced_durability")
    (tmp_path / "again").mkdir()
    reduced = replace(case, policy={"allow_reduced_durability": True})
    async with rigged(reduced, tmp_path / "again") as rig:
        await completes(rig)
        of_a_file = before_first(lambda step: step.subjects == ("two.bin",), failure(errno.EINVAL))
        error = await rig.finalize(await rig.new_site(), of_a_file)
    assert (error.code, error.details) == (
        "plugin.finalize.file_commit_failed",
        {"errno": "EINVAL"},
    )


async def test_fsync_fails_after_the_rename_and_again_in_the_rollback(tmp_path):
    async with rigged("rename-file", tmp_path) as rig:
        site = await rig.new_site()

        def no_more_syncs(point, step):
            if step.action == "fsync" and any(map(installs, rig.steps.taken)):
                raise refusal(errno.EIO)

        assert (await rig.finalize(site, no_more_syncs)).retryable
        assert (await rig.entry(site)).state == "open"
        assert await rig.finalize(site) is None
        await rig.case.check_settled(rig.host, site, "after the retry")
        entries = await rig.host.journal.list(finished=True)
    assert [(each.state, each.compensated) for each in entries] == [
        ("rolled_back", True),
        ("completed", False),
    ]


def attributes(root):
    paths = [root, *sorted(root.rglob("*"))]
    return [(stat.S_IMODE(p.stat().st_mode), p.stat().st_mtime_ns, p.stat().st_uid) for p in paths]


@BOTH
@pytest.mark.parametrize("second", ["bind mount", "tmpfs"])
def test_a_real_exdev_takes_the_copy_route(host, tmp_path, content, second):
    source, save = tmp_path / "clip", tmp_path / "save"
    (tmp_path / "real").mkdir()
    bound = second == "bind mount"
    with mounts.mounted(save, "--bind", tmp_path / "real") if bound else mounts.tmpfs(save):
        assert (save.stat().st_dev == tmp_path.stat().st_dev) == bound
        pictures.draw(content, source)
        for number, path in enumerate([source, *source.rglob("*")]):
            path.chmod(0o750 if path.is_dir() else 0o640)
            os.chown(path, 1234, 1234)
            os.utime(path, ns=(number, 10**18 + number))
        before = attributes(source)
        task = host.finalize(tmp_path.name, source, save_dir=save)
        assert pictures.take(save) == pictures.placed(content, "clip")
        assert attributes(save / "clip") == before
    assert not source.exists()
    assert host.journal.list(task_id=task.id, finished=True)[0].route == "copy"


def test_a_tree_in_the_lower_layer_of_an_overlay_is_copied(host, tmp_path):
    with mounts.tmpfs(tmp_path / "layers") as layers:
        folders = {f"{name}dir": layers / name for name in ("lower", "upper", "work")}
        for folder in folders.values():
            folder.mkdir()
        pictures.draw(TREE, layers / "lower/clip")
        options = ",".join(f"{name}={folder}" for name, folder in folders.items())
        with mounts.mounted(tmp_path / "merged", "-t", "overlay", "-o", options, "none") as merged:
            before = attributes(merged / "clip")
            host.finalize("overlay", merged / "clip", save_dir=merged / "save")
            assert pictures.take(merged / "save/clip") == TREE
            assert attributes(merged / "save/clip") == before
    assert host.journal.list(task_id="overlay", finished=True)[0].state == "completed"


def test_a_source_on_a_read_only_volume_is_copied_and_kept(host, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/clip").write_bytes(b"shared")
    with mounts.mounted(tmp_path / "share", "--bind", "-o", "ro", tmp_path / "real") as share:
        task = host.finalize("read-only", share / "clip", save_dir=tmp_path / "save")
        assert host.finalize("stays", share / "clip", save_dir=share).status == "completed"
    (entry,) = host.journal.list(task_id=task.id, finished=True)
    assert (tmp_path / "save/clip").read_bytes() == (tmp_path / "real/clip").read_bytes()
    assert entry.state == "completed"
    assert "could not be removed" in entry.problem


def test_a_disk_that_fills_during_the_copy(host, tmp_path):
    source = tmp_path / "clip"
    source.write_bytes(data := os.urandom(700_000))
    with mounts.tmpfs(tmp_path / "save", "1m") as save:
        (save / "ballast").write_bytes(data)
        with pytest.raises(HookError, match="Free some space") as raised:
            host.finalize("full", source, save_dir=save)
        assert raised.value.retryable
        assert (source.read_bytes(), os.listdir(save)) == (data, ["ballast"])
        (save / "ballast").unlink()
        host.finalize("full", source)
        assert (save / "clip").read_bytes() == data


async def until_completed(rig, site):
    """Moves the clock on, so that only the supervisor's own retries can end the wait."""
    while await rig.host.journal.list(task_id=site.folder.name):
        rig.clock.advance(300)
        await rig.case.await_recovery(rig.host, site)
    assert (await rig.case.check_settled(rig.host, site, "in the end")).status == "completed"


@pytest.mark.parametrize("sign", ["ENOENT", "ESTALE", "ENOTCONN", "empty folders"])
async def test_an_offline_volume_defers_only_its_own_entries(tmp_path, monkeypatch, sign):
    rig = Rig(CASES["rename-file"], tmp_path / "home", tmp_path)
    async with rig.running():
        first, away, last = [await rig.interrupted(installs) for _ in range(3)]
    away.folder.rename(tmp_path / "offline")
    if sign == "empty folders":
        for name in "incoming", SAVE:
            (away.folder / name).mkdir(parents=True)
    elif sign != "ENOENT":

        def stale(path, *rest, real=os.open, **keywords):
            if path == away.folder.name:
                raise refusal(getattr(errno, sign))
            return real(path, *rest, **keywords)

        monkeypatch.setattr(os, "open", stale)
    async with rig.running():
        for site in first, away, last:
            await rig.case.await_recovery(rig.host, site)
        assert [entry.task_id for entry in await rig.host.journal.list()] == [away.folder.name]
        assert (await rig.entry(away)).state == "open"
        monkeypatch.undo()
        shutil.rmtree(away.folder, ignore_errors=True)
        (tmp_path / "offline").rename(away.folder)
        await until_completed(rig, away)


async def test_nothing_is_copied_into_the_mount_point_of_an_offline_volume(tmp_path):
    (tmp_path / "real").mkdir()
    async with rigged("copy-file", tmp_path) as rig:
        number = [step.action for step in await rig.rehearse()].index("write") + 1
        site = await rig.new_site()
        with mounts.mounted(site.folder / SAVE, "--bind", tmp_path / "real") as save:
            await rig.finalize(site, failing_from(number))
        (entry,) = await rig.recover(site)
        assert (entry.state, os.listdir(save)) == ("open", ["other"])
        assert "Nothing is mounted" in entry.problem


@pytest.mark.parametrize("case", ["rename-tree", "cross-device-file"])
async def test_recovery_needs_no_inode_or_device_number(tmp_path, case):
    async with rigged(case, tmp_path) as rig:
        site = await rig.interrupted(installs)
        site.folder.rename(tmp_path / "before")
        shutil.copytree(tmp_path / "before", site.folder)
        await until_completed(rig, site)


def test_numbers_with_their_top_bit_set(host, tmp_path, monkeypatch):
    def widened(real):
        def wide(*args, **keywords):
            info = real(*args, **keywords)
            if str(args[0]).endswith("hookrun.db"):
                return info
            fields = list(info)
            fields[stat.ST_INO] |= 1 << 63
            fields[stat.ST_DEV] |= 1 << 63
            return os.stat_result(fields, info.__reduce__()[1][1])

        return wide

    pictures.draw(TREE, tmp_path / "clip")
    for name in "stat", "lstat", "fstat":
        monkeypatch.setattr(os, name, widened(getattr(os, name)))
    host.finalize("wide", tmp_path / "clip", save_dir=tmp_path / "save", mode="link")
    assert pictures.take(tmp_path / "save/clip") == TREE


@pytest.mark.guarantee(id="H10", holds=True)
@pytest.mark.parametrize("volume", [{}, {"noreplace": False}, {"noreplace": False, "links": False}])
async def test_tasks_that_race_for_one_name_all_survive(tmp_path, volume):
    all_planned, arrived = threading.Barrier(4), set()

    class Racing(Volume):
        def rename_noreplace(self, src, dst, **folders):
            if dst == "a.bin" and src not in arrived:
                arrived.add(src)
                all_planned.wait()
            super().rename_noreplace(src, dst, **folders)

    for name in "1234":
        (tmp_path / name).write_text(name)
    options = {"settings": {"finalize": PLACEHOLDERS}, "effects": Racing(**volume)}
    async with Supervisor(tmp_path / "home", **options) as host:
        save = {"save_dir": tmp_path / "save", "filename": "a.bin"}
        tasks = await asyncio.gather(*(host.finalize(n, tmp_path / n, **save) for n in "1234"))
    assert sorted(os.listdir(tmp_path / "save")) == ["a (1).bin", "a (2).bin", "a (3).bin", "a.bin"]
    assert [(tmp_path / task.file_path).read_text() for task in tasks] == list("1234")


@pytest.mark.parametrize("declared", [True, False], ids=["declared", "found by trying"])
async def test_names_limited_to_143_bytes(tmp_path, monkeypatch, declared):
    if declared:
        real = os.fstatvfs
        monkeypatch.setattr(os, "fstatvfs", lambda fd: os.statvfs_result((*real(fd)[:9], 143)))
    names = []
    async with Supervisor(tmp_path / "home", effects=Quirky(name_bytes=143)) as host:
        for task_id in "12":
            (tmp_path / task_id).write_text(task_id)
            wanted = {"save_dir": tmp_path / "save", "filename": "夜" * 70 + ".mkv"}
            names.append((await host.finalize(task_id, tmp_path / task_id, **wanted)).file_path)
    assert list(map(os.path.basename, names)) == ["夜" * 46 + ".mkv", "夜" * 45 + " (1).mkv"]


@pytest.mark.parametrize("name", [b"cafe\xcc\x81.txt", b"caf\xe9\x1b[2J.txt"], ids=["NFD", "bytes"])
async def test_a_name_keeps_its_exact_bytes_through_recovery(tmp_path, name):
    text = os.fsdecode(name)
    case = FinalizeCase("odd", FILE, source=f"in{text}/{text}", target=f"to{text}/{text}")
    async with rigged(case, tmp_path) as rig:
        listener = "hooks.afterComplete((ctx) => log.info(ctx.task.name));"
        await install(rig.host, tmp_path, "acme.ear", listener, hooks={"afterComplete": "enrich"})
        site = await rig.interrupted(lambda step: step.action == "rename_noreplace")
        entry = await rig.entry(site)
        await until_completed(rig, site)
        assert (await rig.host.deliveries.drain()).remaining == 0
    assert os.listdir(os.fsencode(site.folder / f"to{text}")) == [name]
    shown = json.loads(hookctl(rig.home, "journal", entry.id, "--json").stdout)["entry"]["target"]
    assert shown.endswith(name.decode(errors="replace"))
    assert "\x1b" not in hookctl(rig.home, "journal", entry.id).stdout
    assert name.decode(errors="replace")[:4] in hookctl(rig.home, "logs").stdout


def test_the_save_folder_may_be_a_link_and_nothing_beneath_it_may(host, tmp_path):
    real, save, private = tmp_path / "real", tmp_path / "save", tmp_path / "private"
    pictures.draw({".": None, "a.part": b"a"}, real)
    pictures.draw({".": None, "secret": b"s"}, private)
    save.symlink_to(real)
    (real / "folder").symlink_to(private)
    (real / "file").symlink_to(private / "secret")
    (tmp_path / "alias").symlink_to(real)

    task = host.finalize("through", save / "a.part", save_dir=save, filename="a")
    assert (task.file_path, (real / "a").read_bytes()) == (str(save / "a"), b"a")
    for source in "save/file", "save/folder/secret", "real/folder/secret", "alias/folder/secret":
        with pytest.raises(HookError, match="link") as raised:
            host.finalize("planted", tmp_path / source, save_dir=save)
        assert raised.value.code == "plugin.finalize.plan_invalid"
    assert os.listdir(private) == ["secret"]
