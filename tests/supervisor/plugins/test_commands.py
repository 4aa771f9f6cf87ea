"""`hookctl install`, `plugins`, `check` and `pack`."""

import json
import os
import pty
import subprocess
import sys

import pytest

from hookrun.supervisor import BlockingSupervisor
from support.hookctl import hookctl
from support.packages import ID, release, settings_of, sql

ASKS = {"permissions": ["http"], "hostPermissions": ["https://a.example/*"]}


@pytest.fixture
def owner(home):
    with BlockingSupervisor(home, listen=True) as host:
        yield host


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_install_shows_what_is_asked_and_without_a_terminal_needs_yes(home, tmp_path, owner):
    folder = release(tmp_path, name="Tool\x1b[2J\npermissions none", **ASKS)
    refused = hookctl(home, "install", folder, status=1, stdin="y\n")
    assert (refused.stdout, owner.plugins.list()) == ("", [])
    assert "--yes" in refused.stderr
    shown = lines(refused.stderr)
    assert shown[0] == f"{ID} 1.0.0: Tool\\x1b[2J\\npermissions none"
    assert "permissions http (send requests to the hosts below)" in shown
    assert "hosts https://a.example/*" in shown

    assert hookctl(home, "install", folder, "--yes").stdout == f"Installed {ID} 1.0.0.\n"
    assert "already installed" in hookctl(home, "install", folder).stdout
    assert "Replaced" in hookctl(home, "install", release(tmp_path, "1.1.0", **ASKS)).stdout

    hosts = ["https://a.example/*", "<all_urls>"]
    wider = release(
        tmp_path,
        "2.0.0",
        permissions=["http"],
        optionalPermissions=["notify"],
        hostPermissions=hosts,
    )
    shown = lines(hookctl(home, "install", wider, status=1).stderr)
    assert [line for line in shown if "NEW" in line] == [
        "optional NEW notify (send notifications; needs --grant)",
        "NEW <all_urls> (BROAD: every site)",
    ]
    done = hookctl(home, "install", wider, "-y", "--grant", "notify", "--json")
    assert json.loads(done.stdout) == owner.plugins.get(ID).to_dict()
    assert owner.plugins.get(ID).granted == ["http", "notify"]


@pytest.mark.parametrize(("answer", "status"), [("y", 0), ("", 1)])
def test_at_a_terminal_install_asks_and_the_default_is_no(home, tmp_path, owner, answer, status):
    keyboard, terminal = pty.openpty()
    command = [sys.executable, "-m", "hookrun.cli", "--home", home, "install", release(tmp_path)]
    try:
        os.write(keyboard, f"{answer}\n".encode())
        done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, check=False)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert "Install it?" in done.stderr
    assert (done.returncode, len(owner.plugins.list())) == (status, 1 - status)


def test_each_plugins_command_does_what_it_says(home, tmp_path, owner):
    owner.plugins.install(release(tmp_path, **ASKS), approve=True)
    for command, state in [
        (["disable", ID], "disabled"),
        (["enable", ID], "enabled"),
        (["revoke", ID, "http"], "stopped (needs http)"),
        (["grant", ID, "http"], "enabled"),
        (["quarantine", ID, "--reason", "leaks"], "quarantined (leaks)"),
        (["release", ID], "enabled"),
    ]:
        assert hookctl(home, "plugins", *command).stdout.startswith(f"{ID}: {state};")
        assert f"state {state}" in lines(hookctl(home, "plugins", "show", ID).stdout)
    assert lines(hookctl(home, "plugins", "list").stdout)[1] == f"{ID} 1.0.0 enabled http"
    listed = json.loads(hookctl(home, "plugins", "list", "--json").stdout)
    assert listed == [owner.plugins.get(ID).to_dict()]
    assert json.loads(hookctl(home, "plugins", "uninstall", ID, "--json").stdout)["uninstalled"]
    missing = hookctl(home, "plugins", "show", ID, "--json", status=1)
    assert json.loads(missing.stderr)["error"]["code"] == "host.unknown_plugin"


def test_config_reads_values_by_their_schema_and_hides_secrets(home, tmp_path, owner):
    contributes = settings_of(
        name={"type": "string"}, count={"type": "integer"}, token={"type": "string", "secret": True}
    )
    owner.plugins.install(release(tmp_path, contributes=contributes), approve=True)
    saved = '{\r\n"token": "t0ken"\r\n}\r\n'.encode("utf-8-sig")
    shown = hookctl(
        home, "plugins", "config", ID, "name=007", "count=7", "--file", "-", stdin=saved
    )
    assert lines(shown.stdout)[1:] == ['name "007"', "count 7", "token (secret)"]
    assert "`count`" in hookctl(home, "plugins", "config", ID, "count=many", status=1).stderr
    hookctl(home, "plugins", "config", ID, "count", status=2)
    hookctl(home, "plugins", "config", ID, "--unset", "name")
    assert owner.plugins.get(ID).config == {"count": 7}


def test_config_takes_back_what_it_printed(home, tmp_path, owner):
    def install(version, default):
        properties = {
            "config": {"type": "string"},
            "count": {"type": "integer", "default": default},
            "token": {"type": "string", "secret": True},
        }
        contributes = {"configuration": {"schema": {"type": "object", "properties": properties}}}
        owner.plugins.install(release(tmp_path, version, contributes=contributes), approve=True)

    def config(*words, **options):
        return hookctl(home, "plugins", "config", ID, *words, **options)

    install("1.0.0", 1)
    printed = config("config=é", "token=t0ken", "--json").stdout
    assert config("--file", "-", stdin=printed).stderr == ""
    assert owner.plugins.get(ID).secrets == ["token"]
    config("--unset", "config", "--unset", "token")
    assert "Set them again: token" in config("--file", "-", stdin=printed).stderr
    install("2.0.0", 2)
    assert owner.plugins.get(ID).config == {"config": "é", "count": 2}

    for saved, cause in [
        (b"", "found its end"),
        ('{"count":\xa05}'.encode(), "column 10: Expecting value; found '\\xa0'"),
        ('{"config": "é"}'.encode("cp1252"), "save it as UTF-8"),
        (b"[]", "must hold a JSON object"),
        (b"[" * 100_000, "nested too deeply"),
        (b" " * (2**21 + 1), "larger than"),
    ]:
        assert cause in config("--file", "-", stdin=saved, status=2).stderr


def test_check_and_pack_need_no_home(home, tmp_path, monkeypatch):
    faulty = hookctl(home, "check", release(tmp_path, "1", categories=[]), status=1)
    assert [line.split()[:2] for line in faulty.stdout.splitlines()] == [
        ["error:", "`version`"],
        ["error:", "`categories`"],
    ]
    monkeypatch.chdir(release(tmp_path))
    packed = json.loads(hookctl(home, "pack", ".", "--json").stdout)
    assert os.path.getsize(f"{ID}-1.0.0.moext") == packed["size"]
    assert json.loads(hookctl(home, "check", packed["path"], "--json").stdout) == []
    assert not home.exists()


@pytest.mark.parametrize(("mend", "left"), [("abandon", ["1.0.0"]), ("uninstall", [])])
def test_a_shut_gate_names_its_cure_and_lets_the_mending_commands_through(crash, home, mend, left):
    crash("staged")
    sql(home, "UPDATE installations SET staged = 'other'")
    for command in ["plugins", "disable", ID], ["recover"]:
        assert f"`hookctl plugins abandon {ID}`" in hookctl(home, *command, status=1).stderr
    assert ID in hookctl(home, "status").output
    hookctl(home, "journal")
    hookctl(home, "plugins", mend, ID)
    hookctl(home, "recover")
    listed = json.loads(hookctl(home, "plugins", "list", "--json").stdout)
    assert [plugin["version"] for plugin in listed] == left


def test_a_required_setting_that_is_unset_is_named_until_it_is_set(home, owner, tmp_path):
    def notices():
        return [each for each in owner.status().warnings if each.code == "host.config_incomplete"]

    contributes = settings_of(url={"type": "string"})
    contributes["configuration"]["schema"]["required"] = ["url"]
    package = release(tmp_path, "1.0.0", contributes=contributes)
    assert owner.plugins.install(package, approve=True).missing_settings == ["url"]
    assert "required, but unset: url" in hookctl(home, "plugins", "list").stdout
    assert "is unset: url" in hookctl(home, "status", "--check", status=1).stderr
    owner.plugins.disable(ID)
    assert notices() == []
    owner.plugins.enable(ID)
    plugin = owner.plugins.configure(ID, {"url": "http://127.0.0.1/"})
    assert (plugin.missing_settings, notices()) == ([], [])
