import socket

import pytest

from support.http import LoopbackServer


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Should the policy under test ever fail, nothing leaves this machine."""
    strays, connect, getaddrinfo = [], socket.socket.connect, socket.getaddrinfo

    def check(host):
        if host != "127.0.0.1":
            strays.append(host)
            raise OSError(f"{host} is not a test server")

    def guarded_connect(self, address):
        if self.family != socket.AF_UNIX:
            check(address[0])
        return connect(self, address)

    def guarded_getaddrinfo(host, *args, **keywords):
        check(host)
        return getaddrinfo(host, *args, **keywords)

    monkeypatch.setattr(socket.socket, "connect", guarded_connect)
    monkeypatch.setattr(socket, "getaddrinfo", guarded_getaddrinfo)
    yield
    assert strays == []


@pytest.fixture
def server():
    with LoopbackServer() as server:
        yield server
