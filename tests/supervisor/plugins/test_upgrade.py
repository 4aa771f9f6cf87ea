import asyncio

import pytest

from hookrun.supervisor import Supervisor
from support.http import Answer, LoopbackServer
from support.packages import (
    ID,
    folders_of,
    package_folders,
    refusal,
    release,
    running,
    settings_of,
    sql,
)
from support.postgres import tables

KEEPER = f"""
commands.register('{ID}.keep', async (url) => {{
  await storage.set('key', 'stored');
  await fs.storage.write('file', 'written');
  await http.request({{method: 'GET', url, responseType: 'text', cookies: 'jar'}});
  log.warn('logged');
}});
commands.register('{ID}.kept', async (url) => [
  (await storage.get('key')).value ?? null,
  await fs.storage.exists('file'),
  await config.getAll(),
  (await http.request({{method: 'GET', url, responseType: 'text', cookies: 'jar'}})).body,
]);
hooks.beforeCreate((ctx) => {{ ctx.metadata.set('seen', true); return ctx; }});
"""


def keeper(parent, version="1.0.0", plugin_id=ID):
    return release(
        parent,
        version,
        KEEPER.replace(ID, plugin_id),
        plugin_id=plugin_id,
        commands=["keep", "kept"],
        hooks={"beforeCreate": "enrich"},
        permissions=["storage", "fs.storage", "http", "http.cookies", "metadata"],
        contributes=settings_of(folder={"type": "string"}, token={"secret": True}),
    )


SETTINGS = {"folder": "Video", "token": "t0ken"}
EVERYTHING = ["stored", True, SETTINGS, "a=1"]


@pytest.fixture
def site():
    with LoopbackServer() as server:
        server.route("/set", headers={"Set-Cookie": "a=1; Max-Age=3600"})
        server.routes["/echo"] = lambda seen: Answer(seen.headers.get("Cookie", ""))
        yield server


async def keeping(host, parent, site, plugin_id=ID):
    await host.plugins.install(keeper(parent, plugin_id=plugin_id), approve=True)
    await host.plugins.configure(plugin_id, SETTINGS)
    await host.call(f"{plugin_id}.keep", site.url("/set"))


async def test_an_upgrade_keeps_settings_storage_files_and_cookies(home, tmp_path, site):
    async with Supervisor(home) as host:
        await keeping(host, tmp_path, site)
        plugin = await host.plugins.install(keeper(tmp_path, "2.0.0"))
        assert await running(host) == "2.0.0"
        assert await host.call(f"{ID}.kept", site.url("/echo")) == EVERYTHING
    assert package_folders(home) == folders_of(plugin)


async def test_an_uninstall_removes_all_of_one_plugins_data_and_none_of_anothers(
    home, tmp_path, site
):
    def tables_naming_it():
        keyed = [table for table, columns in tables(home).items() if "plugin_id" in columns]
        return {t for t in keyed if sql(home, f"SELECT 1 FROM {t} WHERE plugin_id = ?", ID)}

    def paths_naming_it():
        return {path.parent.name for path in home.glob(f"*/{ID}*")}

    neighbour = "acme.other"
    async with Supervisor(home) as host:
        await keeping(host, tmp_path, site)
        await keeping(host, tmp_path, site, neighbour)
        task = await host.create(["https://example.test/a"], save_dir=tmp_path)
    assert paths_naming_it() == {"packages", "data", "logs"}
    assert len(tables_naming_it()) >= 6

    async with Supervisor(home) as host:
        assert await host.call(f"{ID}.kept", site.url("/echo")) == EVERYTHING
        await host.plugins.uninstall(ID)
        assert (await refusal(host.plugins.uninstall(ID))).code == "host.unknown_plugin"
        assert list((await host.tasks.get(task.id)).metadata) == [neighbour]
        # The host's own record of what ran is not the plugin's data.
        assert (paths_naming_it(), tables_naming_it()) == (set(), {"invocations", "plugin_usage"})
        await host.plugins.install(keeper(tmp_path), approve=True)
        assert await host.call(f"{ID}.kept", site.url("/echo")) == [None, False, {}, ""]
        assert await host.call(f"{neighbour}.kept", site.url("/echo")) == EVERYTHING


@pytest.mark.parametrize(
    "source", ["let = ;", "throw new Error('at load');", "import 'node:fs';", "for (;;);"]
)
async def test_an_upgrade_that_does_not_load_leaves_the_old_version_working(home, tmp_path, source):
    async with Supervisor(home) as host:
        old = await host.plugins.install(release(tmp_path), approve=True)
    impatient = {"timeouts": {"activation": 0.2, "abort_grace": 0.05}} if "for" in source else {}
    async with Supervisor(home, settings=impatient) as host:
        error = await refusal(host.plugins.install(release(tmp_path, "2.0.0", source)))
        assert (error.plugin_id, package_folders(home)) == (ID, folders_of(old))
    async with Supervisor(home) as host:
        assert (await host.plugins.get(ID), await running(host)) == (old, "1.0.0")


@pytest.mark.guarantee(id="H25", holds=False)
async def test_old_code_never_runs_once_an_upgrade_has_returned(home, tmp_path):
    ran, entered = [], asyncio.Event()

    async def note(version):
        ran.append(version)
        if version == "1.0.0":
            entered.set()
            await asyncio.Event().wait()

    def subscriber(version):
        source = f"hooks.onError(() => commands.execute('app.test.note', '{version}'));"
        return release(
            tmp_path, version, source, hooks={"onError": "audit"}, invokesCommands=["app.test.note"]
        )

    async with Supervisor(home, commands={"app.test.note": note}) as host:
        await host.plugins.install(subscriber("1.0.0"), approve=True)
        await host.fail("running", save_dir=tmp_path)
        await entered.wait()
        await host.fail("pending", save_dir=tmp_path)
        await host.plugins.install(subscriber("2.0.0"))
        await host.fail("later", save_dir=tmp_path)
        await host.deliveries.drain()
        rows = [(row.task_id, row.status, row.reason) for row in await host.deliveries.list()]
    assert ran == ["1.0.0", "2.0.0"]
    assert rows == [
        ("running", "dead_letter", "superseded"),
        ("pending", "dead_letter", "superseded"),
        ("later", "delivered", None),
    ]
