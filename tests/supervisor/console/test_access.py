"""Who gets in, and from where."""

import asyncio
import time

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from hookrun.supervisor import BlockingSupervisor, HookError
from support.console import TOKEN, crawl, erp, fail_an_order, night, visiting

BEARER = {"Authorization": f"Bearer {TOKEN}"}
PLUGIN = "/plugins/acme.erp"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with night(tmp_path_factory.mktemp("access")) as it:
        it.finalize("one", "film.mkv")
        it.host.tenant("acme").plugins.install(erp(), approve=True)
        fail_an_order(it.host, "A-1")
        yield it.host


@pytest.fixture
def web(host):
    with visiting(host.console(token=TOKEN, hosts=["nas.local"])) as web:
        yield web


def test_every_page_needs_the_token_and_carries_the_policy(host, web):
    web.headers.update(BEARER)
    pages = crawl(web)
    assert len(pages) > 20
    del web.headers["Authorization"]
    for address in [*pages, "/metrics", f"{PLUGIN}/log", "/nothing", "/login", "/healthz/"]:
        refused = web.get(address, headers={"Accept": "text/html"})
        assert refused.status_code == 401
        assert "film.mkv" not in refused.text
    for page in [*pages.values(), refused, web.get("/healthz"), web.get("/static/none")]:
        policy = page.headers["content-security-policy"]
        assert policy.startswith("default-src 'none';")
        assert "unsafe" not in policy
        assert page.headers["cache-control"] == "no-store"
    assert web.post(PLUGIN, data={"action": "disable"}).status_code == 401
    assert host.plugins.get("acme.erp").enabled


@pytest.mark.parametrize("header", [b"Bearer", b"Bearer \xe9", f"Bearer {TOKEN[:-1]}", TOKEN])
def test_a_wrong_token_is_refused(web, header):
    assert web.get("/metrics", headers={"Authorization": header}).status_code == 401


def test_a_session_lasts_until_it_is_ended_or_old_or_the_token_changes(host, web, monkeypatch):
    assert web.post("/login", data={"token": "wröng"}).status_code == 401
    cookie = web.post("/login", data={"token": f" {TOKEN}\n"}).headers["set-cookie"]
    assert TOKEN not in cookie
    assert {"HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    assert web.get("/").status_code == 200
    session = {"Cookie": cookie.partition(";")[0], "Host": web.base_url.netloc.decode()}
    for token, status in ((TOKEN, 200), (TOKEN.upper(), 401)):
        with visiting(host.console(token=token)) as other:
            assert other.get("/", headers=session).status_code == status
    with monkeypatch.context() as later:
        later.setattr("itsdangerous.timed.TimestampSigner.get_timestamp", in_a_month)
        assert web.get("/").status_code == 401
    web.post("/logout")
    assert web.get("/").status_code == 401


def in_a_month(_):
    return int(time.time()) + 31 * 24 * 3600


@pytest.mark.parametrize(
    ("onward", "arrives"),
    [
        ("deliveries?status=pending", "/deliveries?status=pending"),
        ("plugins/acme.erp", PLUGIN),
        *((bad, "/") for bad in ("/other.example", "\\other.example", "../x", "https://a.example")),
    ],
)
def test_logging_in_leads_on_only_within_the_console(web, onward, arrives):
    assert (
        web.post("/login", data={"token": TOKEN, "onward": onward}).headers["location"] == arrives
    )


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://nas.local:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://nas.local"}, 303),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://proxy.example"}, 303),
        ({}, 303),
    ],
)
def test_only_its_own_pages_make_changes_even_with_no_token(host, headers, status):
    with visiting(host.console(), headers={"Host": "nas.local"}) as web:
        answer = web.post(PLUGIN, data={"action": "disable"}, headers=headers)
    enabled = host.plugins.get("acme.erp").enabled
    host.plugins.enable("acme.erp")
    assert (answer.status_code, enabled) == (status, status == 403)


@pytest.mark.parametrize("name", ["a.example", "nas.local.a.example", "127.0.0.1.a.example", ""])
def test_another_name_gets_only_the_probes(web, name):
    assert web.get("/", headers={"Host": name, **BEARER}).status_code == 421
    assert web.post("/login", headers={"Host": name}, data={"token": TOKEN}).status_code == 421
    assert web.get("/readyz", headers={"Host": name}).text == "ok\n"


def test_bad_requests_are_refused_and_change_nothing(host, web):
    web.headers.update(BEARER)
    assert web.get(f"{PLUGIN}?action=disable").status_code == 200
    assert web.post(PLUGIN, data={"action": "uninstall"}).status_code == 400
    assert web.post(PLUGIN, content=b"action=disable&" + b"x" * 5_000_000).status_code == 413
    assert web.post(PLUGIN, content=b"action=disable" + b"&" * 20_000).status_code == 413
    assert host.plugins.get("acme.erp").enabled
    for address, status in {
        "/deliveries?status=lost": 400,
        "/deliveries?before=%00": 400,
        "/deliveries/none": 404,
        "/downloads/none": 404,
        "/downloads/~00": 400,
        "/downloads?find=/a%00": 400,
        "/downloads/one?after=x": 400,
        f"/reports?before={10**30}": 400,
        "/journal/none": 404,
        "/plugins/~FF": 404,
        "/tenants/none/": 404,
        f"/tenants/{'x' * 2000}/": 400,
        "/nothing": 404,
    }.items():
        answer = web.get(address)
        assert (address, answer.status_code) == (address, status)
        assert "Go to the overview" in answer.text


def test_the_login_reads_little_and_a_visitor_who_leaves_is_no_error(host, web):
    assert web.post("/login", content=b"x" * 300_000).status_code == 413

    async def leave():
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    sent, scope = [], {"type": "http", "method": "POST", "path": "/login", "headers": []}
    asyncio.run(host.console(token=TOKEN)(scope | {"query_string": b""}, leave, send))
    assert sent[0]["status"] == 400


def test_mounted_it_needs_no_token_and_keeps_to_its_path(host):
    routes = [Mount("/{tenant}/hook run", host.console())]
    with visiting(Starlette(routes=routes)) as web:
        pages = crawl(web, "/x/hook%20run/")
        assert all(address.startswith("/x/hook%20run/") for address in pages)
        assert "/x/hook%20run/downloads/one" in pages
        assert web.get("/x/hook%20run/static/console.css").status_code == 200
        assert "hookrun_up 1" in web.get("/x/hook%20run/metrics").text


def test_a_supervisor_that_is_not_running_is_healthy_but_not_ready(tmp_path):
    with visiting(BlockingSupervisor(tmp_path).console()) as web:
        assert [web.get(path).status_code for path in ("/healthz", "/readyz", "/")] == [
            200,
            503,
            503,
        ]


@pytest.mark.parametrize(
    "wrong", [{"token": ""}, {"token": "é" * 20}, {"hosts": "a.example"}, {"hosts": ["a:80"]}]
)
def test_its_arguments_are_checked(host, wrong):
    with pytest.raises(HookError, match=r"host\.invalid_argument"):
        host.console(**wrong)
