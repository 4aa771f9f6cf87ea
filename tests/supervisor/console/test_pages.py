"""What the pages show and their buttons do, on both databases."""

import asyncio
import os
import re

import httpx
import pytest

from hookrun.supervisor import BlockingSupervisor, Supervisor, connect, drop_report, read_home
from support.console import (
    CREATED,
    PRICE,
    SECRET,
    SETTINGS,
    SHOP,
    crawl,
    edit,
    erp,
    fail_an_order,
    links_in,
    night,
    visiting,
)
from support.finalizing import installs, rigged
from support.operating import eventually
from support.plugins import write_plugin
from support.shop import script

PLUGIN = "/plugins/acme.erp"


@pytest.fixture
def it(tmp_path):
    with night(tmp_path) as it, visiting(it.host.console(), follow_redirects=True) as it.web:
        yield it


def listed(page, kind):
    return re.findall(rf'class="whole" href="/{kind}/([^"]+)"', page.text)


def every_page_of(web, address, kind):
    found = []
    while address:
        found += listed(page := web.get(address), kind)
        address = next((link for link in links_in(page) if re.search("before=|after=", link)), None)
    return found


def test_lists_go_back_from_the_newest_and_keep_their_filters(it):
    host = it.host
    host.plugins.install(script("fine", 'on("order.created", () => {})'), approve=True)
    for number in range(27):
        host.fail(f"t{number}", save_dir=it.saved)
        host.emit(CREATED, {"name": number})
        host.tenant(f"n{number:02}").set_limits(plugins=1)
    host.deliveries.drain()
    done = it.finalize("done", "film.mkv")
    failed = [f"t{number}" for number in reversed(range(27))]
    assert every_page_of(it.web, "/downloads", "downloads") == ["done", *failed]
    assert every_page_of(it.web, "/downloads?status=error", "downloads") == failed
    for wanted in (done.file_path, "don"):
        assert listed(it.web.get("/downloads", params={"find": wanted}), "downloads") == ["done"]
    dead = [each.id for each in host.deliveries.list(status="dead_letter")][::-1]
    assert len(dead) == 27
    for query in ("status=dead_letter", "plugin=acme.erp&event=order.created"):
        assert every_page_of(it.web, f"/deliveries?{query}", "deliveries") == dead
    assert listed(it.web.get("/deliveries?event=other"), "deliveries") == []
    assert every_page_of(it.web, "/tenants", "tenants") == [f"n{n:02}/" for n in range(27)]
    assert listed(it.web.get("/tenants?start=n25"), "tenants") == ["n25/", "n26/"]
    assert "More downloads have failed" in it.web.get("/").text


def test_any_name_has_a_page(it):
    names = ["..", "a/b", "50% ~7E", "?x#y", "日本 語", " padded "]
    for name in names:
        it.host.fail(name, save_dir=it.saved)
        it.host.tenant(f"{name}\n").set_limits(plugins=1)
    it.finalize("bytes", os.fsdecode(b"caf\xe9.mkv"))
    pages = crawl(it.web)
    assert sum(bool(re.fullmatch("/downloads/[^/]+", at)) for at in pages) == len(names) + 1
    assert sum(bool(re.fullmatch("/tenants/[^/]+/", at)) for at in pages) == len(names)


def test_nodes_and_tenants_appear_where_there_are_any(it, database):
    sections = links_in(it.web.get("/"))
    assert "/tenants" not in sections
    assert ("/nodes" in sections) == (database == "postgres")
    assert (f"process {os.getpid()}" in it.web.get("/nodes").text) == (database == "postgres")
    it.host.tenant("acme").set_limits(plugins=1)
    assert "/tenants" in links_in(it.web.get("/"))


def test_no_page_shows_a_secret_and_a_blank_one_is_kept(it):
    leaky = """on("order.created", (_, { config }) => {
      log.info(`using ${config.token}`, { key: config.targets[0].key });
      log.info("fetched", { password: "s3cret-that-no-page-shows".slice(0, -1) });
      throw new Error(`refused ${config.token}`);
    });"""
    it.host.plugins.install(script("leaky", leaky, config=SETTINGS), approve=True)
    answers = []
    for plugin in (PLUGIN, "/plugins/acme.leaky"):
        form = edit("token", SECRET) | edit("targets", f'[{{"key": "{SECRET}-2"}}]')
        answers.append(it.web.post(plugin, data=form))
    for refused in (
        edit("token", f"x{SECRET}"),
        edit("targets", f"[{SECRET}"),
        edit("targets", f'["{SECRET}"]'),
    ):
        answers.append(it.web.post(PLUGIN, data=refused))
    assert [answer.status_code for answer in answers] == [200, 200, 400, 400, 400]
    it.host.logs.verbose("acme.leaky", True)
    it.host.emit(CREATED, {})
    it.host.deliveries.drain()
    pages = "".join(page.text for page in [*answers, *crawl(it.web).values()])
    assert "using" in pages
    assert SECRET[:-1] not in pages

    it.web.post(PLUGIN, data=edit("token", "") | edit("retries", "2"))
    assert it.host.run(PRICE, 0).value == len(SECRET)
    it.web.post(PLUGIN, data=edit("token", "") | {"clear:token": "on"})
    assert it.host.plugins.get("acme.erp").secrets == ["targets"]


@pytest.mark.sqlite_only
def test_a_field_that_cannot_be_read_saves_nothing_and_an_emptied_one_has_its_default(it):
    it.host.plugins.configure("acme.erp", {"endpoint": "other.example"})
    emptied = edit("endpoint", "", ["other.example"])
    for name, text in [
        ("rules", "{"),
        ("rules", "[" * 100_000),
        ("retries", "two"),
        ("retries", "NaN"),
        ("retries", "1e999"),
        ("retries", "9" * 5000),
    ]:
        refused = it.web.post(PLUGIN, data=emptied | edit(name, text))
        assert (refused.status_code, "Nothing was saved" in refused.text) == (400, True)
    assert it.host.plugins.get("acme.erp").config["endpoint"] == "other.example"
    it.web.post(PLUGIN, data=emptied)
    assert it.host.plugins.get("acme.erp").config["endpoint"] == "erp.example"


@pytest.mark.sqlite_only
def test_a_number_is_read_as_browsers_send_it_and_a_list_keeps_its_order(it):
    schema = {
        "type": "object",
        "properties": {**SETTINGS["properties"], "rate": {"type": "number"}},
    }
    it.host.plugins.install(erp(config=schema), approve=True)
    for sent, stored in {".5": 0.5, "007": 7, "-.5e1": -5.0, str(2**53 - 1): 2**53 - 1}.items():
        assert it.web.post(PLUGIN, data=edit("rate", sent)).status_code == 200
        assert repr(it.host.plugins.get("acme.erp").config["rate"]) == repr(stored)
    # Tick boxes would sort it, and drop a repeat.
    for kinds, boxes in (
        (["sale", "refund"], True),
        (["refund", "sale"], False),
        (["sale"] * 2, False),
    ):
        it.host.plugins.configure("acme.erp", {"kinds": kinds})
        assert ('type="checkbox" name="set:kinds"' in it.web.get(PLUGIN).text) == boxes


def test_discarded_letters_need_nobody_and_stay_in_the_totals(it):
    host, acme = it.host, it.host.tenant("acme")
    acme.plugins.install(erp(), approve=True)
    theirs, one = fail_an_order(acme, "theirs"), fail_an_order(host, "one")
    host.plugins.install(erp("crm"), approve=True)
    host.emit(CREATED, {"name": "both"})
    host.deliveries.drain()
    [waiting, _] = host.emit(CREATED, {}, delay=3600).deliveries
    discard = {"action": "discard"}
    assert it.web.post(f"/deliveries/{theirs}", data=discard).status_code == 404
    assert it.web.post(f"/deliveries/{waiting}", data=discard).status_code == 400
    assert "It is discarded" in it.web.post(f"/deliveries/{one}", data=discard).text
    assert len(host.deliveries.list(status="dead_letter")) == 2
    it.web.post("/deliveries?status=dead_letter&plugin=acme.erp", data=discard)
    [left] = host.deliveries.list(status="dead_letter")
    assert (left.plugin_id, left.payload) == ("acme.crm", {"name": "both"})
    it.web.post("/deliveries?status=dead_letter", data=discard)
    summary = host.deliveries.summary()
    assert (summary.dead_letters, summary.dead_lettered, summary.pending) == (0, 3, 2)
    assert "1 thing needs you" in it.web.get("/").text
    assert acme.deliveries.discard() == 1
    assert "Nothing needs you" in it.web.get("/").text


def test_replaying_all_keeps_to_the_filter_and_says_what_stayed_behind(it):
    host = it.host
    host.plugins.install(erp("crm"), approve=True)
    host.emit(CREATED, {})
    host.deliveries.drain()
    for plugin in ("acme.erp", "acme.crm"):
        host.plugins.configure(plugin, {"broken": False})
    it.web.post("/deliveries?status=dead_letter&plugin=acme.crm", data={"action": "replay"})
    host.deliveries.drain()
    states = {each.plugin_id: each.status for each in host.deliveries.list()}
    assert states == {"acme.crm": "delivered", "acme.erp": "dead_letter"}
    host.plugins.disable("acme.erp")
    refused = it.web.post("/deliveries?status=dead_letter", data={"action": "replay"})
    assert "1 to acme.erp stayed behind: it is disabled" in refused.text


@pytest.mark.sqlite_only
def test_a_letter_for_an_older_version_goes_to_the_new_one_only_when_that_is_chosen(it, tmp_path):
    def install(version, body):
        source, hooks = f"hooks.afterComplete(() => {{ {body} }});", {"afterComplete": "audit"}
        folder = write_plugin(tmp_path, "acme.post", source, hooks=hooks, version=version)
        it.host.plugins.install(folder, approve=True)

    install("1.0.0", 'throw new Error("down")')
    it.finalize("one", "film.mkv")
    it.host.deliveries.drain()
    install("2.0.0", "")
    page = f"/deliveries/{it.host.deliveries.list()[0].id}"
    assert "Replay to version 2.0.0" in it.web.get(page).text
    assert "stayed behind" in it.web.post(page, data={"action": "replay"}).text
    it.web.post(page, data={"action": "replay", "upgrade": "yes"})
    it.host.deliveries.drain()
    [delivered] = it.host.deliveries.list(status="delivered")
    assert delivered.plugin_version == "2.0.0"
    assert f"/deliveries/{delivered.id}" in links_in(it.web.get(page))


def test_a_tenant_changes_only_its_own_and_cannot_lift_a_quarantine(it):
    acme = it.host.tenant("acme")
    acme.plugins.install(erp(), approve=True)
    own, others = fail_an_order(acme, "own"), fail_an_order(it.host, "others")
    with visiting(acme.console()) as web:
        for page in ("metrics", "nodes", "downloads", "reports", "journal", "tenants", "readyz"):
            assert web.get(f"/{page}").status_code == 404
        assert web.post(f"/deliveries/{others}", data={"action": "replay"}).status_code == 404
        web.post(PLUGIN, data=edit("broken", "", ["true"]))
        web.post("/deliveries", data={"action": "replay"})
        it.host.deliveries.drain()
        assert acme.deliveries.get(own).status == "delivered"
        assert it.host.deliveries.get(others).status == "dead_letter"
        assert it.host.plugins.get("acme.erp").config["broken"]
        acme.plugins.quarantine("acme.erp")
        assert web.post(PLUGIN, data={"action": "release"}).status_code == 403
        assert acme.plugins.get("acme.erp").quarantined
    it.web.post(f"/tenants/acme{PLUGIN}", data={"action": "release"})
    assert not acme.plugins.get("acme.erp").quarantined


@pytest.mark.sqlite_only
def test_a_tenant_is_not_told_of_the_hosts_own_trouble(tmp_path):
    host = connect(tmp_path)
    for api, told in ((host, True), (host.tenant("acme"), False)):
        with visiting(api.console()) as web:
            page = web.get("/")
        assert (page.status_code, str(tmp_path) in page.text) == (503, told)


@pytest.mark.sqlite_only
def test_a_refused_undo_says_why(it):
    task = it.finalize("one", "film.mkv")
    with open(task.file_path, "a") as film:
        film.write(", edited")
    refused = it.web.post("/downloads/one", data={"action": "undo"})
    assert re.search('role="alert">[^<]*changed', refused.text)
    assert it.host.tasks.get("one").status == "completed"


@pytest.mark.sqlite_only
def test_failed_reports_are_retried_or_dismissed(it, tmp_path):
    for name in ("late", "never"):
        fields = {"downloader": "aria2", "event": "complete", "save_dir": str(it.saved)}
        drop_report(tmp_path / "home", fields | {"path": str(it.downloads / name)})
        it.host.inbox.drain()
    assert "/reports?state=failed" in links_in(it.web.get("/"))
    (it.downloads / "late").write_text("here now")
    for report, action in zip(it.host.inbox.list(), ("retry", "dismiss"), strict=True):
        it.web.post("/reports", data={"action": action, "report": report.id})
    it.host.inbox.drain()
    assert [report.state for report in it.host.inbox.list()] == ["done", "ignored"]
    assert "Nothing needs you" in crawl(it.web)["/"].text


@pytest.mark.sqlite_only
def test_a_move_in_quarantine_is_explained_and_closed(tmp_path):
    async def crash():
        async with rigged("rename-file", tmp_path) as rig:
            site = await rig.interrupted(installs)
            return site.home, await rig.entry(site)

    home, entry = asyncio.run(crash())
    with open(entry.target, "w") as target:
        target.write("changed")
    with BlockingSupervisor(home) as host, visiting(host.console(), follow_redirects=True) as web:
        eventually(lambda: "A move is in quarantine" in web.get("/").text)
        assert "something else" in crawl(web)[f"/journal/{entry.id}"].text
        closed = web.post(f"/journal/{entry.id}", data={"action": "resolve"})
        assert "The entry is closed" in closed.text
        assert host.journal.list() == []


@pytest.mark.sqlite_only
async def test_every_form_of_the_api_has_one(tmp_path):
    async with (
        Supervisor(tmp_path, app=SHOP, listen=True) as host,
        Supervisor(tmp_path, app=SHOP, shared=True) as shared,
    ):
        await host.plugins.install(erp(), approve=True)
        for api in (host, shared, connect(tmp_path), read_home(tmp_path)):
            async with httpx.AsyncClient(transport=httpx.ASGITransport(api.console())) as web:
                assert "acme.erp" in (await web.get("http://localhost/plugins")).text
