"""A real plugin's requests to a server on loopback: what is sent, and what comes back."""

import asyncio
import gzip
import threading

import pytest

from hookrun.protocol.limits import MIB
from hookrun.supervisor.net.fetcher import CONNECTIONS
from support.http import Answer
from support.sdk import fetching

BAD_ARGS = "plugin.capability.bad_args"
TOO_LARGE = "plugin.http.response_too_large"


async def test_a_request_carries_only_what_the_guest_asked_for(tmp_path, server):
    repeated = [("X-Twice", "1"), ("X-Twice", "2")]
    server.route("/a%2Fb", "gone", status=404, headers=repeated)
    url = server.url("/a%2Fb?q=%41+b&&c")
    headers = {"X-Name": "first", "x-name": "last", "Host": "other.test", "Content-Length": "9"}
    async with fetching(tmp_path) as plugin:
        response = await plugin.get(f"{url}#part", headers=headers, range={"start": 0, "end": 3})
    assert response == {
        "status": 404,
        "headers": [
            {"name": "x-twice", "value": "1"},
            {"name": "x-twice", "value": "2"},
            {"name": "content-length", "value": "4"},
        ],
        "body": "gone",
        "finalUrl": url,
        "redirected": False,
    }
    (seen,) = server.requests
    assert (seen.method, seen.target) == ("GET", "/a%2Fb?q=%41+b&&c")
    host = f"127.0.0.1:{server.port}"
    assert dict(seen.headers) == {"host": host, "x-name": "last", "range": "bytes=0-3"}


async def test_every_form_of_body(tmp_path, server):
    bodies = {
        "undefined": (b"", None),
        "'é'": ("é".encode(), None),
        "new Uint8Array([0, 255])": (b"\0\xff", None),
        "{ type: 'string', data: '{}' }": (b"{}", None),
        "{ type: 'bytes', data: [1, 2] }": (b"\1\2", None),
        "{ type: 'json', data: { a: 'é' } }": ('{"a":"é"}'.encode(), "application/json"),
        "new Uint8Array(3e6).fill(7)": (b"\7" * 3_000_000, None),
    }
    async with fetching(tmp_path) as plugin:
        for body, expected in bodies.items():
            await plugin.value(f"http.post(args.url, {body})", url=server.url())
            seen = server.requests[-1]
            assert (seen.body, seen.headers["Content-Type"]) == expected


async def test_every_method(tmp_path, server):
    methods = ["GET", "post", "PUT", "DELETE", "PATCH", "HEAD"]
    url = server.route("/", "four")
    async with fetching(tmp_path) as plugin:
        request = "(await http.request({ ...args, responseType: 'text', maxBodyBytes: 4 })).body"
        bodies = [await plugin.value(request, url=url, method=method) for method in methods]
    assert bodies == ["four"] * 5 + [""]
    assert [seen.method for seen in server.requests] == [method.upper() for method in methods]


async def test_every_response_type(tmp_path, server):
    async with fetching(tmp_path) as plugin:

        async def body(content, **options):
            return (await plugin.get(server.route("/", content), **options))["body"]

        assert await body(b"\xc3\xa9\0\xff") == "é\0\ufffd"
        assert await body('\ufeff{"n":\r\n9007199254740991}', responseType="json") == {
            "n": 2**53 - 1
        }
        for content in ("", "<html>"):
            code = await plugin.get_refusal(server.route("/", content), responseType="json")
            assert code == "host.reply_not_json"
        packed = gzip.compress(b"left as it is")
        url = server.route("/", packed, headers={"Content-Encoding": "gzip"})
        raw = "hex((await http.get(args.url, { responseType: 'bytes' })).body)"
        assert await plugin.value(raw, url=url) == packed.hex()


@pytest.mark.parametrize("chunked", [False, True])
async def test_a_body_one_past_the_limit_is_rejected_and_never_cut(tmp_path, server, chunked):
    server.routes["/"] = lambda request: Answer(iter([b"ab", b"cd"]) if chunked else b"abcd")
    async with fetching(tmp_path) as plugin:
        assert await plugin.get_refusal(server.url(), maxBodyBytes=3) == TOO_LARGE
        for limit in (4, 0):
            assert (await plugin.get(server.url(), maxBodyBytes=limit))["body"] == "abcd"


async def test_a_response_too_large_for_the_heap_is_a_rejection_that_says_so(tmp_path, server):
    attempt = """http.get(args.url, { responseType: "json" })
        .then(({ body }) => body.length, ({ code, message }) => [code, message])"""
    announced = server.route("/announced", headers={"Content-Length": str(32 * MIB + 1)})
    dense = server.route("/dense", b"[" + b"{}," * (2 * MIB) + b"0]")
    roomy = server.route("/roomy", b'"' + b"x" * (8 * MIB) + b'"')
    async with fetching(tmp_path) as plugin:
        for url in (announced, dense):
            code, message = await plugin.value(attempt, url=url)
            assert (code, "requestedHeapMB" in message) == (TOO_LARGE, True)
        assert await plugin.value(attempt, url=roomy) == 8 * MIB


async def test_requests_in_flight_share_one_buffer(tmp_path, server):
    url = server.hang("/")
    async with fetching(tmp_path, {"max_buffered_bytes": MIB}) as plugin:
        posts = "Promise.race([1, 2].map(() => codeOf(http.post(args.url, new Uint8Array(6e5)))))"
        assert await plugin.value(posts, url=url) == "host.http_buffer_full"


async def test_more_requests_than_connections_wait_their_turn(tmp_path, server):
    full = threading.Barrier(CONNECTIONS)
    server.routes["/"] = lambda request: Answer(str(full.wait(60)))
    many = "Promise.all(Array.from({ length: args.count }, () => codeOf(http.get(args.url))))"
    async with fetching(tmp_path) as plugin:
        assert set(await plugin.value(many, url=server.url(), count=5 * CONNECTIONS)) == {None}
    assert len(server.connections) == CONNECTIONS


async def test_bad_options_are_refused_before_anything_is_sent(tmp_path, server):
    refusals = [
        ({"url": "/relative"}, "plugin.http.invalid_url"),
        ({"url": f"http://{'é' * 512}.test/"}, "plugin.http.invalid_url"),
        ({"url": "data:,hello"}, "plugin.http.scheme_not_allowed"),
        ({"url": server.url(host="me@127.0.0.1")}, "plugin.http.host_not_permitted"),
        ({"proxy": ""}, "plugin.http.guest_proxy_not_allowed"),
        ({"responseType": None}, "plugin.http.response_type_required"),
        ({"responseType": "blob"}, BAD_ARGS),
        ({"method": "GET /other"}, BAD_ARGS),
        ({"headers": {"a": "1\r\nb: 2"}}, BAD_ARGS),
        ({"headers": {"a b": "1"}}, BAD_ARGS),
        ({"range": {"start": 2, "end": 1}}, BAD_ARGS),
        ({"timeoutMs": "soon"}, BAD_ARGS),
    ]
    async with fetching(tmp_path) as plugin:
        for change, code in refusals:
            options = {"url": server.url(), "responseType": "text", **change}
            assert await plugin.refusal("http.request(args)", **options) == code, change
    assert server.requests == []


async def test_a_body_that_stops_short_is_a_network_error(tmp_path, server):
    url = server.route("/", "half", headers={"Content-Length": "8"})
    async with fetching(tmp_path) as plugin:
        assert await plugin.get_refusal(url) == "plugin.http.network"


async def test_one_timeout_covers_every_hop_and_is_at_least_a_second(tmp_path, server, clock):
    onward = threading.Event()
    moved = Answer(status=302, headers={"Location": server.hang("/end")})
    server.routes["/"] = lambda request: onward.wait(60) and moved
    async with fetching(tmp_path, clock=clock) as plugin:
        request = asyncio.create_task(plugin.get_refusal(server.url(), timeoutMs=1))
        await server.arrival()
        clock.advance(0.75)
        onward.set()
        assert (await server.arrival()).target == "/end"
        clock.advance(0.25)
        assert await request == "plugin.http.timeout"


@pytest.mark.parametrize("ending", ["signal", "return", "cancel"])
async def test_a_request_nobody_waits_for_loses_its_connection(tmp_path, server, ending):
    asked, hung_up = threading.Event(), asyncio.Event()

    async def silent(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        asked.set()
        await reader.read()
        writer.close()
        hung_up.set()

    server.routes["/asked"] = lambda request: asked.wait(60) and Answer()
    endings = {
        "signal": "controller.abort(); log.info(await request); await http.get(args.never);",
        "return": "",
        "cancel": "await http.get(args.never);",
    }
    body = f"""
        const controller = new AbortController();
        const request = codeOf(http.get(args.url, {{ signal: controller.signal }}));
        await http.get(args.asked);
        {endings[ending]}
    """
    async with (
        await asyncio.start_server(silent, "127.0.0.1", 0) as site,
        fetching(tmp_path) as plugin,
    ):
        url = f"http://127.0.0.1:{site.sockets[0].getsockname()[1]}/"
        urls = {"url": url, "asked": server.url("/asked"), "never": server.hang("/never")}
        call = asyncio.create_task(plugin.run(body, **urls))
        while ending != "return" and (await server.arrival()).target != "/never":
            pass
        if ending == "cancel":
            call.cancel()
        await hung_up.wait()
        if ending == "signal":
            assert [entry.message for entry in await plugin.logged()] == ["plugin.http.aborted"]
            call.cancel()
        await asyncio.wait([call])
        assert call.cancelled() or call.result() is None


async def test_a_redirect_keeps_bytes_that_are_not_utf8(tmp_path, server):
    server.route("/old", status=302, headers={"Location": "/caf\xe9?q=%41"})
    server.route("/caf%E9", "found")
    async with fetching(tmp_path) as plugin:
        response = await plugin.get(server.url("/old"))
    assert (response["body"], response["finalUrl"]) == ("found", server.url("/caf%E9?q=%41"))


async def test_headers_may_be_a_map_and_not_a_string(tmp_path, server):
    url = server.url("/")
    async with fetching(tmp_path) as plugin:
        await plugin.value("http.get(args.url, {headers: new Map([['X-A', '1']])})", url=url)
        assert await plugin.get_refusal(url, headers="X-A: 1") == BAD_ARGS
    assert [seen.headers["x-a"] for seen in server.requests] == ["1"]
