"""The real downloaders, set up with the lines that `hookctl ingest setup` prints."""

import hashlib
import json
import random
import shlex
import shutil
import socket
import subprocess
import textwrap
from contextlib import ExitStack
from urllib.parse import unquote

import pytest

from support.http import Answer
from support.operating import eventually

PIECE = 16384
TREE = {"sub/a.bin": random.Random(1).randbytes(40_000), "b.bin": random.Random(2).randbytes(9_000)}
LOOPBACK_ONLY = [
    "--interface=127.0.0.1",
    "--disable-ipv6",
    "--enable-dht=false",
    "--enable-dht6=false",
    "--bt-enable-lpd=false",
    "--enable-peer-exchange=false",
]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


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


def setup_lines(op, downloader):
    return op.run("hookctl", "ingest", "setup", downloader).stdout


def aria2(op):
    (conf := op.folder / "aria2.conf").write_text(setup_lines(op, "aria2"))
    return ["aria2c", f"--conf-path={conf}", f"--dir={op.downloads}", *LOOPBACK_ONLY]


def bencode(value):
    if isinstance(value, dict):
        return b"d%be" % b"".join(bencode(k) + bencode(v) for k, v in sorted(value.items()))
    if isinstance(value, list):
        return b"l%be" % b"".join(map(bencode, value))
    if isinstance(value, int):
        return b"i%de" % value
    value = value.encode() if isinstance(value, str) else value
    return b"%d:%b" % (len(value), value)


def web_seeded_torrent(op, name="T", files=TREE):
    """A torrent with no tracker, whose only source is the loopback server.

    A file with no name is the whole torrent.
    """

    def ranged(data):
        def answer(request):
            first, last = request.headers.get("Range", "-").removeprefix("bytes=").split("-")
            first, last = int(first or 0), int(last or len(data) - 1)
            span = {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
            return Answer(data[first : last + 1], 206, span)

        return answer

    def serve(request):
        # Downloaders differ in how they ask for a torrent's only file.
        path = "/".join(unquote(request.target).split("/")[3:])
        return ranged(whole if len(files) == 1 else files[path])(request)

    op.site.fallback = serve
    whole = b"".join(files.values())
    pieces = (hashlib.sha1(whole[at : at + PIECE]).digest() for at in range(0, len(whole), PIECE))
    listed = [{"path": path.split("/"), "length": len(data)} for path, data in files.items()]
    info = {
        "name": name,
        "piece length": PIECE,
        "pieces": b"".join(pieces),
        **({"length": len(whole)} if "" in files else {"files": listed}),
    }
    torrent = bencode({"info": info, "url-list": [op.site.url("/seed/")]})
    return torrent, hashlib.sha1(bencode(info)).hexdigest()


def assert_linked(op):
    (post,) = eventually(op.posts)
    assert post["filePath"] == f"{op.downloads}/Sorted/T"
    for name, data in TREE.items():
        assert (op.downloads / "T" / name).read_bytes() == data
        assert (op.downloads / "T" / name).samefile(op.downloads / "Sorted/T" / name)
    return post


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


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


def transmission(op, torrent):
    config = op.folder / "transmission"
    (config / "torrents").mkdir(parents=True)
    (config / "torrents/t.torrent").write_bytes(torrent)
    switches = ("dht", "lpd", "pex", "utp", "port-forwarding", "rpc", "blocklist")
    settings = {
        **{f"{switch}-enabled": False for switch in switches},
        "bind-address-ipv4": "127.0.0.1",
        "bind-address-ipv6": "::1",
        "peer-port": free_port(),
        "download-dir": str(op.downloads),
    }
    text = "{" + setup_lines(op, "transmission") + json.dumps(settings)[1:]
    (config / "settings.json").write_text(text)
    command = ["transmission-daemon", "--foreground", "--config-dir", config]
    return op.started(*command, stderr=subprocess.DEVNULL)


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


def qbittorrent(op, torrent, incomplete):
    settings = f"""
        [LegalNotice]
        Accepted=true
        [AutoRun]
        enabled=true
        program={json.dumps(setup_lines(op, "qbittorrent").strip())}
        [BitTorrent]
        Session/DHTEnabled=false
        Session/PeXEnabled=false
        Session/LSDEnabled=false
        Session/Interface=lo
        Session/InterfaceAddress=127.0.0.1
        Session/Port={free_port()}
        Session/QueueingSystemEnabled=false
        Session/DefaultSavePath={op.downloads}
        Session/TempPathEnabled={json.dumps(incomplete)}
        Session/TempPath={op.folder}/incomplete
        [Network]
        PortForwardingEnabled=false
        [Preferences]
        Advanced/updateCheck=false
        Connection/ResolvePeerCountries=false
        WebUI/Address=127.0.0.1
        WebUI/Port={free_port()}
        WebUI/UseUPnP=false
    """
    (config := op.folder / "qBittorrent/config").mkdir(parents=True)
    (config / "qBittorrent.conf").write_text(textwrap.dedent(settings))
    (file := op.folder / "t.torrent").write_bytes(torrent)
    command = ["qbittorrent-nox", f"--profile={op.folder}", file]
    return op.started(*command, stdout=subprocess.DEVNULL, env={"LANG": "C.UTF-8"})


@needs("qbittorrent-nox")
@pytest.mark.parametrize("incomplete", [False, True], ids=["in place", "moved when complete"])
def test_qbittorrent_has_nothing_added_inside_a_torrent_of_one_file(op, incomplete):
    name = 'Film "2020" %D'
    torrent, info_hash = web_seeded_torrent(op, name, {"film.mkv": b"film"})
    with op.owner() as host:
        host.plugins.disable("acme.sorter")
        host.plugins.install("hookrun.sort", approve=True)
        host.plugins.configure("hookrun.sort", {"rules": [{"rename": "Renamed"}]})
        with qbittorrent(op, torrent, incomplete):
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
