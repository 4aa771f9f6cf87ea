"""`hookctl --tenant` and `hookctl tenants`."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import pytest

from hookrun.journal.store.plugins import is_known
from hookrun.journal.store.store import read_only
from hookrun.supervisor import BlockingSupervisor, HookError, connect_blocking
from support import reference, small_shop
from support.hookctl import hookctl
from support.operating import BIN
from support.packages import sql
from support.plugins import write_plugin
from support.shop import script
from support.small_shop import Cart, Order, app, created, discount

ACME = "Acme's $(shop)"
HOSTILE = "[red]\x1b[2J\nevil\u202e"
ORDER = Order(orderId=7, placed=datetime(2030, 1, 2, tzinfo=UTC), note=HOSTILE)
SALE = script(
    "sale",
    """on("discount", (cart, { tenant }) => { log.info(`for ${tenant}`); }, { priority: 2 });
       on("order.created", (order, { config }) => { if (!config.works) throw new Error(); });""",
    config={"type": "object", "properties": {"works": {"type": "boolean"}}},
)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Two named tenants, each with a plugin, a call and a dead letter."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    with BlockingSupervisor(tmp_path, app=app, settings={"delivery": {"attempts": 1}}) as host:
        for tenant in map(host.tenant, (ACME, HOSTILE)):
            tenant.plugins.install(SALE, approve=True)
            tenant.run(discount, Cart(1))
            tenant.emit(created, ORDER, key="order-7")
        host.deliveries.drain()
    return tmp_path


def of(name, home, *arguments, **options):
    return hookctl(home, "--tenant", name, *arguments, **options)


def parsed(result):
    return json.loads(result.stdout)


def test_each_command_sees_its_tenant_alone(home):
    assert parsed(hookctl(home, "plugins", "list", "--json")) == []
    assert parsed(hookctl(home, "deliveries", "list", "--json")) == []
    shown = of(ACME, home, "plugins", "show", "acme.sale").stdout
    assert re.search(r"subscriptions +discount \(priority 2\), order.created", shown)
    logged = of(ACME, home, "logs").stdout
    assert (f"for {ACME}" in logged, "evil" in logged) == (True, False)

    of(ACME, home, "plugins", "disable", "acme.sale")
    assert "disabled" in of(ACME, home, "plugins", "list").stdout
    assert "enabled" in of(HOSTILE, home, "plugins", "list").stdout

    folder = write_plugin(
        home / "src", "acme.echo", 'commands.register("acme.echo.it", (it) => it);', commands=["it"]
    )
    assert re.search("tenant +new", of("new", home, "install", folder, "--yes").stderr)
    assert parsed(of("new", home, "call", "acme.echo.it", "5")) == 5
    hookctl(home, "call", "acme.echo.it", status=1)


def test_a_dead_letter_is_found_read_and_replayed(home):
    warned = hookctl(home, "status", "--check", status=1).stderr
    assert "2 named tenant(s) have 2 dead letter(s)" in warned
    [letter] = parsed(of(ACME, home, "deliveries", "list", "--event", "order.created", "--json"))
    shown = of(ACME, home, "deliveries", "show", letter["id"]).stdout
    assert re.search("^event +order.created", shown, re.M)
    assert '"orderId": 7' in shown
    of(HOSTILE, home, "deliveries", "show", letter["id"], status=1)

    of(ACME, home, "plugins", "config", "acme.sale", "works=true")
    assert "--app" in of(ACME, home, "deliveries", "replay", "--all").stderr
    assert parsed(of(ACME, home, "deliveries", "drain", "--json"))["delivered"] == 0
    drained = of(ACME, home, "deliveries", "drain", "--app", small_shop.NAME, "--json")
    assert parsed(drained)["delivered"] == 1
    listed = parsed(hookctl(home, "tenants", "list", "--json"))
    assert {each["name"]: each["dead_letters"] for each in listed} == {ACME: 0, HOSTILE: 1}


def test_a_queued_commands_dead_letter_is_counted_too(tmp_path, caplog):
    source = 'commands.register("acme.a.go", (fail) => { if (fail) throw new Error(); });'
    with BlockingSupervisor(tmp_path / "home", settings={"delivery": {"attempts": 1}}) as host:
        acme = host.tenant("acme")
        acme.plugins.install(
            write_plugin(tmp_path, "acme.a", source, commands=["go"]), approve=True
        )
        for fail in (False, False, True):
            acme.deliveries.enqueue("acme.a.go", fail)
        host.deliveries.drain()
        assert host.tenants.get("acme").dead_letters == 1
        assert any("'acme' has 1" in each.message for each in host.status().warnings)
    assert "A delivery to acme.a of the tenant 'acme' is now a dead letter" in caplog.text


def test_names_and_payloads_stay_text(home):
    [letter] = parsed(of(HOSTILE, home, "deliveries", "list", "--json"))
    for arguments in (
        ["status"],
        ["tenants", "list"],
        ["--tenant", HOSTILE, "logs"],
        ["--tenant", HOSTILE, "deliveries", "show", letter["id"]],
        ["tenants", "remove", HOSTILE, "--yes"],
    ):
        printed = hookctl(home, *arguments).output
        assert "[red]" in printed
        assert not re.search("\x1b|\u202e|^evil", printed, re.M), arguments


@pytest.mark.parametrize(
    "asked", ["plugins show a.b", "deliveries show 1", "logs a.b --verbose on"]
)
def test_advice_can_be_pasted(home, asked):
    [advised] = re.findall("`hookctl (.*?)`", of(ACME, home, *asked.split(), status=1).stderr)
    assert "acme.sale" in hookctl(home, *shlex.split(advised)).stdout


def test_advice_in_the_api_asks_for_the_tenant(home):
    with BlockingSupervisor(home) as host:
        [warning] = host.tenant(ACME).deliveries.summary().warnings
        assert "`hookctl --tenant NAME deliveries replay" in warning.message
        with pytest.raises(HookError, match="`hookctl plugins list`"):
            host.plugins.get("a.b")


def test_tenants_are_listed_limited_and_removed(home):
    first = hookctl(home, "tenants", "list", "--limit", "1")
    after = shlex.split(first.stderr.partition("add ")[2])
    assert [t["name"] for t in parsed(hookctl(home, "tenants", "list", *after, "--json"))] == [
        HOSTILE
    ]
    [used] = parsed(hookctl(home, "tenants", "usage", ACME, "--json"))
    assert (used["calls"], used["failures"]) == (2, 1)

    hookctl(home, "tenants", "limits", ACME, "--plugins", "0", "--cpu-per-minute", "1.5")
    of(ACME, home, "tenants", "limits", "--cpu-per-minute", "default")
    for flag, value in ("--plugins", "many"), ("--concurrency", "0"), ("--cpu-per-minute", "nan"):
        hookctl(home, "tenants", "limits", ACME, flag, value, status=2)
    limits = parsed(of(ACME, home, "tenants", "limits", "--json"))
    assert {name: value for name, value in limits.items() if value is not None} == {"plugins": 0}
    assert parsed(hookctl(home, "tenants", "limits", "--json"))["plugins"] is None

    assert "--yes" in hookctl(home, "tenants", "remove", ACME, status=2).stderr
    of(HOSTILE, home, "tenants", "remove", ACME, "--yes", status=2)
    hookctl(home, "tenants", "remove", "--yes", status=2)
    hookctl(home, "tenants", "remove", ACME, "--yes")
    assert [each["name"] for each in parsed(hookctl(home, "tenants", "list", "--json"))] == [
        HOSTILE
    ]
    for arguments in ["plugins", "list"], ["deliveries", "drain"], ["tenants", "remove", "-y"]:
        assert "host.tenant.unknown" in of(ACME, home, *arguments, status=1).stderr


def test_no_other_command_takes_a_tenant_and_no_name_means_the_default_one(tmp_path):
    own = {"install", "plugins", "call", "deliveries", "logs", "tenants"}
    for command in set(reference.main.list_commands(None)) - own:
        assert "takes no --tenant" in of("acme", tmp_path, command, status=2).stderr
    assert "takes no --tenant" in of("acme", tmp_path, "tenants", "list", status=2).stderr
    for name in ("", "caf\udce9", "x" * 1025):
        of(name, tmp_path, "plugins", "list", status=2)
    assert list(tmp_path.iterdir()) == []


def test_serve_runs_the_application_and_status_shows_whose_workers_run(home):
    command = [BIN / "hookctl", "--home", home, "serve", "--app", small_shop.NAME]
    options = {"cwd": reference.ROOT / "tests", "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as serve:
        try:
            next(line for line in serve.stderr if "Serving" in line)
            acme = connect_blocking(home).tenant(ACME)
            of(ACME, home, "plugins", "config", "acme.sale", "works=true")
            [delivery] = acme.emit(created, ORDER).deliveries
            acme.deliveries.drain()
            assert acme.deliveries.get(delivery).status == "delivered"
            assert re.search(r"Tenant\nacme.sale .*Acme's", hookctl(home, "status").stdout)
        finally:
            serve.terminate()
            serve.communicate()


def test_an_install_that_shuts_the_home_names_its_tenant(home):
    sql(home, "UPDATE installations SET state = 'activating', lock = 'damaged'")
    assert f"in the tenant {ACME!r}" in hookctl(home, "status").stdout
    for _ in (ACME, HOSTILE):
        error = json.loads(hookctl(home, "recover", "--json", status=1).stderr)["error"]
        name = error["details"]["outcomes"][0]["tenant"]
        assert f"In the tenant {name!r}" in error["message"]
        assert "`hookctl --tenant NAME plugins abandon acme.sale`" in error["message"]
        of(name, home, "plugins", "abandon", "acme.sale")
    hookctl(home, "recover")


def test_finding_a_plugin_takes_no_more_steps_in_a_fuller_home(home):
    def steps():
        counted = []
        with closing(read_only(home)) as db:
            db.conn.set_progress_handler(lambda: counted.append(1), 1)
            assert not is_known(db, "acme.absent")
        return len(counted)

    before = steps()
    of("third", home, "install", write_plugin(home / "src", "acme.more", ""), "--yes")
    assert steps() == before
