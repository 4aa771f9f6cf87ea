"""`i18n`, `app`, `lifecycle`, the `available` flags and the order of the gates."""

import json

import pytest

from hookrun.supervisor import HookError
from support.sdk import scripted

UNAVAILABLE = "plugin.capability.unavailable"
LOCALES = {
    "locales/en-US.json": json.dumps({"hi": "Hello {{name}}", "only": {"english": "Yes"}}),
    "locales/ar.json": '\ufeff{\r\n"hi": "مرحبا {{name}}"\r\n}',
}
GREETING = (
    "[i18n.language, app.locale, i18n.dir,"
    " i18n.t('hi', { name: '$&' }), i18n.t('only.english'), i18n.t('toString')]"
)
ENGLISH = ["en-US", "en-US", "ltr", "Hello $&", "Yes", "toString"]
ARABIC = ["ar", "ar", "rtl", "مرحبا $&", "Yes", "toString"]
FLAGS = """Object.entries({
  app, config, crypto, lifecycle, http, notify, storage, files: fs.storage, task: fs.task,
}).filter(([, namespace]) => namespace.available).map(([name]) => name)"""
ALWAYS = ["app", "config", "crypto", "lifecycle"]


def translated(folder, source="", **options):
    return scripted(folder, source, l10n="locales", files=LOCALES, **options)


async def test_a_message_falls_back_to_english_and_then_to_its_key(tmp_path):
    async with translated(tmp_path, host={"settings": {"locale": "ar"}}) as plugin:
        assert await plugin.value(GREETING) == ARABIC


async def test_a_new_locale_reaches_running_plugins_once_and_later_ones_too(tmp_path):
    source = "const heard = []; i18n.on('change', (tag) => heard.push([tag, i18n.dir]));"
    async with translated(tmp_path, source) as plugin:
        assert await plugin.value(GREETING) == ENGLISH
        for _ in range(2):
            await plugin.host.plugins.set_locale("ar")
        assert await plugin.value(f"[heard, {GREETING}]") == [[["ar", "rtl"]], ARABIC]
        later = await plugin.another("acme.later", source, l10n="locales", files=LOCALES)
        assert await later.value(f"[heard, {GREETING}]") == [[], ARABIC]
        with pytest.raises(HookError, match=r"host\.invalid_argument"):
            await plugin.host.plugins.set_locale("../en-US")


async def test_app_describes_the_host_from_the_top_level_on(tmp_path):
    settings = {"packages": {"motrix_version": "2.7.1"}}
    async with scripted(
        tmp_path, "const seen = { ...app };", host={"settings": settings}
    ) as plugin:
        seen = await plugin.value("seen")
    assert (seen["version"], seen["platform"], seen["runtime"]) == ("2.7.1", "linux", "server")


async def test_lifecycle_handlers_bracket_each_worker_and_can_use_capabilities(tmp_path):
    source = """
        const note = async (event) =>
          storage.set("events", [...((await storage.get("events")).value ?? []), event]);
        lifecycle.onActivate(() => note("up"));
        lifecycle.onActivate(() => note("disposed")).dispose();
        lifecycle.onDeactivate(() => note("down"));
    """
    events = "(await storage.get('events')).value"
    async with scripted(tmp_path, source, permissions=["storage"]) as plugin:
        assert await plugin.value(events) == ["up"]
    async with scripted(tmp_path, source, permissions=["storage"]) as plugin:
        assert await plugin.value(events) == ["up", "down", "up"]


@pytest.mark.parametrize(
    ("permissions", "flags"),
    [
        ([], []),
        (["http", "fs.storage"], ["http", "files"]),
        (["notify", "storage", "fs.task.read"], ["notify", "storage", "task"]),
        (["fs.task.write"], ["task"]),
    ],
)
async def test_available_says_what_the_permissions_unlock(tmp_path, permissions, flags):
    async with scripted(tmp_path, permissions=permissions) as plugin:
        assert await plugin.value(FLAGS) == ALWAYS + flags


async def test_an_optional_permission_and_its_flag_follow_the_grant(tmp_path):
    probe = "[storage.available, await codeOf(storage.keys())]"
    async with scripted(tmp_path, optionalPermissions=["storage"]) as plugin:
        assert await plugin.value(probe) == [False, UNAVAILABLE]
        await plugin.host.plugins.grant(plugin.id, "storage")
        assert await plugin.value(probe) == [True, None]
        await plugin.host.plugins.revoke(plugin.id, "storage")
        assert await plugin.value(probe) == [False, UNAVAILABLE]


async def test_every_gated_method_needs_its_permission(tmp_path):
    async with scripted(tmp_path) as plugin:
        codes = await plugin.run("""
            const methods = [http, notify, storage, fs.storage, fs.task]
              .flatMap(Object.values).filter((member) => typeof member === "function");
            return Promise.all(methods.map((method) => codeOf(method({}, "", 1))));
        """)
    assert codes == [UNAVAILABLE] * 21


async def test_permission_is_judged_before_phase_and_phase_before_arguments(tmp_path):
    source = """const seen = [];
        const attempt = async () => void seen.push(await codeOf(fs.task.computeHash("crc32")));
        hooks.beforeCreate(attempt);
        hooks.beforeFinalize(attempt);"""
    hooks = {"beforeCreate": "enrich", "beforeFinalize": "enrich"}
    async with scripted(tmp_path, source, hooks=hooks) as without:
        reader = await without.another(
            "acme.reader", source, hooks=hooks, permissions=["fs.task.read"]
        )
        (tmp_path / "a.bin").write_text("content")
        task = await without.host.create(["https://example.test/a.bin"], save_dir=tmp_path)
        await without.host.finalize(task.id, tmp_path / "a.bin")
        assert await without.value("attempt().then(() => seen)") == [UNAVAILABLE] * 3
        assert await reader.value("attempt().then(() => seen)") == [
            "plugin.capability.disallowed_in_phase",
            "plugin.capability.bad_args",
            "plugin.fs.task.not_available_outside_hook",
        ]


async def test_a_language_tag_finds_its_file_in_any_case(tmp_path):
    async with translated(tmp_path, host={"settings": {"locale": "AR"}}) as plugin:
        assert await plugin.value("i18n.t('hi', {name: 'A'})") == "مرحبا A"
