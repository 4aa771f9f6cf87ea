"""A real plugin's `fetch`, to a server on loopback."""

import gzip
import subprocess
import sys
import zlib

import pytest

from hookrun.protocol.limits import MIB
from hookrun.supervisor import HookError
from support.http import LoopbackServer
from support.plugins import install
from support.sdk import fetching

TOO_LARGE = "plugin.http.response_too_large"
TEXT = "fetch(args.url, args).then((response) => response.text())"


async def test_a_request_and_its_response(tmp_path, server):
    headers = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("X-Name", "caf\xe9")]
    url = server.route("/a", {"ok": "é"}, status=201, headers=headers)
    async with fetching(tmp_path) as plugin:
        got = await plugin.run(
            """
            const headers = { "X-Name": "caf\\xe9", Host: "other.test", "Content-Length": "1" };
            const init = { method: "put", headers, body: "é", referrer: "http://u:p@a.test/b#c" };
            const r = await fetch(`${args.url}?q=é#part`, init);
            return [r.status, r.statusText, r.url, r.headers.get("x-name"),
                    r.headers.getSetCookie(), await r.json()];
            """,
            url=url,
        )
    assert got == [201, "Created", f"{url}?q=%C3%A9", "café", ["a=1", "b=2"], {"ok": "é"}]
    (seen,) = server.requests
    assert (seen.method, seen.body) == ("PUT", "é".encode())
    assert dict(seen.headers) == {
        "host": f"127.0.0.1:{server.port}",
        "accept": "*/*",
        "accept-encoding": "gzip, deflate",
        "content-length": "2",
        "content-type": "text/plain;charset=UTF-8",
        "referer": "http://a.test/b",
        "user-agent": "hookrun",
        "x-name": "café",
    }


async def test_it_reaches_only_what_http_may(tmp_path, server):
    url = server.route("/open/a", "a")
    leaving = server.route("/open/away", status=302, headers={"Location": "/shut"})
    hosts = {"hostPermissions": ["http://127.0.0.1/open/*"]}
    async with fetching(tmp_path, manifest=hosts) as plugin:
        unpermitted = await plugin.another("acme.other")
        assert await unpermitted.refusal(TEXT, url=url) == "plugin.capability.unavailable"
        for refused in (server.url("/shut"), leaving):
            assert await plugin.refusal(TEXT, url=refused) == "plugin.http.host_not_permitted"
        assert await plugin.refusal(TEXT, url="file:///a") == "plugin.http.scheme_not_allowed"
        with pytest.raises(HookError, match="fetch was called while the plugin was loading"):
            await install(
                plugin.host, tmp_path, "acme.early", f"fetch('{url}')", permissions=["http"]
            )
    async with fetching(tmp_path / "denied", {"private": "deny"}) as plugin:
        assert await plugin.refusal(TEXT, url=url) == "host.address_refused"
    assert [seen.target for seen in server.requests] == ["/open/away"]


async def test_a_failure_is_a_type_error_that_says_why(tmp_path, server):
    url = server.route("/cut", "ab", headers={"Content-Length": "9"})
    async with fetching(tmp_path) as plugin:
        seen = await plugin.value(
            "fetch(args.url).catch((e) => [e.name, e.message, e.code])", url=url
        )
        assert seen == ["TypeError", "fetch failed", "plugin.http.network"]
        with pytest.raises(HookError, match=r"plugin\.js:.*fetch failed: the request to 127"):
            await plugin.value(TEXT, url=url)
        with pytest.raises(HookError, match="fetch failed: `value` is longer"):
            await plugin.value(TEXT, url=url, headers={"a": "b" * 20_000})


async def test_redirects_change_the_method_as_the_standard_says(tmp_path, server):
    server.route("/end")
    cases = {
        (301, "POST"): "GET",
        (302, "POST"): "GET",
        (302, "PUT"): "PUT",
        (303, "PUT"): "GET",
        (307, "POST"): "POST",
        (308, "PATCH"): "PATCH",
    }
    async with fetching(tmp_path) as plugin:
        for (status, method), then in cases.items():
            url = server.route("/start", status=status, headers={"Location": "/end"})
            await plugin.value(TEXT, url=url, method=method, body="data")
            last = server.requests[-1]
            kept = (b"", None) if then == "GET" else (b"data", "text/plain;charset=UTF-8")
            assert (last.method, last.body, last.headers["content-type"]) == (then, *kept)
        status = "fetch(args.url, args).then((r) => [r.status, r.redirected])"
        assert await plugin.value(status, url=url) == [200, True]
        assert await plugin.value(status, url=url, redirect="manual") == [308, False]
        refused = await plugin.refusal(status, url=url, redirect="error")
        assert refused == "plugin.http.redirect_not_allowed"
        server.requests.clear()
        url = server.route("/loop", status=302, headers={"Location": "/loop"})
        assert await plugin.refusal(TEXT, url=url) == "plugin.http.too_many_redirects"
        assert len(server.requests) == 21


async def test_credentials_stay_with_their_origin_and_cookies_are_asked_for(tmp_path, server):
    async with fetching(tmp_path) as plugin:
        with LoopbackServer() as other:
            url = server.route("/", status=307, headers={"Location": other.route("/")})
            await plugin.value(TEXT, url=url, headers={"Authorization": "a", "Cookie": "b=1"})
        assert {"authorization", "cookie"}.isdisjoint(other.requests[0].headers)
        url = server.route("/in", headers={"Set-Cookie": "c=1"})
        for credentials in ("same-origin", "include", "include", "same-origin"):
            await plugin.value(TEXT, url=url, credentials=credentials)
    assert [seen.headers["cookie"] for seen in server.requests[1:]] == [None, None, "c=1", None]


async def test_compressed_bodies_are_decoded_or_fail_to_be_read(tmp_path, server):
    text = "é" * 200_000
    data = text.encode()
    readable = [
        ("gzip", gzip.compress(data)),
        ("GZIP", gzip.compress(data[:7]) + gzip.compress(data[7:])),
        ("deflate", zlib.compress(data)),
        ("deflate", zlib.compress(data, wbits=-15)),
        ("deflate, gzip", gzip.compress(zlib.compress(data))),
        ("utf-8", data),
    ]
    same = f"{TEXT}.then((text) => text === 'é'.repeat(200_000))"
    async with fetching(tmp_path) as plugin:
        for encoding, body in readable:
            url = server.route("/", body, headers={"Content-Encoding": encoding})
            assert await plugin.value(same, url=url), encoding
        for encoding, body in ("gzip", readable[0][1][:-9]), ("gzip", data), ("br", data):
            url = server.route("/", body, headers={"Content-Encoding": encoding})
            assert await plugin.refusal(TEXT, url=url) == "plugin.http.network"


async def test_a_body_is_bounded_as_it_arrives_and_as_it_expands(tmp_path, server):
    def compressed(size):
        return server.route(
            f"/{size}", gzip.compress(bytes(size)), headers={"Content-Encoding": "gzip"}
        )

    # A terabyte, if it were all expanded.
    bomb = gzip.compress(gzip.compress(bytes(MIB)) * 1024) * 1024
    bombed = server.route("/bomb", bomb[: MIB // 2], headers={"Content-Encoding": "gzip, gzip"})
    size = "fetch(args.url).then((r) => r.bytes()).then((bytes) => bytes.length)"
    async with fetching(tmp_path, {"max_buffered_bytes": MIB}) as plugin:
        assert await plugin.value(size, url=compressed(MIB)) == MIB
        for url in compressed(MIB + 1), bombed, server.route("/plain", bytes(MIB + 1)):
            assert await plugin.refusal(size, url=url) == TOO_LARGE


async def test_an_abort_rejects_with_its_reason(tmp_path, server):
    async with fetching(tmp_path) as plugin:
        reasons = await plugin.run(
            """
            const endless = { method: "POST", body: new ReadableStream(), duplex: "half" };
            const reasonOf = (signal, more) =>
                fetch(args.url, { signal, ...more }).catch((e) => e.name ?? e);
            return [await reasonOf(AbortSignal.abort("early")),
                    await reasonOf(AbortSignal.timeout(1), endless),
                    await reasonOf(AbortSignal.timeout(50))];
            """,
            url=server.hang("/"),
        )
    assert reasons == ["early", "TimeoutError", "TimeoutError"]
    assert [seen.method for seen in server.requests] in ([], ["GET"])


async def test_integrity_is_checked(tmp_path, server):
    url, digest = server.route("/", "a"), "sha256-ypeBEsobvcr6wjGzmiPcTaeG7/gUfE5yuYB3ha/uSLs="
    async with fetching(tmp_path) as plugin:
        assert await plugin.value(TEXT, url=url, integrity=digest) == "a"
        stronger = f"{digest} sha512-AAAA"
        assert await plugin.refusal(TEXT, url=url, integrity=stronger) == "plugin.http.network"


def test_a_sandboxs_fetch_loads_no_store_no_http_client_and_no_locale_data():
    heavy = ["sqlite3", "hookrun.journal.store.store", "httpcore", "babel", "cryptography"]
    script = "import sys, hookrun.supervisor.sandbox.network, hookrun.supervisor.runtime.lookups"
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{script}; print(*sys.modules)"], text=True
    )
    assert set(loaded.split()).isdisjoint(heavy)
