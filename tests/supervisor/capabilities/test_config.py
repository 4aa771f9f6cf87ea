import pytest

from hookrun.supervisor import HookError
from support.sdk import scripted

SETTINGS = {
    "folder": {"type": "string", "default": "Video", "pattern": "^\\p{L}+$"},
    "retries": {"type": "integer", "minimum": 0},
    "anything": {"default": 1},
    "token": {"type": "string", "secret": True, "default": ""},
}
CONTRIBUTES = {"configuration": {"schema": {"type": "object", "properties": SETTINGS}}}
DEFAULTS = {"folder": "Video", "anything": 1, "token": ""}
SECRET = "correct horse ✓"
LISTENER = "const heard = []; const stop = config.onChange((changes) => heard.push(changes));"


def configurable(folder, source=""):
    return scripted(folder, source, contributes=CONTRIBUTES)


def configure(plugin, values=None, **options):
    return plugin.host.plugins.configure(plugin.id, values, **options)


async def test_a_stored_value_hides_the_default_until_it_is_unset(tmp_path):
    both = "({ got: await config.get(args.key), raw: await config.getRaw(args.key) })"
    async with configurable(tmp_path) as plugin:
        assert await plugin.value(both, key="folder") == {"got": "Video"}
        assert await plugin.value(both, key="retries") == {}
        await configure(plugin, {"folder": "映画", "anything": None})
        assert await plugin.value(both, key="folder") == {"got": "映画", "raw": "映画"}
        assert await plugin.value(both, key="anything") == {"got": None, "raw": None}
        await configure(plugin, unset=["folder", "anything"])
        assert await plugin.value("config.getAll()") == DEFAULTS


async def test_one_bad_value_saves_nothing_and_tells_the_plugin_nothing(tmp_path):
    async with configurable(tmp_path, LISTENER) as plugin:
        await plugin.value("heard")
        for key, value in [("folder", "a/b"), ("retries", -1), ("retries", "3"), ("foldr", "a")]:
            with pytest.raises(HookError, match=key):
                await configure(plugin, {"anything": 2, key: value})
        assert await plugin.value("[heard, await config.getAll()]") == [[], DEFAULTS]


async def test_on_change_hears_what_really_changed_until_it_unsubscribes(tmp_path):
    async with configurable(tmp_path, LISTENER) as plugin:
        await plugin.value("heard")
        await configure(plugin, {"folder": "Video", "retries": 3, "token": SECRET})
        await configure(plugin, {"token": SECRET})
        await configure(plugin, {"anything": True}, unset="retries")
        await plugin.value("stop()")
        await configure(plugin, {"retries": 4})
        assert await plugin.value("heard") == [
            [
                {"key": "retries", "newValue": 3},
                {"key": "token", "oldValue": "", "newValue": SECRET},
            ],
            [
                {"key": "anything", "oldValue": 1, "newValue": True},
                {"key": "retries", "oldValue": 3},
            ],
        ]


async def test_on_change_tells_true_from_1_at_any_depth(tmp_path):
    async with configurable(tmp_path, LISTENER) as plugin:
        await configure(plugin, {"anything": [1]})
        await plugin.value("heard")
        await configure(plugin, {"anything": [True]})
        assert (await plugin.value("heard"))[-1][0]["newValue"][0] is True


async def test_a_listener_that_throws_is_logged_and_the_next_still_runs(tmp_path):
    source = "config.onChange(() => { throw new Error('oops'); });" + LISTENER
    async with configurable(tmp_path, source) as plugin:
        await plugin.value("heard")
        await configure(plugin, {"retries": 1})
        assert await plugin.value("heard.length") == 1
        (entry,) = await plugin.logged()
    assert entry.message == "uncaught in config.onChange: oops"


async def test_only_its_plugin_reads_a_secret_in_the_clear(tmp_path):
    async with configurable(tmp_path, LISTENER) as plugin:
        await plugin.value("heard")
        described = await configure(plugin, {"token": SECRET})
        assert "horse" not in str(described.to_dict())
        assert "horse" not in await plugin.value("config.getRaw('token')")
        other = await plugin.another("acme.other", contributes=CONTRIBUTES)
        assert await other.value("config.get('token')") == ""
    files = [path for path in (tmp_path / "home").rglob("*") if path.is_file()]
    assert [path for path in files if b"horse" in path.read_bytes()] == []

    async with configurable(tmp_path) as plugin:
        assert await plugin.value("config.get('token')") == SECRET
        assert await plugin.value("config.getAll()") == DEFAULTS | {"token": SECRET}


@pytest.mark.sqlite_only("a node does not start without its key")
async def test_a_lost_key_is_a_rejection_that_setting_the_value_again_mends(tmp_path):
    async with configurable(tmp_path) as plugin:
        await configure(plugin, {"token": SECRET, "retries": 2})
    (tmp_path / "home/secret.key").unlink()

    async with configurable(tmp_path) as plugin:
        code = await plugin.refusal("config.get('token')")
        assert code == "plugin.lifecycle.secrets_seed_missing"
        assert await plugin.value("config.get('retries')") == 2
        await configure(plugin, {"token": "new"})
        assert await plugin.value("config.get('token')") == "new"
