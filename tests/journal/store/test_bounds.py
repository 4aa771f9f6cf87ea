"""What a home keeps is bounded, every list pages alike, and closing leaves nothing open."""

import os
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from hookrun.journal.store import finalize, invocations, retention
from hookrun.journal.store.invocations import SaveInvocations
from hookrun.journal.store.store import Store, read_only
from hookrun.journal.store.tasks import list_tasks
from hookrun.supervisor import BlockingSupervisor, HookError, Supervisor
from hookrun.supervisor.events import sweeper
from support.operating import eventually
from support.plugins import write_plugin
from support.postgres import open_store, sql

URL = "https://example.org/a.bin"


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


def descriptors(home):
    links = [os.path.realpath(fd) for fd in Path("/proc/self/fd").iterdir()]
    return [link for link in links if link.startswith(f"{home}/hookrun.db")]


def complete(host, folder, task_id):
    (folder / task_id).write_text(task_id)
    return host.finalize(task_id, folder / task_id, save_dir=folder)


def ids(rows):
    return [row.id for row in rows]


@pytest.mark.parametrize("watched", [False, True])
@pytest.mark.sqlite_only("the WAL")
async def test_after_close_the_database_file_alone_holds_everything(tmp_path, home, no_gc, watched):
    async with Supervisor(home) as host:
        await complete(host, tmp_path, "t")
        await host.tasks.list()
        onlooker = read_only(home) if watched else None
    if not watched:
        assert descriptors(home) == []
        assert [path.name for path in home.glob("hookrun.db*")] == ["hookrun.db"]
    shutil.copy(home / "hookrun.db", tmp_path)
    if onlooker:
        onlooker.close()
    with read_only(tmp_path) as copy:
        assert ids(list_tasks(copy)) == ["t"]


def test_the_connections_of_threads_that_have_ended_do_not_pile_up(home, no_gc):
    with closing(Store.open(home)) as store:
        store.writer.write_blocking(SaveInvocations([]))
        before = len(descriptors(home))
        for _ in range(30):
            reader = threading.Thread(target=lambda: list_tasks(store.db))
            reader.start()
            reader.join()
        # While the writer holds a lock, SQLite keeps one for the next connection.
        assert len(descriptors(home)) <= before + 1
    assert descriptors(home) == []


def test_only_the_latest_calls_are_kept_and_those_that_still_run(home, monkeypatch):
    def record(number):
        outcome = "ok" if number else "running"
        return (f"call-{number}", "a.b", "1", "x", *[None] * 3, 0, 1, outcome, None, *[0] * 8)

    monkeypatch.setattr(invocations, "INVOCATIONS_KEPT", kept := 5000)
    with closing(open_store(home)) as store:
        for batch in (range(kept), range(kept, kept + 1000)):
            store.writer.write_blocking(SaveInvocations([record(number) for number in batch]))
        assert store.db.execute("SELECT count(*) FROM invocations").fetchone() == (kept + 1,)
        assert ids(invocations.list_invocations(store.db, limit=2)) == ["call-0", "call-1000"]


def test_young_tasks_and_their_endings_are_bounded_by_count(tmp_path, home, clock, monkeypatch):
    monkeypatch.setattr(retention, "ENDINGS_KEPT", 3)
    monkeypatch.setattr(sweeper, "COMMITS_PER_SWEEP", 1)
    with BlockingSupervisor(home, clock=clock) as host:
        host.create([URL], save_dir=tmp_path, task_id="unfinished")
        for task_id in "abcde":
            clock.advance(1)
            complete(host, tmp_path, task_id)
        eventually(lambda: ids(host.tasks.list()) == ["unfinished", *"cde"])
        assert [each.task_id for each in host.occurrences.list()] == [*"cde"]


def test_tasks_go_on_from_behind_one_that_was_removed(tmp_path, home):
    with BlockingSupervisor(home) as host:
        for task_id in "edcba":
            host.create([URL], save_dir=tmp_path, task_id=task_id)
        host.tasks.remove("c")
        host.tasks.remove("b")
    with BlockingSupervisor(home) as host:
        assert ids(host.tasks.list(after="c")) == ["a"]
        with pytest.raises(HookError, match=r"host\.unknown_task"):
            host.tasks.list(after="never")
        # Or else paging would come back to it for ever.
        host.create([URL], save_dir=tmp_path, task_id="c")
        assert host.tasks.list(after="c") == []


@pytest.mark.sqlite_only("it forges row numbers")
def test_a_list_whose_place_is_forgotten_skips_nothing(tmp_path, home, monkeypatch):
    monkeypatch.setattr(finalize, "FINISHED_ROWS_KEPT", 2)
    with BlockingSupervisor(home) as host:
        complete(host, tmp_path, "a")
        (entry,) = host.journal.list(finished=True)
        with pytest.raises(HookError, match="no entry"):
            host.journal.list(after="never")
        for task_id in "bc":
            complete(host, tmp_path, task_id)
        assert [e.task_id for e in host.journal.list(finished=True, after=entry.id)] == [*"bc"]
    with closing(sqlite3.connect(home / "hookrun.db")) as db, db:
        db.executemany("INSERT INTO removed_tasks VALUES (NULL, ?, 0)", zip(range(10_000)))
        db.execute("DELETE FROM tasks WHERE id = 'a'")
        assert db.execute("SELECT count(*) FROM removed_tasks").fetchone() == (10_000,)
    with BlockingSupervisor(home) as host:
        assert ids(host.tasks.list(after="0")) == [*"bc"]


LISTS = {
    "tasks": "tasks",
    "deliveries": "deliveries",
    "occurrences": "occurrences",
    "invocations": "invocations",
    "journal": "finalize_journal",
    "inbox": "reports",
}


def test_every_list_pages_alike_even_as_its_rows_are_pruned(tmp_path, home, monkeypatch):
    source = "hooks.afterComplete(() => {})"
    plugin = write_plugin(tmp_path, "acme.hook", source, hooks={"afterComplete": "audit"})
    with BlockingSupervisor(home) as host:
        host.plugins.install(plugin, approve=True)
        for task_id in "edcba":
            complete(host, tmp_path, task_id)
            (home / "inbox" / f"{task_id}.report").write_text("no report")
        host.inbox.drain()
        host.deliveries.drain()
        monkeypatch.setattr(finalize, "FINISHED_ROWS_KEPT", 4)
        for name, table in LISTS.items():
            options = {"finished": True} if name == "journal" else {}
            page = getattr(host, name).list
            whole = ids(page(**options))
            assert len(whole) >= 5, name
            assert ids(page(limit=2, **options)) == whole[:2]
            assert ids(page(after=whole[1], limit=2, **options)) == whole[2:4]
            assert page(after=whole[-1], **options) == []
            sql(home, f"DELETE FROM {table} WHERE id IN (?, ?)", *whole[:2])
            assert ids(page(after=whole[1], limit=2, **options)) == whole[2:4], name
