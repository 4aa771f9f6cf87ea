"""A setting marked `secret` stays out of the log and of errors, whatever its plugin does."""

import json

import pytest

from hookrun.supervisor import Supervisor
from support.packages import ID, refusal, release, settings_of
from support.sdk import PLUGIN, scripted

SECRET = 'horse "staple"/é'
SETTINGS = settings_of(**{key: {"secret": True} for key in ("word", "pin", "more")}, plain={})


@pytest.mark.parametrize("verbose", [False, True])
async def test_a_secret_is_masked_in_messages_fields_and_errors(tmp_path, verbose):
    values = {"word": SECRET, "pin": 4711, "more": {"list": ["battery"]}, "plain": "visible"}
    async with scripted(tmp_path, contributes=SETTINGS) as plugin:
        await plugin.host.plugins.configure(PLUGIN, values)
    async with scripted(tmp_path, contributes=SETTINGS) as plugin:
        await plugin.host.logs.verbose(PLUGIN, verbose)
        script = """
            const all = await config.getAll(), { word, pin } = all;
            log.info(`is ${word}, ${pin}, not 147110`, { all, [word]: new Error(word) });
            console.log(JSON.stringify(all), encodeURIComponent(word));
            console.log(String(new URLSearchParams(all)));
            log.info("x".repeat(16_365) + word);
            throw Object.assign(new Error(`refused ${word}`), { code: word });
        """
        error = await refusal(plugin.run(script))
        await plugin.host.deliveries.enqueue(f"{PLUGIN}.run", {"body": script})
        await plugin.host.deliveries.drain()
        entries, rows = await plugin.host.logs.list(PLUGIN), await plugin.host.deliveries.list()
        first = (await plugin.logged())[0]
    assert first.message == "is [redacted], [redacted], not 147110"
    hidden = {"word": "[redacted]", "pin": "[redacted]", "more": {"list": ["[redacted]"]}}
    assert first.fields["all"] == values | hidden
    assert error.message.endswith("refused [redacted]")
    shown = json.dumps([each.to_dict() for each in (error, *entries, *rows)])
    assert [part for part in ("horse", "staple", "battery") if part in shown] == []


async def test_the_value_before_a_change_and_one_that_is_refused_are_masked(tmp_path):
    source = f"""
        config.onChange((changes) => log.info("changed", {{ changes }}));
        commands.register("{ID}.checkSettings", ({{ word }}) => {{
          log.info(`checking ${{word}}`);
          return word.startsWith("bad") ? [`${{word}} will not do`] : null;
        }});
    """
    folder = release(tmp_path, source=source, commands=["checkSettings"], contributes=SETTINGS)
    async with Supervisor(tmp_path / "home") as host:
        await host.plugins.install(folder, approve=True)
        await host.plugins.configure(ID, {"word": "first horse"})
        await host.plugins.configure(ID, {"word": "second horse"})
        error = await refusal(host.plugins.configure(ID, {"word": "bad horse"}))
        entries = await host.logs.list(ID)
    assert error.details["problems"] == ["[redacted] will not do"]
    change = {"key": "word", "oldValue": "[redacted]", "newValue": "[redacted]"}
    assert {"changes": [change]} in [entry.fields for entry in entries]
    assert "horse" not in str(entries)


async def test_a_secret_that_one_plugin_puts_in_a_url_is_masked_in_the_log_of_the_next(tmp_path):
    signing = """hooks.beforeCreate(async (ctx) => {
      ctx.update({ uris: [`https://example.org/${await config.get("word")}/a.bin`] });
      return ctx;
    });"""
    watching = "hooks.beforeCreate((ctx) => { log.info(ctx.uris[0]); return ctx; });"
    async with Supervisor(tmp_path / "home") as host:
        for plugin_id, source in {ID: signing, "later.tool": watching}.items():
            folder = release(
                tmp_path,
                source=source,
                plugin_id=plugin_id,
                contributes=SETTINGS | {"hooks": {"beforeCreate": {"role": "enrich"}}},
                hostPermissions=["https://example.org/*"],
                activationEvents=["onTaskType:http"],
            )
            await host.plugins.install(folder, approve=True)
        await host.plugins.configure(ID, {"word": "horse-staple"})
        request = await host.resolve(["https://example.org/a.bin"], save_dir=tmp_path)
        entries = await host.logs.list("later.tool")
    assert request.uris == ["https://example.org/horse-staple/a.bin"]
    assert "https://example.org/[redacted]/a.bin" in [entry.message for entry in entries]
    assert "horse" not in str(entries)
