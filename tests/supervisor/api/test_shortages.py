"""When descriptors, threads or disk run out, a call says to try again, and then it works.

Each test runs the function above it in a process of its own, under real limits.
"""

import asyncio
import json
import os
import resource
import signal
import threading
from contextlib import ExitStack, closing
from itertools import cycle, product
from pathlib import Path

import pytest
from click.testing import CliRunner

from hookrun import supervisor
from hookrun.cli.main import main
from hookrun.supervisor import (
    App,
    BlockingSupervisor,
    Client,
    HookError,
    Supervisor,
    drop_report,
    restore,
)
from hookrun.supervisor.api import wire
from hookrun.supervisor.api.operations.declare import Declared, Report, Stream
from hookrun.supervisor.tools.threads import Threads, end_spare_threads
from support import shortages
from support.clock import ManualClock
from support.http import LoopbackServer
from support.mounts import tmpfs
from support.operating import eventually
from support.plugins import install, write_plugin
from support.shop import script
from support.shortages import in_child, until_it_works
from support.thorough import cases

URL = "https://example.org/a.bin"
ONE = "acme.one"
SOURCE = """
hooks.beforeCreate(() => {});
hooks.beforeFinalize(() => {});
hooks.afterComplete(() => {});
commands.register("acme.one.run", async () => {
  await storage.set("key", "x".repeat(9000) + Math.random());
  await fs.storage.write("file", "text", {overwrite: true});
  return 1;
});
commands.register("acme.one.fetch", async (url) => (await http.get(url)).status);
"""
HOOKS = {"beforeCreate": "enrich", "beforeFinalize": "post-process", "afterComplete": "audit"}
APP = App("shop")
PRICE, CREATED = APP.hook("price", int), APP.event("created", int)
APP.function("double")(lambda number: 2 * number)

KINDS = ["descriptors", "threads", "disk"]
FORMS = ["Supervisor", "BlockingSupervisor", "connect", "connect_blocking", "read_home"]


@pytest.fixture
def folder(tmp_path, kind):
    with ExitStack() as mounts:
        yield mounts.enter_context(tmpfs(tmp_path, "8m")) if kind == "disk" else tmp_path


def plugin(folder):
    token = {"type": "string", "secret": True, "pattern": "^s"}
    return write_plugin(
        folder,
        ONE,
        SOURCE,
        hooks=HOOKS,
        commands=["run", "fetch"],
        permissions=["storage", "fs.storage", "http"],
        optionalPermissions=["notify"],
        contributes={"configuration": {"schema": {"type": "object", "properties": {"t": token}}}},
    )


def download(folder, name):
    (folder / "saved").mkdir(exist_ok=True)
    (folder / name).write_text(name)
    return folder / name


def every_operation(folder, reader):
    """Names, arguments and keywords, in an order in which each can succeed."""
    source, saved = plugin(folder), {"save_dir": folder / "saved"}
    yield "plugins.check", [source], {}
    yield "plugins.pack", [source, folder / "packed"], {}
    yield "plugins.inspect", [source], {}
    yield "plugins.install", [source], {"approve": True}
    yield "plugins.configure", [ONE, {"t": "s3cret"}], {}
    yield "plugins.set_locale", ["de"], {}
    yield "plugins.grant", [ONE, "notify"], {}
    yield "plugins.revoke", [ONE, "notify"], {}
    yield "plugins.queue", [ONE, f"oci://127.0.0.1/one@sha256:{'0' * 64}"], {}
    for name in ("get", "disable", "enable", "quarantine", "release", "abandon"):
        yield f"plugins.{name}", [ONE], {}
    yield "api.call", [f"{ONE}.run"], {}
    yield "lifecycle.resolve", [[URL]], saved
    yield "lifecycle.create", [[URL]], {"task_id": "new", **saved}
    yield "lifecycle.finalize", ["done", download(folder, "a.bin")], saved
    yield "lifecycle.preview", [download(folder, "b.bin")], saved
    yield "tasks.files", ["done"], {}
    yield "lifecycle.undo", ["done"], {}
    yield "lifecycle.fail", ["failed"], saved
    yield "lifecycle.import_path", [download(folder, "imported.bin")], saved
    yield "deliveries.enqueue", [f"{ONE}.run"], {"key": "once"}
    yield "deliveries.drain", [], {}
    yield "deliveries.get", [reader.deliveries.list()[0].id], {}
    yield "deliveries.watch", [], {"history": True}
    yield "deliveries._outcomes", [], {}
    yield "occurrences.watch", [], {}
    for name in ("get", "timeline", "cancel", "remove"):
        yield f"tasks.{name}", ["new"], {}
    for name in ("explain", "recover"):
        yield f"journal.{name}", [reader.journal.list(finished=True)[0].id], {}
    yield "logs.verbose", [ONE, True], {}
    yield "inbox.place_adapter", ["aria2"], {}
    yield "api.doctor", [folder], {}
    yield "api.backup", [folder / "backup"], {}
    for space, names in {
        "api": "status metrics settings reload nodes ping activity attention",
        "plugins": "list unfinished recover",
        "deliveries": "list summary rejections replay discard",
        "inbox": "list unimported drain retry dismiss",
        "logs": "list plugins",
        **dict.fromkeys(["tasks", "journal", "occurrences", "invocations"], "list"),
    }.items():
        yield from ((f"{space}.{name}", [], {}) for name in names.split())
    yield "plugins.uninstall", [ONE], {}
    own = script("own", 'on("price", (n) => api.double(n)); on("created", () => {})')
    yield "shop:plugins.install", [own], {"approve": True}
    yield "shop:api.run", [PRICE, 1], {}
    yield "shop:api.emit", [CREATED, 1], {"key": "once"}
    yield "shop:api._schema", [], {}
    yield "shop:api.set_limits", [], {"plugins": 2}
    for name in ("deliveries.drain", "api.limits", "api.usage"):
        yield f"shop:{name}", [], {}
    yield "tenants.list", [], {}
    yield "tenants.get", ["shop"], {}
    yield "shop:tenant.remove", [], {}


def make_home(folder):
    for name in ("home", "shared", "saved"):
        (folder / name).mkdir(mode=0o700)
    (folder / "home" / "hookrun.toml").write_text(
        f'[ingest.aria2]\ninbox = "{folder}/shared"\nsave_dir = "{folder}/saved"\n'
        f'path_map = {{"/" = "{folder}"}}'
    )
    return folder / "home"


def method(host, name):
    tenant, _, name = name.rpartition(":")
    host = host.tenant(tenant) if tenant else host
    space, attribute = name.split(".")
    return getattr(getattr(host, space, host), attribute)


def declared(name):
    """None for `run`, which is no declared operation."""
    return Declared.by_name.get(name.rpartition(":")[2].replace("emit", "_emit"))


def perform(loop, host, name, arguments, keywords):
    streams = isinstance(declared(name), Stream)

    async def awaited():
        result = method(host, name)(*arguments, **keywords)
        return await (anext(result) if streams else result)

    if isinstance(host, Supervisor | Client):
        return loop.run_until_complete(awaited())
    result = method(host, name)(*arguments, **keywords)
    return next(result) if streams else result


def walk(form, kind, folder):
    folder, shortage, loop = Path(folder), getattr(shortages, kind), asyncio.new_event_loop()
    home, failures = make_home(folder), {}
    # With no descriptor to accept it, a client waits this long.
    wire.GREETING_SECONDS = 0.1 if kind == "descriptors" else 10
    with closing(loop), ExitStack() as stack:
        if form == "Supervisor":
            loop.run_until_complete((owner := Supervisor(home, app=APP)).start())
            stack.callback(lambda: loop.run_until_complete(owner.close()))
        else:
            owner = stack.enter_context(BlockingSupervisor(home, app=APP, listen=True))
        host = owner if form.endswith("Supervisor") else getattr(supervisor, form)(home)
        for name, *given in every_operation(folder, supervisor.read_home(home)):
            able = form != "read_home" or isinstance(declared(name), Report)
            call = (loop, host if able else owner, name, *given)
            try:
                failures[name] = until_it_works(shortage, folder, lambda c=call: perform(*c))
            except Exception as error:
                error.add_note(f"in {name}")
                raise
        dead = supervisor.read_home(home).deliveries.list(status="dead_letter")
    tried = set(map(declared, failures))
    untried = [name for name, each in Declared.by_name.items() if each not in tried]
    assert not untried, untried
    # An operation may find a thread that another has just finished with.
    expected = any if kind == "threads" else all
    assert expected(failures[name] for name in ("plugins.install", "lifecycle.finalize"))
    # The finalize was undone.
    assert (folder / "a.bin").read_text() == "a.bin"
    assert [each.attempts for each in dead if each.attempts] == []


@pytest.mark.parametrize(
    ("form", "kind"), cases(product(FORMS, KINDS), usually=zip(FORMS, cycle(KINDS)))
)
def test_every_operation_in_every_form(form, kind, folder):
    in_child(walk, form, kind, folder)


def test_every_operation_on_postgres(tmp_path, cluster_url):
    """With no shortage. A statement that only SQLite can read fails here."""
    home, settings = make_home(tmp_path), {"cluster": {"shared_volume": str(tmp_path / "volume")}}
    with BlockingSupervisor(home, database=cluster_url, app=APP, settings=settings) as host:
        for name, *given in every_operation(tmp_path, host):
            if name != "api.backup":
                perform(None, host, name, *given)
        assert host.deliveries.summary().delivered > 0


def start_and_close(kind, folder):
    folder, shortage = Path(folder), getattr(shortages, kind)
    home, saved = make_home(folder), folder / "saved"
    host, held = BlockingSupervisor(home, listen=True), os.listdir("/proc/self/fd")
    assert until_it_works(shortage, folder, host.start)
    host.plugins.install(plugin(folder), approve=True)
    host.plugins.configure(ONE, {"t": "s3cret"})
    host.finalize("a", download(folder, "a.bin"), save_dir=saved)
    with shortage(0, folder):
        host.close()
    assert until_it_works(shortage, folder, host.start)
    # It has neither a worker nor a fork server yet.
    assert until_it_works(shortage, folder, lambda: host.call(f"{ONE}.run"))
    host.backup(folder / "backup")
    host.close()

    def passing_owner():
        with supervisor.connect_or_own(home) as owner:
            owner.finalize("b", folder / "b.bin", save_dir=saved)

    def hookctl():
        arguments = ["--home", str(home), "call", f"{ONE}.run", "--json"]
        if (result := CliRunner().invoke(main, arguments, catch_exceptions=False)).exit_code:
            raise HookError(**json.loads(result.stderr.splitlines()[-1])["error"])

    download(folder, "b.bin")
    hookctl()
    for action in (passing_owner, hookctl):
        assert until_it_works(shortage, folder, action)
    until_it_works(shortage, folder, lambda: drop_report(home, {}))
    until_it_works(shortage, folder, lambda: restore(folder / "new", folder / "backup"))
    assert sorted(os.listdir(saved)) == ["a.bin", "b.bin"]
    eventually(lambda: end_spare_threads() or threading.active_count() == 1)
    assert os.listdir("/proc/self/fd") == held
    assert children() == []


@pytest.mark.parametrize("kind", KINDS)
def test_start_close_and_the_other_ways_in(kind, folder):
    in_child(start_and_close, kind, folder)


def children():
    lists = Path("/proc/self/task").glob("*/children")
    return [pid for each in lists for pid in each.read_text().split()]


def activate(folder):
    folder = Path(folder)
    with BlockingSupervisor(folder / "home") as host:
        host.plugins.install(plugin(folder), approve=True)
        source = download(folder, "a.bin")
        (server,) = children()
        held = os.listdir(f"/proc/{server}/fd")

        def finalize():
            host.finalize("a", source, save_dir=folder / "saved")

        def check():
            assert [task.status for task in host.tasks.list(status="error")] == []
            assert "activating" not in [worker.state for worker in host.status().workers]

        # A worker that was forked before the limit was reached would serve.
        ready = Path(f"/proc/{server}/task/{server}/children")
        eventually(ready.read_text)
        os.kill(int(ready.read_text()), signal.SIGKILL)
        eventually(lambda: not ready.read_text())
        # With threads to spare, it gets as far as the activation.
        spare, together = Threads(4), threading.Barrier(5)
        for _ in range(4):
            spare.submit(together.wait)
        together.wait()
        with pytest.raises(HookError) as caught, shortages.limited(resource.RLIMIT_NPROC, 0):
            finalize()
        assert caught.value.code == "plugin.runtime.boot_failed", caught.value
        eventually(lambda: len(os.listdir(f"/proc/{server}/fd")) <= len(held))
        assert until_it_works(shortages.threads, folder, finalize, check)
        assert host.deliveries.drain().remaining == 0


def test_the_limit_on_processes_is_reached_during_an_activation_and_then_lifted(tmp_path):
    in_child(activate, tmp_path)


def fetch(folder):
    folder = Path(folder)
    with BlockingSupervisor(folder / "home") as host, LoopbackServer() as site:
        host.plugins.install(plugin(folder), approve=True)
        host.call(f"{ONE}.run")
        url = site.route("/")
        for _ in range(2):
            # So low that a connection which closes meanwhile makes no room.
            with pytest.raises(HookError) as caught, shortages.limited(resource.RLIMIT_NOFILE, 3):
                host.call(f"{ONE}.fetch", url)
            assert (caught.value.code, caught.value.plugin_id) == ("host.resources_exhausted", None)
            with LoopbackServer() as other:
                assert host.call(f"{ONE}.fetch", other.route("/")) == 200


def test_a_request_that_gets_no_socket_is_not_the_plugins_failure(tmp_path):
    in_child(fetch, tmp_path)


def ingest(folder):
    home, clock = Path(folder), ManualClock()
    with BlockingSupervisor(home, clock=clock) as host:
        host.inbox.drain()
        (home / "inbox" / "1.report").touch()
        with pytest.raises(HookError, match="exhausted"), shortages.descriptors(0):
            host.inbox.drain()
        clock.advance(30)
        eventually(host.inbox.list)


def test_a_report_that_could_not_be_read_is_looked_for_again(tmp_path):
    in_child(ingest, tmp_path)


def crowd(form, folder):
    folder, count = Path(folder), 1500

    async def finalize_all():
        async with Supervisor(folder / "home", listen=True) as owner:
            source, hooks = "hooks.beforeFinalize(() => {})", {"beforeFinalize": "post-process"}
            await install(owner, folder, ONE, source, hooks=hooks)
            host = owner if form == "Supervisor" else supervisor.connect(folder / "home")
            await asyncio.gather(
                *(
                    host.finalize(f"t{n}", download(folder, f"{n}.bin"), save_dir=folder / "saved")
                    for n in range(count)
                )
            )

    with shortages.limited(resource.RLIMIT_NOFILE, 1024):
        asyncio.run(finalize_all())
    assert len(os.listdir(folder / "saved")) == count


@pytest.mark.parametrize("form", cases(["Supervisor", "connect"], usually=["connect"]))
def test_1500_finalizes_at_once_queue_for_1024_descriptors(tmp_path, form):
    with tmpfs(tmp_path, "64m"):
        in_child(crowd, form, tmp_path)
