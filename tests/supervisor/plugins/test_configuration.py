import pytest

from hookrun.supervisor import Supervisor
from support.packages import ID, refusal, release, settings_of

SECRET = "correct-horse"
PROPERTIES = {
    "folder": {"type": "string", "pattern": "^\\p{L}+$", "default": "Other"},
    "count": {"type": "integer", "minimum": 1},
    "token": {"type": "string", "secret": True, "maxLength": 20},
    "any": {},
}


def configurable(parent, version="1.0.0", **properties):
    source = f"commands.register('{ID}.settings', () => config.getAll());"
    contributes = settings_of(**PROPERTIES | properties)
    return release(parent, version, source, commands=["settings"], contributes=contributes)


def on_disk(home, text):
    return any(text.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())


async def test_settings_merge_and_a_secret_is_shown_only_to_its_plugin(home, tmp_path):
    async with Supervisor(home) as host:
        await host.plugins.install(configurable(tmp_path), approve=True)
        await host.plugins.configure(ID, {"folder": "视频", "count": 2})
        plugin = await host.plugins.configure(ID, {"token": SECRET}, unset="folder")
        assert (plugin.config, plugin.secrets) == ({"folder": "Other", "count": 2}, ["token"])
    assert not on_disk(home, SECRET)
    async with Supervisor(home) as host:
        assert await host.call(f"{ID}.settings") == plugin.config | {"token": SECRET}


async def test_one_bad_value_saves_none(home, tmp_path):
    cases = [
        ({"count": 0}, "`count` must be at least 1"),
        ({"count": True}, "`count` must be a whole number"),
        ({"folder": "../x"}, "`folder` must match"),
        ({"fodler": "x"}, "'fodler' is not one of its settings"),
        ({"token": SECRET * 2}, "`token` must have a length of at most 20"),
        ({"any": [" " * 1024] * 512}, "exceed"),
        ({"any": float("nan")}, "values"),
        ({"any": "\ud800"}, "values"),
        ({"any": object()}, "values"),
    ]
    async with Supervisor(home) as host:
        before = await host.plugins.install(configurable(tmp_path), approve=True)
        for values, expected in cases:
            error = await refusal(host.plugins.configure(ID, {"count": 5} | values))
            assert error.code == "host.config_invalid"
            assert expected in error.message
            assert SECRET not in str(error.to_dict())
        assert await host.plugins.get(ID) == before


async def test_a_setting_that_an_upgrade_makes_secret_is_sealed(home, tmp_path):
    async with Supervisor(home) as host:
        await host.plugins.install(configurable(tmp_path), approve=True)
        await host.plugins.configure(ID, {"any": SECRET})
        plugin = await host.plugins.install(configurable(tmp_path, "2.0.0", any={"secret": True}))
        assert plugin.secrets == ["any"]
        assert (await host.call(f"{ID}.settings"))["any"] == SECRET
    assert not on_disk(home, SECRET)


@pytest.mark.sqlite_only("a node does not start without its key")
async def test_a_lost_key_costs_only_the_secrets(home, tmp_path):
    async with Supervisor(home) as host:
        await host.plugins.install(configurable(tmp_path), approve=True)
        await host.plugins.configure(ID, {"token": SECRET, "count": 2})
    (home / "secret.key").unlink()
    async with Supervisor(home) as host:
        assert "set the value again" in (await refusal(host.call(f"{ID}.settings"))).message
        await host.plugins.configure(ID, {"token": "new"})
        assert await host.call(f"{ID}.settings") == {"folder": "Other", "count": 2, "token": "new"}


async def test_a_keyword_that_constrains_nothing_does_not_stop_an_install(home, tmp_path):
    mode = {"enum": ["a", "b"], "enumLabels": ["A", "B"]}
    async with Supervisor(home) as host:
        await host.plugins.install(configurable(tmp_path, mode=mode), approve=True)
        assert (await host.plugins.configure(ID, {"mode": "b"})).config["mode"] == "b"
        error = await refusal(host.plugins.configure(ID, {"mode": "B"}))
        assert '`mode` must be one of: "a", "b"' in error.message


async def test_a_setting_with_a_secret_part_is_sealed_and_only_that_part_masked(home, tmp_path):
    server = {"type": "object", "properties": {"token": {"secret": True}}}
    source = f"""commands.register('{ID}.show', async () => {{
      throw new Error(Object.values((await config.get('servers'))[0]).join(' '));
    }});"""
    contributes = settings_of(servers={"type": "array", "items": server})
    package = release(tmp_path, "1.0.0", source, commands=["show"], contributes=contributes)
    async with Supervisor(home) as host:
        await host.plugins.install(package, approve=True)
        await host.plugins.configure(ID, {"servers": [{"name": "primary", "token": SECRET}]})
        assert (await refusal(host.call(f"{ID}.show"))).message.endswith("primary [redacted]")
    assert not on_disk(home, SECRET)
