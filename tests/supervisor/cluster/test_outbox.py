"""`emit(..., connection=)`, with the real libraries."""

import asyncio
import queue
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from importlib import import_module

import psycopg
import pytest
import sqlalchemy
from sqlalchemy import orm
from sqlalchemy.ext import asyncio as sqlalchemy_async

from hookrun.supervisor import App, BlockingSupervisor, Call, Supervisor
from support.clock import ManualClock
from support.shop import FORMS, install, open_shop, refusal

TELL = 'on("created", (order) => api.heard(order))'
QUICK = {"cluster": {"poll": 0.05}}


class Shop:
    def __init__(self, folder, url):
        self.app, self.heard = App("shop"), []
        self.created = self.app.event("created", int)
        self.folder, self.url = folder, url
        # Never started: writing to the outbox needs no node.
        self.writer = BlockingSupervisor(folder / "unused", database=url)

        @self.app.function("heard")
        def heard(call: Call, order: int):
            self.heard.append((call.tenant, order))

    def node(self, name="node", form="async", **options):
        return open_shop(self.folder / name, self.app, form, database=self.url, **options)


@pytest.fixture
def shop(tmp_path, cluster_url):
    return Shop(tmp_path, cluster_url)


@pytest.fixture
def connection(postgres):
    with psycopg.connect(postgres.url()) as connection:
        yield connection


@contextmanager
def blocking(kind, url):
    """What `emit` is given, and what commits it."""
    library, _, part = kind.partition(" ")
    if library != "sqlalchemy":
        with closing(import_module(library).connect(url)) as connection:
            yield connection.cursor() if part else connection, connection
        return
    driver = "psycopg2" if "psycopg2" in part else "psycopg"
    engine = sqlalchemy.create_engine(url.replace("postgresql", f"postgresql+{driver}", 1))
    session = orm.sessionmaker(engine)
    make = {"session": session, "scoped": lambda: orm.scoped_session(session)}
    with closing(make.get(part, engine.connect)()) as connection:
        yield connection, connection
    engine.dispose()


@asynccontextmanager
async def awaited(kind, url):
    library, _, part = kind.partition(" ")
    if library == "psycopg":
        async with await psycopg.AsyncConnection.connect(url) as connection:
            yield connection.cursor() if part else connection, connection
        return
    driver = "asyncpg" if "asyncpg" in part else "psycopg"
    url = url.replace("postgresql", f"postgresql+{driver}", 1)
    engine = sqlalchemy_async.create_async_engine(url)
    session = sqlalchemy_async.async_sessionmaker(engine)
    if part == "scoped":
        connection = sqlalchemy_async.async_scoped_session(session, asyncio.current_task)
    else:
        connection = session() if "session" in part else await engine.connect()
    yield connection, connection
    await connection.close()
    await engine.dispose()


BLOCKING = ["psycopg", "psycopg cursor", "psycopg2", "psycopg2 cursor", "sqlalchemy"]
BLOCKING += ["sqlalchemy psycopg2", "sqlalchemy session", "sqlalchemy scoped"]
AWAITED = ["psycopg", "psycopg cursor", "sqlalchemy", "sqlalchemy session", "sqlalchemy scoped"]
AWAITED += ["sqlalchemy asyncpg session"]


async def test_each_library_commits_the_event_or_rolls_it_back(shop, postgres):
    async def nothing_heard():
        await host.deliveries.drain()
        return not shop.heard

    async def heard_only(*orders):
        await host.deliveries.drain()
        found, shop.heard[:] = [order for _, order in shop.heard], []
        return found == list(orders)

    async with shop.node() as host:
        await install(host, "a", TELL)
        for kind in BLOCKING:
            with blocking(kind, postgres.url()) as (given, transaction):
                shop.writer.emit(shop.created, 1, connection=given)
                await host.emit(shop.created, 2, connection=given)
                transaction.rollback()
                shop.writer.emit(shop.created, 3, connection=given)
                await host.emit(shop.created, 4, connection=given)
                assert await nothing_heard(), kind
                transaction.commit()
            assert await heard_only(3, 4), kind
        for kind in AWAITED:
            async with awaited(kind, postgres.url()) as (given, transaction):
                await host.emit(shop.created, 1, connection=given)
                await transaction.rollback()
                await host.emit(shop.created, 2, connection=given)
                assert await nothing_heard(), kind
                await transaction.commit()
            assert await heard_only(2), kind
    assert not (shop.folder / "unused").exists()


DJANGO = """
import asyncio, sys
from contextlib import suppress
import django
from asgiref.sync import async_to_sync
from django.conf import settings
from django.db import connection, connections, transaction
from hookrun.supervisor import App, BlockingSupervisor, HookError, Supervisor

url, port, password = sys.argv[1:]
default = dict(NAME="postgres", USER="postgres", HOST="127.0.0.1", PORT=port, PASSWORD=password)
settings.configure(DATABASES={
    "default": {"ENGINE": "django.db.backends.postgresql", **default},
    "other": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"},
})
django.setup()
created = App("shop").event("created", int)
blocking, awaited = BlockingSupervisor("home", database=url), Supervisor("home", database=url)

@async_to_sync
async def emit_async(order):
    await awaited.emit(created, order, connection=connection)

with transaction.atomic():
    blocking.emit(created, 1, connection=connection)
    with suppress(KeyError), transaction.atomic():
        blocking.emit(created, -1, connection=connections["default"])
        emit_async(-2)
        raise KeyError
    emit_async(2)
asyncio.run(awaited.emit(created, 3, connection=connection))
try:
    blocking.emit(created, -3, connection=connections["other"])
except HookError as error:
    print(error.code, error.message)
"""


async def test_django_joins_atomic_from_sync_and_async_code(shop, postgres):
    command = [sys.executable, "-c", DJANGO, shop.url, str(postgres.port), postgres.password]
    async with shop.node() as host:
        await install(host, "a", TELL)
        said = subprocess.check_output(command, cwd=shop.folder, text=True)
        await host.deliveries.drain()
    assert said.startswith("host.misuse")
    assert "is to sqlite" in said
    assert shop.heard == [(None, 1), (None, 2), (None, 3)]


@pytest.mark.parametrize("form", FORMS)
async def test_a_node_finds_it_unasked_and_compares_its_key(shop, connection, form):
    seen, name = queue.SimpleQueue(), "caf\u00e9\0'%s"

    @shop.app.function("see")
    def see(order: int):
        seen.put(order)

    async with shop.node(form=form, settings=QUICK) as host:
        tenant = host.tenant(name)
        await install(tenant, "a", 'on("created", (order) => api.see(order))')
        await tenant.emit(shop.created, 1, key="direct")
        for order, key in ((2, "direct"), (3, "\0"), (4, "\0"), (5, None)):
            written = await tenant.emit(shop.created, order, key=key, connection=connection)
            assert (written.id, written.deliveries, written.full) == ("", [], [])
        connection.commit()
        assert [await asyncio.to_thread(seen.get, timeout=20) for _ in range(3)] == [1, 3, 5]
        assert (await tenant.emit(shop.created, 6, key="\0")).repeated
    assert seen.empty()


async def test_racing_nodes_admit_each_event_once_and_in_order(shop, connection):
    tenants = ["a", "b", "c"]
    async with AsyncExitStack() as nodes:
        hosts = [await nodes.enter_async_context(shop.node(name)) for name in "xyz"]
        for name in tenants:
            await install(hosts[0].tenant(name), "a", TELL)
        for order in range(210):
            tenant = shop.writer.tenant(tenants[order % 3])
            tenant.emit(shop.created, order, connection=connection)
        connection.commit()
        await asyncio.gather(*(host.deliveries.drain() for host in hosts))
    for first, name in enumerate(tenants):
        assert [order for who, order in shop.heard if who == name] == [*range(first, 210, 3)]


async def test_an_open_transaction_holds_up_nothing_and_is_not_passed_over(
    shop, postgres, connection
):
    async with shop.node() as host:
        await host.emit(shop.created, 1, key="k", connection=connection)
        # Its subscribers are those of the moment when it is admitted.
        await install(host, "a", TELL)
        with postgres.connect() as other:
            await host.emit(shop.created, 2, connection=other)
        await host.deliveries.drain()
        await host.emit(shop.created, 3)
        connection.commit()
        await host.deliveries.drain()
    assert [order for _, order in shop.heard] == [2, 3, 1]


async def test_a_delay_counts_from_the_emit(shop, postgres, connection):
    [(now,)] = postgres.sql("SELECT extract(epoch FROM now())::float")
    async with shop.node(clock=ManualClock(now + 600)) as host:
        await install(host, "a", TELL)
        await host.emit(shop.created, 1, delay=300, connection=connection)
        await host.emit(shop.created, 2, delay=900, connection=connection)
        connection.commit()
        drained = await host.deliveries.drain()
    assert shop.heard == [(None, 1)]
    assert 900 <= drained.next_attempt_at / 1000 - now < 960


async def test_a_tenant_that_is_shut_holds_up_no_other_and_its_removal_erases_its_rows(
    shop, postgres, schema, connection, caplog
):
    async with shop.node() as host:
        for name in ("shut", "open"):
            await install(host.tenant(name), "a", TELL)
    postgres.sql(
        f"""UPDATE {schema}.plugins SET lock = 'damaged'
            WHERE id LIKE (SELECT prefix FROM {schema}.tenants WHERE name = 'shut') || '%'"""
    )
    for order in range(100):
        shop.writer.tenant("shut").emit(shop.created, order, key=str(order), connection=connection)
    shop.writer.tenant("open").emit(shop.created, 7, connection=connection)
    connection.commit()
    async with shop.node() as host:
        await host.deliveries.drain()
        assert (shop.heard, (await host.status()).outbox) == ([("open", 7)], 100)
        assert (await refusal(host.tenant("shut").deliveries.drain)).code == "host.storage_corrupt"
        await host.tenant("shut").remove()
        await host.deliveries.drain()
        assert [tenant.name for tenant in await host.tenants.list()] == ["open"]
        assert (await host.status()).outbox == 0
    assert caplog.text.count("Events of the tenant 'shut' wait in the outbox") == 1


async def test_a_row_that_emit_did_not_write_holds_up_nothing(shop, postgres, schema, connection):
    async with shop.node() as host:
        await install(host, "a", TELL)
        postgres.sql(
            rf"""INSERT INTO {schema}.outbox (tenant, event, key, body, delay_ms) VALUES
                 (NULL, 'created', '\xff', '{{', 0), ('\xff', 'created', NULL, '1', 0),
                 (NULL, 'unknown', NULL, '', 0)"""
        )
        await host.emit(shop.created, 1, connection=connection)
        connection.commit()
        await host.deliveries.drain()
        assert (shop.heard, (await host.status()).outbox) == ([(None, 1)], 0)


async def test_a_wrong_connection_is_named(shop, postgres, schema):
    async def problem(connection, host=None, **options):
        emit = (host or Supervisor("unused", database=shop.url)).emit
        error = await refusal(lambda: emit(shop.created, 1, connection=connection, **options))
        assert postgres.password not in str(error)
        return f"{error.code} {error.message}"

    engine = sqlalchemy.create_engine("sqlite://", connect_args={"check_same_thread": False})
    assert "is a sqlalchemy.engine.base.Engine" in await problem(engine)
    assert "is to sqlite" in await problem(orm.Session(engine))
    async with awaited("psycopg", postgres.url()) as (connection, _):
        assert "host.misuse emit(): an async" in await problem(connection, shop.writer)
        assert "`key`" in await problem(connection, key="")
        elsewhere = Supervisor("unused", database=postgres.url(schema="absent"))
        assert "host.database_wrong_schema" in await problem(connection, elsewhere)
        await connection.rollback()
    postgres.sql(f"CREATE ROLE {schema} LOGIN PASSWORD 'p'")
    for kind in ("psycopg2", "sqlalchemy"):
        with blocking(kind, postgres.url(role=schema, password="p")) as (connection, _):
            assert "host.database_wrong_role" in await problem(connection)
    with blocking("psycopg", postgres.url()) as (connection, _):
        connection.read_only = True
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            shop.writer.emit(shop.created, 1, connection=connection)
