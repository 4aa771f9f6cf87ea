"""`hookctl migrate --from`."""

import json
import os
import sqlite3
from contextlib import closing

import pytest

from hookrun.supervisor import App, BlockingSupervisor, Call, HookError, copy_home, migrate
from hookrun.supervisor.plugins.archive import write_archive
from hookrun.supervisor.plugins.package_files import read_tree
from support.hookctl import hookctl
from support.http import LoopbackServer
from support.released_home import KEPT, ReleasedHome
from support.shop import script

TEXT = "caf\u00e9 \0 \ufdd0 '%s\\"
KEEPER = """on("created", async (order) => {
    await storage.set(order, order);
    await api.heard(order, await storage.keys());
});"""


@pytest.fixture
def url(postgres):
    """Of a schema that has not been made."""
    with postgres.schema(migrated=False) as name:
        yield postgres.url(schema=name)


@pytest.fixture
def old(tmp_path):
    old = ReleasedHome(tmp_path)
    settings = old.home / "hookrun.toml"
    before = settings.read_text() if settings.exists() else ""
    settings.write_text(f'{before}\n[cluster]\nshared_volume = "{tmp_path}/volume"\n')
    return old


class Shop:
    def __init__(self, folder):
        self.home, self.app, self.heard = folder / "home", App("shop"), []
        self.created = self.app.event("created", str)

        @self.app.function("heard")
        def heard(call: Call, order: str, keys: list[str]):
            self.heard.append((call.tenant, order, keys))

        with BlockingSupervisor(self.home, app=self.app) as host:
            self.install(tenant := host.tenant(TEXT))
            self.first = tenant.emit(self.created, TEXT, key=TEXT)
            host.deliveries.drain()

    def install(self, tenant):
        tenant.plugins.install(script("keeper", KEEPER, permissions=["storage"]), approve=True)

    def node(self, url):
        return BlockingSupervisor(self.home.with_name("node"), app=self.app, database=url)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def refusal(*args, **keywords):
    with pytest.raises(HookError) as raised:
        copy_home(*args, **keywords)
    return f"{raised.value.code} {raised.value.message}"


def test_a_released_home_goes_on_as_a_node(old, url, tmp_path, monkeypatch):
    def listed(home):
        commands = [[name, "list"] for name in ("plugins", "tasks", "deliveries")]
        commands += [["journal", "--all"]]
        said = "".join(hookctl(home, *command, "--json").stdout for command in commands)
        return said.replace(str(home), "HOME")

    before, rows, node = (old.home / "hookrun.db").read_bytes(), listed(old.home), tmp_path / "node"
    command = "migrate", "--database", url, "--from", old.home, "--node-home", node, "--json"
    copied = json.loads(hookctl(tmp_path / "unused", *command).stdout)
    assert copied["rows"]["deliveries"] == len(old.listed["deliveries"])
    assert (old.home / "hookrun.db").read_bytes() == before
    monkeypatch.setenv("HOOKRUN_DATABASE", url)
    monkeypatch.setenv("HOOKRUN_SECRET_KEY_FILE", copied["key_file"])
    assert listed(node) == rows

    with LoopbackServer() as site, BlockingSupervisor(node, **old.adapters) as host:
        assert host.status().node == copied["node"]
        assert host.call("acme.keeper.recall", site.route("/")) == KEPT
        assert site.requests[0].headers["Cookie"] == "visit=first"
        assert len(host.logs.list()) >= len(old.listed["logs"]) > 0
        half = host.finalize("half", old.downloads / "half.bin")
        assert half.file_path == str(old.downloads / "Sorted" / "half.bin")
        host.inbox.drain()
        assert [report.state for report in host.inbox.list()] == ["done", "failed", "done"]
        assert host.deliveries.drain().remaining == 0
        late = host.inbox.list()[-1].task_id
        assert sorted(dict(old.told)) == sorted(["pending", "half", late, "command"])


def test_an_event_that_the_last_owner_did_not_declare_is_delivered(shop, url, shared_key):
    with BlockingSupervisor(shop.home, app=shop.app) as host:
        host.tenant(TEXT).emit(shop.created, "waits", delay=3600)
    with closing(sqlite3.connect(shop.home / "hookrun.db")) as db, db:
        db.execute("UPDATE deliveries SET next_attempt_at = 0 WHERE status = 'pending'")
    with BlockingSupervisor(shop.home, app=App("shop")) as host:
        assert host.deliveries.drain().remaining == 1
    copy_home(shop.home, url)
    with shop.node(url) as host:
        assert host.deliveries.drain().remaining == 0


def test_tables_that_another_program_keeps_in_the_home_are_left_behind(shop, url):
    with closing(sqlite3.connect(shop.home / "hookrun.db")) as db:
        db.executescript('CREATE TABLE _litestream_seq (id); CREATE TABLE "my notes" (text)')
    assert copy_home(shop.home, url).rows["plugins"] == 1


def test_tenants_keep_their_data_keys_and_numbers(shop, url, shared_key):
    copied = copy_home(shop.home, url)
    assert (copied.packages, copied.key_file, copied.node) == (1, None, None)
    with shop.node(url) as host:
        tenant = host.tenant(TEXT)
        assert tenant.emit(shop.created, "again", key=TEXT).id == shop.first.id
        assert tenant.emit(shop.created, "a").id > shop.first.id
        host.deliveries.drain()
        assert shop.heard[1:] == [(TEXT, "a", ["a", TEXT])]
        assert [each.status for each in tenant.deliveries.list()] == ["delivered"] * 2
        # The same archive, which the copy could only make again from its files.
        shop.install(host.tenant("new"))
        assert [plugin.id for plugin in host.tenant("new").plugins.list()] == ["acme.keeper"]


def test_a_copy_that_reads_back_differently_is_not_kept(shop, url, postgres):
    migrate(url)
    schema = url.rpartition("=")[2]
    postgres.sql(
        f"""CREATE RULE spoil AS ON INSERT TO {schema}.plugin_storage
                DO ALSO UPDATE {schema}.plugin_storage SET version = 2"""
    )
    assert "`plugin_storage` reads back" in refusal(shop.home, url)
    assert postgres.sql(f"SELECT * FROM {schema}.plugins") == []
    postgres.sql(f"DROP RULE spoil ON {schema}.plugin_storage")
    assert copy_home(shop.home, url).rows["plugin_storage"] == 1
    assert "is not empty" in refusal(shop.home, url)


def test_a_home_or_a_cluster_that_is_in_use_is_refused(shop, url, shared_key, tmp_path):
    assert "no hookrun.db" in refusal(tmp_path / "absent", url)
    with BlockingSupervisor(shop.home, app=shop.app):
        assert "host.home_locked" in refusal(shop.home, url)
    migrate(url)
    with shop.node(url):
        assert f"has a running node, on {os.uname().nodename}" in refusal(shop.home, url)
    assert copy_home(shop.home, url).packages == 1


def test_a_package_that_has_changed_is_refused(shop, url):
    [file] = shop.home.glob("packages/acme.keeper/*/**/*.js")
    file.chmod(0o600)
    file.write_text("changed")
    assert "acme.keeper of a tenant are missing or have changed" in refusal(shop.home, url)


def test_an_install_that_was_queued_is_finished_by_a_node(shop, url, shared_key):
    [unpacked] = shop.home.glob("packages/acme.keeper/*")
    [own] = shop.home.glob("packages/~*/acme.keeper")
    (own / f"{unpacked.name}.moext").write_bytes(write_archive(read_tree(unpacked)))
    with closing(sqlite3.connect(shop.home / "hookrun.db")) as db, db:
        db.execute("UPDATE installations SET state = 'queued', staged = NULL")
        db.execute("DELETE FROM plugins")
        db.execute("DELETE FROM plugin_storage")
        db.execute("DELETE FROM plugin_storage_usage")
    copy_home(shop.home, url)
    with shop.node(url) as host:
        assert [plugin.id for plugin in host.tenant(TEXT).plugins.list()] == ["acme.keeper"]


def test_what_cannot_be_carried_over_is_named_and_nothing_is_left(old, url, tmp_path, monkeypatch):
    node, settings = tmp_path / "node", old.home / "hookrun.toml"
    assert "--node-home" in refusal(old.home, url)
    assert "is not empty" in refusal(old.home, url, node_home=old.downloads)
    assert "is in the home" in refusal(old.home, url, node_home=old.home / "node")
    (other := tmp_path / "other.key").write_bytes(os.urandom(32))
    monkeypatch.setenv("HOOKRUN_SECRET_KEY_FILE", str(other))
    assert f"secret.key. Copy that to {other}" in refusal(old.home, url, node_home=node)
    monkeypatch.delenv("HOOKRUN_SECRET_KEY_FILE")

    aside = settings.rename(tmp_path / "aside")
    assert "cluster.shared_volume" in refusal(old.home, url, node_home=node)
    aside.rename(settings)
    kept = next(path for path in (old.home / "data").rglob("*") if path.is_file())
    taken = tmp_path / "volume" / kept.relative_to(old.home / "data")
    taken.parent.mkdir(parents=True)
    taken.write_text("another's")
    assert f"{taken} differs" in refusal(old.home, url, node_home=node)
    assert (taken.read_text(), node.exists()) == ("another's", False)
    taken.unlink()
    copy_home(old.home, url, node_home=node)

    monkeypatch.setenv("HOOKRUN_SECRET_KEY_FILE", str(other))
    with pytest.raises(HookError, match="is not this cluster's"):
        BlockingSupervisor(node, database=url).start()
