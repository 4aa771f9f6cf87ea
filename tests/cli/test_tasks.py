"""`hookctl create`, `finalize`, `fail`, `get` and `tasks`."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import pytest

from support import hookctl as shell
from support.actors import URL, downloaded
from support.http import Answer, LoopbackServer
from support.plugins import write_plugin

FIXTURE = Path(__file__).parents[2] / "fixtures/plugins/sdk-2.1"


@pytest.fixture
def hookctl(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOOKCTL_HOME", str(tmp_path / "home"))
    handler = signal.getsignal(signal.SIGTERM)
    yield partial(shell.hookctl, tmp_path / "home")
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def server():
    with LoopbackServer() as server:
        yield server


def data(hookctl, *words):
    return json.loads(hookctl(*words, "--json").stdout)


def test_get_takes_a_download_through_every_hook_and_show_tells_of_it(hookctl, server, tmp_path):
    server.route("/files/a.bin", b"the download")
    hookctl("install", FIXTURE, "--yes")
    idle = write_plugin(
        tmp_path,
        "acme.idle",
        "hooks.beforeCreate(() => {})",
        hooks={"beforeCreate": "enrich"},
        hostPermissions=["https://elsewhere.test/*"],
    )
    hookctl("install", idle, "--yes")
    url = server.url("/page/a.bin?token=hunter2")
    printed = hookctl("get", url, "--save-dir", "save", "-H", "X-Mine: 1").stdout
    assert printed == f"{tmp_path}/save/Sorted/a.bin\n"
    assert Path(printed.strip()).read_bytes() == b"the download"
    assert os.listdir("save") == ["Sorted"]
    (request,) = server.requests
    assert (request.headers["X-Mine"], request.headers["X-Sdk"]) == ("1", "2.1")

    (task,) = data(hookctl, "tasks", "list")
    shown = hookctl("tasks", "show", task["id"]).stdout
    _, timeline, files = shown.split("\n\n")
    assert files.endswith(f" -> {printed.strip()}  (fixture.sdk-2-1)\n")
    rows = [re.split(" {2,}", row)[1:] for row in timeline.splitlines()[1:]]
    assert [row[0] for row in rows] == [
        *["beforeCreate"] * 2,
        *["beforeFinalize", "file", "afterComplete", "delivery"],
    ]
    assert rows[0][1:4] == ["acme.idle (enrich)", "skipped", "the URL matches none of its hosts"]
    assert re.fullmatch(r"[\d.]+ m?s", rows[1][3])
    assert rows[1][4].endswith("token=[redacted]; headers: X-Sdk; metadata: host")
    assert re.fullmatch(rf"rename: .*/a\.bin -> {re.escape(printed.strip())}", rows[3][3])
    assert rows[5][1:3] == ["fixture.sdk-2-1", "delivered"]
    assert "hunter2" not in shown + hookctl("tasks", "list").stdout


def test_a_failed_download_ends_its_task(hookctl, server):
    assert "HTTP 404" in hookctl("get", server.url("/none"), "--save-dir", "save", status=1).stderr
    (task,) = data(hookctl, "tasks", "list")
    assert (task["status"], task["error"]["code"]) == ("error", "host.download_failed")
    assert os.listdir("save") == []


def test_get_uses_the_proxy_of_the_settings_unless_the_task_has_its_own(hookctl, server, tmp_path):
    url = server.url("/a", host="[::ffff:7f00:1]")
    server.route(url, "by the setting")
    (tmp_path / "home").mkdir(mode=0o700, exist_ok=True)
    (tmp_path / "home/hookrun.toml").write_text(f'network.proxy = "{server.url("")}"')
    assert Path(hookctl("get", url).stdout.strip()).read_text() == "by the setting"
    with LoopbackServer() as own:
        own.route(url, "by its own")
        printed = hookctl("get", url, "--proxy", own.url("")).stdout
    assert Path(printed.strip()).read_text() == "by its own"


def test_get_keeps_a_download_that_a_hook_refuses_and_says_how_to_go_on(hookctl, server, tmp_path):
    source = "hooks.beforeFinalize(() => { throw new Error('no') })"
    plugin = write_plugin(tmp_path, "acme.no", source, hooks={"beforeFinalize": "post-process"})
    hookctl("install", plugin, "--yes")
    said = hookctl("get", server.route("/a%20b", b"x"), status=1).stderr
    hookctl("plugins", "disable", "acme.no")
    again = shlex.split(re.search("`hookctl (.*)`", said)[1])
    assert hookctl(*again).stdout == f"{tmp_path}/a b\n"


def test_get_does_not_own_the_home_and_a_signal_cancels_it(hookctl, server):
    released = threading.Event()

    def trickle():
        yield b"some"
        released.wait()

    server.routes["/slow"] = lambda _: Answer(trickle())
    command = [sys.executable, "-m", "hookrun.cli", "get", server.url("/slow"), "--save-dir", "s"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as getting:
        try:
            server.arrivals.get(timeout=60)
            assert data(hookctl, "status")["owner_pid"] is None
            getting.terminate()
            assert "Traceback" not in getting.communicate()[1]
        finally:
            released.set()
            getting.kill()
    assert data(hookctl, "tasks", "list")[0]["error"]["code"] == "host.task_cancelled"
    assert os.listdir("s") == []


def test_create_finalize_and_fail_print_what_a_script_needs(hookctl, tmp_path):
    task_id = hookctl("create", URL, "--save-dir", "save", "--filename", "é.bin").stdout.strip()
    downloaded(tmp_path)
    for _ in range(2):
        done = hookctl("finalize", "incoming/a.bin", "--task", task_id, "--mode", "copy")
        assert done.stdout == f"{tmp_path}/save/é.bin\n"
    assert os.listdir("save") == ["é.bin"]
    assert "host.task_conflict" in hookctl("fail", task_id, status=1).stderr
    assert "already ended" in hookctl("tasks", "cancel", task_id).stderr

    failed = data(hookctl, "fail", "other", "--save-dir", ".", "--message", "\x1b[2J[red]gone")
    assert failed == data(hookctl, "tasks", "list", "--status", "error")[0]
    shown = hookctl("tasks", "show", "other").stdout
    assert "[red]gone" in shown
    assert "\x1b" not in shown
    assert f"--after {task_id}" in hookctl("tasks", "list", "--limit", 1, "--json").stderr
    hookctl("tasks", "remove", "other")
    assert "host.unknown_task" in hookctl("tasks", "show", "other", status=1).stderr


@pytest.mark.parametrize(
    "words",
    [
        ["finalize", "a.bin"],
        ["fail", "one", "--task", "two"],
        ["create", URL, "-H", "no colon"],
        ["create", URL, "--metadata", "{"],
        ["create", URL, "--metadata", "[1]"],
        ["get", "ftp://example.org/a"],
    ],
)
def test_misuse_exits_with_2_and_stores_nothing(hookctl, words):
    assert hookctl(*words, status=2).stdout == ""
    assert data(hookctl, "tasks", "list") == []


@pytest.mark.parametrize(
    ("source", "manifest", "code", "place"),
    [
        ("", {"version": "one"}, "plugin.manifest.invalid", "version"),
        ("\n\nlet = = 1", {}, "plugin.bundle.parse_error", "dist/plugin.js:3"),
        ("", {}, "plugin.hook.not_registered", "beforeCreate"),
    ],
)
def test_a_broken_plugin_is_named_with_its_field_or_line(
    hookctl, tmp_path, source, manifest, code, place
):
    plugin = write_plugin(tmp_path, "acme.bad", source, hooks={"beforeCreate": "audit"}, **manifest)
    said = hookctl("install", plugin, "--yes", status=1).stderr
    assert re.search(rf"error: acme\.bad: .*{place}.*\[{code}\]", said), said
    assert data(hookctl, "plugins", "list") == []
    assert list(Path("home").rglob("plugin.js")) == []


def test_an_invalid_effect_is_named_with_its_field(hookctl, tmp_path):
    source = "hooks.beforeCreate((ctx) => ctx.update({connections: 99}))"
    plugin = write_plugin(tmp_path, "acme.bad", source, hooks={"beforeCreate": "resolve"})
    hookctl("install", plugin, "--yes")
    said = hookctl("create", URL, status=1).stderr
    assert re.fullmatch(r"error: acme\.bad: .*connections.*\[plugin.hook.output_invalid\]\n", said)
    assert data(hookctl, "tasks", "list") == []


def test_status_names_a_settings_file_that_would_stop_an_owner(hookctl, tmp_path):
    hookctl("install", "hookrun.sort", "--yes")
    (tmp_path / "home/hookrun.toml").write_text('[ingest.aria2]\nsavedir = "/srv"')
    status = json.loads(hookctl("status", "--json").stdout)
    assert any("savedir" in warning["message"] for warning in status["warnings"])
