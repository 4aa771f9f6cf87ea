"""The socket route, over a backend that records what it is told to dial and dials only loopback."""

import asyncio
import shutil
import socket
import ssl
import subprocess
from contextlib import asynccontextmanager, suppress

import httpcore
import pytest

from hookrun.protocol.errors import HookError
from hookrun.supervisor.net.policy import NetworkPolicy
from hookrun.supervisor.net.route import Hop, Location
from hookrun.supervisor.net.sockets import SocketRoute
from hookrun.supervisor.settings.network import NetworkSettings
from support.http import Answer, LoopbackServer
from support.tls import self_signed

PUBLIC, DEAD, PRIVATE, LINK_LOCAL = "1.2.3.4", "1.2.3.5", "10.0.0.1", "169.254.7.7"


class Recording(httpcore.AnyIOBackend):
    def __init__(self):
        self.dialled = []
        self.sockets = []

    async def connect_tcp(self, host, port, timeout=None):
        self.dialled.append(host)
        if host == DEAD:
            raise httpcore.ConnectError("refused")
        stream = await super().connect_tcp("127.0.0.1", port)
        self.sockets.append(stream.get_extra_info("socket"))
        return stream


@asynccontextmanager
async def route_to(*answers, **settings):
    """Each lookup takes the next of `answers`, and the last one repeats."""
    remaining = list(answers)

    async def resolver(host):
        return remaining.pop(0) if len(remaining) > 1 else remaining[0]

    backend = Recording()
    route = SocketRoute(NetworkPolicy(NetworkSettings(**settings), resolver), backend)

    async def get(url):
        async with route.send(Hop("GET", Location.parse(url), {}, None)) as incoming:
            return b"".join([piece async for piece in incoming.body])

    yield get, backend
    await route.close()
    assert [each for each in backend.sockets if each.fileno() != -1] == []


async def refusal(request):
    with pytest.raises(HookError) as raised:
        await request
    return raised.value


async def test_refused_addresses_are_skipped_and_dead_ones_passed_over(server):
    server.route("/", "hello")
    async with route_to([LINK_LOCAL, PRIVATE, DEAD, PUBLIC], private="deny") as (get, backend):
        assert await get(server.url(host="site.test")) == b"hello"
    assert backend.dialled == [DEAD, PUBLIC]
    assert server.requests[0].headers.items() == [("host", f"site.test:{server.port}")]


@pytest.mark.parametrize(("address", "private"), [(LINK_LOCAL, "allow"), (PRIVATE, "deny")])
async def test_a_refused_address_is_never_dialled(server, address, private):
    async with route_to([address], private=private) as (get, backend):
        by_name = await refusal(get(server.url(host="site.test")))
        literal = await refusal(get(server.url(host=f"[::ffff:{address}]")))
    assert by_name.code == literal.code == "host.address_refused"
    assert address not in by_name.message
    assert backend.dialled == []


async def test_a_name_that_changes_its_address_is_judged_at_each_connection(server):
    server.route("/", "hello", headers={"Connection": "close"})
    async with route_to([PUBLIC], [PRIVATE], private="deny") as (get, backend):
        assert await get(server.url(host="site.test")) == b"hello"
        assert (await refusal(get(server.url(host="site.test")))).code == "host.address_refused"
    assert backend.dialled == [PUBLIC]


async def test_a_connection_is_reused_within_its_origin_only(server):
    async with route_to([PRIVATE]) as (get, backend):
        for host in ("a.test", "a.test", "b.test", "a.test"):
            await get(server.url(host=host))
    assert len(backend.dialled) == 2


async def test_tls_needs_the_ca_and_the_right_name(tmp_path):
    context, ca_file = self_signed(tmp_path)
    ca_file.write_bytes(b"\xef\xbb\xbf" + ca_file.read_bytes().replace(b"\n", b"\r\n"))
    with LoopbackServer(tls=context) as server:
        server.route("/", "hello")
        async with route_to([PUBLIC], ca_file=str(ca_file)) as (get, _):
            assert await get(server.url(host="site.test.")) == b"hello"
            assert "mismatch" in (await refusal(get(server.url(host="other.test")))).message
        async with route_to([PUBLIC]) as (get, _):
            assert "VERIFY_FAILED" in (await refusal(get(server.url(host="site.test")))).message
        async with route_to([PUBLIC], ca_file=str(tmp_path / "absent.pem")) as (get, _):
            assert "network.ca_file" in (await refusal(get(server.url()))).message


async def test_the_proxy_may_be_private_but_the_target_may_not(server):
    server.route("http://site.test/a", "by proxy")
    settings = {"private": "deny", "proxy": f"me:p%40ss@127.0.0.1:{server.port}"}
    async with route_to([PUBLIC], [PRIVATE], **settings) as (get, backend):
        assert await get("http://site.test/a") == b"by proxy"
        assert (await refusal(get("http://nas.test/"))).code == "host.address_refused"
    assert backend.dialled == ["127.0.0.1"]
    assert [seen.headers["Proxy-Authorization"] for seen in server.requests] == [
        "Basic bWU6cEBzcw=="
    ]


@pytest.mark.parametrize("host", ["site.test", "[::1]"])
async def test_tls_is_tunnelled_through_the_proxy(tmp_path, host):
    context, ca_file = self_signed(tmp_path)
    asked = []

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", site.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with suppress(asyncio.CancelledError):
            await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    with LoopbackServer(tls=context) as site:
        site.route("/", "hello")
        async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as proxy:
            address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
            async with route_to([PUBLIC], proxy=address, ca_file=str(ca_file)) as (get, _):
                assert await get(f"https://{host}/") == b"hello"
    assert asked == [[b"CONNECT", f"{host}:443".encode()]]


async def test_cancelling_at_any_step_leaves_no_socket_open(server):
    server.routes["/"] = lambda request: Answer(iter([b"a", b"b"]))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        handshake = f"https://site.test:{silent.getsockname()[1]}/"
        async with route_to([PUBLIC]) as (get, backend):
            stuck = asyncio.create_task(get(handshake))
            while not backend.sockets:
                await asyncio.sleep(0.001)
            stuck.cancel()
            for turns in range(60):
                request = asyncio.create_task(get(server.url()))
                for _ in range(turns):
                    await asyncio.sleep(0)
                request.cancel()
                await asyncio.wait([request])
                assert request.cancelled() or request.result() == b"ab"
            assert await get(server.url()) == b"ab"


async def test_a_proxy_is_told_an_ipv6_address_in_brackets(server):
    url = server.url("/a", host="[::1]")
    server.route(url, "by proxy")
    async with route_to([PUBLIC], proxy=server.url("")) as (get, _):
        assert await get(url) == b"by proxy"
    assert server.requests[0].headers["Host"] == f"[::1]:{server.port}"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
async def test_an_authority_from_plain_openssl_is_accepted_where_python_is_strict(
    tmp_path, monkeypatch
):
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    (tmp_path / "names").write_text("subjectAltName=DNS:site.test")
    for command in (
        f"req -x509 {key} -keyout ca.key -out ca.pem -subj /CN=home",
        f"req {key} -keyout site.key -out site.csr -subj /CN=site.test",
        "x509 -req -in site.csr -CA ca.pem -CAkey ca.key -extfile names -out site.pem",
    ):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "site.pem", tmp_path / "site.key")

    def as_from_python_3_13(create=ssl.create_default_context):
        strict = create()
        strict.verify_flags |= ssl.VERIFY_X509_STRICT
        return strict

    monkeypatch.setattr(ssl, "create_default_context", as_from_python_3_13)
    with LoopbackServer(tls=context) as server:
        server.route("/", "hello")
        async with route_to([PUBLIC], ca_file=str(tmp_path / "ca.pem")) as (get, _):
            assert await get(server.url(host="site.test")) == b"hello"
