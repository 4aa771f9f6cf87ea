"""The cluster drill's cases in which every node is healthy, and they get in each other's way."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Final

from hookrun.cli.drills.node import PLUGIN, Member, happened
from hookrun.cli.drills.promises import PATIENCE, BrokenPromise, require, wait_until
from hookrun.cli.drills.trial_cluster import TrialCluster, on_each
from hookrun.protocol.errors import HookError
from hookrun.supervisor.api.blocking import BlockingSupervisor

_TENANT: Final = "a"
_RACES: Final = 40
_REVOKES: Final = 5
_ALL_SEEN: Final = 2**62
_STORED: Final = "SELECT coalesce(max(version), 0) FROM plugin_storage"


def racing_writes(cluster: TrialCluster) -> str:
    _prepare_counting(cluster)
    acknowledged, stored, refused = _race_counters(cluster)
    require(acknowledged == stored, _lost_updates(acknowledged, stored))
    on_each(cluster.nodes, _emit_same_keys)
    events = cluster.check_deliveries()
    return (
        f"{acknowledged} compare-and-sets stored, {refused} refused; {events} keys from"
        f" {cluster.size} nodes each delivered once"
    )


def locks_off(cluster: TrialCluster) -> str:
    """The control: without it, `racing_writes` might pass because nothing raced."""
    _prepare_counting(cluster, "_locks=off")
    for _ in range(10):
        acknowledged, stored, _ = _race_counters(cluster)
        if acknowledged > stored:
            return f"fails, as it must: {_lost_updates(acknowledged, stored)}"
    raise BrokenPromise("no write was lost without the locks, so racing-writes proves nothing here")


def _prepare_counting(cluster: TrialCluster, option: str = "") -> None:
    cluster.start(option=option)[0].do(Member.install, _TENANT)
    for node in cluster.nodes:
        node.do(Member.count, _TENANT)


def _race_counters(cluster: TrialCluster) -> tuple[int, int, int]:
    """How many increments were acknowledged, were stored, and were refused."""
    before = cluster.number(_STORED)
    acknowledged = sum(on_each(cluster.nodes, _count_often))
    return acknowledged, cluster.number(_STORED) - before, cluster.size * _RACES - acknowledged


def _lost_updates(acknowledged: int, stored: int) -> str:
    return f"{acknowledged} compare-and-sets were acknowledged, and {stored} stored"


async def _count_often(member: Member) -> int:
    return sum([await member.count(_TENANT) > 0 for _ in range(_RACES)])


async def _emit_same_keys(member: Member) -> None:
    for key in map(str, range(_RACES)):
        await member.emit(_TENANT, key, key=key)


def revoke(cluster: TrialCluster) -> str:
    admin, *others = cluster.start()
    admin.do(Member.install, _TENANT)
    cluster.sql("CREATE TABLE forbidden (version BIGINT)")
    # A slow commit leaves room for a revoke to slip past it.
    cluster.at_commit(
        "plugin_storage",
        """PERFORM pg_sleep(0.03);
           INSERT INTO forbidden SELECT NEW.version FROM plugins WHERE granted NOT LIKE '%storage%'
        """,
    )
    for number in range(_REVOKES):
        least = cluster.number(_STORED) + len(others)
        loads = [node.begin(_count_until_revoked, number) for node in others]
        wait_until(partial(_has_stored, cluster, least), "the plugin has stored nothing")
        admin.do(_revoke, number, cluster.random.uniform(0, 0.05))
        at_revoke = cluster.number(_STORED)
        ran = [node.name for node, load in zip(others, loads, strict=True) if load()]
        require(not ran, f"the plugin still wrote on {ran} after the revoke had returned")
        late = cluster.number("SELECT count(*) FROM forbidden")
        late += cluster.number(_STORED) - at_revoke
        require(not late, f"{late} writes were committed without the permission")
        admin.do(_grant)
    return f"{_REVOKES} revokes among {cluster.number(_STORED)} writes, and none committed late"


def _has_stored(cluster: TrialCluster, least: int) -> bool:
    return cluster.number(_STORED) > least


async def _count_until_revoked(member: Member, number: int) -> bool:
    """Whether a call that began after the revoke had returned could still write."""
    while True:
        revoked, stored = number in member.site.notes("revoked"), 0
        with suppress(HookError):
            stored = await member.count(_TENANT)
        if revoked:
            return stored > 0
        await asyncio.sleep(0.001)


async def _revoke(member: Member, number: int, delay: float) -> None:
    await asyncio.sleep(delay)
    await member.host.tenant(_TENANT).plugins.revoke(PLUGIN, "storage")
    member.site.note("revoked", number)


async def _grant(member: Member) -> None:
    await member.host.tenant(_TENANT).plugins.grant(PLUGIN, "storage")


def stale_node(cluster: TrialCluster) -> str:
    """It neither listens nor polls, and its row tells the others that it has seen everything."""
    admin, *_ = others = cluster.start(cluster.size - 1)
    for tenant in "ab":
        admin.do(Member.install, tenant)
    [stale] = cluster.start(option="pgbouncer=true", poll=60, expiry=180)
    for tenant in "ab":
        stale.do(Member.count, tenant)
    cluster.sql("UPDATE nodes SET revision = ? WHERE expires_at - seen_at = 180000", _ALL_SEEN)
    for tenant in "ab":
        admin.do(Member.install, tenant, "drill.second")
    silent = cluster.number("SELECT count(*) FROM nodes WHERE revision = ?", _ALL_SEEN)
    require(silent, "the node has caught up too soon, so the case shows nothing")

    reached = stale.do(Member.emit, "a", "from the stale node")
    require(reached == 2, f"the stale node's event has {reached} deliveries, for 2 subscribers")
    admin.do(Member.emit, "b", "for the stale node", delay=600)
    on_each(others, Member.close)
    cluster.sql("UPDATE deliveries SET next_attempt_at = 0 WHERE delay_ms > 0")
    cluster.sql("UPDATE delivery_queues SET due = 0")
    stale.do(Member.drain)
    buried = cluster.sql("SELECT reason FROM deliveries WHERE status != 'delivered'")
    require(not buried, f"the stale node did not make {len(buried)} deliveries: {buried}")
    return "it omitted no subscriber, and delivered to a plugin that it had not heard of"


def outbox(cluster: TrialCluster) -> str:
    import psycopg

    from hookrun.journal.drivers.postgres.session import connect_to_primary

    first, *_ = cluster.start()
    first.do(Member.install, _TENANT)
    cluster.sql("CREATE TABLE orders (name TEXT)")
    address = cluster.driver.address
    tenant = BlockingSupervisor(cluster.site.home, database=cluster.url).tenant(_TENANT)

    def connect() -> psycopg.Connection[object]:
        connection = connect_to_primary(address, PATIENCE)
        connection.autocommit, connection.prepare_threshold = False, None
        return connection

    def order(connection: psycopg.Connection[object], name: str) -> None:
        connection.execute(f"INSERT INTO {address.schema}.orders VALUES (%s)", [name])
        tenant.emit(happened, name, connection=connection)

    with connect() as slow, connect() as connection:
        order(slow, "slow")
        for number in range(_RACES):
            order(connection, f"order {number}")
            with connection.transaction(force_rollback=True):
                order(connection, f"savepoint {number}")
            connection.rollback() if number % 2 else connection.commit()
        order(connection, "abandoned")
        connection.close()
        wait_until(
            lambda: len(cluster.heard()) >= _RACES // 2, "an open transaction holds others up"
        )
        require("slow" not in cluster.heard(), "an event was delivered before its commit")
    wait_until(lambda: not cluster.number("SELECT count(*) FROM outbox"), "the outbox is not empty")
    orders = {name for (name,) in cluster.sql("SELECT name FROM orders")}
    for name in orders:
        cluster.site.note("acknowledged", name)
    cluster.check_deliveries()
    unwanted = cluster.heard().keys() - orders
    require(not unwanted, f"{len(unwanted)} events were delivered though they were rolled back")
    return f"{len(orders)} committed events delivered once, and none that was rolled back"
