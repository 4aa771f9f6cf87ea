"""What a real plugin writes, as `host.logs` returns it."""

import json

import pytest

from hookrun.supervisor import HookError
from support.sdk import scripted

URL = "https://me:pw@example.test/a?id=7&X-Amz-Signature=s3cr3t&id=%41&empty=#part"
MASKED = "https://example.test/a?id=7&X-Amz-Signature=[redacted]&id=%41&empty="
EXPORTED = "https://example.test/a?id=[redacted]&X-Amz-Signature=[redacted]&id=[redacted]"
FIELDS = {"url": URL, "apiKey": "s3cr3t", "headers": {"Accept": "*/*"}, "body": "s3cr3t"}
HOUR = 3600


async def log_request(plugin):
    await plugin.run("log.info(`got ${args.url}`, args);", **FIELDS)
    return (await plugin.logged())[-1]


async def test_credentials_never_reach_the_disk_and_the_log_survives_a_restart(tmp_path):
    async with scripted(tmp_path) as plugin:
        entry = await log_request(plugin)
    assert entry.message == f"got {MASKED}"
    assert entry.fields == {"url": MASKED, "apiKey": "[redacted]", "headers": {"Accept": "*/*"}}
    assert "s3cr3t" not in (tmp_path / "home/logs" / plugin.id / "current.ndjson").read_text()
    async with scripted(tmp_path) as plugin:
        assert await plugin.logged() == [entry]


async def test_verbose_mode_is_for_one_plugin_and_one_hour(tmp_path, clock):
    async with scripted(tmp_path, host={"clock": clock}) as plugin:
        other = await plugin.another("acme.other")
        mode = await plugin.host.logs.verbose(plugin.id, True)
        clock.advance(HOUR - 1)
        assert await plugin.host.logs.verbose(plugin.id) == mode
        entry = await log_request(plugin)
        assert (entry.raw, entry.fields) == (True, FIELDS)
        assert not (await log_request(other)).raw
        clock.advance(1)
        assert (await log_request(plugin)).fields["url"] == MASKED
        assert (await plugin.host.logs.verbose(plugin.id)).expires_at is None


async def test_an_export_masks_even_what_verbose_mode_captured(tmp_path):
    async with scripted(tmp_path) as plugin:
        await plugin.host.logs.verbose(plugin.id, True)
        await log_request(plugin)
        (entry,) = await plugin.logged(redact=True)
    assert entry.fields.keys() == {"url", "apiKey"}
    assert entry.fields["url"].startswith(EXPORTED)
    assert "s3cr3t" not in json.dumps(entry.to_dict())


async def test_a_guest_cannot_pass_for_the_host_or_start_a_line(tmp_path):
    message = 'a\n{"source":"host"}\x1b[2J\x9b'
    fields = {"source": "host", "level": "fatal", "plugin_id": "acme.other"}
    async with scripted(tmp_path) as plugin:
        await plugin.run("log.debug(args.message, args.fields);", message=message, fields=fields)
        (entry,) = await plugin.logged()
    assert (entry.plugin_id, entry.level, entry.message) == (plugin.id, "debug", message)
    written = (tmp_path / "home/logs" / plugin.id / "current.ndjson").read_text()
    assert all(line.isprintable() and json.loads(line)["id"] for line in written.split("\n")[:-1])


async def test_the_host_records_what_a_hook_did_to_a_url_and_masks_only_its_copy(tmp_path):
    source = """hooks.beforeCreate((ctx) => {
      if (ctx.filename === "bad") throw new Error(`cannot use ${ctx.sourceUrl}`);
      ctx.update({ uris: [`${ctx.sourceUrl}&sig=s3cr3t`] });
    });"""
    url = "https://example.test/a?id=7&token=s3cr3t"
    async with scripted(tmp_path, source, hooks={"beforeCreate": "resolve"}) as plugin:
        host = plugin.host
        task = await host.create([url], save_dir=tmp_path, headers={"Cookie": "s3cr3t"})
        with pytest.raises(HookError):
            await host.create([url], save_dir=tmp_path, filename="bad", task_id="bad")
        good = {e.message: e.fields for e in await host.logs.list(plugin.id, task_id=task.id)}
        bad = [entry.message for entry in await host.logs.list(plugin.id, task_id="bad")]
        everything = json.dumps([entry.to_dict() for entry in await host.logs.list()])

    assert task.uris == [f"{url}&sig=s3cr3t"]
    assert good["beforeCreate.input"]["uris"] == ["https://example.test/a?id=7&token=[redacted]"]
    for record in ("beforeCreate.output", "engine.dispatch"):
        assert good[record]["uris"][0].endswith("?id=7&token=[redacted]&sig=[redacted]")
    assert "beforeCreate.error" in bad
    assert "engine.dispatch" not in bad
    assert "s3cr3t" not in everything


@pytest.mark.parametrize("call", ["console.log('sent', args)", "log.info(args, 'sent')"])
async def test_an_object_is_masked_by_its_names_however_it_is_logged(tmp_path, call):
    headers = [{"name": "Cookie", "value": "a=s3cr3t"}]
    async with scripted(tmp_path) as plugin:
        await plugin.run(call, headers=headers, password=123456, body="s3cr3t")
        (entry,) = await plugin.logged()
    assert entry.message == "sent"
    masked = [{"name": "Cookie", "value": "[redacted]"}]
    assert entry.fields == {"headers": masked, "password": "[redacted]"}


async def test_what_is_too_long_is_masked_first_and_its_cut_is_marked(tmp_path):
    async with scripted(tmp_path) as plugin:
        await plugin.run("""
            const url = "https://me:s3cr3t-and-more@example.test/";
            const text = " ".repeat(16_360) + url + "x".repeat(9999);
            log.info(text, {list: Array(300).fill(1), object: {...Array(300).fill(1)}});
        """)
        (entry,) = await plugin.logged()
    assert entry.message.strip() == "https://examp[truncated]"
    assert entry.fields["list"][-1] == [*entry.fields["object"]][-1] == "[truncated]"
