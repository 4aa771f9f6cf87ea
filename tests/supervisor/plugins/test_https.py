import asyncio
import hashlib
import itertools

from hookrun.supervisor import Supervisor
from support.http import LoopbackServer
from support.packages import moext, refusal, release, running

INVALID, UNAVAILABLE = "host.package_source_invalid", "host.package_source_unavailable"


def published(parent, version="1.0.0"):
    archive = moext(release(parent, version)).read_bytes()
    return archive, hashlib.sha256(archive).hexdigest()


def settings(server, **packages):
    return {"network": {"ca_file": server.ca_file, "private": "deny"}, "packages": packages}


async def test_a_pinned_url_installs_through_redirects_with_the_signature_beside_it(
    home, tmp_path, server, key
):
    archive, digest = published(tmp_path)
    url = server.route("/a.moext", status=302, headers={"Location": "/cdn/1"})
    server.route("/cdn/1", archive)
    server.route("/a.moext.sig", key.sign(archive))
    async with Supervisor(home, settings=settings(server, trusted_keys=[key.public])) as host:
        plugin = await host.plugins.install(f"{url}?token=t0p#sha256={digest}", approve=True)
        assert (plugin.source, plugin.digest, bool(plugin.signed_by)) == (url, digest, True)
        assert server.requests[0].target == "/a.moext?token=t0p"
        assert await running(host) == "1.0.0"
        review = await host.plugins.inspect(moext(release(tmp_path, "2.0.0"), key))
        assert [(c.kind, c.needs_consent) for c in review.changes] == [("source", True)]

        # A server that answers every path with a page has not offered a signature.
        server.route("/a.moext.sig", "<p>Not found</p>")
        assert (await host.plugins.inspect(url, sha256=digest.upper())).signed_by is None
        server.route("/a.moext.sig", status=503)
        error = await refusal(host.plugins.inspect(url, sha256=digest))
        assert (error.code, error.retryable) == (UNAVAILABLE, True)


async def test_a_url_that_cannot_be_trusted_or_reached_installs_nothing(home, tmp_path, server):
    archive, digest = published(tmp_path)
    good = server.route("/a.moext", archive)
    with LoopbackServer() as plain:
        cases = {
            plain.route("/a.moext", archive): (INVALID, False),
            server.route("/down", status=302, headers={"Location": plain.url()}): (INVALID, False),
            good.replace("//", "//me:pw@"): (INVALID, False),
            f"{good}#sha256=abc": (INVALID, False),
            server.route("/other", archive + b" "): ("plugin.install.sha256_mismatch", False),
            server.route("/endless", itertools.repeat(bytes(1 << 16))): (
                "plugin.manifest.bundle_too_large",
                False,
            ),
            server.route("/loop", status=307, headers={"Location": "/loop"}): (UNAVAILABLE, False),
            server.url("/absent"): (UNAVAILABLE, False),
            server.route("/busy", status=503): (UNAVAILABLE, True),
            server.route("/cut", b"PK", headers={"Content-Length": "99"}): (UNAVAILABLE, True),
        }
        async with Supervisor(home, settings=settings(server)) as host:
            assert (await refusal(host.plugins.install(good, approve=True))).code == INVALID
            assert server.requests == []
            for url, expected in cases.items():
                error = await refusal(host.plugins.install(url, approve=True, sha256=digest))
                assert (error.code, error.retryable) == expected, url
            assert await host.plugins.list() == await host.plugins.unfinished() == []
        assert plain.requests == []


async def test_an_unknown_certificate_and_a_silent_server_are_both_refused(home, tmp_path, server):
    archive, digest = published(tmp_path)
    async with Supervisor(home) as host:
        error = await refusal(host.plugins.inspect(server.route("/a", archive), sha256=digest))
        assert "CERTIFICATE_VERIFY_FAILED" in error.message
    async with Supervisor(home, settings=settings(server, fetch_timeout=0.1)) as host:
        error = await refusal(host.plugins.inspect(server.hang("/b"), sha256=digest))
        assert "`packages.fetch_timeout`" in error.message


async def test_a_package_is_asked_for_through_the_operators_proxy(home, tmp_path, server):
    archive, digest = published(tmp_path)
    url, asked = server.route("/a.moext", archive), []

    async def refuse(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).decode().split()[:2])
        writer.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        network = {"ca_file": server.ca_file, "proxy": address}
        async with Supervisor(home, settings={"network": network}) as host:
            error = await refusal(host.plugins.inspect(url, sha256=digest))
    assert (error.code, server.requests) == (UNAVAILABLE, [])
    assert asked == [["CONNECT", f"127.0.0.1:{server.port}"]]
