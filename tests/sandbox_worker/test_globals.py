import json
import shutil
import subprocess

import pytest

from support.guest import IMPORTS, parsed
from support.workers import open_factory, start

FIELDS = [
    "href",
    "origin",
    "protocol",
    "username",
    "password",
    "host",
    "hostname",
    "port",
    "pathname",
    "search",
    "hash",
]
HELPERS = f"""
    const fields = (url) => {FIELDS}.map((name) => url[name]);
    const after = (value, change) => (change(value), value);
    const thrown = (work) => {{ try {{ work() }} catch (error) {{ return error.name }} }};
    const stream = (decoder, ...pieces) =>
        [...pieces.map((piece) => decoder.decode(Uint8Array.from(piece), {{ stream: true }})),
         decoder.decode()];
"""
# Each has the same value here as on the web platform.
STANDARD = [
    ("fields(new URL('HTTPS://u:p@Bücher.example:443/a/../é b?q=é#h'))",
     ["https://u:p@xn--bcher-kva.example/%C3%A9%20b?q=%C3%A9#h", "https://xn--bcher-kva.example",
      "https:", "u", "p", "xn--bcher-kva.example", "xn--bcher-kva.example", "", "/%C3%A9%20b",
      "?q=%C3%A9", "#h"]),
    ("new URL('../c?d', new URL('http://[::1]:8/a/b/'))", "http://[::1]:8/a/c?d"),
    ("new URL('http://a/\\ud800\\0b').pathname", "/%EF%BF%BD%00b"),
    ("[thrown(() => new URL('/a')), URL.canParse('/a'), URL.canParse('/a', 'http://b')]",
     ["TypeError", False, True]),
    ("after(new URL('http://a/b?c#d'), (u) => { u.host; u.port = 81; u.hash = ''; u.port = 'x' })",
     "http://a:81/b?c"),
    ("after(new URL('http://a/?b=%7e c'), (u) => u.searchParams.get('b'))", "http://a/?b=%7e%20c"),
    ("after(new URL('http://a/?b=1'), (u) => { u.search; u.searchParams.set('c', 'é ~') }).search",
     "?b=1&c=%C3%A9+%7E"),
    ("after(new URL('http://a/?b=1'), (u) => u.searchParams.delete('b'))", "http://a/"),
    ("after(new URL('http://a/'), (u) => { u.searchParams.set('b', 1); u.pathname = 'c' })",
     "http://a/c?b=1"),
    ("[...after(new URL('http://a/?b'), (u) => { u.searchParams; u.search = 'c=1' }).searchParams]",
     [["c", "1"]]),
    ("[...new URLSearchParams('??a=%ff%00&b+c&&=&d=%zz;e==')]",
     [["?a", "\ufffd\0"], ["b c", ""], ["", ""], ["d", "%zz;e=="]]),
    ("`${new URLSearchParams({ a: \"!'()*\", b: 1 })}`", "a=%21%27%28%29*&b=1"),
    ("`${after(new URLSearchParams('b=1&a=2&b=3&c'), (p) => p.set('b', 4))}`", "b=4&a=2&c="),
    ("`${after(new URLSearchParams([['b', 2], ['a', 1], ['b', 1]]), (p) => p.sort())}`",
     "a=1&b=2&b=1"),
    ("((p) => [p.get('z'), p.getAll('a'), p.has('a', 3), p.size, [...p.keys()], [...p.values()]])"
     "(new URLSearchParams('a=1&a=2'))", [None, ["1", "2"], False, 2, ["a", "a"], ["1", "2"]]),
    ("thrown(() => new URLSearchParams([['a']]))", "TypeError"),
    ("[...new TextEncoder().encode('é\\0\\ud800')]", [195, 169, 0, 239, 191, 189]),
    ("new TextEncoder().encodeInto('a😀é', new Uint8Array(6))", {"read": 3, "written": 5}),
    ("new TextDecoder().decode(Uint8Array.of(239, 187, 191, 97, 0, 255).buffer)", "a\0\ufffd"),
    ("stream(new TextDecoder(), [239], [187, 191, 195], [169, 239, 187, 191, 195])",
     ["", "", "é\ufeff", "\ufffd"]),
    ("thrown(() => new TextDecoder('utf8', { fatal: true }).decode(Uint8Array.of(255)))",
     "TypeError"),
    ("[btoa('\\xff'), atob('/w=='), thrown(() => atob('*'))]",
     ["/w==", "ÿ", "InvalidCharacterError"]),
    ("after(new AbortController(), (c) => { c.abort('first'); c.abort() }).signal.reason", "first"),
    ("thrown(() => AbortSignal.abort().throwIfAborted())", "AbortError"),
    ("['e\\u0301'.normalize(), /\\p{L}/u.test('語')]", ["é", True]),
]  # fmt: skip
EVERY_VALUE = f"[{','.join(expression for expression, _ in STANDARD)}]"


async def test_the_globals_behave_as_on_the_web_in_a_confined_worker():
    source = f"{IMPORTS}{HELPERS} log.info(JSON.stringify({EVERY_VALUE}))"
    async with open_factory() as factory:
        _, inbox = await start(factory, source)
        line = await inbox.messages.get()
    assert json.loads(line.message) == [value for _, value in STANDARD]


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_node_agrees_with_what_we_expect():
    script = f"{HELPERS} console.log(JSON.stringify({EVERY_VALUE}))"
    printed = subprocess.run(["node", "-e", script], capture_output=True, check=True).stdout
    assert json.loads(printed) == [value for _, value in STANDARD]


async def test_workers_forked_from_one_engine_draw_different_numbers():
    source = f"{IMPORTS} log.info(JSON.stringify(Array.from({{ length: 1200 }}, Math.random)"
    source += ".map((number) => number.toFixed(10))).replaceAll('\"', ''))"
    drawn = []
    async with open_factory() as factory:
        for _ in range(2):
            _, inbox = await start(factory, source)
            drawn += json.loads((await inbox.messages.get()).message)
    assert len(set(drawn)) > 2390
    assert 0 <= min(drawn) < 0.05 < 0.95 < max(drawn) <= 1


def test_nothing_of_node_or_the_browser_leaks_in(guest):
    absent = ["process", "require", "Buffer", "std", "os", "WebAssembly", "window", "document"]
    assert guest.begin(f"return {absent}.filter((name) => name in globalThis)").output() == []


def test_random_bytes_are_synchronous_and_bounded(guest):
    guest.begin("""
        const bytes = crypto.randomBytes(4096);
        const bad = [0, 4097, 1.5, '1'].map((count) => codeOf(() => crypto.randomBytes(count)));
        return [bytes instanceof Uint8Array, bytes.length, new Set(bytes).size > 200,
                await Promise.all(bad)];
    """)
    assert guest.output() == [True, 4096, True, ["plugin.capability.bad_args"] * 4]


def test_console_and_failed_microtasks_go_to_the_log(guest):
    guest.start("""
        console.warn('a', 1, { b: [2n] }, null, undefined, new TypeError('c'));
        console.info(new URL('https://a.test'), new Date(0));
        queueMicrotask(() => { throw new Error('oops') });
    """)
    assert [(line.level, line.message) for line in guest.logs] == [
        ("warn", "a 1 null undefined TypeError: c"),
        ("info", "https://a.test/ 1970-01-01T00:00:00.000Z"),
        ("error", "uncaught in a microtask: oops"),
    ]
    assert parsed(guest.logs[0].fields) == {"b": ["2"]}


def test_a_log_line_is_sent_before_the_code_after_it_ends(guest):
    guest.begin("log.debug('before'); await config.get('a')").call()
    assert guest.said == ["before"]


def test_log_fields_are_cut_or_described_and_never_refused(guest):
    guest.start("""
        const loop = {}; loop.loop = loop;
        log.info('x'.repeat(1e5), {
            loop, long: 'y'.repeat(1e5), many: Array(999).fill(0), bytes: new Uint8Array(3),
            deep: [[[[[[[[[1]]]]]]]]], when: new Date(0), map: new Map([[1, 2]]),
            error: Object.assign(new Error('oops'), { code: 'E' }),
            headers: new Headers({ A: 'b' }),
        });
        log.info('', { get broken() { throw new Error('getter') } });
        log.info('', 'not an object');
        let wide = Array(256).fill('\\0'.repeat(20000));
        for (let i = 0; i < 6; i++) wide = Array(256).fill(wide);
        log.info('wide', { wide });
    """)
    fields = parsed(guest.logs[0].fields)
    assert fields.pop("error").keys() == {"name", "message", "code", "stack"}
    assert (len(guest.said[0]), len(fields.pop("long")), len(fields.pop("many"))) == (
        32_769,
        32_769,
        257,
    )
    assert fields == {
        "loop": {"loop": "[circular]"},
        "bytes": "[3 bytes]",
        "deep": [[[[[[["[truncated]"]]]]]]],
        "when": "1970-01-01T00:00:00.000Z",
        "map": [[1, 2]],
        "headers": {"a": "b"},
    }
    assert parsed(guest.logs[1].fields) == {"unreadable": "getter"}
    assert parsed(guest.logs[2].fields) == {"value": "not an object"}
    assert guest.said[3] == "wide"
