"""The four forms of the API, and the control socket between them."""

import asyncio
import gc
import inspect
import json
import os
import pickle
import socket
import struct
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest

from hookrun.supervisor import (
    BlockingSupervisor,
    HookError,
    Supervisor,
    Task,
    connect,
    connect_blocking,
)
from support.operating import eventually
from support.plugins import write_plugin

URL = "https://example.org/a.bin"


@asynccontextmanager
async def open_form(form, home):
    """Yields a host, and a way to await any of its calls."""

    async def call(method, *args, **keywords):
        if form.startswith("blocking"):
            return await asyncio.to_thread(method, *args, **keywords)
        return await method(*args, **keywords)

    if form == "blocking owner":
        with BlockingSupervisor(home) as host:
            yield host, call
        return
    async with Supervisor(home, listen=True) as owner:
        clients = {"client": connect(home), "blocking client": connect_blocking(home)}
        yield clients.get(form, owner), call


@pytest.mark.parametrize("form", ["owner", "blocking owner", "client", "blocking client"])
async def test_each_form_gives_the_same_results_and_errors(tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    name = os.fsdecode(b"caf\xe9.bin")
    (tmp_path / name).write_text("whole")
    source = (
        "commands.register('acme.a.fail', () => { throw Object.assign(Error('no'), {code: 'X'}) })"
    )
    plugin = write_plugin(tmp_path, "acme.a", source, commands=["fail"])
    # The socket's path is far past what a socket address can hold.
    async with open_form(form, tmp_path / ("h" * 200)) as (host, call):
        await call(host.plugins.install, plugin, approve=True)
        task = await call(host.create, [URL], save_dir="saved", headers={"Referer": "x"})
        done = await call(host.finalize, task.id, name)
        assert isinstance(done, Task)
        assert (done.file_path, done.headers) == (f"{tmp_path}/saved/{name}", [("Referer", "x")])
        assert await call(host.tasks.list) == [done]
        assert json.loads(json.dumps(done.to_dict()))["file_path"].endswith("caf\ufffd.bin")

        with pytest.raises(HookError) as thrown:
            await call(host.call, "acme.a.fail")
        error = pickle.loads(pickle.dumps(thrown.value))
        assert (error.code, error.plugin_id) == ("plugin.runtime.fault", "acme.a")
        assert "X" in error.details.values()
        with pytest.raises(HookError, match=r"`uris`.*host\.invalid_argument"):
            await call(host.create, URL, save_dir="saved")


async def test_a_client_watches_until_the_owner_stops_and_outlives_its_restart(tmp_path):
    client = connect(tmp_path)
    with pytest.raises(HookError, match=r"host\.not_running"):
        await client.tasks.list()
    for task_id in ("one", "two"):
        async with Supervisor(tmp_path, listen=True):
            seen = await client.occurrences.list()
            watch = client.occurrences.watch(after=seen[-1].id if seen else None)
            await client.fail(task_id, save_dir=tmp_path)
            assert (await anext(watch)).task_id == task_id
        assert [each async for each in watch] == []


def test_a_blocking_watch_that_is_dropped_ends_without_the_collector(tmp_path, no_gc):
    def streams():
        return {id(each) for each in gc.get_objects() if inspect.isasyncgen(each)}

    with BlockingSupervisor(tmp_path) as host:
        host.fail("one", save_dir=tmp_path)
        before, watch = streams(), host.occurrences.watch()
        assert next(watch).task_id == "one"
        begun = streams() - before
        assert begun
        del watch
        eventually(lambda: not begun & streams(), 10)


async def test_a_callback_is_refused_before_anything_is_sent(tmp_path):
    async with Supervisor(tmp_path, listen=True) as host:
        with pytest.raises(HookError, match=r"`quiesce`.*host\.misuse"):
            await connect(tmp_path).finalize("t", "a", save_dir=tmp_path, quiesce=print)
        assert await host.tasks.list() == []


@pytest.mark.parametrize(
    "sent",
    [
        b"\xff\xff\xff\xff",
        b"GET / HTTP/1.1\r\n\r\n",
        *(
            struct.pack(">I", len(body)) + body
            for body in (b"{", b"[]", b"[" * 100_000, b'{"operation": "_host", "arguments": {}}')
        ),
    ],
    ids=range(6),
)
def test_what_is_no_request_gets_an_error_and_harms_nobody(tmp_path, monkeypatch, sent):
    monkeypatch.chdir(tmp_path)
    with BlockingSupervisor(tmp_path, listen=True), socket.socket(socket.AF_UNIX) as raw:
        raw.connect("control.sock")
        raw.sendall(sent)
        answer = raw.makefile("rb").read()
        assert b"host.invalid_argument" in answer or b"host.misuse" in answer
        assert connect_blocking(tmp_path).tasks.list() == []


def in_child(work):
    """What `work` returns in a forked child, as text."""
    readable, writable = os.pipe()
    if not (pid := os.fork()):
        try:
            os.write(writable, str(work()).encode())
        finally:
            os._exit(0)
    os.close(writable)
    with open(readable) as answer:
        text = answer.read()
    os.waitpid(pid, 0)
    return text


def code_of(call):
    try:
        call()
    except HookError as error:
        return error.code
    return "allowed"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork_a_supervisor_refuses_and_a_client_works(tmp_path):
    with BlockingSupervisor(tmp_path, listen=True) as host:
        client = connect_blocking(tmp_path)
        client.tasks.list()
        codes = in_child(lambda: [code_of(each.tasks.list) for each in (host, client)])
        assert codes == "['host.misuse', 'allowed']"
        assert host.tasks.list() == []


@pytest.mark.skipif(os.geteuid() != 0, reason="changing user needs root")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_another_user_is_turned_away_even_if_the_modes_let_them_in(tmp_path):
    def as_nobody():
        os.chdir(tmp_path)
        os.setuid(65534)
        with socket.socket(socket.AF_UNIX) as raw:
            raw.connect("control.sock")
            return raw.recv(100)

    with BlockingSupervisor(tmp_path, listen=True):
        tmp_path.chmod(0o755)
        (tmp_path / "control.sock").chmod(0o666)
        assert in_child(as_nobody) == "b''"


def test_a_supervisor_refuses_to_wait_on_its_own_loop_and_can_start_again(tmp_path):
    codes = []

    async def quiesce():
        codes.append(code_of(host.tasks.list))

    host = BlockingSupervisor(tmp_path / "home")
    codes.append(code_of(host.tasks.list))
    for name in ("a", "b"):
        with host:
            (tmp_path / name).touch()
            host.finalize(name, tmp_path / name, save_dir=tmp_path, quiesce=quiesce)
            codes.append(code_of(host.start))
    assert codes == ["host.not_running", *["host.misuse"] * 4]


def test_the_blocking_client_imports_neither_asyncio_nor_the_runtime(tmp_path):
    script = f"""
import sys
from hookrun.supervisor import connect_blocking
connect_blocking({str(tmp_path)!r}).create([{URL!r}], save_dir=".")
print(*sys.modules)
"""
    with BlockingSupervisor(tmp_path, listen=True):
        loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"asyncio", "sqlite3", "httpx", "hookrun.supervisor.runtime"} & set(loaded)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (b"[timeouts]\nbefore_crate = 1", "before_crate"),
        (b"[timeouts]\ncommand = -1", "timeouts.command"),
        (b"[plugins.acme.a]", "in quotes"),
        (b"locale = ", "hookrun.toml"),
        ('# Ours\r\nlocale =\xa0"de"'.encode(), "line 2.*no-break space"),
        ("locale = “de”".encode(), "left double quotation mark"),
        ('locale = "de"'.encode("utf-16"), "UTF-8"),
        (b"a = " + b"[" * 100_000, "nested"),
    ],
    ids=range(8),
)
def test_bad_settings_are_named_and_nothing_is_created(tmp_path, text, named):
    (tmp_path / "hookrun.toml").write_bytes(text)
    with pytest.raises(HookError, match=rf"{named}.*host\.invalid_settings"):
        BlockingSupervisor(tmp_path).start()
    assert os.listdir(tmp_path) == ["hookrun.toml"]


def test_an_embedders_settings_override_the_file_key_by_key_across_a_reload(tmp_path):
    file = tmp_path / "hookrun.toml"
    file.write_bytes(b"\xef\xbb\xbf[timeouts]\r\ncommand = 1\r\n")
    with BlockingSupervisor(tmp_path, settings={"timeouts": {"command": 5}}) as host:
        file.write_text("[timeouts]\ncommand = 2")
        assert host.reload().applied == []
        file.write_text("[timeouts]\nqueue = 2")
        assert host.reload().applied == ["timeouts"]


def test_a_path_among_the_settings_may_be_a_path_object_wherever_it_stands(tmp_path):
    settings = {
        "ffmpeg": {"libraries": [tmp_path]},
        "ingest": {"aria2": {"path_map": {tmp_path: tmp_path}}},
    }
    with BlockingSupervisor(tmp_path / "home", settings=settings) as host:
        found = host.settings()
    assert found["ffmpeg"]["libraries"] == [str(tmp_path)]
    assert found["ingest"]["aria2"]["path_map"] == {str(tmp_path): str(tmp_path)}
