"""`[ingest.watch]`, under a clock that the test moves."""

import os
import shutil
import signal
from contextlib import contextmanager

import pytest

from hookrun.supervisor import BlockingSupervisor, HookError
from hookrun.supervisor.downloads.ingest import sightings
from support.mounts import stoppable
from support.operating import eventually
from support.plugins import write_plugin

SETTLE = 30
QUICKLY = "settle = 0.1\npoll = 0.05"


@pytest.fixture
def watching(op, clock):
    @contextmanager
    def start(more=""):
        op.configure(f'[ingest.watch]\nfolders = ["{op.downloads}"]\n{more}')
        with op.owner(clock=clock) as host:
            host.inbox.drain()
            yield host

    return start


@pytest.fixture
def imported(clock):
    def after(host, seconds=SETTLE):
        """The entries that have been reported, once this much more time has passed."""
        host.inbox.drain()
        clock.advance(seconds)
        host.inbox.drain()
        return [os.path.basename(report.fields["path"]) for report in host.inbox.list()]

    return after


def test_an_entry_is_linked_once_it_has_been_still_for_long_enough(op, watching, imported):
    with watching() as host:
        file = op.write("Album/a.flac", "half")
        # A volume whose clock is years behind.
        os.utime(file, (0, 0))
        assert imported(host, SETTLE - 1) == []
        op.write("Album/.b.flac.Xy12zQ")
        assert imported(host, SETTLE - 1) == []
        assert imported(host, 1) == ["Album"]
        assert file.samefile(op.downloads / "Sorted/Album/a.flac")
        assert [report.state for report in host.inbox.list()] == ["done"]


@pytest.mark.parametrize("mode", ["link", "copy", "move"])
def test_nothing_is_imported_again_nor_is_what_was_made_of_it(op, watching, imported, mode):
    op.write("a.bin"), op.write("Album/b.bin")
    again = "hooks.beforeFinalize((ctx) => ctx.update({filePath: `${ctx.filePath}.new`}))"
    renamer = write_plugin(op.folder, "acme.again", again, hooks={"beforeFinalize": "enrich"})
    for _start in range(2):
        with watching(f'mode = "{mode}"') as host:
            host.plugins.install(renamer, approve=True)
            host.plugins.disable("acme.sorter")
            for _ in range(2):
                assert imported(host) == ["Album", "a.bin"]
    assert [name for name in op.files() if "new" in name] == ["Album.new/b.bin", "a.bin.new"]


@pytest.mark.parametrize(
    ("whole", "partial"),
    [
        ("Show/a.mkv", "Show/deep/b.mkv.part"),
        ("Show/a.mkv", "Show/b.mkv.!qB"),
        ("Show/a.mkv", "Show.aria2"),
        ("Show", "Show.part"),
        ("Show", "Show.crdownload"),
    ],
)
def test_a_partial_file_holds_its_entry_back(op, watching, imported, whole, partial):
    op.write(whole), op.write(partial), op.write("alone.mkv.PART")
    with watching() as host:
        assert imported(host, 86_400) == []
        (op.downloads / partial).unlink()
        assert imported(host) == ["Show"]


def test_clutter_and_our_own_folders_are_no_entries(op, watching, imported):
    for name in (".hidden", "@eaDir/a.jpg", "#recycle/b.mkv", "media/tv/c.mkv", "keep/d.mkv"):
        op.write(name)
    (op.downloads / "empty").mkdir()
    with watching(f'[libraries.tv]\npath = "{op.downloads}/media/tv"') as host:
        assert imported(host) == ["keep"]
        op.write("keep/.DS_Store"), op.write("keep/@eaDir/d.mkv/thumb.jpg")
        assert imported(host) == ["keep"]


@pytest.mark.parametrize("mount_point", [True, False])
def test_a_folder_that_goes_away_is_waited_for_and_not_forgotten(
    op, watching, imported, mount_point
):
    op.write("keep.bin")
    with watching() as host:
        assert imported(host) == ["keep.bin"]
        op.downloads.rename(op.folder / "away")
        if mount_point:
            op.downloads.mkdir()
        assert imported(host) == ["keep.bin"]
    with watching() as host:
        assert imported(host) == ["keep.bin"]
        warned = [each.code for each in host.status().warnings]
        assert ("host.ingest.not_watching" in warned) != mount_point
        assert op.downloads.exists() == mount_point
        (op.folder / "away").rename(op.downloads)
        op.write("keep too.bin")
        assert imported(host) == ["keep.bin", "keep too.bin"]


@pytest.mark.parametrize("database", ["sqlite", "postgres"], indirect=True)
def test_a_file_that_was_moved_away_is_new_when_it_is_dropped_again(op, watching, imported):
    (original := op.folder / "a.bin").write_text("same")
    (out := op.folder / "out").mkdir()
    with watching(f'mode = "move"\nsave_dir = "{out}"') as host:
        for count in (1, 2):
            shutil.copy2(original, op.downloads)
            assert imported(host) == ["a.bin"] * count
            assert op.files() == []
            (out / "Sorted/a.bin").unlink()


def test_a_volume_that_hangs_holds_up_neither_another_folder_nor_status(op, monkeypatch):
    monkeypatch.setattr(sightings, "_ANSWER_SECONDS", 1)
    (share := op.folder / "share").mkdir()
    (share / "late.bin").write_text("late")
    with stoppable(op.folder / "nas", share) as (nas, server):
        folders = f'folders = ["{nas}", "{op.downloads}"]'
        op.configure(f'libraries.tv.path = "{nas}/tv"\n[ingest.watch]\n{folders}\n{QUICKLY}')
        server.send_signal(signal.SIGSTOP)
        with op.owner() as host:
            op.write("a.bin")
            eventually(op.posts, 30)
            assert [each.message for each in host.status().warnings] == [
                f"The library tv at {nas}/tv does not answer.",
                f"The watched folder {nas} does not answer.",
            ]
            server.send_signal(signal.SIGCONT)
            eventually((share / "Sorted/late.bin").exists)


def test_an_entry_that_fails_is_not_tried_again_until_it_changes(op, watching, imported):
    op.write("bad.bin")
    with watching() as host:
        assert imported(host) == imported(host) == ["bad.bin"]
        op.write("bad.bin", "mended")
        assert imported(host) == ["bad.bin", "bad.bin"]
        assert [report.state for report in host.inbox.list()] == ["failed", "failed"]


def test_serve_takes_up_a_folder_at_a_reload_and_status_says_when_nothing_watches(op):
    with op.owner():
        pass
    with op.serving():
        op.configure(f'[ingest.watch]\nfolders = ["~/dl"]\n{QUICKLY}')
        op.run("hookctl", "reload")
        op.write(os.fsdecode(b"caf\xe9\n.bin"))
        (post,) = eventually(op.posts)
    assert post["filePath"] == f"{op.downloads}/Sorted/caf\ufffd\n.bin"
    assert "Nothing watches" in op.json("status")["warnings"][0]["message"]


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ({"watch": {"folders": "/drop"}}, "`ingest.watch.folders` must be a list"),
        ({"watch": {"folders": ["drop"]}}, r"folders\[0\]` must be an absolute path"),
        ({"watch": {"folder": ["/drop"]}}, "did you mean `folders`"),
        ({"watch": {"inbox": "/drop"}}, "`inbox` is for a downloader"),
        ({"watch": ["/drop"]}, "`ingest.watch` must be a table"),
        ({"aria2": {"folders": ["/drop"]}}, "unknown key `ingest.aria2.folders`"),
    ],
)
def test_a_mistake_in_the_settings_is_named(op, table, complaint):
    with (
        pytest.raises(HookError, match=complaint),
        BlockingSupervisor(op.home, settings={"ingest": table}),
    ):
        pass


def test_the_settings_in_force_can_be_given_back(op, watching):
    with watching() as host:
        tree = host.settings()
    assert tree["ingest"]["watch"]["mode"] == "link"
    with BlockingSupervisor(op.home, settings=tree) as host:
        assert host.settings() == tree
