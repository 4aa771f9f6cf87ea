"""Queueing an install, and the job that fetches it."""

import pytest

from hookrun.supervisor import BlockingSupervisor, HookError, recover_packages
from support.hookctl import hookctl
from support.packages import ID, Key, release, running, sql
from support.private_registry import as_toml, private_registry


@pytest.fixture
def registry(tmp_path):
    with private_registry(tmp_path) as made:
        yield made


@pytest.fixture
def job(home, registry):
    def run(**packages):
        settings = registry.settings | {"packages": registry.settings["packages"] | packages}
        recovery = recover_packages(home, settings=settings)
        return recovery.safe_to_admit, [row.outcome for row in recovery.outcomes]

    return run


def queue(home, locator, *options, plugin_id=ID, status=0):
    return hookctl(home, "plugins", "queue", plugin_id, locator, *options, status=status)


def test_only_the_job_asks_the_registry(home, registry, job):
    locator = registry.release(permissions=["notify"], optionalPermissions=["storage", "http"])
    queue(home, locator, "--yes", "--grant", "storage")
    with BlockingSupervisor(home, settings=registry.settings) as host:
        assert [(each.plugin_id, each.state) for each in host.plugins.unfinished()] == [
            (ID, "queued")
        ]
        assert host.plugins.recover().safe_to_admit
    assert f"{ID} unfinished (queued)" in hookctl(home, "status").stdout
    assert not registry.server.requests

    assert job() == (True, ["settled"])
    assert job() == (True, [])
    with BlockingSupervisor(home) as host:
        plugin = host.plugins.get(ID)
        assert (plugin.source, plugin.granted) == (locator, ["notify", "storage"])
        assert (running(host), host.plugins.unfinished()) == ("1.0.0", [])
    queue(home, locator)
    assert (job(), job()) == ((True, ["settled"]), (True, []))


def test_an_unreadable_source_stays_queued_until_it_can_be_read(home, registry, job, caplog):
    queue(home, registry.release(), "--yes")
    assert job(credentials_file=None) == (False, ["retry"])
    assert "401; check its entry in `packages.credentials_file`" in caplog.text
    assert job() == (True, ["settled"])


REFUSED = {
    "not made by a key": lambda registry: registry.release("2.0.0", key=Key()),
    "This upgrade adds: permission notify": lambda it: it.release("2.0.0", permissions=["notify"]),
    "plugin.bundle.parse_error": lambda registry: registry.release("2.0.0", "throw 1"),
}


@pytest.mark.parametrize("why", REFUSED)
def test_a_refused_upgrade_fails_every_job_until_it_is_abandoned(home, registry, job, caplog, why):
    queue(home, registry.release(), "--yes")
    job()
    queue(home, REFUSED[why](registry))
    assert job() == job() == (False, ["manual_required"])
    assert why in caplog.text
    assert "Gave up" in hookctl(home, "plugins", "abandon", ID).stdout
    assert job() == (True, [])
    with BlockingSupervisor(home) as host:
        assert running(host) == "1.0.0"


def test_an_approval_holds_for_one_plugin_as_it_was_then(home, registry, job, caplog):
    queue(home, registry.release(optionalPermissions=["storage"]), "--yes", "--grant", "storage")
    job()
    newer = registry.release("2.0.0", optionalPermissions=["storage"])
    queue(home, newer, "--grant", "storage")
    queue(home, newer, "--yes", plugin_id="acme.other")
    hookctl(home, "plugins", "revoke", ID, "storage")
    assert job() == (False, ["manual_required"] * 2)
    assert f"was queued is {ID}" in caplog.text
    assert "Queue it again" in caplog.text
    with BlockingSupervisor(home) as host:
        assert [(it.version, it.granted) for it in host.plugins.list()] == [("1.0.0", [])]


def test_a_later_decision_takes_a_queued_install_away(home, registry, job, tmp_path):
    locator = registry.release()
    with BlockingSupervisor(home) as host:
        tenants = [host.tenant(name) for name in ("installs", "uninstalls", "leaves", "changes")]
        for tenant in tenants:
            tenant.plugins.queue(ID, locator, approve=True)
        tenants[0].plugins.install(release(tmp_path, "3.0.0"), approve=True)
        tenants[1].plugins.uninstall(ID)
        tenants[2].remove()
        tenants[3].plugins.queue(ID, registry.release("2.0.0"), approve=True)
    assert job() == (True, ["settled"])
    with BlockingSupervisor(home) as host:
        found = {it.name: host.tenant(it.name).plugins.list() for it in host.tenants.list()}
    versions = {name: [plugin.version for plugin in found[name]] for name in found}
    assert versions == {"installs": ["3.0.0"], "uninstalls": [], "changes": ["2.0.0"]}


def test_an_install_that_is_withdrawn_during_its_fetch_is_not_made(home, registry, job):
    queue(home, registry.release(), "--yes")
    registry.meanwhile = lambda seen: sql(home, "DELETE FROM install_requests")
    assert job() == (True, ["superseded"])
    assert sql(home, "SELECT * FROM installations") == []


def test_a_job_stops_at_its_bound_and_the_next_goes_on(home, registry, job):
    locator = registry.release()
    with BlockingSupervisor(home) as host:
        for name in "abc":
            host.tenant(name).plugins.queue(ID, locator, approve=True)
    assert job(recovery_pages=2, recovery_page_size=1) == (False, ["settled"] * 2)
    assert job(recovery_pages=2, recovery_page_size=1) == (True, ["settled"])


def test_what_cannot_be_installed_is_not_queued(home, registry):
    locator = registry.release()
    assert "consent_required" in queue(home, locator, status=1).stderr
    assert "a tag can be moved" in queue(home, "oci://a.example/b:1", "-y", status=1).stderr
    assert "publisher.name" in queue(home, locator, "-y", plugin_id="../x", status=1).stderr
    with BlockingSupervisor(home) as host:
        (tenant := host.tenant("small")).set_limits(plugins=1)
        tenant.plugins.queue("acme.first", locator, approve=True)
        with pytest.raises(HookError, match="may have 1 plugin"):
            tenant.plugins.queue(ID, locator, approve=True)
        assert host.plugins.unfinished() == []


def test_damage_that_would_stop_a_node_fails_the_job(home, registry, job):
    queue(home, registry.release(), "--yes")
    job()
    sql(home, "UPDATE plugins SET granted = 'all'")
    with pytest.raises(HookError) as caught:
        job()
    assert (caught.value.code, caught.value.plugin_id) == ("host.storage_corrupt", ID)


def test_a_damaged_request_needs_a_person(home, registry, job):
    queue(home, registry.release(), "--yes")
    sql(home, "UPDATE install_requests SET request = '{'")
    assert job() == (False, ["manual_required"])
    hookctl(home, "plugins", "abandon", ID)
    assert job() == (True, [])


@pytest.mark.sqlite_only("it is about having no cluster")
def test_a_pod_that_lacks_its_settings_or_its_database_is_refused(home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOOKRUN_SETTINGS_FILE", str(mounted := tmp_path / "mounted.toml"))
    assert f"{mounted}, which does not exist" in hookctl(home, "serve", status=1).stderr
    table = {"server": "https://127.0.0.1:1", "account": str(tmp_path), "config_map": "packages"}
    mounted.write_text(as_toml({"kubernetes": table}))
    for command in ["recover", "--packages"], ["serve"]:
        assert "HOOKRUN_DATABASE names no database" in hookctl(home, *command, status=1).stderr
    assert not (home / "hookrun.db").exists()
    assert recover_packages(home, database="").safe_to_admit
