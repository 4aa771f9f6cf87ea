"""A node that cannot join says why, and never gives away its password."""

import logging
import os
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hookrun.journal.store import cluster_schema
from hookrun.supervisor import BlockingSupervisor, HookError, migrate
from support.hookctl import hookctl
from support.postgres import free_port
from support.shop import script

SECRET = "hunter2"


def refused(home, url):
    with pytest.raises(HookError) as caught, BlockingSupervisor(home, database=url):
        pass
    return caught.value


def told(error):
    return "".join(traceback.format_exception(error)) + repr(error.to_dict())


def test_migrate_makes_the_schema_once_however_many_race(postgres, tmp_path, shared_key):
    with postgres.schema(migrated=False) as schema, ThreadPoolExecutor() as pool:
        url = postgres.url(schema=schema)
        error = refused(tmp_path, url)
        assert error.code == "host.database_wrong_schema"
        assert "hookctl migrate" in error.message
        assert sorted(pool.map(migrate, [url] * 3)) == [[], [], [*cluster_schema.scripts()]]
        assert "up to date" in hookctl(tmp_path, "migrate", "--database", url).output
        with BlockingSupervisor(tmp_path, database=url) as host:
            assert host.plugins.list() == []


def test_a_schema_of_another_version_is_refused_untouched(postgres, schema, cluster_url, tmp_path):
    table = f"{schema}.hookrun_migrations"
    postgres.sql(f"INSERT INTO {table} VALUES ('999_future')")
    assert "newer than this hookrun" in refused(tmp_path, cluster_url).message
    with pytest.raises(HookError, match="newer than this hookrun"):
        migrate(cluster_url)
    postgres.sql(f"DELETE FROM {table} WHERE name >= %s", last := max(cluster_schema.scripts()))
    error = refused(tmp_path, cluster_url)
    assert "older than this hookrun" in error.message
    assert (error.retryable, error.details) == (False, {"migrations": [last]})
    assert postgres.sql(f"SELECT * FROM {schema}.nodes") == []


def test_a_database_that_publishes_every_table_refuses_no_write(postgres, schema):
    tables = postgres.sql("SELECT tablename FROM pg_tables WHERE schemaname = %s", schema)
    with postgres.connect(schema) as db, db.transaction(force_rollback=True):
        db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
        assert {db.execute(f"DELETE FROM {name} WHERE FALSE").rowcount for (name,) in tables} == {0}


def test_migrate_leaves_an_applications_own_schema_alone(postgres):
    with postgres.schema(migrated=False) as schema:
        postgres.sql(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.orders ()")
        with pytest.raises(HookError, match="holds other tables"):
            migrate(postgres.url(schema=schema))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (os.urandom(32), "is not this cluster's"),
        (b"k" * 32 + b"\n", "is not 32 bytes long"),
        (None, "cannot be read"),
    ],
    ids=["another", "with a newline", "missing"],
)
def test_a_wrong_secret_key_is_named(cluster_url, shared_key, tmp_path, content, said):
    with BlockingSupervisor(tmp_path / "first", database=cluster_url):
        shared_key.unlink()
        if content:
            shared_key.write_bytes(content)
        error = refused(tmp_path / "second", cluster_url)
    assert (error.code, error.retryable) == ("host.database_wrong_key", False)
    assert f"{shared_key} {said}" in error.message


def test_a_node_needs_a_key_and_makes_none(cluster_url, tmp_path, monkeypatch):
    monkeypatch.delenv("HOOKRUN_SECRET_KEY_FILE")
    assert "HOOKRUN_SECRET_KEY_FILE" in refused(tmp_path, cluster_url).message
    assert not (tmp_path / "secret.key").exists()


def test_the_locks_can_be_turned_off_only_in_a_drills_schema(cluster_url, tmp_path):
    error = refused(tmp_path, f"{cluster_url}&_locks=off")
    assert (error.code, "loses writes" in error.message) == ("host.invalid_argument", True)


def test_a_url_may_end_in_a_newline(cluster_url):
    assert migrate(f"{cluster_url}\r\n") == []


def test_a_home_is_either_a_nodes_or_has_its_own_database(cluster_url, tmp_path):
    for name, url in (("node", cluster_url), ("alone", "")):
        with BlockingSupervisor(tmp_path / name, database=url):
            pass
    assert "is the home of a cluster's node" in refused(tmp_path / "node", "").message
    assert "has a database of its own" in refused(tmp_path / "alone", cluster_url).message


def test_without_psycopg_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "hookrun.journal.drivers.postgres.driver", None)
    error = refused(tmp_path, f"postgresql://127.0.0.1:{free_port()}/x")
    assert "hookrun[postgres]" in error.message


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("postgresql://postgres:{secret}@{server}/postgres", "host.database_wrong_role"),
        ("postgresql://postgres@{server}/postgres?password={secret}", "host.database_wrong_role"),
        ("postgresql://postgres:{secret}@{closed}/postgres", "host.storage_unavailable"),
        ("postgresql://postgres:{secret}%zz@{server}/postgres", "host.invalid_argument"),
        ("postgresql://postgres:a/{secret}@{server}/postgres", "host.invalid_argument"),
        ("postgresql://postgres:{secret}@{server}@{server}/postgres", "host.invalid_argument"),
        ("postgresql://postgres:{secret}@{server}/postgres?colour=red", "host.invalid_argument"),
        ("postgresql://postgres:{secret}@{server}/postgres?schema=A;", "host.invalid_argument"),
        ("postgresql://postgres:{secret}@{server}/postgres\0", "host.invalid_argument"),
        ("postgresql://127.0.0.1:{secret}/postgres", "host.invalid_argument"),
        ("postgresql://{server}/postgres&password={secret}", "host.invalid_argument"),
        ("postgresql://{server}?password={secret}@{server}", "host.invalid_argument"),
        ("mysql://root:{secret}@{server}/shop", "host.invalid_argument"),
        ("host=127.0.0.1 password={secret}", "host.invalid_argument"),
    ],
)
def test_no_failure_to_connect_shows_the_password(postgres, tmp_path, caplog, url, code):
    caplog.set_level(logging.DEBUG)
    server, closed = (f"127.0.0.1:{port}" for port in (postgres.port, free_port()))
    error = refused(tmp_path, url := url.format(secret=SECRET, server=server, closed=closed))
    assert error.code == code
    printed = hookctl(
        tmp_path, "migrate", "--database", url, status=1 + (code == "host.invalid_argument")
    ).output
    assert SECRET not in told(error) + caplog.text + printed


def test_neither_status_nor_a_worker_nor_the_home_has_the_password(
    postgres, cluster_url, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOOKRUN_DATABASE", cluster_url)
    source = 'import { commands } from "hookrun"; commands.register("acme.a.go", () => 1)'
    with BlockingSupervisor(tmp_path, listen=True) as host:
        host.plugins.install(script("a", source), approve=True)
        host.call("acme.a.go")
        status = host.status()
        shown = hookctl(tmp_path, "status").stdout
        assert f"{status.node}  live" in shown
        shown += hookctl(tmp_path, "status", "--json").stdout + hookctl(tmp_path, "metrics").stdout
        environment = Path(f"/proc/{status.workers[0].pid}/environ").read_bytes()
    assert f"postgresql://postgres@127.0.0.1:{postgres.port}/postgres" in shown
    kept = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert postgres.password.encode() not in shown.encode() + environment + kept
