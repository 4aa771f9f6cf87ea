"""A damaged or misused home says so, and loses nothing more."""

import json
import os
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from hookrun.journal.drivers import sqlite
from hookrun.protocol.codes import ConfigCode, RuntimeCode
from hookrun.supervisor import BlockingSupervisor, HookError, Script, drop_report, read_home
from support.hookctl import hookctl
from support.plugins import write_plugin
from support.released_home import ReleasedHome
from support.storage_faults import damage_table
from support.thorough import cases

CORRUPT = "host.storage_corrupt"
NOBODY = 65534
LISTS = ("plugins", "tasks", "deliveries", "occurrences", "invocations", "inbox", "journal")

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.fixture
def used(tmp_path):
    return ReleasedHome(tmp_path)


def files(home):
    found = (path for path in home.rglob("*") if path.is_file() and path.name != "owner.lock")
    return {path: path.read_bytes() for path in found}


def refusal(action, *arguments):
    with pytest.raises(HookError) as caught:
        action(*arguments)
    return caught.value


def start(home):
    with BlockingSupervisor(home):
        pass


def warnings(home):
    return [(each.plugin_id, each.code) for each in read_home(home).status().warnings]


@pytest.mark.parametrize("size", [None, 0, 1, 50, 4096, 40_000])
def test_a_database_that_is_gone_or_cut_short_deletes_nothing(used, size):
    path = used.home / "hookrun.db"
    path.unlink() if size is None else os.truncate(path, size)
    before = files(used.home)
    for attempt in (start, start, lambda home: read_home(home).plugins.list()):
        assert refusal(attempt, used.home).code == CORRUPT
    assert CORRUPT in hookctl(used.home, "recover", status=1).stderr
    assert before.items() <= files(used.home).items()


def test_so_does_one_that_held_only_tasks_or_left_only_its_wal(tmp_path):
    home = tmp_path / "home"
    with BlockingSupervisor(home) as host:
        host.fail("t", save_dir=tmp_path)
    (home / "hookrun.db").unlink()
    assert refusal(start, home).code == CORRUPT
    shutil.rmtree(home / "inbox")
    (home / "hookrun.db-wal").write_text("commits")
    assert refusal(start, home).code == CORRUPT
    assert (home / "hookrun.db-wal").read_text() == "commits"


def test_a_first_start_that_was_cut_short_is_no_damage(tmp_path):
    for name in ("hookrun.db", "owner.lock"):
        (tmp_path / name).touch()
    drop_report(tmp_path, {"downloader": "aria2"})
    assert read_home(tmp_path).tasks.list() == []
    start(tmp_path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"CREATE TABLE tasks", b"CREATE TABLE t\xffsks"),
        (b"CREATE TABLE cookies", b"CREATE T\xffBLE cookies"),
        (b"file_count  INTEGER", b"file_coumt  INTEGER"),
        (b"row_count = row_count + 1", b"row_count = row_count - 1"),
        (b"hookrun004_finalize", b"hookrun004_finalise"),
        (b"\0hook\0", b"\0hoOk\0"),
        (b"queuedqueuedhttp", b"queuedqueued\xffttp"),
        (b'["https://example.org/queued.bin"]', b'["https://example.org/queued.bin"}'),
        (b'{"code":"host.ingest', b'{"cade":"host.ingest'),
        (b"attempts_exhausted", b"attempts_exhausteD"),
    ],
)
def test_one_changed_byte_of_the_schema_or_of_a_row_is_called_damage(used, old, new):
    path = used.home / "hookrun.db"
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))
    assert refusal(read_everything, read_home(used.home)).code == CORRUPT
    assert refusal(use, used).code == CORRUPT


def read_everything(host):
    for name in LISTS:
        getattr(host, name).list()
    for task in host.tasks.list():
        host.tasks.timeline(task.id)
    host.deliveries.summary()
    host.metrics()


def use(used):
    with BlockingSupervisor(used.home, **used.adapters) as host:
        read_everything(host)
        host.fail("new", save_dir=used.downloads)
        host.inbox.drain()
        host.deliveries.replay()
        host.deliveries.drain()
        read_everything(host)


def damage_at_random(path, seed):
    """Most of the file is free space, which tells nothing."""
    chance, data = random.Random(seed), bytearray(path.read_bytes())
    in_use = [at for at, byte in enumerate(data) if byte]
    schema = {at for at in in_use if b"CREATE " in data[at & -4096 : (at & -4096) + 4096]}
    among = in_use if seed % 4 == 0 else [at for at in in_use if at not in schema]
    for at in chance.sample(among, chance.choice([1, 3, 10])):
        data[at] ^= chance.choice([1 << chance.randrange(8), chance.randrange(1, 256)])
    path.write_bytes(data)


@pytest.mark.parametrize("seed", cases(range(24), usually=range(8)))
def test_random_damage_is_harmless_or_is_called_damage(used, seed):
    damage_at_random(used.home / "hookrun.db", seed)
    packages = files(used.home / "packages")
    for attempt in (lambda: read_everything(read_home(used.home)), lambda: use(used)):
        try:
            attempt()
        except HookError as error:
            if error.code != CORRUPT:
                raise
    assert files(used.home / "packages") == packages


def test_status_finds_damage_in_a_table_that_nothing_else_reads(used):
    start(used.home)
    damage_table(used.home / "hookrun.db", "cookies")
    assert CORRUPT in hookctl(used.home, "status", status=1).stderr


def test_a_task_that_its_index_has_lost_is_not_called_unknown(tmp_path):
    path = tmp_path / "home" / "hookrun.db"
    with BlockingSupervisor(path.parent) as host:
        host.create(["https://example.org/a"], save_dir=tmp_path, task_id="one-of-a-kind")
    path.write_bytes(path.read_bytes().replace(b"one-of-a-kind", b"two-of-a-kind", 1))
    home = read_home(path.parent)
    (task,) = home.tasks.list()
    assert refusal(home.tasks.get, task.id).code == refusal(home.status).code == CORRUPT


def test_a_migration_whose_record_is_lost_is_not_run_again(used):
    with closing(sqlite3.connect(used.home / "hookrun.db")) as db, db:
        db.execute("DELETE FROM _sqlite_migrations WHERE name > '005'")
    for attempt in (start, warnings):
        assert refusal(attempt, used.home).code == CORRUPT


@pytest.mark.parametrize("name", ["packages", "data", "logs", "inbox"])
def test_status_names_a_folder_of_the_home_that_is_not_mounted(used, name):
    shutil.rmtree(used.home / name)
    (used.home / name).symlink_to(used.downloads / "not mounted")
    assert f"{name} is not a folder" in hookctl(used.home, "status").stderr


def test_a_lock_that_cannot_be_read_makes_the_home_unusable(used):
    (used.home / "owner.lock").unlink()
    (used.home / "owner.lock").mkdir()
    for attempt in (start, warnings):
        assert refusal(attempt, used.home).code == "host.home_unusable"


def test_status_names_what_a_database_alone_lacks_and_a_reinstall_mends_it(tmp_path):
    home, bare = tmp_path / "home", tmp_path / "bare"
    schema = {"type": "object", "properties": {"token": {"type": "string", "secret": True}}}
    source = "commands.register('acme.one.run', () => 1)"
    contributes = {"configuration": {"schema": schema}}
    plugin = write_plugin(tmp_path, "acme.one", source, commands=["run"], contributes=contributes)
    with BlockingSupervisor(home) as host:
        host.plugins.install(plugin, approve=True)
        host.plugins.configure("acme.one", {"token": "s3cret"})
    healthy = warnings(home)
    bare.mkdir()
    shutil.copy(home / "hookrun.db", bare)

    code, key = (
        ("acme.one", each) for each in (RuntimeCode.IDENTITY_CHANGED, ConfigCode.SECRET_KEY_MISSING)
    )
    assert set(warnings(bare)) == {*healthy, code, key}
    assert "Mended acme.one" in hookctl(bare, "install", plugin).stdout
    assert "already installed" in hookctl(bare, "install", plugin).stdout
    shutil.copy(home / "secret.key", bare)
    assert warnings(bare) == healthy
    assert json.loads(hookctl(bare, "call", "acme.one.run").stdout) == 1

    next(bare.rglob("plugin.js")).unlink()
    assert code in warnings(bare)


def test_an_older_database_deletes_no_newer_package(tmp_path):
    home, path = tmp_path / "home", tmp_path / "home" / "hookrun.db"
    hookctl(home, "install", "-y", write_plugin(tmp_path, "acme.one", ""))
    older = path.read_bytes()
    hookctl(home, "install", "-y", write_plugin(tmp_path, "acme.one", "", version="2.0.0"))
    hookctl(home, "install", "-y", write_plugin(tmp_path, "acme.two", ""))
    packages = files(home / "packages")
    path.write_bytes(older)
    start(home)
    assert files(home / "packages") == packages
    said = hookctl(home, "status").stderr
    assert "code is missing" in said
    assert "acme.two" in said


def test_a_named_tenants_plugins_are_looked_after_too(tmp_path):
    home, path = tmp_path / "home", tmp_path / "home" / "hookrun.db"
    start(home)
    older = path.read_bytes()
    with BlockingSupervisor(home) as host:
        host.tenant("shop").plugins.install(Script("acme.one", "1"), approve=True)
    (code,) = home.glob("packages/**/*.js")
    code.unlink()
    assert "acme.one: In the tenant 'shop': Its code is missing" in hookctl(home, "status").stderr
    path.write_bytes(older)
    start(home)
    assert "does not know" in hookctl(home, "status").stderr
    path.unlink()
    for name in ("inbox", "logs"):
        shutil.rmtree(home / name, ignore_errors=True)
    assert refusal(start, home).code == CORRUPT


def give_away(home):
    for path in (home, *home.rglob("*")):
        os.chown(path, NOBODY, NOBODY)


def owners(home):
    return {path.stat().st_uid for path in home.rglob("*")}


@as_root
@pytest.mark.parametrize("started", [False, True])
def test_root_leaves_no_file_of_its_own_in_another_users_home(tmp_path, started):
    home = tmp_path / "home"
    home.mkdir()
    commands = [["install", "hookrun.webhook", "--yes"]]
    if started:
        hookctl(home, *commands[0])
        commands.append(["plugins", "config", "hookrun.webhook", "authorization=s3cret"])
    give_away(home)
    for command in commands:
        assert "sudo -u nobody" in hookctl(home, *command, status=1).stderr
    hookctl(home, "tasks", "list")
    drop_report(home, {"downloader": "aria2"})
    assert len(list(home.glob("inbox/*.report"))) == 1
    assert owners(home) == {NOBODY}


@as_root
def test_root_keeps_a_home_that_it_made_in_another_users_folder(tmp_path):
    start(tmp_path)
    os.chown(tmp_path, NOBODY, NOBODY)
    start(tmp_path)


def test_an_old_sqlite_is_named_before_anything_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    sqlite.require_sqlite.cache_clear()
    for attempt in (start, lambda home: read_home(home).tasks.list()):
        message = refusal(attempt, tmp_path / "home").message
        assert "SQLite 3.37 or later" in message
        assert "has 3.34.1" in message
    assert not (tmp_path / "home").exists()
