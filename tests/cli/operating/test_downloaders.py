"""The real downloaders, set up with the lines that `hookctl ingest setup` prints."""

import shlex
from contextlib import ExitStack

import pytest

from support.downloaders import (
    TREE,
    free_port,
    qbittorrent,
    setup_lines,
    transmission,
    web_seeded_torrent,
)
from support.operating import eventually
from support.programs import needs

LOOPBACK_ONLY = [
    "--interface=127.0.0.1",
    "--disable-ipv6",
    "--enable-dht=false",
    "--enable-dht6=false",
    "--bt-enable-lpd=false",
    "--enable-peer-exchange=false",
]


@pytest.fixture(params=["alone", "with serve"])
def ready(request, op):
    with op.owner():
        pass
    with ExitStack() as stack:
        if request.param == "with serve":
            stack.enter_context(op.serving())
        yield op
        # An adapter that became the owner is nobody's child any more.
        op.run("hookctl", "ingest", "drain")
        if request.param == "alone":
            eventually(lambda: op.json("status")["owner_pid"] is None)


def aria2(op):
    (conf := op.folder / "aria2.conf").write_text(setup_lines(op, "aria2"))
    return ["aria2c", f"--conf-path={conf}", f"--dir={op.downloads}", *LOOPBACK_ONLY]


def assert_linked(op):
    (post,) = eventually(op.posts)
    assert post["filePath"] == f"{op.downloads}/Sorted/T"
    for name, data in TREE.items():
        assert (op.downloads / "T" / name).read_bytes() == data
        assert (op.downloads / "T" / name).samefile(op.downloads / "Sorted/T" / name)
    return post


@needs("aria2c")
def test_aria2_drives_a_file_and_a_404_to_the_webhook(ready):
    urls = [ready.site.route("/a%20b.bin", "whole"), ready.site.url("/gone")]
    ready.run(*aria2(ready), "--force-sequential", *urls, status=3)
    eventually(lambda: len(ready.posts()) == 2)
    assert sorted(post["task"]["status"] for post in ready.posts()) == ["completed", "error"]
    assert ready.files() == ["Sorted/a b.bin"]
    assert (ready.downloads / "Sorted/a b.bin").read_text() == "whole"


@needs("aria2c")
def test_aria2_keeps_seeding_a_torrent_that_a_plugin_has_renamed(op):
    url = op.site.route("/t.torrent", web_seeded_torrent(op)[0])
    with op.owner() as host:
        options = [f"--listen-port={free_port()}", "--seed-time=0.01", url]
        op.run(*aria2(op), *options)
        eventually(lambda: len(host.inbox.list()) == 3)
        host.inbox.drain()
        assert sorted(each.state for each in host.inbox.list()) == ["done", "duplicate", "ignored"]
        assert_linked(op)


def test_yt_dlp_drives_a_file_to_the_webhook(ready):
    url = ready.site.route("/-it's%20$a.mp4", "clip", headers={"Content-Type": "video/mp4"})
    options = ["--ignore-config", "--no-cache-dir", "--proxy", "", "-o", "%(title)s.%(ext)s"]
    ready.run(
        "yt-dlp", *options, *shlex.split(setup_lines(ready, "yt-dlp")), url, cwd=ready.downloads
    )
    (post,) = eventually(ready.posts)
    assert post["filePath"] == f"{ready.downloads}/Sorted/-it's $a.mp4"
    assert ready.files() == ["Sorted/-it's $a.mp4"]
    assert ready.json("tasks", "list")[0]["source_url"].startswith(ready.site.url("/"))


def test_yt_dlps_side_files_follow_the_video_which_is_downloaded_once(op):
    op.site.route("/v.mp4", "clip", headers={"Content-Type": "video/mp4"})
    op.site.route("/en.vtt", "WEBVTT\n")
    page = """<title>Talk</title><video><source src="/v.mp4" type="video/mp4">
              <track kind="subtitles" srclang="en" src="/en.vtt"></video>"""
    url = op.site.route("/talk", page, headers={"Content-Type": "text/html"})
    options = ["--ignore-config", "--no-cache-dir", "--proxy", "", "-o", "Talk.%(ext)s"]
    (config := op.folder / "yt-dlp.conf").write_text(setup_lines(op, "yt-dlp"))
    options += ["--config-locations", config, "--write-subs", "--write-info-json"]
    others = ["Sorted/Talk.mp4", "Talk.2.en.vtt", "Talk.notes.txt"]
    for name in others:
        op.write(name)
    with op.owner() as host:
        for _ in range(2):
            op.run("yt-dlp", *options, url, cwd=op.downloads)
            host.inbox.drain()
        (task,) = host.tasks.list()
        assert task.file_path == f"{op.downloads}/Sorted/Talk (1).mp4"
        endings = ["en.vtt", "info.json", "mp4"]
        assert op.files() == [*(f"Sorted/Talk (1).{each}" for each in endings), *others]
        assert [seen.target for seen in op.site.requests].count("/v.mp4") == 1
        host.undo(task.id)
    assert op.files() == sorted([*(f"Talk.{each}" for each in endings), *others])


@needs("transmission-daemon")
def test_transmission_drives_a_torrent_to_the_webhook_and_keeps_it(ready):
    torrent, info_hash = web_seeded_torrent(ready)
    with transmission(ready, torrent):
        assert assert_linked(ready)["task"]["infoHash"] == info_hash


@needs("transmission-daemon")
@pytest.mark.parametrize(
    ("name", "inside"), [("Dune: Part Two.mkv", ""), ("Monsters, Inc.", "film.mkv")]
)
def test_a_torrent_is_found_under_the_name_that_transmission_gave_it(op, name, inside):
    torrent, _ = web_seeded_torrent(op, name, {inside: b"film"})
    with op.owner(), transmission(op, torrent):
        (post,) = eventually(op.posts)
    (kept,) = (path for path in op.downloads.iterdir() if path.name != "Sorted")
    assert post["filePath"] == f"{op.downloads}/Sorted/{kept.name}"
    assert (kept / inside).samefile(op.downloads / "Sorted" / kept.name / inside)


@needs("qbittorrent-nox")
@pytest.mark.parametrize("incomplete", [False, True], ids=["in place", "moved when complete"])
def test_qbittorrent_has_nothing_added_inside_a_torrent_of_one_file(op, incomplete):
    name = 'Film "2020" %D'
    torrent, info_hash = web_seeded_torrent(op, name, {"film.mkv": b"film"})
    with op.owner() as host:
        host.plugins.disable("acme.sorter")
        host.plugins.install("hookrun.sort", approve=True)
        host.plugins.configure("hookrun.sort", {"rules": [{"rename": "Renamed"}]})
        with qbittorrent(op, torrent, incomplete=incomplete):
            (post,) = eventually(op.posts)
    assert post["task"]["infoHash"] == info_hash
    assert op.files() == [f"{name}/film.mkv", "Renamed/film.mkv"]


@needs("aria2c")
@pytest.mark.parametrize("secret", ["right", "wrong"])
def test_aria2_is_asked_for_the_url_that_failed(op, secret):
    port, url = free_port(), op.site.url("/gone.iso")
    rpc = f'rpc_url = "http://127.0.0.1:{port}/jsonrpc"\nrpc_secret = "{secret}"'
    op.configure(f"[ingest.aria2]\n{rpc}")
    options = ["--enable-rpc", f"--rpc-listen-port={port}", "--rpc-secret=right", "--quiet"]
    with op.owner(), op.started(*aria2(op), *options, f"{url}?token=hunter2"):
        (post,) = eventually(op.posts)
    said = post["task"]["name"], post["error"]["message"]
    if secret == "right":
        assert said == ("gone.iso", f"aria2 could not finish {url}. Resource not found")
    else:
        assert said[1].endswith("did not say why: Unauthorized")
