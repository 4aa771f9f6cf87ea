"""The reports on which the console rests."""

import re
from contextlib import closing
from pathlib import Path

import pytest

from hookrun.journal.store.delivery_reports import DeliveryFilter, list_deliveries
from hookrun.journal.store.store import read_only
from hookrun.supervisor import BlockingSupervisor, console
from support import reference
from support.console import (
    CREATED,
    IMPATIENT,
    PRICE,
    SETTINGS,
    SHOP,
    erp,
    fail_an_order,
    links_in,
    visiting,
)
from support.shop import script

HOUR = 3600


def counts(hours):
    return [(hour.calls, hour.failures) for hour in hours]


def concerns(api):
    found = [each for each in api.attention() if each.code != "host.confinement_unavailable"]
    return [(each.code, each.plugin_id or each.tenant, each.count) for each in found]


def test_calls_are_counted_by_the_hour_for_a_week(tmp_path, clock):
    with BlockingSupervisor(tmp_path, app=SHOP, clock=clock, settings=IMPATIENT) as host:
        acme = host.tenant("acme")
        for api, name in ((host, "erp"), (acme, "erp"), (acme, "crm")):
            api.plugins.install(erp(name), approve=True)
        fail_an_order(host, "one")
        host.run(PRICE, 1)
        assert counts(host.activity(hours=2)) == [(0, 0), (2, 1)]
        clock.advance(HOUR)
        acme.run(PRICE, 1)
        assert counts(host.activity(hours=2)) == [(2, 1), (2, 0)]
        assert counts(host.activity("acme.erp", hours=2)) == [(2, 1), (0, 0)]
        assert counts(acme.activity(hours=2)) == [(0, 0), (2, 0)]
        assert counts(acme.activity("acme.crm", hours=2)) == [(0, 0), (1, 0)]
        assert [hour.at / 1000 for hour in host.activity(hours=2)] == [clock.now - HOUR, clock.now]
        acme.remove()
        assert counts(acme.activity(hours=1)) == [(0, 0)]

        clock.advance(167 * HOUR)
        host.run(PRICE, 1)
        assert counts(host.activity(hours=168)) == [(2, 0), *[(0, 0)] * 166, (1, 0)]


def test_attention_names_each_plugin_that_needs_somebody(tmp_path):
    pausing = {"delivery": {"attempts": 1, "breaker_threshold": 2}}
    with BlockingSupervisor(tmp_path, app=SHOP, settings=pausing) as host:
        plugins = host.plugins
        plugins.install(erp(), approve=True)
        assert concerns(host) == []
        for _ in range(5):
            host.emit(CREATED, {})
        host.deliveries.drain()
        plugins.install(erp("unset", config=SETTINGS | {"required": ["token"]}), approve=True)
        for name in ("held", "revoked", "off"):
            plugins.install(erp(name, permissions=["storage"]), approve=True)
        plugins.quarantine("acme.held")
        plugins.revoke("acme.revoked", "storage")
        plugins.revoke("acme.off", "storage")
        plugins.disable("acme.off")
        assert concerns(host) == [
            ("host.plugin_quarantined", "acme.held", 0),
            ("plugin.hook.permission_denied", "acme.revoked", 0),
            ("host.config_incomplete", "acme.unset", 0),
            ("plugin.post.retryable", "acme.erp", 3),
            ("plugin.post.dead_letter", "acme.erp", 2),
        ]
        assert concerns(host.tenant("acme")) == []


def test_the_host_hears_of_the_tenants_with_most_dead_letters_and_a_tenant_of_its_own(tmp_path):
    with BlockingSupervisor(tmp_path, app=SHOP, settings=IMPATIENT) as host:
        for name in "abcdefg":
            host.tenant(name).plugins.install(erp(), approve=True)
        for name in "abcdefgg":
            fail_an_order(host.tenant(name), "order")
        named = [each[1:] for each in concerns(host)]
        assert named == [("g", 2), ("a", 1), ("b", 1), ("c", 1), ("d", 1), (None, 2)]
        assert concerns(host.tenant("a")) == [("plugin.post.dead_letter", "acme.erp", 1)]


def test_the_host_hears_of_tenants_plugins_that_are_paused_or_in_quarantine(tmp_path):
    pausing = {"delivery": {"breaker_threshold": 1}}
    with BlockingSupervisor(tmp_path, app=SHOP, settings=pausing) as host:
        for name in "abcdefgh":
            host.tenant(name).plugins.install(erp(), approve=True)
        fail_an_order(host.tenant("a"), "order")
        host.tenant("b").plugins.quarantine("acme.erp")
        found = {(each.code, each.tenant, each.plugin_id, each.count) for each in host.attention()}
        assert ("plugin.post.retryable", "a", "acme.erp", 1) in found
        assert ("host.plugin_quarantined", "b", "acme.erp", 0) in found
        assert concerns(host.tenant("c")) == []
        for name in "cdefgh":
            host.tenant(name).plugins.quarantine("acme.erp")
        with visiting(host.console()) as web:
            page = web.get("/")
        assert "acme.erp of the tenant a keeps failing" in page.text
        assert "/tenants/a/deliveries?status=pending&plugin=acme.erp" in links_in(page)
        assert sum(link.endswith("/plugins/acme.erp") for link in links_in(page)) == 4
        assert "3 more of the tenants" in page.text


def test_metrics_name_each_series_once_and_count_the_tenants_dead_letters(tmp_path):
    with BlockingSupervisor(tmp_path, app=SHOP, settings=IMPATIENT) as host:
        for api in (host, host.tenant("a"), host.tenant("b")):
            api.plugins.install(erp(), approve=True)
            fail_an_order(api, "order")
        lines = host.metrics().splitlines()
    series = [line.rpartition(" ")[0] for line in lines if not line.startswith("#")]
    assert series.count('hookrun_lane_queued{plugin="acme.erp"}') == 1
    assert len(series) == len(set(series))
    assert "hookrun_tenant_dead_letters 2.0" in lines


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    "wanted",
    [{"plugin_id": "acme.rare"}, {"status": "pending"}, {"status": "delivering"}],
    ids=str,
)
def test_a_filter_that_matches_few_deliveries_does_not_read_the_others(tmp_path, wanted):
    def steps():
        counted = []
        with closing(read_only(tmp_path)) as db:
            db.conn.set_progress_handler(lambda: counted.append(1), 1)
            found = list_deliveries(db, DeliveryFilter(**wanted), limit=26, newest=True)
        return len(found), len(counted)

    def deliver(orders):
        for _ in range(orders):
            host.emit(CREATED, {})
        host.deliveries.drain()

    with BlockingSupervisor(tmp_path, app=SHOP) as host:
        host.plugins.install(script("rare", 'on("order.created", () => {})'), approve=True)
        deliver(1)
        host.plugins.disable("acme.rare")
        host.plugins.install(script("busy", 'on("order.created", () => {})'), approve=True)
        host.emit(CREATED, {}, delay=HOUR)
        deliver(1)
        before = steps()
        assert before[0] == (wanted.get("status") != "delivering")
        deliver(30)
        assert steps() == before


@pytest.mark.sqlite_only
def test_the_codes_that_the_console_spells_out_exist():
    source = "".join(path.read_text() for path in Path(console.__file__).parent.rglob("*.py"))
    spelled = set(re.findall(r'"((?:host|plugin)\.[a-z_.]+[a-z])"', source)) - {"plugin.html"}
    assert spelled
    assert spelled <= reference.error_codes()
