"""Typical releases, from real torrent clients into the libraries, while seeding goes on."""

import base64
import random
import socket
import struct
from contextlib import suppress

import httpx
import pytest

from support.archives import rar4_parts
from support.downloaders import free_port, qbittorrent, transmission, web_seeded_torrent
from support.operating import eventually
from support.programs import needs

E1, E2, E3, SINGLE, FILM, PACKED = (random.Random(seed).randbytes(50_000) for seed in range(6))
PACK = "Night.Watch.S01.1080p.WEB-DL.x264-GRP"
RELEASES = {
    PACK: {
        "Night.Watch.S01E01.1080p.WEB-DL.x264-GRP.mkv": E1,
        "Night.Watch.S01E02.1080p.WEB-DL.x264-GRP.mkv": E2,
        "Night.Watch.S01E03.1080p.WEB-DL.x264-GRP.mkv": E3,
        "grp.nfo": b"notes",
    },
    "Night.Watch.S01E04.720p.HDTV.x264-GRP": {
        "Night.Watch.S01E04.720p.HDTV.x264-GRP.mkv": SINGLE,
        "Night.Watch.S01E04.720p.HDTV.x264-GRP.en.srt": b"subtitles",
        "Sample/sample.mkv": b"sample",
    },
    "Low.Tide.2020.1080p.BluRay.x264-GRP": {"Low.Tide.2020.1080p.BluRay.x264-GRP.mkv": FILM},
    "Night.Watch.S02E01.720p.HDTV.x264-GRP": dict(
        zip(
            ["grp.rar", "grp.r00", "grp.r01"],
            rar4_parts("Night.Watch.S02E01.720p.HDTV.x264-GRP.mkv", PACKED, 3),
            strict=True,
        )
    ),
}
LIBRARIES = {
    "tv/Night Watch/Season 01/Night Watch S01E01.mkv": E1,
    "tv/Night Watch/Season 01/Night Watch S01E02.mkv": E2,
    "tv/Night Watch/Season 01/Night Watch S01E04.mkv": SINGLE,
    "tv/Night Watch/Season 01/Night Watch S01E04.en.srt": b"subtitles",
    "tv/Night Watch/Season 02/Night Watch S02E01.mkv": PACKED,
    "films/Low Tide (2020)/Low Tide (2020).mkv": FILM,
}
# The pack's third file is chosen only after the torrent has finished.
LATE = 2


class Transmission:
    start = staticmethod(transmission)

    def __init__(self, http):
        self.http = http

    def ask(self, method, **arguments):
        reply = self.http.post("/transmission/rpc", json={"method": method, "arguments": arguments})
        if reply.status_code == httpx.codes.CONFLICT:
            key = "X-Transmission-Session-Id"
            self.http.headers[key] = reply.headers[key]
            return self.ask(method, **arguments)
        assert reply.json()["result"] == "success"
        return reply.json()["arguments"]

    def add(self, torrent, _info_hash, unwanted):
        metainfo = base64.b64encode(torrent).decode()
        self.ask(
            "torrent-add", metainfo=metainfo, **({"files-unwanted": unwanted} if unwanted else {})
        )

    def want(self, info_hash, file):
        self.ask("torrent-set", ids=[info_hash], **{"files-wanted": [file]})

    def seeding(self):
        torrents = self.ask("torrent-get", fields=["status", "haveValid", "totalSize"])["torrents"]
        return [it["status"] == 6 and it["haveValid"] == it["totalSize"] for it in torrents]


class QBittorrent:
    start = staticmethod(qbittorrent)

    def __init__(self, http):
        self.http = http

    def ask(self, action, files=None, **data):
        return self.http.post(
            f"/api/v2/torrents/{action}", data=data, files=files
        ).raise_for_status()

    def add(self, torrent, info_hash, unwanted):
        self.ask("add", {"torrents": torrent}, paused="true", stopped="true")
        eventually(lambda: self.ask("info", hashes=info_hash).json())
        for file in unwanted:
            self.ask("filePrio", hash=info_hash, id=file, priority=0)
        self.ask("setForceStart", hashes=info_hash, value="true")

    def want(self, info_hash, file):
        self.ask("filePrio", hash=info_hash, id=file, priority=1)

    def seeding(self):
        torrents = self.ask("info").json()
        return [
            it["state"] == "forcedUP" and it["completed"] == it["total_size"] for it in torrents
        ]


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def first_bytes(port, info_hash, count):
    """What a peer is sent when it asks for the start of the torrent."""
    greeting = (
        b"\x13BitTorrent protocol" + bytes(8) + bytes.fromhex(info_hash) + b"-HR0001-" * 2 + b"peer"
    )
    unchoke, interested, request, piece = 1, 2, 6, 7
    with socket.create_connection(("127.0.0.1", port), 30) as peer, peer.makefile("rb") as said:
        peer.sendall(greeting)
        assert said.read(len(greeting))[28:48] == greeting[28:48]
        peer.sendall(struct.pack(">IB", 1, interested))
        while True:
            message = said.read(struct.unpack(">I", said.read(4))[0])
            if message[:1] == bytes([unchoke]):
                peer.sendall(struct.pack(">IBIII", 13, request, 0, 0, count))
            elif message[:1] == bytes([piece]):
                return message[9:]


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".parts")
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(Transmission, marks=needs("transmission-daemon")),
        pytest.param(QBittorrent, marks=needs("qbittorrent-nox")),
    ],
)
def test_four_releases_reach_the_libraries_and_seeding_goes_on(op, kind):
    media, ports = op.folder / "media", {"rpc_port": free_port(), "peer_port": free_port()}
    for name in ("tv", "films"):
        (media / name).mkdir(parents=True)
    op.configure("".join(f'libraries.{it.name}.path = "{it}"\n' for it in media.iterdir()))
    http = httpx.Client(base_url=f"http://127.0.0.1:{ports['rpc_port']}", trust_env=False)
    client, hashes = kind(http), {}
    with op.owner() as host, kind.start(op, **ports), http:
        host.plugins.disable("acme.sorter")
        for plugin in ("hookrun.unpack", "hookrun.library"):
            host.plugins.install(plugin, approve=True)
        eventually(lambda: is_listening(ports["rpc_port"]))
        for name, files in RELEASES.items():
            torrent, hashes[name] = web_seeded_torrent(op, name, files)
            client.add(torrent, hashes[name], [LATE] if name == PACK else [])
        eventually(lambda: len(op.posts()) == len(RELEASES))
        assert files_in(media) == LIBRARIES

        client.want(hashes[PACK], LATE)
        eventually(lambda: len(op.posts()) == len(RELEASES) + 1)
        late = "tv/Night Watch/Season 01/Night Watch S01E03.mkv"
        assert files_in(media) == LIBRARIES | {late: E3}
        assert (media / late).samefile(op.downloads / PACK / list(RELEASES[PACK])[LATE])
        assert [task.warnings for task in host.tasks.list()] == [[]] * 5

        eventually(lambda: client.seeding() == [True] * len(RELEASES))
        assert first_bytes(ports["peer_port"], hashes[PACK], 1000) == E1[:1000]
    assert files_in(op.downloads) == {
        f"{name}/{path}": data for name, files in RELEASES.items() for path, data in files.items()
    }
