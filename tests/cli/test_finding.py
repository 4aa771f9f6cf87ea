"""`--since`, the newest rows in a table, and `tasks show` by a path or the start of an id."""

import json
import os
import sqlite3
from contextlib import closing
from functools import partial

import pytest

from hookrun.journal.store.store import DATABASE_NAME
from hookrun.journal.store.tasks import list_tasks
from hookrun.supervisor import BlockingSupervisor, drop_report
from support import hookctl as shell
from support.clock import ManualClock

DAY = 86_400
# 2020-01-01 at noon, UTC.
START = 1_577_880_000
on_both = pytest.mark.parametrize("database", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def hookctl(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return partial(shell.hookctl, tmp_path / "home")


@pytest.fixture
def five_days(tmp_path):
    """A report and its task on each."""
    clock = ManualClock(START)
    with BlockingSupervisor(tmp_path / "home", clock=clock) as host:
        for day in "abcde":
            (path := tmp_path / f"{day}.bin").write_text(day)
            drop_report(tmp_path / "home", {"downloader": "yt-dlp", "id": day, "path": str(path)})
            host.inbox.drain()
            clock.now += DAY


@pytest.mark.parametrize("group", ["tasks", "ingest"])
def test_a_table_has_the_newest_and_json_the_oldest(hookctl, five_days, group):
    def days(*options):
        printed = hookctl(group, "list", *options).stdout
        return "".join(
            sorted(
                (d for d in "abcde" if f"yt-dlp-{d}" in printed),
                key=lambda d: printed.index(f"yt-dlp-{d}"),
            )
        )

    assert days("--limit", 2) == "de"
    assert days("--limit", 2, "--json") == "ab"
    assert days("--limit", 2, "--after", "yt-dlp-a" if group == "tasks" else 1) == "bc"
    assert days("--since", "2020-01-03T00:00Z") == "cde"
    assert days("--since", "2020-01-03T00:00Z", "--limit", 1, "--json") == "c"
    assert days("--since", "1h") == ""
    assert "newest 4" in hookctl(group, "list", "--limit", 4).stderr
    assert hookctl(group, "list", "--limit", 5).stderr == ""
    assert "neither an age" in hookctl(group, "list", "--since", "soon", status=2).stderr


@on_both
def test_since_holds_though_the_clock_was_set_back(tmp_path):
    clock = ManualClock(START)
    with BlockingSupervisor(tmp_path / "home", clock=clock) as host:
        for name, step in (("first", -60), ("early", 120), ("last", 0)):
            host.fail(name, save_dir=tmp_path)
            clock.now += step
        assert [task.id for task in host.tasks.list(since=START * 1000)] == ["first", "last"]


def shown(hookctl, named):
    return json.loads(hookctl("tasks", "show", named, "--json").stdout)["id"]


@on_both
def test_show_takes_the_start_of_an_id(hookctl):
    for task_id in ("abc", "abcd1", "abcd2", "a%_é"):
        hookctl("fail", task_id, "--save-dir", ".")
    assert [shown(hookctl, each) for each in ("abc", "abcd2", "a%")] == ["abc", "abcd2", "a%_é"]
    assert "abcd2, abcd1." in hookctl("tasks", "show", "abcd", status=2).stderr
    assert "host.unknown_task" in hookctl("tasks", "show", "a_", status=1).stderr
    hookctl("tasks", "show", "", status=2)


@on_both
@pytest.mark.parametrize(
    "name", ["Album", "new\nline", os.fsdecode(b"caf\xe9"), "/".join(["x" * 250] * 5)], ids=range(4)
)
def test_show_takes_where_a_download_was_or_is(hookctl, tmp_path, name):
    (tmp_path / "alias").symlink_to("in")
    for task_id, folder in (("one", name), ("two", f"{name}2")):
        (tmp_path / "in" / folder).mkdir(parents=True)
        (tmp_path / "in" / folder / "a.flac").touch()
        hookctl("finalize", f"in/{folder}", "--save-dir", "out", "--task", task_id)
    (arrived,) = (each for each in os.listdir("out") if not each.endswith("2"))
    for path in (f"in/{name}/", f"alias/{name}/a.flac", f"{tmp_path}/out/{arrived}/a.flac"):
        assert shown(hookctl, path) == "one"
    assert shown(hookctl, "out") == "two"
    assert "Earlier tasks for this path: one." in hookctl("tasks", "show", "out").stderr
    assert "host.unknown_task" in hookctl("tasks", "show", f"in/{name}3", status=1).stderr


@pytest.mark.parametrize(
    "filters", [{"since": 10**12}, {"id_prefix": "t123-"}, {"spellings": ["/dl/123/a.mkv"]}]
)
def test_finding_a_task_does_not_read_the_others(hookctl, tmp_path, filters):
    hookctl("fail", "t", "--save-dir", ".")
    with closing(sqlite3.connect(tmp_path / "home" / DATABASE_NAME)) as db:
        own = {"position": "NULL", "id": "'t' || n || '-'", "created_at": "iif(n = 20000, 1e12, n)"}
        own["file_path"] = "CAST('/dl/' || n AS BLOB)"
        columns = [own.get(name, name) for _, name, *_ in db.execute("PRAGMA table_info(tasks)")]
        db.execute("UPDATE tasks SET created_at = 0")
        db.execute(
            f"""WITH RECURSIVE counting (n) AS
                    (SELECT 1 UNION ALL SELECT n + 1 FROM counting LIMIT 20000)
                INSERT INTO tasks SELECT {", ".join(columns)} FROM counting, tasks"""
        )
        thousands = []
        db.set_progress_handler(lambda: thousands.append(1), 1000)
        assert len(list_tasks(db, limit=100, newest=True, **filters)) == 1
        assert len(thousands) < 5
