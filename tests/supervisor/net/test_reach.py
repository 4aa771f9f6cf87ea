"""Where a real plugin's requests may go, on the first hop and after a redirect."""

import httpx
import pytest

from support.http import Answer, LoopbackServer
from support.sdk import fetching
from support.tls import self_signed

NOT_PERMITTED = "plugin.http.host_not_permitted"
ONLY_A = {"hostPermissions": ["*://a.test/open/*"]}


def redirect(server, path, to, status=302, **headers):
    server.route(path, status=status, headers={"Location": to, **headers})
    return server.url(path, host="a.test")


@pytest.mark.guarantee(id="H5", holds=True)
async def test_one_pattern_selects_the_resolver_and_admits_its_redirects(tmp_path, server):
    source = """hooks.beforeCreate(async (ctx) => {
      ctx.update({ uris: [(await http.get(ctx.sourceUrl)).finalUrl] });
    });"""
    manifest = {**ONLY_A, "source": source, "hooks": {"beforeCreate": "resolve"}}
    inside, outside = (redirect(server, path, "/open/file") for path in ("/open/page", "/page"))
    async with fetching(tmp_path, manifest=manifest) as plugin:
        resolved = await plugin.host.resolve([inside], save_dir=tmp_path)
        assert resolved.uris == [server.url("/open/file", host="a.test")]
        assert (await plugin.host.resolve([outside], save_dir=tmp_path)).uris == [outside]
    assert [seen.target for seen in server.requests] == ["/open/page", "/open/file"]


@pytest.mark.guarantee(id="H5", holds=False)
async def test_a_url_outside_the_patterns_is_refused_on_any_hop(tmp_path, server):
    outside = [
        server.url("/open/x", host="b.test"),
        server.url("/a.test/open/x", host="b.test"),
        server.url("/open/x", host="a.test.b.test"),
        server.url("/open/x", host="a.test@b.test"),
        server.url("/open/../closed", host="a.test"),
        server.url("/open/%2e%2e/closed", host="a.test"),
    ]
    async with fetching(tmp_path, manifest=ONLY_A) as plugin:
        for url in outside:
            assert await plugin.get_refusal(url) == NOT_PERMITTED, url
            assert await plugin.get_refusal(redirect(server, "/open/go", url)) == NOT_PERMITTED, url
    assert [seen.target for seen in server.requests] == ["/open/go"] * len(outside)


async def test_the_operator_can_narrow_the_hosts(tmp_path, server):
    settings = {"plugins": {"acme.script": {"hosts": ["*://a.test/*"]}}}
    async with fetching(tmp_path, settings=settings) as plugin:
        assert await plugin.get_refusal(server.url(host="a.test")) is None
        assert await plugin.get_refusal(server.url(host="b.test")) == NOT_PERMITTED


async def test_each_redirect_mode(tmp_path, server):
    for hop in range(11):
        redirect(server, f"/{hop}", f"{hop + 1}")
    end = server.route("/11", "arrived")
    async with fetching(tmp_path) as plugin:
        followed = await plugin.get(server.url("/1"))
        assert (followed["finalUrl"], followed["redirected"]) == (end, True)
        assert await plugin.get_refusal(server.url("/0")) == "plugin.http.too_many_redirects"
        manual = await plugin.get(server.url("/1"), redirect="manual")
        assert (manual["status"], manual["redirected"]) == (302, False)
        refused = await plugin.get_refusal(server.url("/1"), redirect="error")
        assert refused == "plugin.http.redirect_not_allowed"
        nowhere = await plugin.get(server.route("/nowhere", status=302), redirect="error")
        assert nowhere["status"] == 302
        refused = await plugin.get_refusal(redirect(server, "/data", "data:,hello"))
        assert refused == "plugin.http.scheme_not_allowed"


async def test_credentials_stay_with_their_origin_and_the_body_goes_on(tmp_path, server):
    redirect(server, "/third", server.url("/back", host="a.test"))
    redirect(server, "/second", server.url("/third", host="b.test"), status=303)
    url = redirect(server, "/first", "/second", status=307)
    headers = {"Authorization": "Bearer t", "Cookie": "c=1", "X-Other": "o"}
    async with fetching(tmp_path) as plugin:
        await plugin.value("http.post(args.url, 'data', args)", url=url, headers=headers)
    sent = [[seen.headers[name] for name in headers] for seen in server.requests]
    assert sent == [["Bearer t", "c=1", "o"]] * 2 + [[None, None, "o"]] * 2
    assert {(seen.method, seen.body) for seen in server.requests} == {("POST", b"data")}


async def test_the_jar_is_opt_in_private_and_kept_until_an_uninstall(tmp_path, server):
    server.routes["/echo"] = lambda request: Answer(request.headers["Cookie"] or "")
    login = redirect(server, "/login", "/echo", **{"Set-Cookie": "session=1"})

    async def sent(plugin, host="a.test", cookies="jar"):
        url = server.url("/echo", host=host)
        return (await plugin.get(url, cookies=cookies, headers={"Cookie": "own=1"}))["body"]

    async with fetching(tmp_path) as plugin:
        await plugin.get(login)
        assert await sent(plugin) == ""
        assert (await plugin.get(login, cookies="jar"))["body"] == "session=1"
        assert await sent(plugin, cookies="none") == "own=1"
        assert await sent(plugin, host="b.test") == ""
        assert await sent(await plugin.another("acme.other", permissions=["http"])) == ""
    async with fetching(tmp_path) as plugin:
        assert await sent(plugin) == "session=1"
        await plugin.host.plugins.uninstall(plugin.id)
        assert await sent(await plugin.install(permissions=["http"])) == ""


async def test_denying_private_addresses_holds_after_a_redirect(tmp_path, server):
    async with fetching(tmp_path, {"private": "deny", "allow": ["a.test"]}) as plugin:
        for url in (server.url("/inner"), server.url("/inner", host="b.test")):
            assert await plugin.get_refusal(url) == "host.address_refused"
            assert await plugin.get_refusal(redirect(server, "/", url)) == "host.address_refused"
    assert [seen.target for seen in server.requests] == ["/", "/"]


async def test_the_operators_proxy_carries_requests_and_the_environments_does_not(
    tmp_path, server, monkeypatch
):
    url = server.url("/file", host="a.test")
    server.route(url, "by proxy")
    server.route("/file", "direct")
    monkeypatch.setenv("http_proxy", server.url())
    async with fetching(tmp_path) as plugin:
        assert (await plugin.get(url))["body"] == "direct"
    async with fetching(tmp_path, {"proxy": server.url("")}) as plugin:
        assert (await plugin.get(url))["body"] == "by proxy"


async def test_https_with_the_operators_ca(tmp_path):
    context, ca_file = self_signed(tmp_path)
    with LoopbackServer(tls=context) as server:
        async with fetching(tmp_path, {"ca_file": str(ca_file)}) as plugin:
            assert (await plugin.get(server.route("/", "hello")))["body"] == "hello"
            assert await plugin.get_refusal(server.url(host="b.test")) == "plugin.http.network"


async def test_an_applications_transport_is_held_to_the_same_rules(tmp_path):
    seen = []

    def handle(request):
        seen.append(request.url.path)
        if request.url.path == "/open/down":
            raise httpx.ConnectError("refused")
        if request.url.path == "/open/go":
            return httpx.Response(302, headers={"Location": "https://b.test/"})
        return httpx.Response(200, text="mocked")

    transport = httpx.MockTransport(handle)
    async with fetching(tmp_path, manifest=ONLY_A, http_transport=transport) as plugin:
        assert (await plugin.get("https://a.test/open/x"))["body"] == "mocked"
        assert await plugin.get_refusal("https://a.test/open/go") == NOT_PERMITTED
        assert await plugin.get_refusal("https://a.test/open/down") == "plugin.http.network"
    assert seen == ["/open/x", "/open/go", "/open/down"]
