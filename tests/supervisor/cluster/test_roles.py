"""Each of the four roles can do its work, and no other's."""

import asyncio
import os
import signal
import subprocess
import threading

import pytest

from hookrun.supervisor import (
    App,
    BlockingSupervisor,
    HookError,
    Script,
    Supervisor,
    migrate,
    read_home,
    recover_packages,
)
from support.hookctl import hookctl
from support.http import Answer, LoopbackServer
from support.operating import BIN, eventually
from support.packages import ID, release, running, settings_of
from support.plugins import write_plugin
from support.private_registry import as_toml, private_registry
from support.roles import four_roles

WRONG = "host.database_wrong_role"
QUICK = {"cluster": {"poll": 0.05}}


@pytest.fixture
def roles(postgres, shared_key):
    with four_roles(postgres) as made:
        migrate(made.migration, **made.granted)
        yield made


def refused(call, *args, **keywords):
    with pytest.raises(HookError) as caught:
        call(*args, **keywords)
    assert caught.value.code == WRONG
    return caught.value.message


NO_ONE_BUT_THE_OWNER = [
    "CREATE TABLE mine ()",
    "ALTER TABLE plugins ADD mine TEXT",
    "DROP TABLE deliveries",
    "TRUNCATE deliveries",
    "DELETE FROM hookrun_migrations",
    "UPDATE roles SET name = 'other'",
    "UPDATE revisions SET revision = 0",
    "DELETE FROM secret_key",
]
NOT_THE_RUNTIME = [
    *(f"SELECT FROM {table}" for table in ("installations", "install_requests")),
    *(f"INSERT INTO {it} DEFAULT VALUES" for it in ("plugins", "archives", "install_requests")),
    *(f"DELETE FROM {it}" for it in ("plugins", "archives", "plugin_config", "tenants")),
    *(f"UPDATE plugins SET {it} = {it}" for it in ("lock", "package", "granted", "enabled", "id")),
    "UPDATE archives SET archive = ''",
    "UPDATE tenants SET removing = TRUE",
]


def test_the_database_itself_refuses_each_role_what_is_not_its_own(roles):
    from psycopg.errors import InsufficientPrivilege

    def is_refused(statement, kind):
        try:
            roles.sql(statement, kind)
        except InsufficientPrivilege:
            return True
        return False

    tables = roles.sql("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
    reads = [f"SELECT FROM {table}" for (table,) in tables]
    for kind, statements in {
        "packages": NO_ONE_BUT_THE_OWNER,
        "runtime": NO_ONE_BUT_THE_OWNER + NOT_THE_RUNTIME,
        "outbox": NO_ONE_BUT_THE_OWNER + NOT_THE_RUNTIME + reads,
    }.items():
        assert [each for each in statements if not is_refused(each, kind)] == [], kind
    assert not is_refused("SELECT FROM plugins, archives", "runtime")


async def test_a_node_under_the_runtime_role_serves_what_the_packages_role_installs(
    roles, tmp_path, caplog
):
    app, heard = App("shop"), []
    price, sold = app.hook("price", int), app.event("sold", int)
    app.function("heard")(lambda total, count: heard.append((total, count)))
    source = """import {api, on, storage} from "hookrun";
        on("price", (n) => n * 2);
        on("sold", async (n) => {
          await storage.set("count", ((await storage.get("count"))?.value ?? 0) + 1);
          await api.heard(n, (await storage.get("count")).value);
        });"""
    script = Script("acme.doubler", source, permissions=["storage"])
    with LoopbackServer() as site:
        site.routes["/"] = Answer(headers={"Set-Cookie": "a=b; Max-Age=600"})
        tell = f"hooks.afterComplete(() => http.get({site.url()!r}, {{cookies: 'jar'}}))"
        hooks, permissions = {"afterComplete": "audit"}, ["http", "http.cookies"]
        teller = write_plugin(tmp_path, "acme.teller", tell, hooks=hooks, permissions=permissions)
        async with (
            Supervisor(tmp_path / "node", database=roles.runtime, app=app) as node,
            Supervisor(tmp_path / "admin", database=roles.packages, app=app) as admin,
        ):
            for tenant in admin, admin.tenant("acme"):
                await tenant.plugins.install(script, approve=True)
            await admin.plugins.install(teller, approve=True)
            await admin.close()

            await node.tenant("acme").set_limits(plugins=5)
            for tenant in node, node.tenant("acme"), node.tenant("new"):
                doubled = (await tenant.run(price, 21)).value
                for total in doubled, doubled + 1:
                    await tenant.emit(sold, total, key=str(total))
            (download := tmp_path / "a.txt").write_text("a")
            await node.finalize("task", download, save_dir=tmp_path / "done")
            assert (await node.deliveries.drain()).remaining == 0
            status = await node.status()
            assert (status.deliveries.delivered, len(status.nodes)) == (3, 1)
            assert "hookrun_" in await node.metrics()
    assert (sorted(heard), len(site.requests)) == ([(42, 1), (42, 1), (43, 2), (43, 2)], 1)
    assert roles.sql("SELECT count(*) FROM cookies") == [(1,)]
    listed = await asyncio.to_thread(read_home(tmp_path, database=roles.runtime).plugins.list)
    assert len(listed) == 2
    assert "permission denied" not in caplog.text


def test_the_runtime_role_delivers_what_the_outbox_role_writes(roles, tmp_path):
    import psycopg

    app, heard = App("shop"), []
    sold = app.event("sold", int)
    app.function("heard")(lambda number: heard.append(number * 2))
    source = 'import {api, on} from "hookrun"; on("sold", (n) => api.heard(n));'
    with BlockingSupervisor(tmp_path / "admin", database=roles.packages, app=app) as admin:
        admin.plugins.install(Script("acme.teller", source), approve=True)
    shop = BlockingSupervisor(tmp_path / "shop", database=roles.outbox, app=app)
    with psycopg.connect(roles.server.url(role=roles.names["outbox"])) as connection:
        shop.emit(sold, 7, connection=connection)
    with BlockingSupervisor(tmp_path / "node", database=roles.runtime, app=app):
        eventually(lambda: heard == [14])


def test_the_runtime_role_quarantines_and_is_told_what_it_may_not_do(roles, tmp_path):
    declared = {"permissions": ["notify"], "contributes": settings_of(size={"type": "number"})}
    folder, brief = release(tmp_path, **declared), {"cluster": {"poll": 0.1, "expiry": 2}}
    with (
        BlockingSupervisor(tmp_path / "node", database=roles.runtime, settings=brief) as node,
        BlockingSupervisor(tmp_path / "admin", database=roles.packages) as admin,
    ):
        admin.plugins.install(folder, approve=True)
        plugins = node.plugins
        for call, *args in [
            (plugins.install, folder),
            (plugins.queue, ID, "oci://a.example/b@sha256:" + "0" * 64),
            (plugins.configure, ID, {"size": 1}),
            (plugins.revoke, ID, "notify"),
            *((call, ID) for call in (plugins.disable, plugins.uninstall, plugins.abandon)),
            *((call,) for call in (plugins.recover, plugins.unfinished, node.tenant("a").remove)),
        ]:
            assert "needs the database's packages role" in refused(call, *args)
        assert running(node) == "1.0.0"

        plugins.quarantine(ID, "it misbehaves")
        assert admin.plugins.get(ID).quarantine_reason == "it misbehaves"
        with pytest.raises(HookError):
            running(admin)
        admin.plugins.release(ID)
        admin.plugins.configure(ID, {"size": 1})
        assert running(node) == "1.0.0"
        admin.plugins.uninstall(ID)
        eventually(lambda: not any((tmp_path / "node/packages").glob("*/*")))


def test_a_command_under_the_wrong_role_says_so(roles, tmp_path, postgres):
    for url in roles.packages, roles.runtime, roles.outbox:
        assert f"owns hookrun's tables: {roles.names['migration']}" in refused(migrate, url)
    assert "packages role" in refused(recover_packages, tmp_path, database=roles.runtime)
    message = refused(BlockingSupervisor(tmp_path, database=roles.outbox).start)
    assert f"{roles.names['outbox']} is neither the runtime role nor the packages role" in message
    assert postgres.password not in message
    assert "Create it first" in refused(migrate, roles.migration, runtime_role='x"; --')
    for name in roles.names["migration"], "postgres":
        assert "nothing can limit it" in refused(migrate, roles.migration, runtime_role=name)


def test_recover_under_the_runtime_role_still_sees_to_the_homes_files(roles, tmp_path, monkeypatch):
    monkeypatch.setenv("HOOKRUN_DATABASE", roles.runtime)
    assert "No file commit was unfinished" in hookctl(tmp_path, "recover").output


def test_a_migration_keeps_the_grants_exact_and_a_replaced_role_loses_them(roles, tmp_path):
    def rights(kind, table):
        found = roles.sql(
            f"""SELECT privilege_type FROM information_schema.table_privileges
                WHERE grantee = '{roles.names[kind]}' AND table_name = '{table}'"""
        )
        return {right for (right,) in found}

    roles.sql("CREATE TABLE later ()", "migration")
    roles.sql(f'GRANT ALL ON archives TO "{roles.names["runtime"]}"', "migration")
    hookctl(tmp_path, "migrate", "--database", roles.migration)
    assert "INSERT" in rights("runtime", "later")
    assert not rights("outbox", "later")
    assert rights("runtime", "archives") == {"SELECT"}

    both = f"--runtime-role={roles.names['packages']}"
    hookctl(tmp_path, "migrate", "--database", roles.migration, both)
    refused(BlockingSupervisor(tmp_path / "old", database=roles.runtime).start)
    assert recover_packages(tmp_path / "job", database=roles.packages).safe_to_admit


@pytest.mark.parametrize("ending", ["success", "failure", "SIGTERM"])
def test_the_job_holds_one_connection_and_leaves_none(roles, tmp_path, postgres, ending):
    name, asked, go_on = roles.names["packages"], threading.Event(), threading.Event()

    def sessions():
        return postgres.sql("SELECT pid FROM pg_stat_activity WHERE usename = %s", name)

    def connections_made():
        return (postgres.folder / "log").read_text().count(f"authorized: user={name} ")

    with private_registry(tmp_path) as registry:
        with BlockingSupervisor(tmp_path / "admin", database=roles.migration) as admin:
            locator = registry.release("1.0.0", "throw 1" if ending == "failure" else "")
            admin.plugins.queue(ID, locator, approve=True)
        registry.meanwhile = lambda seen: (asked.set(), go_on.wait(60))
        (tmp_path / "job.toml").write_text(as_toml(registry.settings | QUICK))
        env = {"HOOKRUN_DATABASE": roles.packages, "HOOKRUN_SETTINGS_FILE": f"{tmp_path}/job.toml"}
        command = [BIN / "hookctl", "--home", tmp_path / "job", "recover", "--packages"]
        postgres.sql("ALTER SYSTEM SET log_connections = on")
        postgres.sql("SELECT pg_reload_conf()")
        with subprocess.Popen(command, env=os.environ | env, stderr=subprocess.PIPE) as job:
            try:
                assert asked.wait(60)
                assert len(sessions()) == 1
                job.send_signal(signal.SIGTERM) if ending == "SIGTERM" else go_on.set()
                said = job.communicate(timeout=60)[1].decode()
            finally:
                go_on.set()
                job.kill()
    assert job.returncode == (0 if ending == "success" else 1), said
    assert "Traceback" not in said
    assert connections_made() == 1
    assert roles.sql("SELECT id FROM nodes") == []
    eventually(lambda: not sessions())
