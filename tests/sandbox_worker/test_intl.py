"""`Intl` and the `toLocale…` methods, and how a worker comes by their data."""

import asyncio
import threading

import pytest

from hookrun.protocol.messages import Abort, Found, Lookup
from hookrun.supervisor import HookError
from hookrun.supervisor.lookups import tables
from hookrun.supervisor.runtime import lookups
from support.guest import parsed, raw
from support.node import needs_node
from support.plugins import install
from support.rogue import allow_rogues, rogue
from support.sdk import scripted
from support.stage import turns
from support.web import in_a_worker, in_node

UNSUPPORTED = [
    "dates('th-TH')",
    "dates('en-u-ca-japanese')",
    "dates('en', { year: 'numeric', day: 'numeric' })",
    "numbers('zh-u-nu-hanidec')",
    "'a'.localeCompare('b', 'zh')",
    "new Intl.Collator('de-u-co-phonebk')",
    "'ά'.toLocaleUpperCase('el')",
]


@needs_node
async def test_it_gives_what_node_gives(tmp_path):
    assert await in_a_worker(tmp_path, "intl") == in_node("intl")


async def test_what_is_not_supported_throws(tmp_path):
    for expression, value in (await in_a_worker(tmp_path, "intl", UNSUPPORTED)).items():
        assert value.startswith("threw RangeError"), expression
        assert "is not supported here" in value


@pytest.mark.parametrize(
    ("zone", "name", "hour"), [("Asia/Tokyo", "Asia/Tokyo", "09"), ("XXX-3", None, "03")]
)
async def test_the_defaults_are_the_hosts_locale_and_zone(tmp_path, monkeypatch, zone, name, hour):
    monkeypatch.setenv("TZ", zone)
    tables.entry.cache_clear()
    shown = ["(1234.5).toLocaleString()", "new Date(0).toLocaleTimeString()"]
    shown += ["Intl.DateTimeFormat().resolvedOptions().timeZone", "new Date(0).getHours()"]
    values = await in_a_worker(tmp_path, "intl", shown, locale="de")
    tables.entry.cache_clear()
    assert list(values.values()) == ["1.234,5", f"{hour}:00:00", name, int(hour)]


def test_a_reply_and_an_abort_that_come_during_a_lookup_keep_their_order(guest):
    guest.begin("""
        const first = codeOf(() => storage.get('a'));
        log.info(Intl.supportedValuesOf('unit'));
        return [await first, await codeOf(() => storage.get('b'))];
    """)
    call, lookup = guest.call(), guest.receive()
    assert lookup == Lookup(guest.entry, "values", "unit")
    guest.refuse(call, "first").send(Abort(guest.entry, "why"))
    guest.send(Found(guest.entry, raw(["mile"])))
    guest.call()
    assert guest.output() == ["first", "plugin.hook.aborted"]
    assert parsed(guest.logs[0].fields) == {"value": ["mile"]}


async def test_a_plugin_that_has_used_its_share_of_the_host_waits_alone(
    tmp_path, monkeypatch, clock
):
    monkeypatch.setattr(lookups, "_RESERVE_SECONDS", 0)
    sleeping = asyncio.Event()
    sleep = lookups.sleep
    monkeypatch.setattr(lookups, "sleep", lambda *args: (sleeping.set(), sleep(*args))[1])
    async with scripted(tmp_path, host={"clock": clock}) as greedy:
        other = await greedy.another("acme.other")
        two = "[Intl.supportedValuesOf('unit')[0], Intl.supportedValuesOf('currency').length > 0]"
        waiting = asyncio.ensure_future(greedy.value(two))
        await sleeping.wait()
        assert await other.value("Intl.supportedValuesOf('unit')[0]") == "acre"
        assert not waiting.done()
        clock.advance(9)
        assert await waiting == ["acre", True]


@pytest.mark.parametrize(
    "lookups",
    [
        [("secrets", "")],
        [("zone_file", "../../etc/passwd")],
        [("dates", "../en")],
        [("places", "one")],
        [("zone", "UTC")] * 2,
    ],
)
async def test_a_worker_that_looks_up_what_the_sdk_never_would_is_ended(
    tmp_path, monkeypatch, lookups
):
    allow_rogues(monkeypatch, tmp_path)
    frames = f"b''.join(frame('Lookup', load, table=table, key=key) for table, key in {lookups})"
    source = rogue(f"connection.sendall({frames})  # motrix:plugin-api")
    async with scripted(tmp_path) as plugin:
        with pytest.raises(HookError, match="broke the protocol"):
            await install(plugin.host, tmp_path, "acme.rogue", source)


@pytest.mark.parametrize(("seconds", "in_time"), [(0.3, True), (0.9, False)])
async def test_a_slow_first_lookup_puts_off_the_deadline_a_little(
    tmp_path, monkeypatch, clock, seconds, in_time
):
    begun, finish, entry = threading.Event(), threading.Event(), tables.entry
    monkeypatch.setattr(tables, "entry", lambda *key: (begun.set(), finish.wait(), entry(*key))[2])
    host = {"clock": clock, "settings": {"timeouts": {"command": 0.1}}}
    async with scripted(tmp_path, host=host) as plugin:
        call = asyncio.ensure_future(plugin.value("Intl.supportedValuesOf('unit')[0]"))
        await asyncio.to_thread(begun.wait)
        for _ in range(int(seconds / 0.05)):
            clock.advance(0.05)
            await turns()
        finish.set()
        (outcome,) = await asyncio.gather(call, return_exceptions=True)
    assert getattr(outcome, "code", outcome) == ("acre" if in_time else "plugin.hook.timeout")
