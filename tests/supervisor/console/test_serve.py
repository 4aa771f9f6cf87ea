"""`hookctl serve --http`."""

import re
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from hookrun.supervisor import BlockingSupervisor
from support.console import TOKEN
from support.http import LoopbackServer
from support.operating import BIN, Operator, eventually

ANY_PORT = ("--http", "127.0.0.1:0")


@pytest.fixture
def op(tmp_path):
    with LoopbackServer() as site:
        yield Operator(tmp_path, site)


@contextmanager
def serving(op, *options, **env):
    command = [BIN / "hookctl", "serve", *ANY_PORT, *options]
    with op.started(*command, stderr=subprocess.PIPE, text=True, env=env) as server:
        server.said = []
        [address] = re.findall(r"http://[\d.:]+", op.await_line(server, "The console is at"))
        with httpx.Client(base_url=address, trust_env=False) as web:
            yield web
        server.terminate()
        assert server.wait(20) == 0
        web.said = "".join(server.said) + server.stderr.read()
        assert "Traceback" not in web.said


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_a_token_is_made_once_kept_private_and_never_logged(op):
    with serving(op) as web:
        token = (op.home / "console.token").read_text().strip()
        assert web.get("/metrics").status_code == 401
        figures = web.get("/metrics", headers=bearer(token))
    assert figures.headers["content-type"].startswith("text/plain; version=0.0.4")
    found = {each.name: each.samples for each in text_string_to_metric_families(figures.text)}
    assert found["hookrun_up"][0].value == 1
    assert (op.home / "console.token").stat().st_mode & 0o777 == 0o600
    assert token not in web.said

    (op.home / "console.token").write_text(f"\ufeff{token}\r\n")
    with serving(op, "--allow-host", "NAS.local") as web:
        names = ["nas.local:80", "localhost", "[::1]:1", "192.0.2.1", "other.example"]
        answers = [web.get("/", headers={"Host": name, **bearer(token)}) for name in names]
    assert [answer.status_code for answer in answers] == [200, 200, 200, 200, 421]


def test_it_is_healthy_while_it_waits_for_the_home_and_ready_once_it_has_it(op):
    op.configure("lock_timeout = 60")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"

    def ask(path, **headers):
        try:
            answer = httpx.get(f"http://{address}{path}", headers=headers, trust_env=False)
        except httpx.ConnectError:
            return None
        return answer.status_code, answer.text

    (other := BlockingSupervisor(op.home)).start()
    env = {"HOOKRUN_CONSOLE_TOKEN": TOKEN}
    with op.started(BIN / "hookctl", "serve", "--http", address, env=env):
        try:
            assert eventually(lambda: ask("/healthz")) == (200, "ok\n")
            assert ask("/readyz") == (503, "not ready\n")
        finally:
            other.close()
        eventually(lambda: ask("/readyz", Host="any.example") == (200, "ok\n"))
        assert ask("/", **bearer(TOKEN))[0] == 200
    assert not (op.home / "console.token").exists()


def test_what_it_cannot_serve_is_refused_before_the_home_is_touched(op):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert (
            "host.cannot_listen" in op.run("hookctl", "serve", "--http", address, status=1).stderr
        )
    short = op.run("hookctl", "serve", *ANY_PORT, status=2, HOOKRUN_CONSOLE_TOKEN="short").stderr
    assert "$HOOKRUN_CONSOLE_TOKEN: The console's token must be 16" in short
    assert "a host and a port" in op.run("hookctl", "serve", "--http", "8642", status=2).stderr
    without = "import sys; sys.modules['jinja2'] = None; from hookrun.cli.main import main; main()"
    missing = op.run(sys.executable, "-c", without, "serve", *ANY_PORT, status=1).stderr
    assert "pip install 'hookrun[console]'" in missing
    assert "host.extra_missing" in missing
    assert list(op.home.iterdir()) == []


def test_silent_connections_make_room_for_a_health_check(op):
    with serving(op) as web, ExitStack() as held:
        address = (web.base_url.host, web.base_url.port)
        silent = [held.enter_context(socket.create_connection(address, 20)) for _ in range(200)]
        assert web.get("/healthz").status_code == 200
        assert silent[0].recv(1) == b""
        silent[-1].sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert silent[-1].recv(12) == b"HTTP/1.1 200"
