"""Every shell starts and stops its host in one order, as a plugin and a client can tell."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from hookrun.journal import inbox
from hookrun.journal.effects.seam import Effects
from hookrun.supervisor import BlockingSupervisor, HookError, Supervisor
from support.hookctl import hookctl
from support.http import Answer, LoopbackServer
from support.operating import Operator, eventually
from support.packages import shut_the_gate, sql
from support.plugins import write_plugin

EAGER = """
lifecycle.onActivate(() => tell("eager"));
"""
WITNESS = """
hooks.beforeFinalize((ctx) => tell(`finalize/${ctx.task.name}`));
hooks.afterComplete((ctx) => tell(`complete/${ctx.task.name}`));
hooks.onError(() => {});
commands.register("acme.witness.owed", () => tell("owed"));
lifecycle.onDeactivate(async () => { await storage.set("left", true); await tell("leave"); });
"""
BACKLOG = {"/owed", "/finalize/reported", "/complete/reported"}


@pytest.fixture
def op(tmp_path):
    """A home that was left with a delivery, a report and a finalize unfinished."""
    with LoopbackServer() as site:
        site.fallback = Answer()
        op = Operator(tmp_path, site)
        tell = f"const tell = async (what) => {{ await http.get(`{site.url()}${{what}}`); }};"
        hooks = dict.fromkeys(["beforeFinalize", "afterComplete", "onError"], "audit")
        plugins = {
            "acme.witness": (WITNESS, {"hooks": hooks, "commands": ["owed"]}),
            "acme.eager": (EAGER, {"activationEvents": ["onStartup"]}),
        }
        site.route("/owed", status=302, headers={"Location": "/owed"})
        with BlockingSupervisor(op.home) as host:
            for name, (source, manifest) in plugins.items():
                manifest["permissions"] = ["http", "storage"]
                folder = write_plugin(tmp_path, name, tell + source, **manifest)
                host.plugins.install(folder, approve=True)
            host.create(["https://example.org/a"], save_dir=tmp_path, task_id="cut")
            host.deliveries.enqueue("acme.witness.owed")
            eventually(lambda: "/eager" in told(op))
        site.route("/owed")
        site.requests.clear()
        sql(op.home, "UPDATE deliveries SET next_attempt_at = 0")
        sql(op.home, "UPDATE tasks SET status = 'finalizing'")
        report = {"downloader": "yt-dlp", "cwd": "/", "path": str(op.write("reported"))}
        inbox.drop(op.home / "inbox", report, Effects())
        yield op


def told(op):
    return [seen.target for seen in op.site.requests]


def status_of_cut(op):
    return op.json("tasks", "show", "cut")["status"]


@contextmanager
def with_asyncio(op):
    loop, host = asyncio.new_event_loop(), Supervisor(op.home, listen=True)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(loop.run_forever)
        try:
            asyncio.run_coroutine_threadsafe(host.start(), loop).result()
            yield
        finally:
            asyncio.run_coroutine_threadsafe(host.close(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
    loop.close()


def blocking(op):
    return BlockingSupervisor(op.home, listen=True)


def serve(op):
    return op.serving()


@pytest.mark.guarantee(id="H16", holds=True)
@pytest.mark.parametrize("shell", [with_asyncio, blocking, serve])
def test_each_shell_takes_up_what_was_left_and_ends_what_it_accepted(op, shell):
    closing = threading.Event()
    op.site.routes["/finalize/last"] = lambda _: closing.wait(60) and Answer()

    def refuses_calls():
        try:
            op.client.tasks.list()
        except HookError:
            closing.set()
        return closing.is_set()

    with ThreadPoolExecutor(2) as threads:
        with shell(op):
            eventually(lambda: set(told(op)) == {"/eager", *BACKLOG})
            eventually(lambda: op.client.tasks.get("cut").status == "queued")
            op.site.requests.clear()
            source = op.write("last")
            last = threads.submit(op.client.finalize, "last", source, save_dir=op.downloads)
            eventually(lambda: told(op))
            threads.submit(eventually, refuses_calls)
        assert last.result().status == "completed"
    assert told(op) == ["/finalize/last", "/complete/last", "/leave"]


def test_a_command_takes_up_only_what_it_needs(op):
    hookctl(op.home, "plugins", "enable", "acme.witness")
    assert (told(op), status_of_cut(op)) == ([], "queued")
    hookctl(op.home, "fail", "t", "--save-dir", op.downloads)
    assert set(told(op)) == {*BACKLOG, "/leave"}


@pytest.mark.guarantee(id="H16", holds=False)
def test_no_shell_gets_past_a_shut_gate_and_each_gives_the_home_back(op):
    shut_the_gate(op.home)
    op.configure("lock_timeout = 0")
    for shell in (with_asyncio, blocking):
        with pytest.raises(HookError, match="packages_need_recovery"), shell(op):
            pass
    for _ in range(2):
        assert "packages_need_recovery" in hookctl(op.home, "serve", status=1).stderr
    assert (told(op), status_of_cut(op)) == ([], "finalizing")
    assert len(inbox.waiting(op.home / "inbox")) == 1
