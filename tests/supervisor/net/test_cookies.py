import pytest

from hookrun.supervisor.net.cookies import cookie_header, parse_set_cookie
from hookrun.supervisor.net.route import Location
from support.sdk import fetching

NOW = 1_800_000_000_000


@pytest.mark.parametrize(
    ("host", "attribute", "domain", "host_only"),
    [
        ("www.site.test", "", "www.site.test", True),
        ("www.site.test", "Domain=.Site.Test", "site.test", False),
        ("www.site.test", "Domain=", "www.site.test", True),
        ("127.0.0.1", "Domain=127.0.0.1", "127.0.0.1", True),
        ("nas", "Domain=nas", "nas", True),
    ],
)
def test_domain(host, attribute, domain, host_only):
    cookie = parse_set_cookie(f"a=1; {attribute}", host, NOW)
    assert (cookie.domain, cookie.host_only, cookie.path) == (domain, host_only, "/")


@pytest.mark.parametrize(
    ("attributes", "expires_at"),
    [
        ("Expires=Thu, 01 Jan 1970 00:00:09 GMT", 9000),
        ("expires=Thu, 01-Jan-1970 00:00:09 GMT", 9000),
        ("Max-Age=5; Expires=Thu, 01 Jan 1970 00:00:09 GMT", NOW + 5000),
        ("Max-Age=-1", NOW),
        ("Max-Age=" + "9" * 999, NOW + 10**13),
        ("Max-Age=soon; Expires=never", None),
        ("Expires=Thu, 01 Jan 99999999999999999999 00:00:09 GMT", None),
    ],
)
def test_expiry(attributes, expires_at):
    assert parse_set_cookie(f"a=1; {attributes}", "site.test", NOW).expires_at == expires_at


@pytest.mark.parametrize("line", ["", "bare", "=nameless", "a=\x01", "a=" + "x" * 4095])
def test_lines_that_are_ignored(line):
    assert parse_set_cookie(line, "site.test", NOW) is None


def test_what_is_sent_and_in_which_order():
    lines = ["z=1", "b=x=y", "deep=3; Path=/api", "safe=4; Secure", "near=5; Path=/ap"]
    cookies = [parse_set_cookie(line, "site.test", NOW) for line in lines]
    assert cookie_header(cookies, Location.parse("http://site.test/api/x")) == "deep=3; b=x=y; z=1"
    assert cookie_header(cookies, Location.parse("https://site.test/?/api")) == "b=x=y; safe=4; z=1"


@pytest.mark.parametrize(
    ("host", "domain"),
    [
        *(("www.site.test", it) for it in ("other.test", "ite.test", "a.www.site.test", "test")),
        ("127.0.0.1", "0.1"),
    ],
)
def test_a_cookie_for_a_foreign_domain_is_ignored(host, domain):
    assert parse_set_cookie(f"a=1; Domain={domain}", host, NOW) is None


async def test_cookies_go_back_with_the_bytes_they_came_with_after_a_restart(tmp_path, server):
    # The test server reads and writes headers as Latin-1, a character for each byte.
    pairs = ["a=caf\xe9", "b=caf\xc3\xa9", 'c="x\ty%20"', "\xff=1"]
    url = server.route("/", headers=[("Set-Cookie", pair) for pair in pairs])
    async with fetching(tmp_path) as plugin:
        response = await plugin.get(url, cookies="jar")
        assert response["headers"][0]["value"] == "a=caf\ufffd"
    async with fetching(tmp_path) as plugin:
        await plugin.get(url, cookies="jar")
    assert server.requests[-1].headers["Cookie"] == "; ".join(pairs)
