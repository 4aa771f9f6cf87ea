import errno
import gzip

import pytest

from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import Request
from hookrun.supervisor import download
from support.http import LoopbackServer
from support.tls import self_signed


@pytest.fixture
def server():
    with LoopbackServer() as server:
        yield server


@pytest.fixture
def task(tmp_path):
    def build(*uris, **options):
        save_dir = str(tmp_path / "downloads")
        return Request(uris=list(uris), source_url=uris[0], save_dir=save_dir, **options)

    return build


def test_the_bytes_are_saved_as_sent_with_progress(server, task, tmp_path):
    archive, progress = gzip.compress(bytes(300_000), 0), []
    url = server.route("/a.tar.gz", archive, headers={"Content-Encoding": "gzip"})
    path = download(task(url), on_progress=lambda *step: progress.append(step))
    assert (path.name, path.read_bytes()) == ("a.tar.gz", archive)
    assert (progress[0], progress[-1]) == ((0, len(archive)), (len(archive), len(archive)))
    path.unlink()
    path.parent.rmdir()
    assert list((tmp_path / "downloads").iterdir()) == []


@pytest.mark.parametrize(
    ("path", "disposition", "name"),
    [
        ("/%E6%97%A5%20x.bin", "", "日 x.bin"),
        ("/", "", "download"),
        ("/..%2F..%2F.profile", "", "profile"),
        ("/x", 'attachment; filename="../../up.txt"', "up.txt"),
        ("/x", 'attachment; filename=".."', "x"),
        ("/x", "attachment; filename=e.txt; filename*=UTF-8''%C3%A9%1B.txt", "é_.txt"),
        ("/x", "attachment; filename=" + "日".encode().decode("latin-1") + ".txt", "日.txt"),
        ("/x", 'attachment; filename="caf\xe9.txt"', "café.txt"),
        ("/" + "%E6%97%A5" * 200 + ".mkv", "", "日" * 83 + ".mkv"),
    ],
    ids=range(9),
)
def test_a_server_suggests_a_name_and_nothing_more(server, task, path, disposition, name):
    url = server.route(path, "x", headers={"Content-Disposition": disposition})
    assert download(task(url)).name == name


def test_a_failed_mirror_gives_way_to_the_next(server, task):
    short = server.route("/short", "half", headers={"Content-Length": "8"})
    path = download(task(server.url("/absent"), short, server.route("/whole", "complete")))
    assert [(each.name, each.read_text()) for each in path.parent.iterdir()] == [
        ("whole", "complete")
    ]


def test_a_failure_names_each_cause_and_leaves_nothing(server, task, tmp_path):
    loop = server.route("/loop", status=302, headers={"Location": "/loop"})
    odd = server.route("/odd", status=302, headers={"Location": "ftp://127.0.0.1/"})
    with pytest.raises(HookError, match=r"HTTP 404.*redirected more than.*ftp") as raised:
        download(task(server.url("/absent?token=SECRET"), loop, odd))
    assert raised.value.code == "host.download_failed"
    assert "SECRET" not in raised.value.message
    assert list((tmp_path / "downloads").iterdir()) == []


def test_credentials_follow_a_redirect_only_within_their_origin(server, task):
    headers = [("Cookie", "a=1"), ("Authorization", "Bearer x"), ("Referer", "é")]
    with LoopbackServer() as other:
        server.route("/2", status=302, headers={"Location": other.route("/3", "x")})
        download(task(server.route("/1", status=302, headers={"Location": "/2"}), headers=headers))
    sent = [
        [name for name, _ in headers if name in seen.headers]
        for seen in server.requests + other.requests
    ]
    assert sent == [["Cookie", "Authorization", "Referer"]] * 2 + [["Referer"]]


def test_the_proxy_of_the_task_is_used(server, task):
    with LoopbackServer() as proxy:
        proxy.route(server.url("/a"), "by proxy")
        assert download(task(server.url("/a"), proxy=proxy.url(""))).read_text() == "by proxy"
    assert server.requests == []


def test_a_private_ca(task, tmp_path):
    context, ca_file = self_signed(tmp_path)
    with LoopbackServer(tls=context) as server:
        url = server.route("/a", "x")
        assert download(task(url), ca_file=str(ca_file)).read_text() == "x"
        with pytest.raises(HookError, match="VERIFY_FAILED"):
            download(task(url))


def test_an_authority_of_the_system_is_trusted(task, tmp_path, monkeypatch):
    context, ca_file = self_signed(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
    with LoopbackServer(tls=context) as server:
        assert download(task(server.route("/a", "x"))).read_text() == "x"


def test_a_cookie_set_on_the_way_is_sent_on_as_it_came(server, task):
    cookies = [("Set-Cookie", it) for it in ("b=\xe9", "c=1; Domain=other.test", "d=; Max-Age=0")]
    url = server.route("/1", status=302, headers=[("Location", server.route("/2", "x")), *cookies])
    download(task(url, headers=[("Cookie", "a=1")]))
    assert server.requests[1].headers["Cookie"] == "a=1; b=\xe9"


def test_a_full_disk_is_not_blamed_on_the_mirror(server, task):
    def full(done, total):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(HookError, match=r"cannot write to .*No space"):
        download(task(server.route("/a", "x"), server.route("/b", "x")), on_progress=full)
    assert len(server.requests) == 1


def test_a_silent_mirror_gives_way_to_the_next(server, task, monkeypatch):
    monkeypatch.setattr("hookrun.supervisor.downloads.downloader.STALL_SECONDS", 0)
    with pytest.raises(HookError, match=r"/a: the server was silent.*/b: the server was silent"):
        download(task(server.hang("/a"), server.hang("/b")))
