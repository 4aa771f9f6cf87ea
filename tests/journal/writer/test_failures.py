"""Storage that fails says so, blames no plugin, and keeps what it acknowledged."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from hookrun.journal.store.store import Store, read_only
from hookrun.journal.writer.failures import storage_errors
from hookrun.journal.writer.writer import WriterLimits
from hookrun.protocol.errors import HookError
from support.storage_faults import damage_table, fill, small_volume
from support.writes import CREATE_NOTES, Gate, Note, Run, hold, notes


def failure(action, *args):
    with pytest.raises(HookError) as caught:
        action(*args)
    assert caught.value.plugin_id is None
    return caught.value.code, caught.value.retryable


def test_a_database_with_no_room_fails_only_the_write_that_does_not_fit(store, writer):
    def limit_pages(count):
        return Run(lambda db: db.execute(f"PRAGMA max_page_count = {count}").fetchone())

    writer.write_blocking(limit_pages(1))
    gate = hold(writer)
    before, big, after = (writer.submit(Note(text)) for text in ("a", "x" * 100_000, "b"))
    gate.open()

    assert failure(big.result(20).unwrap) == ("host.storage_full", True)
    assert [before.result(20).value, after.result(20).value] == notes(store.db) == ["a", "b"]
    writer.write_blocking(limit_pages(100_000))
    writer.write_blocking(Note("x" * 100_000))


@pytest.fixture
def small_disk(tmp_path):
    with small_volume(tmp_path / "disk") as disk:
        yield disk


def test_a_full_disk_loses_nothing_and_clears_without_a_restart(small_disk):
    with closing(Store.open(small_disk / "home")) as store:
        store.writer.write_blocking(CREATE_NOTES)
        store.writer.write_blocking(Note("acknowledged"))
        fill(small_disk)

        assert failure(store.writer.write_blocking, Note("lost")) == ("host.storage_full", True)
        assert notes(store.db) == ["acknowledged"]
        (small_disk / "ballast").unlink()
        store.writer.write_blocking(Note("retried"))
    with read_only(small_disk / "home") as db:
        assert notes(db) == ["acknowledged", "retried"]


def test_a_home_can_be_created_once_its_full_disk_has_room(small_disk):
    fill(small_disk)
    with pytest.raises(HookError, match="space"):
        Store.open(small_disk / "home")
    (small_disk / "ballast").unlink()
    Store.open(small_disk / "home").close()


@pytest.mark.parametrize("limits", [WriterLimits(busy_wait=0.05)])
def test_a_database_locked_by_another_program(store, writer):
    writer.write_blocking(Note("acknowledged"))
    with closing(sqlite3.connect(store.path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert failure(writer.write_blocking, Note("blocked")) == ("host.storage_locked", True)
        assert notes(store.db) == ["acknowledged"]
    writer.write_blocking(Note("retried"))
    assert notes(store.db) == ["acknowledged", "retried"]


def test_a_file_that_is_no_database_is_refused_and_kept(store):
    store.close()
    store.path.write_bytes(garbage := b"not a database " * 1000)

    for open_home in (Store.open, Store.open, read_only):
        assert failure(open_home, store.path.parent) == ("host.storage_corrupt", False)
    assert store.path.read_bytes() == garbage


def test_a_damaged_table_fails_only_its_own_reads_and_writes(store, writer):
    writer.write_blocking(Note("a"))
    store.close()
    damage_table(store.path, "notes")

    with closing(Store.open(store.path.parent)) as reopened:
        corrupt = ("host.storage_corrupt", False)
        count = Run(
            lambda db: db.execute("UPDATE delivery_outcomes SET latest = latest + 1").close()
        )
        gate = hold(reopened.writer)
        before, damaged, after = map(reopened.writer.submit, (count, Note("b"), count))
        gate.open()
        assert failure(damaged.result(20).unwrap) == corrupt
        assert before.result(20).outcome == after.result(20).outcome == "committed"
        assert reopened.db.execute("SELECT latest FROM delivery_outcomes").fetchone() == (2,)
        assert failure(storage_errors()(notes), reopened.db) == corrupt


@pytest.mark.parametrize("moment", ["between writes", "mid-operation"])
@pytest.mark.parametrize("swap", ["replaced", "deleted", "moved and put back"])
def test_a_swapped_file_is_never_written_again(store, writer, tmp_path, moment, swap):
    inside = Gate()
    if moment == "mid-operation":
        future = writer.submit(Note("a", inside))
        inside.wait()
    store.path.rename(tmp_path / "original")
    if swap == "replaced":
        store.path.write_bytes(b"somebody else's")
    inside.open()
    if moment == "between writes":
        future = writer.submit(Note("a"))

    assert failure(future.result(20).unwrap) == ("host.storage_replaced", False)
    if swap == "moved and put back":
        shutil.move(tmp_path / "original", store.path)
    assert failure(writer.write_blocking, Note("b")) == ("host.storage_replaced", False)
    store.close()
    if swap == "replaced":
        assert store.path.read_bytes() == b"somebody else's"


KILLED = """
import os, pathlib, signal, sys
from hookrun.journal.store.store import Store
from support.writes import Note, SteppedCommits

effects = SteppedCommits()
writer = Store.open(pathlib.Path(sys.argv[1]), effects=effects).writer
writer.write_blocking(Note("acknowledged"))
setattr(effects, sys.argv[2], lambda _: os.kill(os.getpid(), signal.SIGKILL))
writer.write_blocking(Note("in flight"))
"""


@pytest.mark.parametrize(("moment", "extra"), [("before", []), ("after", ["in flight"])])
def test_the_process_is_killed_around_commit(store, pytestconfig, moment, extra):
    store.close()
    command = [sys.executable, "-c", KILLED, store.path.parent, moment]
    child = subprocess.run(command, cwd=pytestconfig.rootpath / "tests", check=False)
    assert child.returncode == -signal.SIGKILL

    with closing(Store.open(store.path.parent)) as reopened:
        assert notes(reopened.db) == ["acknowledged", *extra]
