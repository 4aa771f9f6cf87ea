import asyncio
import threading

import pytest

from hookrun.journal.effects.seam import Effects
from hookrun.journal.store import plugin_storage
from hookrun.protocol.calls.storage import QUOTA_BYTES
from hookrun.supervisor import HookError
from support.postgres import sql
from support.sdk import scripted

OVER_QUOTA = "plugin.storage.quota_exceeded"
MISMATCH = "plugin.storage.cas_mismatch"


def storing(folder, source="", **options):
    return scripted(folder, source, permissions=["storage"], **options)


async def test_each_write_is_one_version_and_a_recreated_key_starts_again(tmp_path):
    async with storing(tmp_path) as plugin:
        assert await plugin.value("storage.get('a')") == {"version": 0}
        assert await plugin.value("storage.set('a', null)") == {"version": 1}
        assert await plugin.value("storage.get('a')") == {"value": None, "version": 1}
        value = {"big": 2**53 - 1, "text": "é\0😀", "list": [1.5, False]}
        assert await plugin.value("storage.set('a', args.value)", value=value) == {"version": 2}
        assert await plugin.value("storage.get('a')") == {"value": value, "version": 2}
        await plugin.run("await storage.delete('a'); await storage.delete('a');")
        assert await plugin.value("storage.set('a', 1)") == {"version": 1}


async def test_compare_and_set_lets_one_of_many_win(tmp_path):
    async with storing(tmp_path) as plugin:
        race = "Promise.all([1, 2, 3].map((n) => codeOf(storage.compareAndSet('a', 0, n))))"
        assert await plugin.value(race) == [None, MISMATCH, MISMATCH]
        assert await plugin.refusal("storage.compareAndSet('a', 2, 'ahead')") == MISMATCH
        assert await plugin.refusal("storage.compareAndSet('b', 1, 'absent')") == MISMATCH
        assert await plugin.value("storage.compareAndSet('a', 1, 9)") == {"value": 9, "version": 2}
        assert await plugin.value("storage.keys()") == ["a"]


async def test_a_prefix_is_literal(tmp_path):
    keys = ["", "%", "A_", "a", "a\0b", "a%", "a_", "ab", "a😀", "b'; --"]
    async with storing(tmp_path) as plugin:
        await plugin.value("Promise.all(args.keys.map((key) => storage.set(key, 1)))", keys=keys)
        for prefix in [*keys, "a\0", "z"]:
            found = await plugin.value("storage.keys(args.prefix)", prefix=prefix)
            assert found == [key for key in keys if key.startswith(prefix)]


async def test_calls_take_effect_in_the_order_they_were_made(tmp_path):
    async with storing(tmp_path) as plugin:
        seen = await plugin.run("""
            const reads = [];
            for (let n = 1; n <= 60; n++) {
              storage.set("a", -n);
              storage.set("a", n);
              reads.push(storage.get("a"));
            }
            storage.set("a", "never awaited");
            return (await Promise.all(reads)).map(({ value }) => value);
        """)
        assert seen == list(range(1, 61))
        assert await plugin.value("storage.get('a')") == {"value": "never awaited", "version": 121}


async def test_every_write_that_was_not_awaited_lands(tmp_path):
    async with storing(tmp_path) as plugin:
        await plugin.run("for (let n = 0; n < 64; n++) storage.set(`k${n}`, n);")
        assert len(await plugin.value("storage.keys()")) == 64


async def test_the_quota_counts_utf8_bytes_and_a_refusal_loses_nothing(tmp_path):
    fill = "storage.set('big', 'é'.repeat(args.count))"
    count = (QUOTA_BYTES - len('""') - len("10")) // 2
    async with storing(tmp_path) as plugin:
        await plugin.value("storage.set('small', 10)")
        assert await plugin.refusal(fill, count=count) is None
        assert await plugin.refusal("storage.set('small', 100)") == OVER_QUOTA
        assert await plugin.refusal("storage.set('more', 1)") == OVER_QUOTA
        assert await plugin.value("storage.get('small')") == {"value": 10, "version": 1}
        assert await plugin.value("(await storage.get('big')).value.length") == count
        assert await plugin.refusal("storage.set('small', 99)") is None
        await plugin.value("storage.delete('small')")
        assert await plugin.refusal(fill, count=count + 1) is None
        other = await plugin.another("acme.other", permissions=["storage"])
        assert await other.refusal("storage.set('big', 1)") is None


async def test_keys_cannot_stand_in_for_values(tmp_path, monkeypatch):
    async with storing(tmp_path) as plugin:
        codes = await plugin.run("""
            const keys = Array.from({ length: 81 }, (_, n) => `${n}`.padEnd(65536, "k"));
            return Promise.all(keys.map((key) => codeOf(storage.set(key, 0))));
        """)
        assert codes == [None] * 80 + [OVER_QUOTA]

        monkeypatch.setattr(plugin_storage, "QUOTA_KEYS", 2)
        other = await plugin.another("acme.other", permissions=["storage"])
        writes = "Promise.all([...'abca'].map((key) => codeOf(storage.set(key, 0))))"
        assert await other.value(writes) == [None, None, OVER_QUOTA, None]


async def test_bad_arguments_are_rejections(tmp_path):
    calls = {
        "storage.get(7)": "plugin.capability.bad_args",
        "storage.get('k'.repeat(65537))": "plugin.capability.bad_args",
        "storage.compareAndSet('a', -1, 1)": "plugin.capability.bad_args",
        "storage.compareAndSet('a', undefined, 1)": "plugin.capability.bad_args",
        "storage.set('a', undefined)": "plugin.storage.value_not_serializable",
        "storage.set('a', 1n)": "plugin.storage.value_not_serializable",
    }
    async with storing(tmp_path) as plugin:
        assert {call: await plugin.refusal(call) for call in calls} == calls
        assert await plugin.value("storage.keys()") == []


async def test_values_outlive_a_throw_a_restart_and_an_upgrade_but_not_an_uninstall(tmp_path):
    async with storing(tmp_path) as plugin:
        with pytest.raises(HookError, match="afterwards"):
            await plugin.run("await storage.set('a', 'kept'); throw new Error('afterwards');")
        other = await plugin.another("acme.other", permissions=["storage"])
        assert await other.value("storage.get('a')") == {"version": 0}

    async with storing(tmp_path, version="1.1.0") as plugin:
        assert await plugin.value("storage.get('a')") == {"value": "kept", "version": 1}
        await plugin.host.plugins.uninstall(plugin.id)

    for table in ("plugin_storage", "plugin_storage_usage"):
        assert sql(tmp_path / "home", f"SELECT * FROM {table}") == []


class SlowDisk(Effects):
    def __init__(self):
        super().__init__()
        self.ready, self.waiting = threading.Event(), threading.Event()
        self.ready.set()

    def commit(self, connection):
        if not self.ready.is_set():
            self.waiting.set()
            self.ready.wait(60)
        super().commit(connection)


async def test_a_slow_disk_holds_up_only_the_plugin_that_writes(tmp_path):
    disk = SlowDisk()
    async with storing(tmp_path, host={"effects": disk}) as plugin:
        other = await plugin.another("acme.other", permissions=["storage"])
        await other.value("storage.set('b', 2)")
        disk.ready.clear()
        try:
            write = asyncio.create_task(plugin.value("storage.set('a', 1)"))
            await asyncio.to_thread(disk.waiting.wait, 60)
            assert await other.value("storage.get('b')") == {"value": 2, "version": 1}
            assert not write.done()
        finally:
            disk.ready.set()
        assert await write == {"version": 1}


async def test_writes_that_nothing_awaits_are_all_made_and_a_failed_one_is_logged(tmp_path):
    async with scripted(tmp_path, permissions=["storage"]) as plugin:
        await plugin.run("""
            for (let n = 0; n < 100; n++) storage.set(`key ${n}`, n);
            storage.compareAndSet("key 0", 7, "stale");
        """)
        assert await plugin.value("(await storage.keys()).length") == 100
        (entry,) = await plugin.logged()
    assert entry.fields["code"] == "plugin.storage.cas_mismatch"


async def test_a_repeated_read_follows_every_change(tmp_path):
    twice = "[await storage.get('a'), await storage.get('a')]"
    async with storing(tmp_path) as plugin:
        assert await plugin.value(twice) == [{"version": 0}] * 2
        for version, value in enumerate([None, False, "é\0😀", "x" * 600, {"value": [1]}], 1):
            await plugin.value("storage.set('a', args.value)", value=value)
            assert await plugin.value(twice) == [{"value": value, "version": version}] * 2
        await plugin.value("storage.compareAndSet('a', 5, 6)")
        assert await plugin.value(twice) == [{"value": 6, "version": 6}] * 2
        await plugin.value("storage.delete('a')")
        assert await plugin.value(twice) == [{"version": 0}] * 2


async def test_a_write_that_lands_after_it_was_given_up_is_read(tmp_path, patience):
    disk = SlowDisk()
    async with storing(tmp_path, host={"effects": disk}) as plugin:
        await plugin.value("storage.set('a', 1)")
        await plugin.host.usage()  # So that no batch of records is ahead of the write.
        disk.ready.clear()
        try:
            patience(0.5)
            seen = await plugin.run("""
                const code = await codeOf(storage.set("a", 2));
                return [code, (await storage.get("a")).value];
            """)
        finally:
            patience(60)
            disk.ready.set()
        assert seen == ["host.outcome_unknown", 1]
        await plugin.value("storage.set('b', 0)")
        assert await plugin.value("storage.get('a')") == {"value": 2, "version": 2}
