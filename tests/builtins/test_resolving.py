"""The resolver and the scraper. Every request ends in a mock transport."""

import httpx
import pytest

from hookrun.supervisor import HookError

WIKI = "https://commons.wikimedia.org"
PAGE = f"{WIKI}/wiki/File:Caf%C3%A9.webm"
FILE = "https://upload.wikimedia.org/wikipedia/commons/a/ab/Caf%C3%A9.webm"
API = f"{WIKI}/w/api.php"


class Web(httpx.MockTransport):
    """Answers by URL, less its query."""

    def __init__(self, answers):
        super().__init__(self._answer)
        self.answers, self.requests = answers, []

    def _answer(self, request):
        self.requests.append(request)
        answer = self.answers.get(str(request.url.copy_with(query=None)), {"status_code": 404})
        if request.method == "HEAD":
            return httpx.Response(200, headers=httpx.Response(**answer).headers)
        return httpx.Response(**answer)

    @property
    def asked(self):
        return [f"{each.method} {each.url.copy_with(query=None)}" for each in self.requests]


def located(url):
    return {"status_code": 200, "json": {"query": {"pages": {"1": {"imageinfo": [{"url": url}]}}}}}


def moved(url):
    return {"status_code": 302, "headers": {"Location": url}}


def page(html):
    return {"status_code": 200, "html": html}


async def test_a_page_becomes_a_file_on_a_host_the_resolver_may_not_fetch(builtins, tmp_path):
    web = Web({API: moved("/w/moved.php"), f"{WIKI}/w/moved.php": located(FILE)})
    async with builtins.host(tmp_path, "resolver", http_transport=web) as host:
        task = await host.create([PAGE], save_dir=tmp_path, headers={"X-Mine": "1"})
        assert web.asked == [f"GET {API}", f"GET {WIKI}/w/moved.php"]
        reply = await host.call(f"{builtins.ids['resolver']}.resolve", {"url": PAGE})
    assert (task.uris, task.source_url, task.headers) == ([FILE], PAGE, [("X-Mine", "1")])
    assert web.requests[0].url.params["titles"] == "File:Café.webm"
    assert reply == {"kind": "direct", "directUrl": FILE}


async def test_the_api_cannot_redirect_the_resolver_off_its_host(builtins, tmp_path):
    elsewhere = "https://other.test/commons.wikimedia.org/w/api.php"
    web = Web({API: moved(elsewhere), elsewhere: located(FILE)})
    async with builtins.host(tmp_path, "resolver", http_transport=web) as host:
        assert (await host.create([PAGE], save_dir=tmp_path)).uris == [PAGE]
        (warning,) = await host.logs.list(level="warn")
    assert web.asked == [f"GET {API}"]
    assert "hostPermissions" in str(warning.fields)


async def test_what_the_api_returns_must_pass_the_source_policy(builtins, tmp_path):
    web = Web({})
    options = {"http_transport": web, "source_policy": lambda url: url != FILE}
    async with builtins.host(tmp_path, "resolver", **options) as host:
        for url in ("file:///a.webm", "https://me:pw@upload.wikimedia.org/a.webm", FILE):
            web.answers[API] = located(url)
            with pytest.raises(HookError) as refused:
                await host.create([PAGE], save_dir=tmp_path)
            blame = refused.value.code, refused.value.plugin_id
            assert blame == ("plugin.hook.output_invalid", builtins.ids["resolver"])
        assert await host.tasks.list() == []


async def test_a_url_that_only_mentions_the_wiki_never_reaches_the_resolver(builtins, tmp_path):
    lookalikes = [
        "https://other.test/commons.wikimedia.org/wiki/File:a",
        f"https://other.test/?next={PAGE}",
        "https://commons.wikimedia.org.other.test/wiki/File:a",
        "https://notcommons.wikimedia.org/wiki/File:a",
    ]
    web = Web({API: located(FILE)})
    async with builtins.host(tmp_path, "resolver", http_transport=web) as host:
        for url in lookalikes:
            assert (await host.create([url], save_dir=tmp_path)).uris == [url]
        assert (await host.status()).workers == []
    assert web.asked == []


async def test_the_scraper_follows_a_link_in_a_page_of_half_a_megabyte(builtins, tmp_path):
    url, link = "https://site.test/get/page", '<a href="../files/é.zip">'
    fits = link.rjust(512 * 1024 - 1)
    web = Web({url: page(fits), f"{url}.bin": {"status_code": 200, "text": link}})
    async with builtins.host(tmp_path, "page-scraper", http_transport=web) as host:

        async def resolved(url):
            return (await host.resolve([url], save_dir=tmp_path)).uris[0]

        assert await resolved(url) == "https://site.test/files/%C3%A9.zip"
        assert await resolved(f"{url}.bin") == f"{url}.bin"
        assert web.asked == [f"HEAD {url}", f"GET {url}", f"HEAD {url}.bin"]
        web.answers[url] = page(f"{fits} ")
        assert await resolved(url) == url
        await host.plugins.configure(builtins.ids["page-scraper"], {"maxBodyBytes": 2**21})
        assert await resolved(url) == "https://site.test/files/%C3%A9.zip"


async def test_the_scraper_goes_first_and_the_resolver_sees_what_it_left(builtins, tmp_path):
    web = Web({PAGE: page("<p>No archives here."), API: located(FILE)})
    async with builtins.host(tmp_path, "resolver", "page-scraper", http_transport=web) as host:
        assert (await host.create([PAGE], save_dir=tmp_path)).uris == [FILE]
        assert web.asked == [f"HEAD {PAGE}", f"GET {PAGE}", f"GET {API}"]
        web.answers[PAGE] = page('<a href="/all.zip">')
        assert (await host.create([PAGE], save_dir=tmp_path)).uris == [f"{WIKI}/all.zip"]
