"""Opening a home: who owns it, where it may be, and which versions it accepts."""

import os
import sqlite3
import stat
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import pytest

from hookrun.journal.effects import linux
from hookrun.journal.store import schema
from hookrun.journal.store.lock import home_owner
from hookrun.journal.store.store import Store, read_only
from hookrun.journal.store.tasks import list_tasks
from hookrun.protocol.errors import HookError

OWNER = """
import os, pathlib, sys
from hookrun.journal.store.lock import HomeLock
lock = HomeLock(pathlib.Path(sys.argv[1]), 0)
if os.fork():
    print("owned", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def root(tmp_path):
    return tmp_path / "a home?with#odd%20letters é"


@contextmanager
def other_process(root):
    """Tries to own the home, then forks a child that outlives it."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", OWNER, root], **pipes) as process:
        yield process if process.stdout.readline() else None


def refusal(open_home, root):
    with pytest.raises(HookError) as caught:
        open_home(root)
    return caught.value


def edit(root, script):
    with closing(sqlite3.connect(root / "hookrun.db")) as connection:
        connection.executescript(script)


def test_a_second_owner_learns_the_pid_and_takes_over_when_it_dies(root):
    root.mkdir()
    with other_process(root) as owner:
        error = refusal(Store.open, root)
        assert (error.code, error.details) == ("host.home_locked", {"pid": owner.pid})
        assert str(owner.pid) in error.message
        assert home_owner(root) == owner.pid

        threading.Timer(0.05, owner.kill).start()
        Store.open(root, lock_timeout=20).close()
    assert home_owner(root) is None


def test_a_second_owner_in_the_same_process_does_not_drop_the_lock(root, tmp_path):
    with closing(Store.open(root)):
        (tmp_path / "alias").symlink_to(root)
        assert refusal(Store.open, tmp_path / "alias").details == {"pid": os.getpid()}
        assert home_owner(root) == os.getpid()
        with other_process(root) as owner:
            assert owner is None
    Store.open(root).close()


@pytest.mark.parametrize("made_beforehand", [False, True])
def test_a_home_is_private(root, made_beforehand):
    if made_beforehand:
        root.mkdir(0o755)
        (root / "hookrun.toml").touch(0o600)
    with closing(Store.open(root)) as store:
        list_tasks(store.db)
        assert (root / "hookrun.db-wal").exists()
        assert {path.stat().st_mode & 0o077 for path in (root, *root.iterdir())} == {0}


def test_a_folder_in_use_keeps_its_mode_unless_anyone_could_write_to_it(root):
    root.mkdir()
    (root / "film.mkv").touch()
    root.chmod(0o777)
    assert "chmod 700" in refusal(Store.open, root).message
    assert os.listdir(root) == ["film.mkv"]

    root.chmod(0o755)
    Store.open(root).close()
    assert stat.S_IMODE(root.stat().st_mode) == 0o755


def test_a_file_is_no_home(root):
    root.touch()
    assert refusal(Store.open, root).code == "host.home_unusable"
    assert refusal(read_only, root).code == "host.home_unusable"


@pytest.mark.parametrize("volume", ["nfs4", "cifs", "fuse.sshfs"])
def test_a_network_volume_is_refused_before_anything_is_made(root, tmp_path, monkeypatch, volume):
    device = tmp_path.stat().st_dev
    monkeypatch.setattr(linux, "_MOUNTS", mounts := tmp_path / "mountinfo")
    mounts.write_text(
        "21 1 0:0 / /other rw - ext4 /dev/sda rw\n"
        f"36 21 {os.major(device)}:{os.minor(device)} / /mnt/a\\040b rw shared:1 - {volume} x rw\n"
    )
    assert f"network volume ({volume})" in refusal(Store.open, root).message
    assert not root.exists()


@pytest.mark.parametrize(
    ("script", "code"),
    [
        (
            "INSERT INTO _sqlite_migrations (migration_set, name) VALUES ('hookrun', '999_later')",
            "host.home_too_new",
        ),
        ("PRAGMA application_id = 0; PRAGMA journal_mode = DELETE", "host.home_unusable"),
    ],
)
def test_a_newer_or_foreign_database_is_refused_untouched(root, script, code):
    Store.open(root).close()
    edit(root, script)
    before = (root / "hookrun.db").read_bytes()

    assert refusal(Store.open, root).code == refusal(read_only, root).code == code
    assert (root / "hookrun.db").read_bytes() == before
    assert home_owner(root) is None


def test_an_upgrade_is_all_or_nothing_and_only_an_owner_makes_it(root, monkeypatch):
    Store.open(root).close()
    later = {**schema.scripts(), "998_a": "CREATE TABLE a (x);", "999_b": "CREATE TABLE tasks (x);"}
    monkeypatch.setattr(schema, "scripts", lambda: later)

    assert "already exists" in refusal(Store.open, root).message
    later["999_b"] = "CREATE TABLE b (x);"
    before = (root / "hookrun.db").read_bytes()
    with read_only(root) as db:
        assert {"a", "b"} <= set(db.table_names())
    assert (root / "hookrun.db").read_bytes() == before
    with closing(Store.open(root)) as store:
        assert {"a", "b"} <= set(store.db.table_names())


def test_reading_neither_creates_a_home_nor_writes_to_one(root):
    with read_only(root) as db:
        assert list_tasks(db) == []
    assert not root.exists()

    with closing(Store.open(root)) as store, read_only(root) as db:
        for reader in (db, store.db):
            with pytest.raises(sqlite3.OperationalError, match="readonly"):
                reader.execute("DELETE FROM tasks")
