"""Each downloader's way of reporting, through the real adapters to an owner that watches."""

import os
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.media import make_clip, needs_ffmpeg
from support.operating import eventually
from support.plugins import write_plugin

HASH = "0123456789ABCDEF0123456789ABCDEF01234567"


def save_dir(op, host, downloader, more=""):
    op.configure(f'[ingest.{downloader}]\nsave_dir = "{op.downloads}"\n{more}')
    host.reload()


def test_an_owner_acts_on_a_report_without_being_asked(op, host):
    op.run("hookctl-aria2", "a1", "1", op.write("a.bin"))
    post = op.site.arrivals.get(timeout=30).json()
    assert (post["task"]["id"], post["filePath"]) == ("aria2-a1", f"{op.downloads}/Sorted/a.bin")
    assert op.files() == ["Sorted/a.bin"]


@pytest.mark.parametrize("name", ["a.bin", "keep.bin"])
def test_the_same_completion_three_times_is_one_occurrence(op, host, settled, name):
    path = op.write(name)
    for gid in ("a1", "a1", "b2"):
        op.run("hookctl-aria2", gid, "1", path)
    assert settled() == ["done", "duplicate", "duplicate"]
    assert {report.task_id for report in host.inbox.list()} == {"aria2-a1"}
    assert (len(host.occurrences.list()), len(op.posts())) == (1, 1)


def test_a_new_download_at_an_old_path_is_no_duplicate(op, settled):
    for _ in range(2):
        os.utime(path := op.write("a.bin"), (1, 1))
        op.run("hookctl-aria2", "a1", "1", path)
        states = settled()
    assert states == ["done", "done"]
    assert op.files() == ["Sorted/a (1).bin", "Sorted/a.bin"]


def test_aria2_reports_that_are_no_downloads_are_ignored(op, host, settled):
    op.run("hookctl-aria2", "a1", "0", "")
    op.run("hookctl-aria2-error", "a2", "0", "")
    for name in ("a.torrent", "b.META4", "[METADATA]c"):
        op.run("hookctl-aria2", "a3", "1", op.write(name))
    assert settled() == ["ignored"] * 5
    assert host.tasks.list() == []


def test_an_aria2_error_fails_a_task_once_and_leaves_its_file(op, host, settled):
    partial = op.write("a.bin")
    for gid, path in [("a1", ""), ("a1", ""), ("b2", partial), ("c3", partial)]:
        op.run("hookctl-aria2-error", gid, "1", path)
        states = settled()
    assert states == ["done", "duplicate", "done", "done"]
    assert [post["error"]["code"] for post in op.posts()] == ["TASK_ERROR"] * 3
    assert op.files() == ["a.bin"]
    op.run("hookctl-aria2", "b2", "1", partial)
    assert settled()[-1] == "done"
    assert host.tasks.list()[-1].file_path == f"{op.downloads}/Sorted/a.bin"


@pytest.mark.parametrize("name", ["-rf", "--help me", "a\nb=c", "日本語 $(id).mkv", "caf\udce9"])
@pytest.mark.parametrize("program", ["hookctl-aria2 a1 1", "hookctl ingest yt-dlp --id=-x --"])
def test_a_relative_name_is_only_text(op, settled, program, name):
    op.write(f"keep{name}" if "\udce9" in name or "\n" in name else name)
    (written,) = op.files()
    op.run(*program.split(), written, cwd=op.downloads)
    assert settled() == ["done"]
    assert op.files() == [written if written.startswith("keep") else f"Sorted/{name}"]


@pytest.mark.parametrize(
    ("files", "configured", "root"),
    [
        (["T/sub/a", "T/b"], True, "T"),
        (["T/sub/a", "T/sub/b"], True, "T"),
        (["films/T/sub/a", "films/T/b"], True, "films/T"),
        (["T/sub/a", "T/b"], False, "T"),
    ],
)
def test_aria2s_first_file_stands_for_its_torrent(op, host, settled, files, configured, root):
    if configured:
        save_dir(op, host, "aria2")
    others = [op.write(name) for name in ("other", "films/other")]
    first, _ = (op.write(name) for name in files)
    op.run("hookctl-aria2", "a1", "2", first)
    assert settled() == ["done"]
    linked = [name.replace(root, "Sorted/T") for name in files]
    assert op.files() == sorted([*files, *linked, "other", "films/other"])
    assert all(other.stat().st_nlink == 1 for other in others)


def test_a_torrent_that_cannot_be_told_from_its_neighbours_waits_for_a_setting(op, host, settled):
    first, _, _ = (op.write(name) for name in ("T/a", "T/b", "T/unwanted"))
    op.run("hookctl-aria2", "a1", "2", first)
    assert settled() == ["needs_save_dir"]
    assert "failed: 1" in op.run("hookctl", "status").stderr
    save_dir(op, host, "aria2")
    assert op.json("ingest", "retry") == {"waiting": 0, "failed": 0}
    assert "Sorted/T/b" in op.files()


@pytest.mark.parametrize("program", ["hookctl-aria2", "hookctl-aria2-bt"])
def test_a_file_that_aria2_seeds_stays(op, settled, program):
    path = op.write("a.iso")
    if program == "hookctl-aria2":
        op.write("a.iso.aria2")
    op.run(program, "a1", "1", path)
    settled()
    (op.downloads / "a.iso.aria2").unlink(missing_ok=True)
    op.run("hookctl-aria2", "a1", "1", path)
    assert settled() == ["done", "duplicate"]
    assert path.samefile(op.downloads / "Sorted/a.iso")


def test_the_end_of_seeding_is_no_second_download(op, settled):
    chosen, _, control = (op.write(name) for name in ("T/a", "T/unwanted", "T.aria2"))
    op.run("hookctl-aria2-bt", "a1", "1", chosen)
    settled()
    control.unlink()
    op.run("hookctl-aria2", "a1", "1", chosen)
    assert settled() == ["done", "duplicate"]
    assert chosen.exists()


def test_a_plugin_cannot_rename_a_seeding_file_whose_finalize_failed(op, host, settled):
    source = 'hooks.onError(() => fs.task.rename("broken").catch((e) => log.warn(e.code)));'
    manifest = {"hooks": {"onError": "enrich"}, "permissions": ["fs.task.write"]}
    host.plugins.install(write_plugin(op.folder, "acme.tidy", source, **manifest), approve=True)
    op.run("hookctl-aria2-bt", "a1", "1", op.write("bad.iso"))
    op.run("hookctl-aria2", "b2", "1", op.write("bad.zip"))
    settled()
    assert op.files() == ["bad.iso", "broken"]
    assert (op.downloads / "broken").read_text() == "bad.zip"


def test_a_download_in_a_subfolder_stays_there_unless_a_plugin_moves_it(op, host, settled):
    save_dir(op, host, "yt-dlp")
    for name in ("channel/keep.mp4", "channel/a.mp4"):
        op.run("hookctl", "ingest", "yt-dlp", op.write(name))
    assert settled() == ["done", "done"]
    assert op.files() == ["Sorted/a.mp4", "channel/keep.mp4"]


def test_transmission_reports_through_its_environment(op, host, settled):
    op.write("T/a")
    env = {"TR_TORRENT_DIR": f"{op.downloads}/", "TR_TORRENT_HASH": HASH}
    for name in ("T", "", ".", "..", "gone"):
        op.run(
            "hookctl-transmission", cwd="/", TR_TORRENT_NAME=name, TR_TORRENT_LABELS="a,b", **env
        )
    failures = ["malformed_report", "no_own_folder", "no_own_folder", "path_missing"]
    assert settled() == ["done", *failures]
    (task,) = host.tasks.list()
    assert (task.type, task.info_hash, task.category) == ("bt", HASH.lower(), "a")
    assert op.files() == ["Sorted/T/a", "T/a"]
    op.run("hookctl", "ingest", "dismiss")
    assert settled() == ["done", *["ignored"] * 4]


def qbittorrent(op, **values):
    """Run the line that `setup` prints, as qBittorrent does: split first, then filled in."""
    words = shlex.split(op.run("hookctl", "ingest", "setup", "qbittorrent").stdout)
    values = {"L": "", "I": "-", "K": "k1", **values}
    op.run(*(w[:-2] + str(values[w[-1]]) if w[-2:-1] == "%" else w for w in words))


def test_qbittorrent_may_pass_empty_values_and_dashes(op, host, settled):
    save_dir(op, host, "qbittorrent", "settle = 0")
    qbittorrent(op, F=op.write("-x.iso"), D=op.downloads)
    qbittorrent(op, F=op.write("keep.iso"), D=op.downloads, L="--films", K="k2")
    qbittorrent(op, F=op.downloads, D=op.downloads, K="k3")
    assert settled() == ["done", "done", "no_own_folder"]
    assert op.files() == ["-x.iso", "Sorted/-x.iso", "keep.iso"]
    assert [task.category for task in host.tasks.list()] == [None, "--films"]


def test_a_path_that_qbittorrent_is_still_moving_is_waited_for(op, host, clock, settled):
    def waits():
        eventually(lambda: any(due == clock.now + 2 for due, *_ in clock._timers))

    incomplete = op.write("incomplete/a.iso", "whole")
    qbittorrent(op, F=incomplete, D=op.downloads / "done")
    # Its move waits in a queue, and then stalls halfway.
    for text in (None, None, "who", None, "whole"):
        waits()
        if text:
            op.write("done/a.iso", text)
        if text == "whole":
            incomplete.unlink()
        clock.advance(2)
    waits()
    assert host.tasks.list() == []
    clock.advance(2)
    assert settled() == ["done"]
    assert (op.downloads / "done/Sorted/a.iso").read_text() == "whole"


def test_a_plugin_that_refuses_a_file_fails_its_report_once(op, host, settled):
    path = op.write("bad.bin")
    for _ in range(2):
        op.run("hookctl-aria2", "a1", "1", path)
    assert settled()[1] == "duplicate"
    assert host.inbox.list(state="failed")[0].reason.plugin_id == "acme.sorter"
    assert (op.files(), len(op.posts())) == (["bad.bin"], 1)
    host.plugins.disable("acme.sorter")
    op.run("hookctl", "ingest", "retry", "1")
    assert settled() == ["done", "duplicate"]
    assert host.tasks.get("aria2-a1").status == "completed"
    assert "unknown_report" in op.run("hookctl", "ingest", "retry", "1", status=1).stderr


def test_twenty_repeats_at_once_are_one_task(op, settled):
    path = op.write("a.bin")
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda n: op.run("hookctl-aria2", f"g{n}", "1", path), range(20)))
    assert sorted(settled()) == ["done"] + ["duplicate"] * 19
    assert len(op.posts()) == 1


def test_an_adapter_beside_an_owner_loads_no_more_than_it_needs(op, host):
    imports = op.run("hookctl-aria2", "a1", "0", "", PYTHONPROFILEIMPORTTIME="1").stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "hookrun.journal.inbox" in loaded
    assert not loaded & {"asyncio", "click", "msgspec", "sqlite_utils"}


def test_an_adapter_that_cannot_write_its_report_says_so(op):
    done = op.run("hookctl-aria2", "a1", "1", "a", status=1, HOOKCTL_HOME=str(op.write("file")))
    assert "host.ingest.inbox_unusable" in done.stderr
    assert "GID" in op.run("hookctl-aria2", status=2).stderr


@needs_ffmpeg
@pytest.mark.parametrize("adapter", ["hookctl-aria2", "hookctl ingest aria2"])
def test_ffmpeg_works_although_aria2_leaves_sigchld_ignored(op, adapter):
    source = """hooks.beforeFinalize(async (ctx) => {
      const output = `${ctx.task.saveDir}/a.wav`;
      await ffmpeg.extractAudio({input: ctx.inputFilePath, output, codec: "wav"}).result;
      ctx.update({filePath: output});
    });"""
    hooks, permissions = {"beforeFinalize": "post-process"}, ["ffmpeg", "fs.task.write"]
    plugin = write_plugin(op.folder, "acme.sound", source, hooks=hooks, permissions=permissions)
    op.run("hookctl", "install", plugin, "--yes")
    clip = make_clip(op.downloads / "a.mkv")
    done = op.run("bash", "-c", f"trap '' CHLD; exec {adapter} a1 1 {shlex.quote(str(clip))}")
    assert (op.files(), done.stderr) == (["a.wav"], "")
