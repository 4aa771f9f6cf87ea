"""`hookctl backup` and `hookctl restore`."""

import io
import itertools
import os
import random
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookrun.journal.store import snapshots
from hookrun.supervisor import App, BlockingSupervisor, HookError, read_home, restore
from support.clock import ManualClock
from support.hookctl import hookctl
from support.http import LoopbackServer
from support.plugins import write_plugin
from support.released_home import KEPT, ReleasedHome
from support.shop import script
from support.storage_faults import damage_table, fill, small_volume
from support.subscribers import World, complete, subscriber


@pytest.fixture
def used(tmp_path):
    return ReleasedHome(tmp_path)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "a backup?é.tar.gz"


@pytest.fixture
def new(tmp_path):
    return tmp_path / "new" / "home"


def code(action, *arguments):
    with pytest.raises(HookError) as caught:
        action(*arguments)
    return caught.value.code


def test_a_restored_home_has_everything(used, file, new):
    (used.home / "hookrun.toml").write_text("lock_timeout = 3")
    (used.home / "data" / "of another program").write_text("not ours")
    hookctl(used.home, "backup", file)
    assert file.stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(file.parent)) == [file.name, "downloads", "home"]
    hookctl(new, "restore", file)

    assert {path.stat().st_mode & 0o077 for path in (new, *new.rglob("*"))} == {0}
    assert (new / "hookrun.toml").read_text() == "lock_timeout = 3"
    assert os.listdir(new / "data") == ["acme.keeper"]
    for name in ("plugins", "tasks", "deliveries", "logs"):
        assert getattr(read_home(new), name).list() == getattr(read_home(used.home), name).list()
    with LoopbackServer() as site, BlockingSupervisor(new, **used.adapters) as host:
        assert host.call("acme.keeper.recall", site.route("/")) == KEPT
        assert site.requests[0].headers["Cookie"] == "visit=first"
        host.finalize("half", used.downloads / "half.bin")
        host.inbox.drain()
        host.deliveries.drain()
    assert len(used.told) == 4
    assert {"pending", "command", "half"} < dict(used.told).keys()


def test_a_named_tenant_comes_back_whole(tmp_path, file, new):
    app, heard = App("shop"), []
    created, recall = app.event("created", int), app.hook("recall", int)

    @app.function("heard")
    def hear(number):
        heard.append(number)

    source = """on("created", (number) => api.heard(number));
        on("recall", async (number) => {
            if (number) await storage.set("kept", number);
            return (await storage.get("kept")).value;
        })"""
    with BlockingSupervisor(tmp_path / "home", app=app) as host:
        shop = host.tenant("shop")
        shop.plugins.install(script("one", source, permissions=["storage"]), approve=True)
        shop.set_limits(plugins=3)
        assert [shop.run(recall, number).value for number in (7, 0)] == [7, 7]
        shop.emit(created, 5, delay=60)
        logs = shop.logs.list()
        host.backup(file)
    restore(new, file)
    with BlockingSupervisor(new, app=app, clock=ManualClock(time.time() + 120)) as host:
        shop = host.tenant("shop")
        assert shop.logs.list()[: len(logs)] == logs
        assert (shop.run(recall, 0).value, shop.limits().plugins) == (7, 3)
        shop.deliveries.drain()
    assert heard == [5]


def test_a_backup_is_consistent_while_finalizes_and_deliveries_run(tmp_path):
    home, world, stop = tmp_path / "home", World(), threading.Event()
    done = []

    def keep_finalizing(host, name):
        for number in itertools.count():
            done.append(complete(host, tmp_path, f"{name}{number}").id)
            if stop.is_set():
                return

    taken = {}
    with BlockingSupervisor(home, commands=world.commands) as host, ThreadPoolExecutor() as pool:
        host.plugins.install(subscriber(tmp_path, "acme.hook"), approve=True)
        work = [pool.submit(keep_finalizing, host, name) for name in "ab"]
        try:
            for number, source in enumerate([host, read_home(home)] * 2):
                next(host.deliveries.watch())
                taken[tmp_path / f"{number}.tar.gz"] = set(done)
                source.backup(tmp_path / f"{number}.tar.gz")
        finally:
            stop.set()
        for each in work:
            each.result()
    for file, acknowledged in taken.items():
        restore(new := file.with_suffix(""), file)
        with BlockingSupervisor(new, commands=world.commands) as host:
            for entry in host.journal.list():
                assert host.journal.recover(entry.id).state == "completed"
            assert host.deliveries.drain().remaining == 0
            completed = {task.id for task in host.tasks.list(status="completed", limit=100_000)}
            assert completed >= acknowledged
            assert {row.task_id for row in host.deliveries.list(status="delivered")} == completed


def test_an_upgrade_in_the_middle_of_a_backup_makes_it_start_again(
    tmp_path, file, new, monkeypatch
):
    upgrades = [write_plugin(tmp_path / "2", "acme.one", "", version="2.0.0")]
    take_snapshot = snapshots.take_snapshot

    def take_then_upgrade(*arguments):
        take_snapshot(*arguments)
        if upgrades:
            host.plugins.install(upgrades.pop(), approve=True)

    monkeypatch.setattr(snapshots, "take_snapshot", take_then_upgrade)
    with BlockingSupervisor(tmp_path / "home") as host:
        host.plugins.install(write_plugin(tmp_path, "acme.one", ""), approve=True)
        host.backup(file)
    restore(new, file)
    plugin = read_home(new).plugins.get("acme.one")
    assert plugin.version == "2.0.0"
    assert (new / "packages" / "acme.one" / plugin.digest / "dist" / "plugin.js").exists()


def test_a_report_that_is_both_a_file_and_a_row_comes_back_once(tmp_path, file, new):
    with BlockingSupervisor(home := tmp_path / "home") as host:
        (home / "inbox" / "1.report").touch()
        host.inbox.drain()
    (home / "inbox" / "1.report").touch()
    read_home(home).backup(file)
    restore(new, file)
    with BlockingSupervisor(new) as host:
        host.inbox.drain()
        assert len(host.inbox.list()) == 1


def test_restore_refuses_a_home_that_is_in_use_or_not_empty(used, file, new):
    read_home(used.home).backup(file)
    with BlockingSupervisor(new):
        assert code(restore, new, file) == "host.home_locked"
    assert code(restore, new, file) == "host.home_unusable"
    before = sorted(os.listdir(used.downloads))
    assert "is not empty" in hookctl(used.downloads, "restore", file, status=1).stderr
    assert sorted(os.listdir(used.downloads)) == before


def test_restore_refuses_a_damaged_backup_and_makes_nothing(used, file, new):
    read_home(used.home).backup(file)
    whole, chance = file.read_bytes(), random.Random(1)
    # Before that, gzip has a header that says nothing of the contents.
    places = [*chance.sample(range(32, len(whole)), 30), len(whole) - 1, len(whole) - 8]
    flipped = [whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :] for at in places]
    cut = [whole[:at] for at in (0, *places)]
    for damaged in (*flipped, *cut, (used.home / "hookrun.db").read_bytes()):
        file.write_bytes(damaged)
        assert code(restore, new, file) == "host.backup_invalid"
        assert not new.exists()


@pytest.mark.parametrize(
    "members",
    [
        {"secret.key": tarfile.REGTYPE},
        {"hookrun.db": tarfile.REGTYPE},
        {"hookrun.db": tarfile.REGTYPE, "data/../../../outside": tarfile.REGTYPE},
        {"hookrun.db": tarfile.REGTYPE, "data": tarfile.SYMTYPE},
    ],
)
def test_restore_refuses_another_archive_and_can_then_be_run_again(used, file, new, members):
    with tarfile.open(file, "w:gz") as archive:
        for name, kind in members.items():
            member = tarfile.TarInfo(name)
            member.type = kind
            archive.addfile(member, io.BytesIO())
    assert code(restore, new, file) == "host.backup_invalid"
    assert not list(file.parent.rglob("outside"))
    file.unlink()
    read_home(used.home).backup(file)
    restore(new, file)


def test_a_backup_replaces_only_an_earlier_one_and_only_with_a_sound_one(used, file, new):
    back_up = read_home(used.home).backup
    for taken in (used.downloads / "late.bin", used.downloads, used.home / "hookrun.db-wal"):
        assert code(back_up, taken) == "host.invalid_argument"
    assert code(back_up, new / "file") == "host.backup_failed"
    assert code(read_home(new).backup, file) == "host.home_unusable"
    back_up(file)
    back_up(file)
    sound = file.read_bytes()
    damage_table(used.home / "hookrun.db", "cookies")
    assert code(back_up, file) == "host.storage_corrupt"
    assert file.read_bytes() == sound


def test_a_full_disk_leaves_no_part_of_a_backup_or_of_a_restore(used, file, tmp_path):
    read_home(used.home).backup(file)
    with small_volume(tmp_path / "disk") as disk:
        fill(disk)
        assert code(read_home(used.home).backup, disk / "file") == "host.backup_failed"
        assert os.listdir(disk) == ["ballast"]
        assert code(restore, disk / "home", file) == "host.backup_failed"
        (disk / "ballast").unlink()
        restore(disk / "home", file)
