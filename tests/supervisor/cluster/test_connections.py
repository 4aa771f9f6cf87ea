"""A cluster behind PgBouncer, and over TLS."""

import asyncio
from contextlib import AsyncExitStack

import psycopg
import pytest

from hookrun.supervisor import App, Supervisor, migrate
from support.pgbouncer import pgbouncer
from support.postgres import Server
from support.shop import install, refusal
from support.tls import self_signed

KEEP = """
on("keep", async (text) => {
    await storage.set("text", text);
    return (await storage.get("text")).value;
});
on("created", (order) => api.heard(order));
"""
QUICK = {"cluster": {"poll": 0.05}}


async def work_on_three_nodes(folder, url, meanwhile):
    app, heard = App("shop"), []
    keep, created = app.hook("keep", str, on_failure="stop"), app.event("created", int)

    @app.function("heard")
    def note(order: int):
        heard.append(order)

    await asyncio.to_thread(migrate, url)
    async with AsyncExitStack() as running:
        nodes = [Supervisor(folder / name, app=app, database=url, settings=QUICK) for name in "xyz"]
        for node in nodes:
            await running.enter_async_context(node)
        await install(nodes[0], "a", KEEP, permissions=["storage"])
        # Many packets in each direction.
        text = "caf\u00e9" * 100_000
        for node in nodes:
            assert (await node.run(keep, text)).value == text
        await asyncio.gather(
            *(node.emit(created, order, key=str(order)) for order in range(30) for node in nodes)
        )
        await nodes[1].deliveries.drain()
        assert sorted(heard) == [*range(30)]
        await nodes[1].plugins.uninstall("acme.a")
        assert [(await node.emit(created, 0)).deliveries for node in nodes] == [[]] * 3
        meanwhile()


async def test_nodes_share_two_connections_and_leave_nothing_set_on_them(
    postgres, tmp_path, shared_key
):
    def look_at_both():
        with psycopg.connect(postgres.url(port=port), autocommit=True) as other:
            for _ in range(4):
                left = other.execute(
                    """SELECT name FROM pg_settings WHERE source = 'session'
                       AND name != 'application_name' AND setting != reset_val
                       UNION SELECT name FROM pg_prepared_statements
                       UNION SELECT pg_listening_channels()"""
                )
                assert left.fetchall() == []

    with pgbouncer(postgres, 2) as port, postgres.schema(migrated=False) as schema:
        url = postgres.url(port=port, schema=schema, pgbouncer="true")
        await work_on_three_nodes(tmp_path, url, look_at_both)


async def test_a_url_that_does_not_mention_its_pooler_is_told_to(
    postgres, schema, tmp_path, shared_key
):
    async def start():
        async with Supervisor(tmp_path, database=postgres.url(port=port, schema=schema)):
            pass

    with pgbouncer(postgres, 2) as port:
        # So that it has two connections to hand out.
        url = postgres.url(port=port)
        with psycopg.connect(url) as one, psycopg.connect(url) as two:
            one.execute("SELECT 1")
            two.execute("SELECT 1")
        assert "pgbouncer=true" in (await refusal(start)).message


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """A server that takes nothing but TLS, and the certificate with which to trust it."""
    _, certificate = self_signed(folder := tmp_path_factory.mktemp("tls"))
    server = Server(ssl="on")
    server.settings |= {
        "ssl_cert_file": server.file("certificate", certificate.read_text()),
        "ssl_key_file": server.file("key", (folder / "key.pem").read_text()),
        "hba_file": server.file("hba", "hostssl all all 127.0.0.1/32 scram-sha-256\n"),
    }
    with server:
        yield server, certificate


async def test_every_connection_uses_tls(tls, tmp_path, shared_key):
    def look():
        query = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename > ''"
        found = server.sql(f"{query} AND backend_type = 'client backend'")
        assert (set(found), len(found) > 9) == ({(True,)}, True)

    server, certificate = tls
    options = {"sslmode": "verify-full", "sslrootcert": certificate, "channel_binding": "require"}
    await work_on_three_nodes(tmp_path, server.url(**options), look)


async def test_a_server_that_is_not_trusted_is_refused(tls, postgres, tmp_path, shared_key):
    (server, certificate), (_, anothers) = tls, self_signed(tmp_path)
    verified = {"sslmode": "verify-full", "sslrootcert": certificate}
    for url, problem in {
        server.url(sslmode="verify-full", sslrootcert=anothers): "certificate verify failed",
        server.url(**verified, hostaddr="127.0.0.1", host="other.test"): "does not match host name",
        server.url(sslmode="disable"): "no encryption",
        postgres.url(**verified): "does not support SSL",
    }.items():
        error = await refusal(Supervisor(tmp_path / "home", database=url).start)
        assert problem in error.message
        assert server.password not in error.message
