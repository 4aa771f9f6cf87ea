"""Whatever a server sends, one turn of the event loop does a bounded amount of work on it.

Work is counted as calls of functions on the loop's thread.
"""

import asyncio
import sys
from contextlib import contextmanager

import httpx
import pytest

from hookrun.supervisor.net.route import RESPONSE_HEADERS
from support.http import Answer
from support.sdk import fetching, scripted

# A few milliseconds' worth.
CALLS_PER_TURN = 40_000
# Counting makes every call many times slower.
PATIENT = {"timeouts": {"command": 100}}
NETWORK = "plugin.http.network"
OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
SIXTEEN = """Promise.all(Array.from({ length: 16 }, () =>
    http.get(args.url, args).then(({ body }) => body.length, ({ code }) => code)))"""


@contextmanager
def bounded_turns():
    loop, turns = asyncio.get_running_loop(), [0]

    def count(frame, event, arg):
        turns[-1] += event in ("call", "c_call")

    def next_turn():
        nonlocal ticker
        turns.append(0)
        ticker = loop.call_soon(next_turn)

    ticker = loop.call_soon(next_turn)
    sys.setprofile(count)
    try:
        yield
    finally:
        sys.setprofile(None)
        ticker.cancel()
    assert 0 < max(turns) < CALLS_PER_TURN


def answering(answer):
    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(answer)
        writer.close()

    return asyncio.start_server(serve, "127.0.0.1", 0)


ANSWERS = {
    "chunks": (CHUNKED + b"1\r\nx\r\n" * 1500 + b"0\r\n\r\n", 1500),
    "lines in a chunk": (CHUNKED + b"2000\r\n" + b"\n" * 0x2000 + b"\r\n0\r\n\r\n", 0x2000),
    "lines in a plain body": (OK + b"\r\n" + b"\n" * 200_000, 200_000),
    "headers at the limit": (OK + b"a: b\r\n" * RESPONSE_HEADERS + b"\r\nx", 1),
    "one header more": (OK + b"a: b\r\n" * (RESPONSE_HEADERS + 1) + b"\r\nx", NETWORK),
    "headers": (OK + b"a:\n" * 20_000 + b"\r\n", NETWORK),
    "folded header": (OK + b"a: b\r\n" + b" c\n" * 20_000 + b"\r\n", NETWORK),
    "trailers": (CHUNKED + b"0\r\n" + b"a:\n" * 20_000 + b"\r\n", NETWORK),
    "interim responses": (b"HTTP/1.1 103\r\n\r\n" * 4000 + OK + b"\r\n", NETWORK),
    "cookie attributes": (OK + (b"Set-Cookie: a=1" + b";" * 4000 + b"\r\n") * 20 + b"\r\nx", 1),
}


@pytest.mark.parametrize("kind", ANSWERS)
async def test_sixteen_answers_made_of_many_small_parts(tmp_path, server, kind):
    answer, expected = ANSWERS[kind]
    async with await answering(answer) as site, fetching(tmp_path, settings=PATIENT) as plugin:
        await plugin.get(server.url())
        url = f"http://127.0.0.1:{site.sockets[0].getsockname()[1]}/"
        with bounded_turns():
            assert await plugin.value(SIXTEEN, url=url, cookies="jar") == [expected] * 16


async def test_small_pieces_from_the_applications_transport(tmp_path):
    async def pieces():
        for _ in range(1500):
            yield b"x"

    transport = httpx.MockTransport(lambda request: httpx.Response(200, content=pieces()))
    async with fetching(tmp_path, http_transport=transport) as plugin:
        await plugin.get("http://site.test/")
        with bounded_turns():
            assert await plugin.value(SIXTEEN, url="http://site.test/") == [1500] * 16


async def test_redirects_with_a_full_jar(tmp_path, server):
    def fill(request):
        batch = request.target.partition("?")[2]
        return Answer(headers=[("Set-Cookie", f"c{batch}-{n}={'x' * 500}") for n in range(128)])

    server.routes["/fill"] = fill
    onward = server.route("/onward", status=302, headers={"Location": server.route("/end", "x")})
    async with fetching(tmp_path) as plugin:
        for batch in range(4):
            await plugin.get(server.url(f"/fill?{batch}"), cookies="jar")
        with bounded_turns():
            assert await plugin.value(SIXTEEN, url=onward, cookies="jar") == [1] * 16
    assert 63 * 1024 < len(server.requests[-1].headers["Cookie"]) <= 64 * 1024


async def test_requests_with_many_headers(tmp_path, server):
    headers = {f"x-{n}": "v" for n in range(256)}
    async with await answering(OK + b"\r\nx") as site, fetching(tmp_path) as plugin:
        await plugin.get(server.url())
        url = f"http://127.0.0.1:{site.sockets[0].getsockname()[1]}/"
        with bounded_turns():
            assert await plugin.value(SIXTEEN, url=url, headers=headers) == [1] * 16


async def test_a_flood_of_log_lines_and_a_long_listing(tmp_path):
    body = """
        for (let n = 0; n < 1500; n++) log.info("line", { n, list: Array(100).fill(n) });
        return (await Promise.all(Array.from({ length: 16 }, () => storage.keys()))).flat().length;
    """
    async with scripted(tmp_path, permissions=["storage"]) as plugin:
        await plugin.run(
            "await Promise.all([...Array(1000).keys()].map((n) => storage.set(`${n}`, 1)))"
        )
        with bounded_turns():
            assert await plugin.run(body) == 16_000


async def test_a_commands_result_made_of_many_small_parts(tmp_path):
    async with scripted(tmp_path) as plugin:
        await plugin.value("1")
        with bounded_turns():
            assert len(await plugin.value("Array(80_000).fill([])")) == 80_000
