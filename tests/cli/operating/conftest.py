import pytest

from support.http import LoopbackServer
from support.operating import Operator


@pytest.fixture
def op(tmp_path):
    with LoopbackServer() as site:
        yield Operator(tmp_path, site)


@pytest.fixture
def host(op, clock):
    with op.owner(clock=clock) as running:
        yield running


@pytest.fixture
def settled(host):
    """Each report's state, with the last word of its reason's code if it failed."""

    def states():
        host.inbox.drain()
        host.deliveries.drain()
        return [
            report.reason.code.rpartition(".")[2] if report.state == "failed" else report.state
            for report in host.inbox.list()
        ]

    return states
