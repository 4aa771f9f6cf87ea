"""`hookctl serve`, and owners that are only passing commands."""

import asyncio
import errno
import json
import logging
import os
import re
import signal
import socket
import stat
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from hookrun.journal.effects.seam import Effects
from hookrun.journal.inbox import is_watched
from hookrun.supervisor import BlockingSupervisor, HookError, Supervisor, connect_or_own
from support.http import Answer
from support.operating import BIN, eventually
from support.packages import shut_the_gate
from support.plugins import write_plugin


@pytest.fixture
def installed(op):
    with op.owner():
        return op


@pytest.fixture
def held(op):
    """Keeps the sorter's hook waiting for a file whose name starts with "held"."""
    release = threading.Event()
    op.site.routes["/hold"] = lambda _: release.wait(60) and Answer()
    yield release
    release.set()


def hand_in(op, count):
    paths = [op.write(f"{number}.bin") for number in range(count)]
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda path: op.run("hookctl-aria2", path.stem, "1", path), paths))


def assert_each_once(op, count):
    eventually(lambda: len(op.posts()) >= count)
    assert len({post["task"]["id"] for post in op.posts()}) == len(op.posts()) == count
    assert [name.partition("/")[0] for name in op.files()] == ["Sorted"] * count


@pytest.mark.guarantee(id="H16", holds=True)
def test_both_shells_start_alike_and_give_plugins_the_same_task(installed, caplog):
    op = installed

    def outcome(task_id):
        timeline = op.client.tasks.timeline(task_id)
        steps = [(step.plugin_id, step.entry, step.outcome) for step in timeline.steps]
        post = op.posts()[-1]
        return steps, post["task"].keys(), post["delivery"].keys(), timeline.journal[0].route

    async def embedded():
        async with Supervisor(op.home, listen=True) as host:
            await host.finalize("one", op.write("1.bin"), save_dir=op.downloads)
            await host.deliveries.drain()
            return await asyncio.to_thread(outcome, "one")

    with caplog.at_level(logging.DEBUG, "hookrun.startup"):
        expected = asyncio.run(embedded())
    events = [record.message for record in caplog.records if record.name == "hookrun.startup"]
    with op.serving("--log-level", "debug") as server:
        op.client.finalize("two", op.write("2.bin"), save_dir=op.downloads)
        op.client.deliveries.drain()
        assert outcome("two") == expected
    assert re.findall(r"hookrun\.startup: (.*)", "".join(server.said)) == events != []


@pytest.mark.guarantee(id="H16", holds=False)
def test_a_second_shell_cannot_open_a_home_that_has_one(op):
    op.configure("lock_timeout = 0")
    with op.owner():
        refusal = op.run("hookctl", "serve", status=1).stderr
    assert f"process {os.getpid()}" in refusal
    assert "host.home_locked" in refusal


def test_sigterm_lets_accepted_work_finish(installed, held):
    op = installed
    op.configure("[timeouts]\nshutdown = 100\nbefore_finalize = 100")
    with op.serving() as server, ThreadPoolExecutor() as pool:
        asked = pool.submit(op.client.finalize, "t", op.write("held"), save_dir=op.downloads)
        op.site.arrivals.get(timeout=30)
        server.terminate()
        op.await_line(server, "Stopping")
        # Or an adapter would trust it with a report that it has no time left for.
        eventually(lambda: not is_watched(op.home / "inbox"), 20)
        held.set()
        assert asked.result().status == "completed"
        assert server.wait(30) == 0
    assert not (op.home / "control.sock").exists()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_report_that_outlasts_its_owner_is_taken_up_by_the_next(installed, held, ending):
    op = installed
    op.configure("[timeouts]\nshutdown = 0.05\nbefore_finalize = 100")
    with op.serving() as server:
        op.run("hookctl-aria2", "a1", "1", op.write("held"))
        op.site.arrivals.get(timeout=30)
        server.send_signal(ending)
        assert server.wait(30) == (0 if ending == signal.SIGTERM else -ending)
    assert op.files() == ["held"]
    held.set()
    assert op.json("ingest", "drain") == {"waiting": 0, "failed": 0}
    assert_each_once(op, 1)


@pytest.mark.parametrize("stop", ["cancel", "remove"])
def test_a_task_that_the_operator_stopped_is_not_tried_again(op, host, clock, settled, held, stop):
    op.run("hookctl-aria2", "a1", "1", op.write("held"))
    op.site.arrivals.get(timeout=30)
    getattr(host.tasks, stop)("aria2-a1")
    held.set()
    settled()
    clock.advance(60)
    assert (settled(), op.files()) == (["task_cancelled"], ["held"])


def test_a_task_cancelled_between_attempts_stays_cancelled(op, clock):
    class Full(Effects):
        def rename_noreplace(self, *_, **__):
            raise OSError(errno.ENOSPC, "No space left on device")

    with op.owner(clock=clock, effects=Full()) as host:
        op.run("hookctl-aria2", "a1", "1", op.write("a.bin"))
        assert host.inbox.drain().waiting == 1
        host.tasks.cancel("aria2-a1")
    clock.advance(60)
    with op.owner(clock=clock) as host:
        assert (host.inbox.drain().failed, op.files()) == (1, ["a.bin"])
        host.inbox.retry()
        assert (host.inbox.drain().failed, op.files()) == (0, ["Sorted/a.bin"])


@pytest.mark.parametrize("owner", ["serve", "an adapter"])
def test_twenty_reports_during_a_blocked_finalize_are_each_processed_once(installed, held, owner):
    op = installed
    op.configure("[timeouts]\nbefore_finalize = 100\nqueue = 100")
    report = [BIN / "hookctl-aria2", "first", "1", op.write("held")]
    with op.serving() if owner == "serve" else op.started(*report) as process:
        if owner == "serve":
            op.run(*report)
        op.site.arrivals.get(timeout=30)
        hand_in(op, 20)
        held.set()
        assert_each_once(op, 21)
        assert owner == "serve" or process.wait(60) == 0


@pytest.fixture
def passing_owner(installed, held):
    """A command that delivers nothing itself, and owns the home until `held` is set."""
    op = installed
    op.configure("[timeouts]\ncommand = 100\npost_hook = 100")
    wait = f"async () => void await http.get({op.site.url('/hold')!r})"
    source = f"commands.register('acme.slow.run', {wait})"
    plugin = write_plugin(op.folder, "acme.slow", source, commands=["run"], permissions=["http"])
    op.run("hookctl", "install", plugin, "--yes")
    with op.started(BIN / "hookctl", "call", "acme.slow.run", stdout=subprocess.DEVNULL) as owner:
        op.site.arrivals.get(timeout=30)
        yield owner


def test_a_passing_owner_looks_into_the_inbox_after_it_has_left(op, held, passing_owner):
    (op.home / "inbox/1.report").write_text(f"downloader=yt-dlp\0path={op.write('a.bin')}\0")
    held.set()
    assert passing_owner.wait(60) == 0
    assert_each_once(op, 1)


def test_a_passing_owner_delivers_for_a_task_that_was_cancelled_through_it(op, held, passing_owner):
    op.client.tasks.cancel(op.client.create([op.site.url("/a")], save_dir=op.downloads).id)
    held.set()
    assert passing_owner.wait(60) == 0
    assert [post["error"]["code"] for post in op.posts()] == ["host.task_cancelled"]


def test_twenty_commands_are_served_while_a_passing_owner_delivers_for_another(
    op, held, passing_owner
):
    """Each would give up on the lock at once, so all must go through the owner's socket."""
    op.configure("lock_timeout = 0")
    posting, may_answer = threading.Event(), threading.Event()
    op.site.routes["/hook"] = lambda _: posting.set() or (may_answer.wait(100) and Answer())

    def finalize(number):
        op.run("hookctl", "finalize", op.write(f"{number}.bin"), "--save-dir", op.downloads)

    try:
        finalize("first")
        held.set()
        # The owner delivers only once its own command has ended.
        assert posting.wait(60)
        with ThreadPoolExecutor(20) as pool:
            list(pool.map(finalize, range(20)))
        assert op.client.status().owner_pid == passing_owner.pid
    finally:
        may_answer.set()
    assert passing_owner.wait(60) == 0
    assert_each_once(op, 21)


def test_twenty_commands_at_once_find_an_owner_among_themselves(installed):
    op = installed
    commands = [["finalize", op.write(f"{n}.bin"), "--save-dir", op.downloads] for n in range(20)]
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda command: op.run("hookctl", *command), commands))
    assert len(op.posts()) == 20
    assert_each_once(op, 20)


def test_a_command_waits_for_an_owner_that_is_stopping(installed, held, monkeypatch):
    op = installed
    op.configure("lock_timeout = 0\n[timeouts]\nshutdown = 100\nbefore_finalize = 100")
    with op.serving() as server, ThreadPoolExecutor() as pool:
        pool.submit(op.client.finalize, "t", op.write("held"), save_dir=op.downloads)
        op.site.arrivals.get(timeout=30)
        server.terminate()
        eventually(lambda: not is_watched(op.home / "inbox"), 20)
        with pytest.raises(HookError, match="starting or stopping"):
            op.client.tasks.list()

        def let_it_end(_):
            held.set()
            server.wait(30)

        # Its first pause shows that it has chosen to wait.
        with monkeypatch.context() as patch, connect_or_own(op.home) as host:
            pause = SimpleNamespace(sleep=let_it_end, monotonic=time.monotonic)
            patch.setattr("hookrun.supervisor.api.connect_or_own.time", pause)
            host.finalize("u", op.write("a.bin"), save_dir=op.downloads)
    assert host.owned
    assert_each_once(op, 2)


def test_an_owner_that_does_not_listen_is_waited_for_only_so_long(op):
    op.configure("lock_timeout = 0.1")
    with BlockingSupervisor(op.home):
        assert "host.home_locked" in op.run("hookctl", "reload", status=1).stderr
        assert op.json("status")["owner_pid"] == os.getpid()


def test_a_guard_is_never_dropped_on_the_way_to_another_owner(op, host):
    with connect_or_own(op.home) as client, pytest.raises(HookError, match="quiesce"):
        client.finalize("t", op.write("a.bin"), save_dir=op.downloads, quiesce=lambda: None)
    assert (client.owned, op.files()) == (False, ["a.bin"])


def test_reload_applies_what_can_change_and_a_bad_file_changes_nothing(installed, held):
    op = installed

    def finalize(name):
        return op.client.finalize(name, op.write(name), save_dir=op.downloads)

    with op.serving() as server:
        finalize("a")
        op.configure("[timeouts]\nbefore_finalize = 0.05\n[workers]\nidle = 1")
        assert op.json("reload") == {"applied": ["timeouts"], "needs_restart": ["workers"]}
        op.configure("[timeouts]\nbefore_finalise = 100")
        server.send_signal(signal.SIGHUP)
        assert "before_finalise" in op.await_line(server, "stay as they were")
        with pytest.raises(HookError, match=r"over 0\.05 s"):
            finalize("held")

        held.set()
        op.configure('[plugins."acme.sorter"]\nhosts = ["https://example.org/*"]')
        server.send_signal(signal.SIGHUP)
        op.await_line(server, "Applied: timeouts, plugins")
        asked = len(op.site.requests)
        with pytest.raises(HookError) as refusal:
            finalize("held2")
        assert "host_not_permitted" in json.dumps(refusal.value.to_dict())
        assert "/hold" not in [seen.target for seen in op.site.requests[asked:]]


def test_serve_tells_systemd_and_logs_one_line_for_any_name(op):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(address := f"\0hookrun-test-{os.getpid()}")
        manager.settimeout(30)
        with op.serving(NOTIFY_SOCKET=f"@{address[1:]}") as server:
            assert manager.recv(100) == b"READY=1"
            assert stat.S_IMODE((op.home / "control.sock").stat().st_mode) == 0o600
            op.run("hookctl-aria2", "a1", "1", "gone\n\x1b[2J")
            assert "gone\\n\\x1b[2J does not exist" in op.await_line(server, "Report 1")
        assert manager.recv(100) == b"STOPPING=1"


def test_metrics_and_status_agree_with_what_happened_with_and_without_an_owner(op):
    def figures():
        families = text_string_to_metric_families(op.run("hookctl", "metrics").stdout)
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    with op.owner() as host:
        host.finalize("one", op.write("1.bin"), save_dir=op.downloads)
        host.deliveries.drain()
        op.site.routes["/hook"] = Answer(status=302, headers={"Location": "/hook"})
        host.finalize("two", op.write("2.bin"), save_dir=op.downloads)
        host.deliveries.drain()
        owned, status = figures(), op.run("hookctl", "status").stdout
    alone = figures()
    assert [(each["hookrun_up",], each["hookrun_workers",]) for each in (owned, alone)] == [
        (1, 2),
        (0, 0),
    ]
    for each in (owned, alone):
        assert each["hookrun_tasks", "completed"] == 2
        assert each["hookrun_deliveries_delivered_total", "acme.webhook"] == 1
        assert each["hookrun_deliveries_retrying", "acme.webhook"] == 1
        assert each["hookrun_recent_calls", "beforeFinalize", "ok", "acme.sorter"] == 2
        assert (
            each["hookrun_recent_call_max_seconds", "afterComplete", "failed", "acme.webhook"] > 0
        )
        assert each["hookrun_oldest_pending_seconds",] > 0
    assert "2 completed" in status
    assert "acme.sorter" in status
    assert len(status.splitlines()) < 24


def test_completion_offers_nested_commands(op):
    assert "_HOOKCTL_COMPLETE" in op.run("hookctl", "completion", "bash").stdout
    words = {"COMP_WORDS": "hookctl ingest ar", "COMP_CWORD": "2"}
    assert op.run("hookctl", _HOOKCTL_COMPLETE="bash_complete", **words).stdout == "plain,aria2\n"


def test_twenty_reports_with_the_gate_shut_are_each_processed_once_it_opens(installed):
    op = installed
    op.configure("lock_timeout = 0")
    shut_the_gate(op.home)
    assert all("The report waits" in done.stderr for done in hand_in(op, 20))
    assert (op.json("status")["inbox"]["waiting"], op.posts()) == (20, [])
    op.run("hookctl", "plugins", "abandon", "a.b")
    with op.serving():
        assert_each_once(op, 20)


def test_serve_logs_a_dead_letter(op, installed):
    op.configure("[delivery]\nattempts = 1")
    source, hooks = "hooks.onError(() => { throw new Error('down'); });", {"onError": "audit"}
    op.run("hookctl", "install", write_plugin(op.folder, "acme.down", source, hooks=hooks), "-y")
    with op.serving() as server:
        op.client.fail("a", save_dir=op.downloads)
        op.client.deliveries.drain()
        server.terminate()
        assert "A delivery to acme.down is now a dead letter" in server.stderr.read()
