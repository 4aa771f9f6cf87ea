"""The cluster drill's cases in which something happens to a node."""

import itertools
import time
from typing import Final

from hookrun.cli.drills.node import Fault, Member, Node, happened
from hookrun.cli.drills.promises import require, wait_until
from hookrun.cli.drills.trial_cluster import TrialCluster, on_each
from hookrun.journal.store.delivery_policy import DAY, MINUTE, DeliveryPolicy, ms

_TENANTS: Final = "abc"
_EVENTS: Final = 30
_EXPIRY: Final = 3
# Longer than a delivery may wait, so a node that believed its clock would bury them all.
_SKEW: Final = 10 * DAY
# A node that is lost repeats at most the rows that it had leased.
_REPEATS: Final = DeliveryPolicy().lease_rows * len(_TENANTS)
_OUTCOMES: Final = "SELECT id, status, attempts, outcome, finished_at FROM deliveries"
_OPEN_TRANSACTIONS: Final = """SELECT count(*) FROM pg_locks
    WHERE mode = 'RowExclusiveLock' AND relation = to_regclass('occurrences')"""


def kill(cluster: TrialCluster) -> str:
    victim, *others = cluster.start(expiry=_EXPIRY)
    _take_delivery(cluster, victim)
    before = len(cluster.site.notes("acknowledged"))
    victim.begin(_emit_many, 1_000_000)
    loads = [node.begin(_emit_many, _EVENTS) for node in others]
    least = before + cluster.random.randrange(_EVENTS // 2, _EVENTS)
    wait_until(lambda: len(cluster.site.notes("acknowledged")) > least, "no event is admitted")
    victim.kill()
    began = time.monotonic()
    for load in loads:
        load()
    events = cluster.check_deliveries(repeats=_REPEATS)
    return f"{events} events delivered, the last {time.monotonic() - began:.1f} s after the kill"


def freeze(cluster: TrialCluster) -> str:
    """SIGSTOP, in a transaction that has a tenant's lock, and with a delivery in hand."""
    victim, *others = cluster.start(expiry=_EXPIRY)
    _take_delivery(cluster, victim)
    frozen_emit = victim.begin(_emit_struck, "freeze")
    wait_until(victim.is_frozen, "the node has not frozen")
    began = time.monotonic()
    require(cluster.number(_OPEN_TRANSACTIONS), "the node froze outside its transaction")
    on_each(others, _emit_many, len(_TENANTS))
    stalled = time.monotonic() - began
    cluster.await_deliveries()
    settled = set(cluster.sql(_OUTCOMES))

    victim.thaw()
    frozen_emit()
    victim.do(Member.let_go, succeeding=False)
    victim.do(_emit_many, len(_TENANTS))
    victim.do(Member.drain)
    events = cluster.check_deliveries(repeats=_REPEATS)
    again = settled.difference(cluster.sql(_OUTCOMES))
    require(not again, f"on waking, the node settled {len(again)} deliveries that it had lost")
    return f"the others waited {stalled:.1f} s; {events} events delivered; its late failure ignored"


def skewed_clock(cluster: TrialCluster) -> str:
    [holder] = cluster.start(1)
    _take_delivery(cluster, holder)
    skewed = [*cluster.start(1, skew=_SKEW), *cluster.start(1, skew=-_SKEW), *cluster.start()]
    for node in cluster.nodes:
        node.do(_emit_for_later)
    on_each(skewed, _emit_many, _EVENTS)
    # The other tenants' events show that each node has looked for work.
    others = "SELECT count(*) FROM deliveries WHERE delay_ms = 0 AND finished_at IS NULL"
    held = cluster.number(f"{others} AND tenant = (SELECT prefix FROM tenants WHERE name = 'a')")
    wait_until(lambda: cluster.number(others) <= held, "deliveries are still waiting")
    stolen = cluster.heard().keys() & cluster.site.notes("held")
    require(not stolen, "another node took a delivery that a live node had in hand")
    holder.do(Member.let_go, succeeding=True)

    on_time = cluster.number(
        "SELECT count(*) FROM deliveries WHERE next_attempt_at - now_ms() BETWEEN ? AND ?",
        ms(DAY - 5 * MINUTE),
        ms(DAY + MINUTE),
    )
    wrong = len(cluster.nodes) - on_time
    require(not wrong, f"{wrong} events that were delayed by a day are not due in a day")
    cluster.sql("DELETE FROM deliveries WHERE delay_ms > 0")
    events = cluster.check_deliveries()
    return f"with clocks {_SKEW // DAY} days off, no lease taken; {events} events delivered once"


def cut_commit(cluster: TrialCluster) -> str:
    victim, *_ = cluster.start()
    victim.do(Member.install, _TENANTS[0])
    # So that the node asks what became of its COMMIT while that is still under way.
    cluster.at_commit("writers", "PERFORM pg_sleep(0.05)")
    faults: list[Fault] = ["cut before", "cut after"] * 4
    cluster.random.shuffle(faults)
    found = [victim.do(_emit_struck, fault) for fault in faults]
    stored = cluster.number("SELECT count(*) FROM occurrences")
    require(stored == len(faults), f"{len(faults)} events were stored as {stored}")
    events = cluster.check_deliveries()
    counts = {ending: found.count(ending) for ending in ("committed", "rolled back")}
    seen = ", ".join(f"{count} found {ending}" for ending, count in counts.items())
    require(all(counts.values()), f"the cuts did not strike on both sides of a COMMIT: {seen}")
    return f"{seen}; {events} events delivered once"


def _take_delivery(cluster: TrialCluster, node: Node) -> None:
    """Until `let_go`, a delivery of the first tenant's is in that node's hands."""
    for tenant in _TENANTS:
        node.do(Member.install, tenant)
    node.do(Member.hold, _TENANTS[0])

    def is_held() -> bool:
        """Another node may be quicker to an event."""
        if not cluster.number("SELECT count(*) FROM deliveries WHERE finished_at IS NULL"):
            node.do(_emit_many, 1)
        return bool(cluster.site.notes("held"))

    wait_until(is_held, "the node has made no delivery")


async def _emit_many(member: Member, count: int) -> None:
    for tenant in itertools.islice(itertools.cycle(_TENANTS), count):
        await member.emit(tenant, f"{member.name} {time.monotonic_ns()}")


async def _emit_for_later(member: Member) -> None:
    await member.host.tenant(_TENANTS[1]).emit(happened, "later", delay=DAY)


async def _emit_struck(member: Member, fault: Fault) -> str | None:
    """It has no key, so a write that was repeated would be a second event."""
    member.commits.fault, member.commits.found = fault, None
    await member.emit(_TENANTS[0], f"struck {time.monotonic_ns()}")
    return member.commits.found
