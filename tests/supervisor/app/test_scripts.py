"""Plugins that are written for the "hookrun" module: scripts, folders and archives."""

import json

import pytest

from hookrun.supervisor import App, Script
from support.shop import FORMS, install, open_shop, refusal, script

DOUBLE = 'import { on } from "hookrun";\non("price", (n) => 2 * n);'


@pytest.fixture
def app():
    app = App("shop")
    app.hook("price", int)
    app.function("orders.get", permission="orders.read")(lambda: None)
    return app


@pytest.mark.parametrize("form", FORMS)
async def test_a_folder_an_archive_and_a_script_are_alike(tmp_path, app, form):
    folder = tmp_path / "plugin"
    folder.mkdir()
    manifest = {"id": "acme.a", "main": "main.js", "hosts": ["example.com"], "version": "1.0.0"}
    (folder / "hookrun.json").write_text(
        json.dumps(manifest, indent=1), "utf-8-sig", newline="\r\n"
    )
    (folder / "main.js").write_text(DOUBLE, "utf-8-sig", newline="\r\n")
    async with open_shop(tmp_path / "home", app, form) as host:
        assert await host.plugins.check(folder) == []
        packed = await host.plugins.pack(folder, tmp_path)
        archive = (tmp_path / packed.path).read_bytes()
        sources = [folder, archive, Script("acme.a", DOUBLE, hosts=["example.com"])]
        for name, source in zip("abc", sources, strict=True):
            plugin = await host.tenant(name).plugins.install(source, approve=True)
            assert (plugin.granted, plugin.host_permissions) == (["http"], ["*://example.com/*"])
            assert plugin.subscriptions == {"price": 0}
            assert (await host.tenant(name).run(app.hooks["price"], 4)).value == 8


async def test_changed_source_is_an_upgrade_and_new_permissions_need_approval(tmp_path, app):
    async with open_shop(tmp_path, app) as host:
        first = await install(host, "a", 'on("price", () => 1)')
        assert (await install(host, "a", 'on("price", () => 1)')).generation == first.generation
        assert (
            await host.plugins.install(script("a", 'on("price", () => 2)'))
        ).version != first.version
        greedy = script("a", 'on("price", () => 3)', permissions=["orders.read"])
        assert (await refusal(lambda: host.plugins.install(greedy))).code == "host.consent_required"
        assert (await host.run(app.hooks["price"], 0)).value == 2


async def test_commands_that_it_registers_can_be_called(tmp_path, app):
    source = 'import { commands } from "hookrun"; commands.register("acme.a.echo", (x) => x);'
    async with open_shop(tmp_path, app) as host:
        await host.tenant("acme").plugins.install(Script("acme.a", source), approve=True)
        assert await host.tenant("acme").call("acme.a.echo", [1]) == [1]


async def test_a_bundle_may_be_8_mib(tmp_path, app):
    def padded(size):
        return Script("acme.a", DOUBLE.ljust(size))

    async with open_shop(tmp_path, app) as host:
        await host.plugins.install(padded(8 * 2**20), approve=True)
        error = await refusal(lambda: host.plugins.install(padded(8 * 2**20 + 1)))
    assert error.code == "plugin.manifest.bundle_too_large"


BAD = [
    (script("a", 'on("prise", () => 1)'), "plugin.hook.undeclared", "did you mean `price`"),
    (script("a", "\n\non(]"), "plugin.bundle.parse_error", "plugin.js:3"),
    (script("a", 'on("price", 1)'), "plugin.bundle.parse_error", "needs a function"),
    (script("a", 'on("price", on); on("price", on)'), "plugin.bundle.parse_error", "twice"),
    (script("a", 'import "left-pad"'), "plugin.bundle.parse_error", "only hookrun"),
    (script("a", "api.orders.get()"), "activation_capability_violation", "loading"),
    (script("a", "", permissions=["order.read"]), "unknown_permission", "`orders.read`"),
    (script("a", "", permissions=["notify"]), "host.tenant.default_only", "`notify`"),
    (script("a", "", permissions="storage"), "plugin.manifest.invalid", "`permissions`"),
    (script("a", "", hosts=["two words"]), "plugin.manifest.invalid", "`hosts[0]`"),
    (script("a", "", config={"type": object}), "host.invalid_argument", "`config`"),
    (script("a", "", version="one"), "plugin.manifest.invalid", "`version`"),
    (script("A/..", ""), "plugin.manifest.invalid", "`id`"),
    (script("a", "'\ud800'"), "host.invalid_argument", "`source`"),
    (Script("app.a", ""), "id_reserved_publisher", "`id`"),
    ("hookrun.sort", "id_reserved_publisher", "`id`"),
    (b"PK", "plugin.install.zip_invalid", "ZIP"),
]


async def test_a_bad_script_is_refused_by_name_and_leaves_nothing(tmp_path, app):
    async with open_shop(tmp_path, app) as host:
        for source, code, names in BAD:
            error = await refusal(lambda: host.tenant("a").plugins.install(source, approve=True))
            assert (error.code.endswith(code), names in error.message) == (True, True), error
        assert (await host.tenants.list(), await host.tenant("a").usage()) == ([], [])
    assert not list(tmp_path.glob("packages/*"))
