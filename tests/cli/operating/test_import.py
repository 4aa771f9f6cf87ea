"""`hookctl import`, and downloads that are reported a second time."""

import json
import os
import pty
import sqlite3
from contextlib import ExitStack, closing, suppress

import pytest

from hookrun.journal.store.store import DATABASE_NAME
from hookrun.supervisor import HookError, drop_report
from support.hookctl import hookctl
from support.plugins import write_plugin

FILER = """
hooks.beforeFinalize(async () => {
  const files = await plan.files();
  if (!files.some(({path}) => path.endsWith(".mkv"))) return;
  await plan.decide(files.map(({id, path}) => path.endsWith(".mkv")
    ? {file: id, library: "tv", path: path.split("/").pop(), rule: "video"}
    : {file: id, leave: true, rule: "no video"}));
});
"""


@pytest.fixture
def tv(op):
    (folder := op.folder / "tv").mkdir()
    op.configure(f'[libraries.tv]\npath = "{folder}"\n[ingest.aria2]\nsave_dir = "{op.downloads}"')
    hooks, permissions = {"beforeFinalize": "enrich"}, ["fs.task.write", "library.tv"]
    with op.owner() as host:
        filer = write_plugin(op.folder, "acme.filer", FILER, hooks=hooks, permissions=permissions)
        host.plugins.install(filer, approve=True)
    return folder


@pytest.fixture(params=["alone", "beside an owner"])
def either(request, op, tv):
    with ExitStack() as stack:
        if request.param != "alone":
            stack.enter_context(op.owner())
        yield


def everything(op):
    """Each file outside the home, and each row within it."""
    paths = (path for path in op.folder.rglob("*") if op.home not in (path, *path.parents))
    files = {path: (info.st_mtime_ns, info.st_ctime_ns) for path in paths if (info := path.stat())}
    with closing(sqlite3.connect(f"file:{op.home / DATABASE_NAME}?mode=ro", uri=True)) as db:
        tables = ("tasks", "finalize_journal", "occurrences", "deliveries", "reports")
        return files, [db.execute(f"SELECT count(*) FROM {name}").fetchone() for name in tables]


def test_a_dry_run_says_what_an_import_then_does_and_a_second_changes_nothing(op, tv, either):
    for name in ("Pack/e1.mkv", "Pack/x.nfo", "Pack/e2.mkv.part", "a.bin", "Album/1.flac", "keep"):
        op.write(name)
    dl, before = op.downloads, everything(op)
    foreseen = op.run("hookctl", "import", dl, "--dry-run")
    assert everything(op) == before
    assert foreseen.stdout.splitlines() == [
        f"{dl}/Album -> {dl}/Sorted/Album  (acme.sorter)",
        f"{dl}/Pack/",
        f"  e1.mkv -> {tv}/e1.mkv  (acme.filer: video)",
        "  e2.mkv.part is left out, as it is unfinished",
        "  x.nfo is left out  (acme.filer: no video)",
        f"{dl}/a.bin -> {dl}/Sorted/a.bin  (acme.sorter)",
        f"{dl}/keep stays where it is  (no rule matched)",
    ]
    paths = sorted(dl.iterdir())
    assert op.run("hookctl", "import", *paths).stdout == foreseen.stdout
    assert (tv / "e1.mkv").samefile(dl / "Pack/e1.mkv")
    assert (dl / "Sorted/Album/1.flac").samefile(dl / "Album/1.flac")
    op.run("hookctl", "deliveries", "drain")
    assert len(op.posts()) == 4

    before, again = everything(op), op.json("import", *paths)
    assert everything(op) == before
    assert [each["task_id"] for each in again] == [None] * 4
    fates = [file["outcome"] for each in again for file in each["files"]]
    assert fates == ["present", "present", "partial", "left_out", "present", "in_place"]


def test_show_finds_a_file_from_either_end_and_names_its_rule(op, tv):
    op.write("Pack/e1.mkv"), op.write("Pack/x.nfo"), op.write("keep")
    hookctl(op.home, "import", op.downloads)
    for path in (tv / "e1.mkv", tv, op.downloads / "Pack/x.nfo"):
        assert (
            f"-> {tv}/e1.mkv  (acme.filer: video)" in hookctl(op.home, "tasks", "show", path).stdout
        )
    assert "(no rule matched)" in hookctl(op.home, "tasks", "show", op.downloads / "keep").stdout
    shown = json.loads(hookctl(op.home, "tasks", "show", tv, "--json").stdout)
    assert [each["rule"] for each in shown["outcomes"]] == ["video", "no video"]
    hookctl(op.home, "tasks", "show", op.downloads / "Pack/never.mkv", status=1)


def test_undo_takes_a_path_unless_it_could_mean_several_tasks(op, tv):
    first, second = op.write("a.mkv"), op.write("b.mkv")
    hookctl(op.home, "import", op.downloads)
    assert "several tasks" in hookctl(op.home, "undo", tv, status=2).stderr
    assert hookctl(op.home, "undo", first).stdout == f"{tv}/a.mkv is removed\n"
    assert "No completed task" in hookctl(op.home, "undo", first, status=1).stderr
    assert (tv / "b.mkv").samefile(second)
    hookctl(op.home, "undo", tv)
    assert (os.listdir(tv), op.files()) == ([], ["a.mkv", "b.mkv"])


def test_a_newcomer_is_told_of_a_missing_plugin_and_of_a_missing_library(op):
    assert "No plugin places" in hookctl(op.home, "import", "-n", op.write("a.mkv")).stderr
    op.configure(f'libraries.tv.path = "{op.folder}/tv"')
    assert f"library tv at {op.folder}/tv is not there" in hookctl(op.home, "status").output


def test_a_save_folders_library_and_recycle_bin_are_no_downloads(op, tv):
    for name in ("a.mkv", "#recycle/b.mkv", "media/tv/Show/c.mkv", ".hidden.mkv"):
        op.write(name)
    op.configure(
        f'libraries.tv.path = "{op.downloads}/media/tv"\ningest.aria2.save_dir = "{op.downloads}"'
    )
    hookctl(op.home, "import", op.downloads)
    assert sorted(os.listdir(op.downloads / "media/tv")) == ["Show", "a.mkv"]


def test_a_link_among_the_downloads_is_not_followed(op, tv):
    (private := op.folder / "private.mkv").write_text("mine")
    (op.downloads / "a.mkv").symlink_to(private)
    refused = hookctl(op.home, "import", "--mode", "move", op.downloads, status=1)
    assert "is a symbolic link" in refused.stderr
    assert (os.listdir(tv), private.exists()) == ([], True)


def test_a_dry_run_leaves_waiting_work_alone(op, tv):
    drop_report(op.home, {"downloader": "yt-dlp", "path": str(op.write("waiting.mkv"))})
    hookctl(op.home, "import", "-n", op.write("a.mkv"))
    assert os.listdir(tv) == []


def test_a_path_that_fails_stops_no_other(op, tv):
    paths = [op.downloads / "gone", "", op.write("bad.bin"), op.home, op.write("a.mkv")]
    results = json.loads(hookctl(op.home, "import", *paths, "--json", status=1).stdout)
    assert [each["error"] is None for each in results] == [False] * 4 + [True]
    assert os.listdir(tv) == ["a.mkv"]
    assert "bad.bin: " in hookctl(op.home, "import", paths[2], status=1).stderr


def test_the_python_call(op, tv):
    file, told = op.write("deep/a.bin"), []
    with op.owner() as host:
        imported = op.client.import_path(file, mode="move", progress=told.append)
        assert host.tasks.get(imported.task_id).file_path == f"{op.downloads}/Sorted/a.bin"
        assert told[-1].done_bytes == len("deep/a.bin")
        assert op.files() == ["Sorted/a.bin"]

        op.write("b.mkv"), (control := op.write("b.mkv.aria2"))
        for path in (op.downloads / "b.mkv", control):
            assert [file.outcome for file in host.import_path(path).files] == ["partial"]
        tv.rmdir()
        with pytest.raises(HookError, match="library_unavailable"):
            host.import_path(op.write("c.mkv"))
        with pytest.raises(HookError, match="save_dir_missing"):
            host.import_path(op.write("d.bin"), save_dir=op.folder / "typo")
        tv.mkdir()
        host.undo(host.import_path(op.downloads / "c.mkv").task_id)
        host.import_path(op.downloads / "c.mkv")
        assert [task.status for task in host.tasks.list()] == ["completed"] * 2
        (tv / "c.mkv").unlink()
        host.import_path(op.downloads / "c.mkv")
        assert (os.listdir(tv), len(host.tasks.list())) == (["c.mkv"], 3)


def test_a_terminal_is_shown_progress_and_no_name_can_command_it(op, either):
    file = op.write(os.fsdecode(b"[red]\x1b]0;x\x07\xff{0}\xe2\x80\xae\r.mkv"), "x" * 10**6)
    ours, theirs = pty.openpty()
    options = {"stdout": theirs, "stderr": theirs, "env": {"TERM": "xterm", "COLUMNS": "200"}}
    with op.started("hookctl", "import", file, **options) as program, open(ours, "rb", 0) as screen:
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while data := screen.read(4096):
                shown += data
        assert program.wait() == 0
    assert b"1/1 [red]" in shown
    assert b"976.6/976.6 KiB" in shown
    assert b"(acme.filer: video)" in shown
    assert not any(raw in shown for raw in (b"\x1b]", b"\x07", b"\xff", b"\xe2\x80\xae"))


@pytest.mark.parametrize("downloader", ["transmission", "qbittorrent", "aria2"])
@pytest.mark.parametrize("kind", ["mkv", "flac"])
def test_a_torrent_that_finishes_again_adds_only_its_new_files(op, tv, downloader, kind):
    op.configure(f"{(op.home / 'hookrun.toml').read_text()}\n[ingest.qbittorrent]\nsettle = 0")
    first, unfinished = op.write(f"T/1.{kind}"), op.write(f"T/2.{kind}.part")
    report = {"downloader": downloader, "hash": "a" * 40, "save_path": str(op.downloads)}
    report |= {"name": "T", "path": str(first.parent), "id": "a" * 16}
    if downloader == "aria2":
        report |= {"path": str(first), "files": "2", "event": "seeding"}
    place = tv if kind == "mkv" else op.downloads / "Sorted/T"
    with op.owner() as host:

        def finished():
            drop_report(op.home, report)
            host.inbox.drain()
            return sorted(os.listdir(place))

        assert finished() == [f"1.{kind}"]
        unfinished.unlink(), op.write(f"T/2.{kind}")
        assert finished() == finished() == [f"1.{kind}", f"2.{kind}"]
        reports = host.inbox.list()
        assert [each.state for each in reports] == ["done", "done", "duplicate"]
        fates = [each.outcome for each in host.tasks.files(reports[1].task_id)]
    assert fates == ["present", "placed"]
