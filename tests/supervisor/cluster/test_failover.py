"""The primary is lost during deliveries, its standby is promoted, and it is rewound to follow."""

import asyncio
from contextlib import AsyncExitStack, ExitStack

import pytest

from hookrun.supervisor import App, Supervisor, migrate
from support.clusters import until
from support.postgres import Server
from support.shop import install

TELL = 'on("created", (order, { delivery }) => api.heard(order, delivery.id))'
# A writer's, and not a heartbeat's.
COMMITS = "FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query = 'COMMIT'"


class Shop(AsyncExitStack):
    """Two nodes that know both servers, and emit without a key, so that a repeat would show."""

    def __init__(self, folder, first, second):
        super().__init__()
        self.folder, self.app = folder, App("shop")
        self.created = self.app.event("created", int)
        self.url = first.url(port=f"{first.port},127.0.0.1:{second.port}")
        self.heard, self.acknowledged, self.failed = [], {}, []
        self._sending = True

        @self.app.function("heard")
        def heard(order: int, delivery: str):
            self.heard.append((order, delivery))

    async def open(self):
        await asyncio.to_thread(migrate, self.url)
        settings = {"cluster": {"poll": 0.1, "timeout": 25, "expiry": 60}}
        self.nodes = [
            await self.enter_async_context(
                Supervisor(self.folder / name, app=self.app, database=self.url, settings=settings)
            )
            for name in "xy"
        ]
        for name in "xy":
            await install(self.nodes[0].tenant(name), "a", TELL)
        self._senders = asyncio.gather(*map(self._send, range(2)))
        self.push_async_callback(self.stop_sending)

    async def progress(self):
        """Return once each node has had more events acknowledged, and some have been delivered."""
        last, heard = max(self.acknowledged, default=0), len(self.heard)
        await until(lambda: len({n % 2 for n in self.acknowledged if n > last + 10}) == 2, 60)
        await until(lambda: len(self.heard) > heard)

    async def stop_sending(self):
        self._sending = False
        await self._senders

    async def _send(self, order):
        tenant = self.nodes[order].tenant("xy"[order])
        while self._sending:
            [ended] = await asyncio.gather(tenant.emit(self.created, order), return_exceptions=True)
            if isinstance(ended, Exception):
                self.failed.append((order, ended))
            else:
                [self.acknowledged[order]] = ended.deliveries
            order += 2
            await asyncio.sleep(0.05 if isinstance(ended, Exception) else 0.005)


def stored(server):
    return dict(server.sql("SELECT id, status FROM hookrun.deliveries"))


def promote(standby, primary):
    primary.stop("immediate")
    standby.start()
    standby.run("pg_ctl", "promote", "-w", "-D", standby.data)


def rewind(old, new):
    # Until then its control file still names the old timeline, and pg_rewind would do nothing.
    new.sql("CHECKPOINT")
    old.run("pg_rewind", "-NR", "-D", old.data, "--source-server", new.url())
    old.start()


@pytest.fixture
def servers(shared_key):
    with ExitStack() as running:

        def start(**settings):
            first = running.enter_context(Server(wal_keep_size="64MB", **settings))
            return first, running.enter_context(first.standby())

        yield start


async def test_nothing_acknowledged_is_lost_or_stored_twice(servers, tmp_path, caplog):
    first, second = servers(synchronous_standby_names="*")
    async with Shop(tmp_path, first, second) as shop:
        await shop.open()
        await shop.progress()
        # From here on the primary commits what its standby will never have.
        await asyncio.to_thread(second.stop, "fast")
        # PostgreSQL answers a cancelled wait with success, which no caller may be told.
        cancelled = await until(lambda: first.sql(f"SELECT pid, pg_cancel_backend(pid) {COMMITS}"))
        await until(lambda: {*first.sql(f"SELECT pid, TRUE {COMMITS}")} - {*cancelled})

        await asyncio.to_thread(promote, second, first)
        # The new primary acknowledges nothing until the old one is its standby.
        await asyncio.to_thread(rewind, first, second)
        await shop.progress()
        await shop.stop_sending()
        for node in shop.nodes:
            assert (await until(node.deliveries.drain)).remaining == 0

    assert [error for _, error in shop.failed if not error.retryable] == []
    assert set(shop.heard) == set(shop.acknowledged.items())
    assert stored(second) == dict.fromkeys(shop.acknowledged.values(), "delivered")
    assert second.sql("SELECT * FROM hookrun.deliveries WHERE error_code IS NOT NULL") == []
    await until(lambda: stored(first) == stored(second))
    assert first.password not in caplog.text


async def test_an_asynchronous_standby_does_lose_events(servers, tmp_path):
    first, second = servers()
    async with Shop(tmp_path, first, second) as shop:
        await shop.open()
        await shop.progress()
        await until(lambda: second.sql("SELECT to_regclass('hookrun.deliveries')")[0][0])
        await until(lambda: stored(second))
        await asyncio.to_thread(second.stop, "fast")
        await shop.progress()
        await shop.stop_sending()
        await asyncio.to_thread(promote, second, first)
        assert set(shop.acknowledged.values()) - stored(second).keys()
