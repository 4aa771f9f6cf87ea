"""The console as people use it, in headless Chromium."""

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from support.browser import chromium
from support.console import MARKUP, PRICE, SECRET, TOKEN, erp, fail_an_order, night, served
from support.operating import eventually
from support.shop import script


@pytest.fixture(scope="module")
def started():
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(started):
    started.resize(1200, 900)
    yield started
    complaints = started.complaints()
    started.open("about:blank")
    assert complaints == []


@pytest.fixture
def it(tmp_path, browser):
    with night(tmp_path) as it, served(it.host.console()) as it.address:
        yield it


def test_an_operator_logs_in_finds_a_failure_mends_its_cause_and_replays_it(it, browser):
    dead = fail_an_order(it.host, "A-17")
    with served(it.host.console(token=TOKEN, hosts=[])) as address:
        browser.open(f"{address}/?from=bookmark")
        browser.one("#token").send_keys("not the token")
        browser.follow("Log in")
        assert browser.text("[role=alert]") == "That is not the token."
        browser.one("#token").send_keys(TOKEN)
        browser.follow("Log in")
        assert browser.driver.current_url == f"{address}/?from=bookmark"
        assert browser.text("h1") == "1 thing needs you"
        assert "1 delivery to acme.erp failed" in browser.text("#attention")

        browser.follow("Review")
        browser.follow("order.created")
        assert "The ERP refused A-17" in browser.text()
        assert '"name": "A-17"' in browser.text()

        browser.follow("acme.erp")
        browser.one("[name='set:broken']").click()
        browser.follow("Save")
        assert browser.text("[role=status]") == "The settings are saved."

        browser.follow("Overview")
        browser.follow("Review")
        browser.follow("order.created")
        browser.follow("Replay")
        eventually(lambda: browser.text("h1 .badge") == "delivered")
        assert it.host.deliveries.get(dead).status == "delivered"
        browser.follow("Overview")
        assert browser.text("h1") == "Nothing needs you"

        browser.follow("Log out")
        browser.open(f"{address}/deliveries/{dead}")
        assert browser.all("#token")


def test_the_form_saves_what_was_edited_and_nothing_else(it, browser):
    plugins = it.host.plugins
    rules = {"odd": "</textarea>\u202e\r\n\0", "日本": [1.5, None]}
    plugins.configure("acme.erp", {"token": SECRET, "rules": rules, "endpoint": "\none\ntwo"})
    browser.open(f"{it.address}/plugins/acme.erp")
    browser.follow("Save")
    assert browser.text("[role=status]") == "No setting was changed."

    # What somebody else changes meanwhile is kept.
    plugins.configure("acme.erp", {"broken": False})
    browser.one("[name='set:retries']").send_keys("-1")
    Select(browser.one("[name='set:format']")).select_by_visible_text("7")
    browser.all("[name='set:kinds']")[1].click()
    browser.follow("Save")
    assert "retries" in browser.text("[role=alert]")
    assert plugins.get("acme.erp").config["format"] == "json"

    # What was typed is still there.
    browser.one("[name='set:retries']").clear()
    browser.one("[name='set:retries']").send_keys("3")
    browser.follow("Save")
    saved = plugins.get("acme.erp")
    assert saved.secrets == ["token"]
    assert saved.config == {
        "broken": False,
        "endpoint": "\none\ntwo",
        "format": 7,
        "kinds": ["sale", "refund"],
        "retries": 3,
        "rules": rules,
    }

    browser.follow("Enabled")
    assert not plugins.get("acme.erp").enabled
    assert browser.one("[role=switch]").get_attribute("aria-checked") == "false"


def test_a_pasted_secret_keeps_its_lines_but_not_a_lone_line_break(it, browser):
    for pasted, kept in (("s-one\n", "s-one"), ("s-begin\nkey\nend\n", "s-begin\nkey\nend\n")):
        browser.open(f"{it.address}/plugins/acme.erp")
        rules = browser.one("[name='set:rules']")
        rules.send_keys(pasted)
        rules.send_keys(Keys.CONTROL, "ax")
        browser.one("[name='set:token']").send_keys(Keys.CONTROL, "v")
        browser.follow("Save")
        assert it.host.run(PRICE, 0).value == len(kept)


def test_a_failed_delivery_is_discarded_once_that_is_confirmed(it, browser):
    browser.open(f"{it.address}/deliveries/{fail_an_order(it.host, 'A-17')}")
    browser.click("Discard…")
    assert it.host.deliveries.list()
    browser.follow("Discard it")
    browser.follow("Overview")
    assert browser.text("h1") == "Nothing needs you"


def test_an_import_is_undone_once_that_is_confirmed(it, browser):
    (source := it.downloads / "film.mkv").write_text("a film")
    it.host.import_path(source, save_dir=it.saved, mode="move")
    browser.open(it.address)
    browser.follow("film.mkv")
    assert str(it.saved / "Sorted/film.mkv") in browser.text("#files")
    assert "beforeFinalize in acme.sorter" in browser.text("#timeline")
    browser.click("Undo…")
    assert not source.exists()
    browser.follow("Undo it")
    assert browser.text("[role=status]") == "The files are back as they were."
    assert source.read_text() == "a film"
    assert not (it.saved / "Sorted/film.mkv").exists()


def test_markup_in_a_name_or_a_live_log_stays_text_and_fits_a_phone(it, browser):
    name = f"keep{MARKUP}\u202e{'w' * 100}"
    it.finalize(MARKUP, name)
    title = {"type": "object", "properties": {MARKUP: {"title": MARKUP, "enum": [MARKUP]}}}
    it.host.plugins.install(script("odd", "", config=title), approve=True)
    it.host.tenant(MARKUP).plugins.install(erp(), approve=True)
    browser.resize(360, 700)

    def is_text(shown=MARKUP):
        assert shown in browser.text()
        assert not browser.all("main img, main script")
        assert browser.driver.title != "ran"
        assert browser.driver.execute_script("return document.documentElement.scrollWidth") <= 360

    browser.open(f"{it.address}/plugins/acme.erp")
    dead = fail_an_order(it.host, f"</li></ol>{MARKUP}")
    eventually(lambda: "Sending" in browser.text("#log"))
    is_text(f"Sending </li></ol>{MARKUP}")
    for page in (
        "",
        "downloads",
        "deliveries",
        f"deliveries/{dead}",
        "plugins/acme.odd",
        "tenants",
    ):
        browser.open(f"{it.address}/{page}")
        is_text()
    browser.open(f"{it.address}/downloads")
    browser.open(browser.one(".rows a").get_attribute("href"))
    is_text(f"keep{MARKUP}\\u202ewww")


def test_a_tenants_console_shows_no_other(it, browser):
    it.finalize("one", "film.mkv")
    dead = {None: fail_an_order(it.host, "host-order")}
    for name in ("acme", "globex"):
        it.host.tenant(name).plugins.install(erp(f"erp-of-{name}"), approve=True)
        dead[name] = fail_an_order(it.host.tenant(name), f"{name}-order")
    with served(it.host.tenant("acme").console()) as address:
        seen, waiting = {}, [f"{address}/"]
        while waiting:
            if (page := waiting.pop()) not in seen:
                browser.open(page)
                seen[page] = browser.text()
                links = "return [...document.querySelectorAll('.whole, header a')].map(a => a.href)"
                waiting += browser.driver.execute_script(links)
        everything = "".join(seen.values())
        assert "Sending acme-order" in everything
        for word in ("globex", "host-order", "film.mkv", "sorter", "Tenants", "Downloads"):
            assert word not in everything
        for page in (f"deliveries/{dead['globex']}", f"deliveries/{dead[None]}", "tenants/globex/"):
            browser.open(f"{address}/{page}")
            assert browser.text("h1") == "Not found"


def test_a_form_on_another_site_changes_nothing(it, browser):
    async def other_site(scope, receive, send):
        form = f"<form method=post action='{it.address}/plugins/acme.erp'>"
        page = f"{form}<button name=action value=disable>Go</button></form>"
        headers = [(b"content-type", b"text/html")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": page.encode()})

    with served(other_site) as address:
        browser.open(address)
        browser.follow("Go")
    assert "Another site cannot make changes here." in browser.text()
    assert it.host.plugins.get("acme.erp").enabled
