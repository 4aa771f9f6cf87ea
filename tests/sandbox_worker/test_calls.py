"""What each SDK method sends must decode as the struct that the supervisor expects."""

import hashlib
import random

import msgspec
import pytest

from hookrun.protocol import limits
from hookrun.protocol.calls import crypto, ffmpeg, fs_storage, fs_task, http, notify, storage
from hookrun.protocol.calls.commands import ExecuteCommand
from hookrun.protocol.calls.common import NoArgs
from hookrun.protocol.calls.config import ConfigKey, ConfigValue
from hookrun.protocol.dto import Header
from hookrun.protocol.messages import CancelCall
from support.guest import parsed, raw

URL = "https://example.com/"
RESPONSE = http.HttpResponse(status=200, headers=[], final_url=URL, redirected=False)
BAD_ARGS = "plugin.capability.bad_args"
SHOW = """const show = (value) => value === undefined ? 'undefined'
    : value instanceof Uint8Array ? `bytes ${value.toHex()}` : value;"""


def post(*headers):
    return http.HttpRequest(url=URL, method="POST", response_type="text", headers=list(headers))


# The expression, then the method, arguments and attachment that it sends.
REQUESTS = [
    (f"http.get(new URL('{URL}'), {{ headers: undefined, body: undefined, other: 1 }})",
     "http.request", http.HttpRequest(url=URL, response_type="text"), None),
    (f"""http.request({{ url: '{URL}', method: 'head', responseType: 'bytes', cookies: 'jar',
        headers: {{ A: '1', a: 2, b: undefined }}, range: {{ start: 0, end: 9 }}, proxy: '',
        timeoutMs: 1500.5, maxBodyBytes: Infinity, redirect: 'manual' }})""",
     "http.request",
     http.HttpRequest(url=URL, method="HEAD", response_type="bytes", cookies="jar", proxy="",
                      headers=[Header("a", "2")], range=http.ByteRange(0, 9), timeout_ms=1500.5,
                      max_body_bytes=limits.SAFE_INTEGER, redirect="manual"), None),
    (f"http.post('{URL}', '\"é\\0\\ud800')", "http.request", post(), '"é\0\ufffd'.encode()),
    (f"http.post('{URL}', '')", "http.request", post(), b""),
    (f"http.post('{URL}', {{ type: 'string', data: 'a' }})", "http.request", post(), b"a"),
    (f"http.post('{URL}', {{ type: 'bytes', data: [0, 255] }})", "http.request", post(), b"\0\xff"),
    (f"http.post('{URL}', Uint8Array.of(1, 2, 3).subarray(1))", "http.request", post(), b"\2\3"),
    (f"http.post('{URL}', {{ type: 'json', data: {{ a: NaN }} }})", "http.request",
     post(Header("content-type", "application/json")), b'{"a":null}'),
    (f"""http.post('{URL}', {{ type: 'json', data: 1 }},
                   {{ headers: [{{ name: 'Content-Type', value: 'x/y' }}] }})""",
     "http.request", post(Header("content-type", "x/y")), b"1"),
    (f"http.post('{URL}', '', {{ headers: new Headers({{ A: 'b' }}) }})", "http.request",
     post(Header("a", "b")), b""),
    (f"http.post('{URL}', '', {{ headers: [['A', 'b']] }})", "http.request",
     post(Header("a", "b")), b""),
    ("config.getRaw('a')", "config.getRaw", ConfigKey("a"), None),
    ("config.getAll()", "config.getAll", NoArgs(), None),
    ("commands.execute('a.b.c')", "commands.execute", ExecuteCommand("a.b.c"), None),
    ("commands.execute('a.b.c', [1])", "commands.execute", ExecuteCommand("a.b.c", raw([1])), None),
    ("storage.get('k')", "storage.get", storage.StorageKey("k"), None),
    ("storage.set('k', ['é'])", "storage.set", storage.StorageKey("k"), '["é"]'.encode()),
    ("storage.compareAndSet('k', 0, null)", "storage.compareAndSet",
     storage.CompareAndSet("k", 0), b"null"),
    ("storage.delete('k')", "storage.delete", storage.StorageKey("k"), None),
    ("storage.keys()", "storage.keys", storage.KeyPrefix(), None),
    ("fs.task.stat()", "fs.task.stat", NoArgs(), None),
    ("fs.task.exists()", "fs.task.exists", NoArgs(), None),
    ("fs.task.computeHash('sha1')", "fs.task.computeHash", fs_task.ComputeHash("sha1"), None),
    ("fs.task.rename('b')", "fs.task.rename", fs_task.RenameTask("b"), None),
    ("fs.task.openReader({ offset: 2 ** 40 })", "fs.task.openReader",
     fs_task.OpenReader(2**40), None),
    ("fs.storage.read('a')", "fs.storage.read", fs_storage.StoragePath("a"), None),
    ("fs.storage.write('a', 'é', { overwrite: false })", "fs.storage.write",
     fs_storage.WriteFile("a", False), "é".encode()),
    ("fs.storage.delete('a')", "fs.storage.delete", fs_storage.StoragePath("a"), None),
    ("fs.storage.rename('a', 'b')", "fs.storage.rename", fs_storage.RenameFile("a", "b"), None),
    ("fs.storage.exists('a')", "fs.storage.exists", fs_storage.StoragePath("a"), None),
    ("fs.storage.stat('a')", "fs.storage.stat", fs_storage.StoragePath("a"), None),
    ("fs.storage.mkdir('a', { recursive: false })", "fs.storage.mkdir",
     fs_storage.MakeFolder("a", False), None),
    ("crypto.hash('md5', '')", "crypto.hash", crypto.Hash("md5"), b""),
    ("crypto.hmac('sha1', 'é', [1])", "crypto.hmac", crypto.Hmac("sha1", "é".encode()), b"\1"),
    ("""crypto.aes({ mode: 'gcm', op: 'encrypt', key: new Uint8Array(16), iv: new ArrayBuffer(12),
                     aad: [1], data: [2] })""", "crypto.aes",
     crypto.Aes(mode="gcm", op="encrypt", key=bytes(16), iv=bytes(12), aad=b"\1"), b"\2"),
    ("notify.show({ title: 't', body: 'b', icon: 'warning', other: 1 })", "notify.show",
     notify.Show(title="t", body="b", icon="warning"), None),
    ("ffmpeg.probe({ path: 'a' })", "ffmpeg.probe", ffmpeg.Probe("a"), None),
    ("ffmpeg.transcode({ input: 'a', output: 'b', videoCodec: 'copy', argv: [] }).result",
     "ffmpeg.transcode",
     ffmpeg.Transcode(job="ffmpeg-1", input="a", output="b", video_codec="copy"), None),
    ("ffmpeg.extractAudio({ input: 'a', output: 'b', codec: 'wav' }).result",
     "ffmpeg.extractAudio",
     ffmpeg.ExtractAudio(job="ffmpeg-1", input="a", output="b", codec="wav"), None),
    ("ffmpeg.mergeStreams({ videoInput: 'v', audioInput: 'a', output: 'b' }).result",
     "ffmpeg.mergeStreams",
     ffmpeg.MergeStreams(job="ffmpeg-1", video_input="v", audio_input="a", output="b"), None),
    ("ffmpeg.generateThumbnail({ input: 'a', output: 'b', width: 64 }).result",
     "ffmpeg.generateThumbnail",
     ffmpeg.GenerateThumbnail(job="ffmpeg-1", input="a", output="b", width=64), None),
]  # fmt: skip

# The expression, the reply's value, attachment and form, and what the plugin then sees.
RESULTS = [
    ("await config.get('a')", ConfigValue(), None, "bytes", "undefined"),
    ("await config.get('a')", ConfigValue(None), None, "bytes", None),
    ("(await http.get('')).body", RESPONSE, b"\xef\xbb\xbfa\0\xff", "text", "a\0\ufffd"),
    ("(await http.get('')).body", RESPONSE, b"", "text", ""),
    ("(await http.get('')).body", RESPONSE, b'\xef\xbb\xbf{"a":1}', "json", {"a": 1}),
    ("(await http.get('')).body", RESPONSE, b"\0\xff", "bytes", "bytes 00ff"),
    ("(await http.get('')).finalUrl", RESPONSE, b"", "bytes", URL),
    ("await codeOf(() => http.get(''))", RESPONSE, b"", "json", "host.reply_not_json"),
    ("(await storage.get('k')).value", storage.Version(0), None, "json", "undefined"),
    ("await storage.get('k')", storage.Version(2), b"null", "json", {"value": None, "version": 2}),
    ("await storage.compareAndSet('k', 0, [1])", storage.Version(1), None, "bytes",
     {"value": [1], "version": 1}),
    ("await storage.keys('a')", None, b'["a"]', "json", ["a"]),
    ("await storage.delete('a')", None, None, "bytes", "undefined"),
    ("await fs.storage.read('a')", None, b"", "bytes", "bytes "),
    ("await fs.storage.read('a', { encoding: 'utf8' })", None, "é".encode(), "bytes", "é"),
    ("(await fs.storage.stat('a')).mtimeMs",
     fs_storage.StorageStat(size=1, mtime=5, is_file=True, is_directory=False), None, "bytes", 5),
    ("await crypto.hash('md5', '')", None, b"\1", "bytes", "bytes 01"),
]  # fmt: skip


@pytest.mark.parametrize(
    ("expression", "method", "args", "data"), REQUESTS, ids=[row[1] for row in REQUESTS]
)
def test_requests(guest, expression, method, args, data):
    call = guest.begin(f"\nawait {expression}").call(method)
    assert (msgspec.json.decode(call.args, type=type(args)), call.data) == (args, data)
    failure = guest.refuse(call, "some.code", "some words").failure()
    assert (failure.code, failure.message) == ("some.code", "some words")
    lines = range(2, 3 + expression.count("\n"))
    assert any(f"dist/plugin.js:{line}:" in failure.stack for line in lines)


@pytest.mark.parametrize(("expression", "value", "data", "form", "seen"), RESULTS)
def test_results(guest, expression, value, data, form, seen):
    guest.begin(f"{SHOW} return show({expression})")
    assert guest.reply(guest.call(), value, data, form).output() == seen


@pytest.mark.parametrize(
    ("expression", "code"),
    [
        ("http.request()", BAD_ARGS),
        ("http.post('', { a: 1 })", BAD_ARGS),
        ("http.get('', { headers: [{}] })", BAD_ARGS),
        ("http.get('', { signal: AbortSignal.abort() })", "plugin.http.aborted"),
        ("http.post('x'.repeat(2 ** 21), new Uint8Array(2 ** 21))", BAD_ARGS),
        ("crypto.hash('md5', [256])", BAD_ARGS),
        ("storage.set('k', undefined)", "plugin.storage.value_not_serializable"),
        ("storage.set('k', 1n)", "plugin.storage.value_not_serializable"),
        ("commands.execute('a.b.c', 'x'.repeat(2 ** 21))", "plugin.command.args_too_large"),
        ("ffmpeg.transcode().result", BAD_ARGS),
    ],
)
def test_what_cannot_be_sent_rejects_and_sends_nothing(guest, expression, code):
    assert guest.begin(f"return {expression}.catch((error) => error.code)").output() == code


@pytest.mark.parametrize("extra", [-1, 0, 1, limits.CHUNK_BYTES + 1])
def test_large_bytes_cross_intact_both_ways(guest, extra):
    data = random.Random(extra).randbytes(limits.CHUNK_BYTES + extra)
    guest.begin("await fs.storage.write('b', await fs.storage.read('a'))")
    echoed = guest.reply(guest.call(), data=data).call()
    assert hashlib.sha1(echoed.data).digest() == hashlib.sha1(data).digest()


@pytest.mark.parametrize(
    ("form", "piece"), [("bytes", b"xxx"), ("text", b"xxx"), ("json", b"{},")], ids=str
)
def test_a_reply_too_large_for_the_heap_is_a_rejection(guest, form, piece):
    guest.begin("""
        const kept = new Uint8Array(60 * 2 ** 20);
        const got = await http.get('').then(({ body }) => body, (e) => [e.code, e.message]);
        return kept.length && got;
    """)
    body = b"[" + piece * (limits.MIB if form == "json" else 4 * limits.MIB) + b"1]"
    code, message = guest.reply(guest.call(), RESPONSE, body, form).output()
    assert code == "plugin.http.response_too_large"
    assert "requestedHeapMB" in message
    assert guest.reply(guest.command().call(), RESPONSE, b"ok", "text").output() == "ok"


def test_calls_past_the_limit_wait_their_turn_with_their_data_as_it_was(guest):
    total = limits.CALLS_IN_FLIGHT + 10
    guest.begin(f"""
        const data = new Uint8Array(1);
        const all = Array.from({{ length: {total} }}, (_, i) => crypto.hash('md5', data.fill(i)));
        log.info('all started');
        return (await Promise.all(all)).map((digest) => digest[0]);
    """)
    calls = [guest.call() for _ in range(limits.CALLS_IN_FLIGHT)]
    for call in calls:
        guest.reply(call, data=call.data)
        if len(calls) < total:
            calls.append(guest.call())
            assert guest.said == ["all started"]
    assert guest.output() == list(range(total))


def test_a_signal_cancels_its_request_and_a_late_reply_is_ignored(guest):
    guest.begin("""
        const controller = new AbortController();
        setTimeout(() => controller.abort());
        return [await codeOf(() => http.get('', { signal: controller.signal })),
                await config.get('a')];
    """)
    request = guest.call()
    assert guest.receive() == CancelCall(guest.entry, request.call)
    guest.reply(request, RESPONSE, b"late").reply(guest.call(), {"value": 1})
    assert guest.output() == ["plugin.http.aborted", 1]


def test_a_reader_sends_one_call_at_a_time_and_gives_null_once_closed(guest):
    guest.begin(f"""{SHOW}
        const reader = await fs.task.openReader();
        const steps = [reader.read(2), reader.read(2), reader.close(), reader.read(2)];
        log.info('all started');
        return (await Promise.all(steps)).map(show);
    """)
    guest.reply(guest.call("fs.task.openReader"), fs_task.ReaderId(7))
    read = guest.call("fs.task.read")
    assert msgspec.json.decode(read.args, type=fs_task.Read) == fs_task.Read(7, 2)
    guest.reply(read, data=b"ab").reply(guest.call("fs.task.read"))
    guest.reply(guest.call("fs.task.close"))
    assert guest.output() == ["bytes 6162", None, "undefined", None]


def test_a_reader_is_closed_in_any_later_entry(guest):
    guest.begin("""
        if (globalThis.reader) return [await reader.read(1)];
        globalThis.reader = await fs.task.openReader();
    """)
    guest.reply(guest.call(), fs_task.ReaderId(1)).output()
    assert guest.command().output() == [None]


def test_aborting_a_reader_releases_it_and_rejects_its_reads(guest):
    guest.begin("""
        const controller = new AbortController();
        const reader = await fs.task.openReader({ signal: controller.signal });
        controller.abort();
        return codeOf(() => reader.read(1));
    """)
    guest.reply(guest.call(), fs_task.ReaderId(1)).reply(guest.call("fs.task.close"))
    assert guest.output() == "plugin.hook.aborted"


FOLLOW_JOB = """
    const job = await ffmpeg.transcode({ input: 'a', output: 'b' });
    const seen = [];
    for await (const { percent } of job.progress) { seen.push(percent); if (args) job.abort() }
    return [seen, await job.result.catch((error) => error.code)];
"""


def progress(percent):
    return ffmpeg.JobProgress(percent=percent, speed="1x", time_ms=percent)


@pytest.mark.parametrize(("last", "seen"), [(100, [40, 100]), (40, [40])])
def test_a_job_reports_progress_up_to_its_last_report(guest, last, seen):
    launch = guest.begin(FOLLOW_JOB).call("ffmpeg.transcode")
    poll = guest.call("ffmpeg.progress")
    assert parsed(poll.args) == {"job": parsed(launch.args)["job"]}
    guest.reply(poll).reply(guest.call("ffmpeg.progress"), progress(40))
    poll = guest.call("ffmpeg.progress")
    guest.reply(launch, ffmpeg.JobResult(output_path="/staged/b", progress=progress(last)))
    assert guest.receive() == CancelCall(guest.entry, poll.call)
    assert guest.output() == [seen, {"outputPath": "/staged/b"}]


def test_aborting_a_job_cancels_its_call(guest):
    guest.start(f"commands.register('run', async (args) => {{ {FOLLOW_JOB} }})")
    launch = guest.command(args=True).call()
    guest.reply(guest.call(), progress(5))
    assert guest.receive() == CancelCall(guest.entry, launch.call)
    assert guest.output() == [[5], "plugin.ffmpeg.exit_nonzero"]


@pytest.mark.parametrize(
    ("asked", "seconds", "size"),
    [(None, 30, 50 * limits.MIB), (0, 1, 50 * limits.MIB), (1e12, 300, limits.ATTACHMENT_BYTES)],
)
def test_http_limits_are_clamped(asked, seconds, size):
    request = http.HttpRequest(url=URL, timeout_ms=asked, max_body_bytes=asked)
    assert (request.timeout, request.body_limit) == (seconds, size)
