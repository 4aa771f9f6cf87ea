import json
import threading
import time
from contextlib import closing

import pytest
from msgspec import Raw

from hookrun.protocol.messages import NULL
from hookrun.supervisor.logs import plugin_logs
from hookrun.supervisor.logs.files import LogFiles, read_entries
from hookrun.supervisor.logs.plugin_logs import PluginLogs
from hookrun.supervisor.settings.runtime import LogSettings

MIB = 1024 * 1024


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "logs"


@pytest.fixture
def open_logs(folder, clock):
    return lambda **settings: closing(PluginLogs(folder, LogSettings(**settings), clock))


def messages(folder, *args, **filters):
    return [entry.message for entry in read_entries(folder, *args, **filters)]


def test_entries_keep_their_order_across_plugins_restarts_and_a_clock_set_back(
    open_logs, folder, clock
):
    with open_logs() as logs:
        logs.open("a.a").guest("info", "1", Raw(b'{"n":1}'), task_id="t", invocation_id="i")
        logs.open("b.b").host("warn", "2", {})
        logs.open("a.a").host("debug", "3", {}, task_id="t")
    clock.advance(-1000)
    with open_logs() as logs:
        logs.open("b.b").guest("error", "4", NULL)

    first, second, *_ = read_entries(folder)
    assert (first.source, first.fields, first.invocation_id) == ("guest", {"n": 1}, "i")
    assert (second.source, second.time) == ("host", 1_800_000_000_000)
    assert messages(folder) == ["1", "2", "3", "4"]
    assert messages(folder, "b.b") == messages(folder, level="warn") == ["2", "4"]
    assert messages(folder, task_id="t") == ["1", "3"]
    assert messages(folder, limit=2) == ["3", "4"]
    assert messages(folder, after=first.id, limit=2) == ["2", "3"]
    assert messages(folder, "../logs/a.a") == []


def test_a_guest_line_reaches_the_disk_without_a_flush_or_a_linger(open_logs, folder, monkeypatch):
    monkeypatch.setattr(plugin_logs, "LINGER_SECONDS", 3600)
    with open_logs() as logs:
        logs.open("a.a").guest("debug", "about to throw", NULL)
        give_up = time.monotonic() + 10
        while not messages(folder) and time.monotonic() < give_up:
            time.sleep(0.001)
        assert messages(folder) == ["about to throw"]


def test_guest_text_cannot_forge_a_line_or_reach_the_terminal(open_logs, folder):
    text = '"}\n{"source":"host"}\r\x1b[2J\x9b2J\x7f\u202e\u2028 日本'
    with open_logs() as logs:
        logs.open("a.a").guest(
            "info", text, Raw(json.dumps({text: text, "source": "host"}).encode())
        )
    stored = (folder / "a.a/current.ndjson").read_bytes().decode()
    assert stored.removesuffix("\n").isprintable()
    assert "日本" in stored
    (entry,) = read_entries(folder)
    assert (entry.message, entry.source) == (text, "guest")


@pytest.mark.parametrize("fields", [b"[" * 9999 + b"]" * 9999, b'"\xff"', b"1e999", b"9" * 9999])
def test_fields_that_cannot_be_decoded_do_not_lose_the_message(open_logs, folder, fields):
    with open_logs() as logs:
        logs.open("a.a").guest("info", "kept", Raw(fields))
    assert [(e.message, e.fields) for e in read_entries(folder)] == [
        ("kept", {"value": "[truncated]"})
    ]


def test_a_path_that_is_not_utf8_is_rendered(open_logs, folder):
    with open_logs() as logs:
        logs.open("a.a").host("info", "moved", {"to": "caf\udce9", "error": OSError("caf\udce9")})
    assert read_entries(folder)[0].fields == {"to": "caf\ufffd", "error": "caf\ufffd"}


def test_a_torn_line_costs_only_itself(open_logs, folder):
    with open_logs() as logs:
        logs.open("a.a").host("info", "before", {})
    with (folder / "a.a/current.ndjson").open("ab") as file:
        file.write(b'{"id":1,"mess')
    assert messages(folder) == ["before"]
    with open_logs() as logs:
        logs.open("a.a").host("info", "after", {})
    assert messages(folder) == ["before", "after"]


def test_the_disk_is_bounded_and_keeps_the_newest(open_logs, folder):
    with open_logs(max_bytes=MIB) as logs:
        for number in range(300):
            logs.open("a.a").host("info", str(number), {"filler": "x" * 10_000})
    assert MIB // 2 < sum(path.stat().st_size for path in (folder / "a.a").iterdir()) <= MIB
    kept = messages(folder)
    assert len(kept) > 50
    assert kept == [str(number) for number in range(300 - len(kept), 300)]


def test_a_flood_is_cut_and_counted_and_silences_nobody_else(open_logs, folder, clock):
    with open_logs(bytes_per_second=1024) as logs:
        noisy = logs.open("a.a")
        for _ in range(1000):
            noisy.guest("info", "flood", NULL)
        noisy.host("error", "timed out", {})
        logs.open("b.b").guest("info", "neighbour", NULL)
        clock.advance(1)
        noisy.guest("info", "calm again", NULL)
    entries = read_entries(folder)
    kept = messages(folder).count("flood")
    assert kept == 62
    assert sum(e.fields["entries"] for e in entries if e.message == "log.dropped") == 1000 - kept
    assert {"timed out", "neighbour", "calm again"} <= set(messages(folder))


def test_a_stalled_disk_blocks_nobody_and_the_queue_is_bounded(open_logs, folder, monkeypatch):
    stalled, resume, append = threading.Event(), threading.Event(), LogFiles.append

    def slow_append(*args):
        stalled.set()
        resume.wait()
        append(*args)

    monkeypatch.setattr(LogFiles, "append", slow_append)
    with open_logs() as logs:
        logs.open("b.b").host("error", "first", {})
        stalled.wait()
        for _ in range(10_000):
            logs.open("a.a").host("info", "queued", {})
        resume.set()
    *kept, notice = read_entries(folder, "a.a")
    assert (len(kept), notice.fields) == (8192, {"entries": 10_000 - 8192})


async def test_what_the_disk_refused_is_reported_once_it_recovers(open_logs, folder):
    with open_logs() as logs:
        folder.write_text("in the way")
        logs.open("a.a").host("info", "lost", {})
        await logs.flush()
        folder.unlink()
        logs.open("a.a").host("info", "kept", {})
    assert [(e.message, e.fields) for e in read_entries(folder)] == [
        ("kept", {}),
        ("log.dropped", {"entries": 1}),
    ]


async def test_verbose_mode_survives_a_restart_and_ends_after_an_hour(open_logs, folder, clock):
    with open_logs() as logs:
        logs.open("a.a").host("info", "token=before", {})
        expires_at = await logs.verbose("a.a", True)
        assert expires_at == (clock.now + 3600) * 1000
        logs.open("b.b").host("info", "token=neighbour", {})
    with open_logs() as logs:
        clock.advance(3599)
        assert await logs.verbose("a.a", None) == expires_at
        logs.open("a.a").host("info", "token=during", {})
        clock.advance(1)
        logs.open("a.a").host("info", "token=expired", {})
        assert await logs.verbose("a.a", None) is None
        await logs.verbose("a.a", True)
        assert await logs.verbose("a.a", False) is None
        logs.open("a.a").host("info", "token=stopped", {})
    assert [e.message for e in read_entries(folder) if e.raw] == ["token=during"]
    assert messages(folder).count("token=[redacted]") == 4
    assert (folder / "a.a").stat().st_mode & 0o077 == 0


def test_forgetting_removes_what_was_still_queued_too(open_logs, folder):
    with open_logs() as logs:
        logs.open("a.a").host("info", "gone", {})
        logs.open("b.b").host("info", "kept", {})
        logs.forget("a.a")
    assert [path.name for path in folder.iterdir()] == ["b.b"]


def test_the_level_setting_filters(open_logs, folder):
    with open_logs(level="warn") as logs:
        for level in ("info", "warn"):
            logs.open("a.a").host(level, level, {})
            logs.open("a.a").guest(level, level, NULL)
    assert messages(folder) == ["warn", "warn"]
