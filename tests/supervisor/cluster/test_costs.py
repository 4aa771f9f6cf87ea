"""What work asks of the database, in round trips and locks, which repeat where times do not."""

import pytest

from hookrun.journal.drivers.postgres.session import Session
from support.shop import install

QUIET = {"poll": 60, "expiry": 3600}


@pytest.fixture
def trips(cluster_url, monkeypatch):
    """The statements of each."""

    def exchange(session, waiting, real=Session._exchange):
        trips.append(b"; ".join(each.statement.sql for each in waiting).decode())
        real(session, waiting)

    trips = []
    monkeypatch.setattr(Session, "_exchange", exchange)
    return trips


def trips_between(trips, first, last):
    begin = max(at for at, sent in enumerate(trips) if first in sent)
    return 1 + next(at for at, sent in enumerate(trips[begin:]) if last in sent)


async def test_an_event_needs_two_round_trips_with_any_number_of_subscribers(cluster, trips):
    async with cluster:
        node = await cluster.node(QUIET)
        for name in "abc":
            await install(node, name, 'on("created", () => {})')
        assert len((await node.emit(cluster.created, 1)).deliveries) == 3
        assert trips_between(trips, "INSERT INTO occurrences", "INSERT INTO deliveries") == 2
        assert sum("INSERT INTO deliveries" in sent for sent in trips) == 1
        await node.deliveries.drain()
    # Settling reads, writes and checks the quota in one.
    settling = [sent for sent in trips if "finished_at = news.at_ms" in sent]
    assert settling
    assert all("json_group_array" in sent and "delivery_ledger" in sent for sent in settling)
