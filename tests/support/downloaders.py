"""Real torrent clients that stay on loopback, and torrents that they can fetch there."""

import hashlib
import json
import random
import socket
import subprocess
import textwrap
from urllib.parse import unquote

from support.http import Answer

PIECE = 16384
TREE = {"sub/a.bin": random.Random(1).randbytes(40_000), "b.bin": random.Random(2).randbytes(9_000)}


def setup_lines(op, downloader):
    return op.run("hookctl", "ingest", "setup", downloader).stdout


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
        if not request.target.startswith(seed):
            return others(request) if callable(others) else others
        # Downloaders differ in how they ask for a torrent's only file.
        path = "/".join(unquote(request.target).split("/")[3:])
        return ranged(whole if len(files) == 1 else files[path])(request)

    whole, others = b"".join(files.values()), op.site.fallback
    seed, op.site.fallback = f"/{hashlib.sha1(whole).hexdigest()}/", serve
    pieces = (hashlib.sha1(whole[at : at + PIECE]).digest() for at in range(0, len(whole), PIECE))
    listed = [{"path": path.split("/"), "length": len(data)} for path, data in files.items()]
    info = {
        "name": name,
        "piece length": PIECE,
        "pieces": b"".join(pieces),
        **({"length": len(whole)} if "" in files else {"files": listed}),
    }
    torrent = bencode({"info": info, "url-list": [op.site.url(seed)]})
    return torrent, hashlib.sha1(bencode(info)).hexdigest()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def transmission(op, torrent=None, *, rpc_port=None, peer_port=None):
    config = op.folder / "transmission"
    (config / "torrents").mkdir(parents=True)
    if torrent:
        (config / "torrents/t.torrent").write_bytes(torrent)
    switches = ("dht", "lpd", "pex", "utp", "port-forwarding", "blocklist")
    settings = {
        **{f"{switch}-enabled": False for switch in switches},
        "bind-address-ipv4": "127.0.0.1",
        "bind-address-ipv6": "::1",
        "peer-port": peer_port or free_port(),
        "rpc-enabled": bool(rpc_port),
        "rpc-bind-address": "127.0.0.1",
        "rpc-port": rpc_port or 0,
        "download-dir": str(op.downloads),
    }
    text = "{" + setup_lines(op, "transmission") + json.dumps(settings)[1:]
    (config / "settings.json").write_text(text)
    command = ["transmission-daemon", "--foreground", "--config-dir", config]
    return op.started(*command, stderr=subprocess.DEVNULL)


def qbittorrent(
    op, torrent=None, *, incomplete=False, rpc_port=None, peer_port=None, line=None, within=()
):
    settings = f"""
        [LegalNotice]
        Accepted=true
        [AutoRun]
        enabled=true
        program={json.dumps((line or setup_lines(op, "qbittorrent")).strip())}
        [BitTorrent]
        Session/DHTEnabled=false
        Session/PeXEnabled=false
        Session/LSDEnabled=false
        Session/Interface=lo
        Session/InterfaceAddress=127.0.0.1
        Session/Port={peer_port or free_port()}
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
        WebUI/Port={rpc_port or free_port()}
        WebUI/LocalHostAuth=false
        WebUI/UseUPnP=false
    """
    (config := op.folder / "qBittorrent/config").mkdir(parents=True)
    (config / "qBittorrent.conf").write_text(textwrap.dedent(settings))
    command = [*within, "qbittorrent-nox", f"--profile={op.folder}"]
    if torrent:
        (file := op.folder / "t.torrent").write_bytes(torrent)
        command.append(file)
    return op.started(*command, stdout=subprocess.DEVNULL, env={"LANG": "C.UTF-8"})
