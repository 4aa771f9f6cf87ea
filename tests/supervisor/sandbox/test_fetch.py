"""`hosts=` turns `fetch` on, for those hosts alone."""

import socket
from ipaddress import ip_address

import pytest

from hookrun.supervisor import BlockingSandbox, evaluate
from support.http import LoopbackServer
from support.sandboxes import failure

GET = "(await fetch(url)).text()"


@pytest.fixture
def site(monkeypatch):
    """Every name leads to this machine."""
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: resolve("127.0.0.1", *a, **k))
    with LoopbackServer() as server:
        server.route("/", "hello", headers={"Set-Cookie": "a=1"})
        yield server


def get(url, **options):
    return evaluate(GET, {"url": url}, timeout=30, **options)


def test_it_is_off_without_hosts(site):
    assert "no `hosts`" in failure(get, site.url()).message
    assert site.requests == []


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_an_address_that_is_named_can_be_reached(site, host):
    with BlockingSandbox(hosts=[host], timeout=30) as box:
        for _ in range(2):
            code = "(await fetch(url, { credentials: 'include' })).text()"
            assert box.eval(code, {"url": site.url(host=host)}) == "hello"
    assert [seen.headers["Cookie"] for seen in site.requests] == [None, None]


def test_a_name_reaches_a_private_address_only_if_that_is_allowed(site):
    url = site.url(host="shop.test")
    for hosts in (["shop.test"], ["*"], ["*.test", "127.0.0.1"]):
        assert "private address" in failure(get, url, hosts=hosts).message
    assert "private address" in failure(get, site.url(), hosts=["*"]).message
    assert site.requests == []
    assert get(url, hosts=["shop.test"], network={"allow": ["shop.test"]}) == "hello"


def test_a_named_port_opens_no_other(site):
    with LoopbackServer() as other:
        moved = site.route("/old", status=302, headers={"Location": other.url()})
        for url in (other.url(), moved):
            error = failure(get, url, hosts=["*", f"127.0.0.1:{site.port}"])
            assert "outside the sandbox's `hosts`" in error.message
        assert other.requests == []


def test_link_local_is_refused_even_by_name():
    with BlockingSandbox(hosts=["169.254.0.7"], network={"private": "allow"}) as box:
        # The policy alone is asked, so that nothing is sent should it fail.
        policy = box._started()._network._caller.share.policy
        assert not policy.permits("169.254.0.7", ip_address("169.254.0.7"))
        assert not policy.permits("localhost", ip_address("169.254.0.7"))


def test_a_request_has_the_calls_limits(site):
    with BlockingSandbox(hosts=["127.0.0.1"], timeout=30, memory_mb=8) as box:
        error = failure(box.eval, GET, {"url": site.hang("/slow")}, timeout=0.1)
        assert error.code == "host.sandbox.timeout"
        error = failure(box.eval, GET, {"url": site.route("/large", bytes(9 << 20))})
        assert "`memory_mb`" in error.message
        assert box.eval(GET, {"url": site.url()}) == "hello"
