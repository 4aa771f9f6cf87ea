"""The filename template, through restarts, races, faults and both shells."""

import asyncio
import json
import signal
import sqlite3
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from hookrun.journal.effects.seam import Effects
from hookrun.supervisor import HookError
from support.actors import downloaded
from support.http import LoopbackServer
from support.media import codecs_of, make_clip, needs_ffmpeg
from support.node import FIXTURES
from support.operating import Operator
from support.plugins import install

TEMPLATE = "{{meta.show.name}} {{meta.show.episode}} {{title}} ({{host}})"
NAME = "Café 1 a (site.test).bin"
DELIVERY_FIXTURE = FIXTURES / "plugins/sdk-2.1"
DIES_ONCE_RENAMED = """
import json, os, signal, sys
from hookrun.journal.effects.seam import Effects
from hookrun.supervisor import BlockingSupervisor

home, packages, source = sys.argv[1:]

class Fatal(Effects):
    def rename_noreplace(self, *names, **folders):
        super().rename_noreplace(*names, **folders)
        if not os.path.exists(source):
            os.kill(os.getpid(), signal.SIGKILL)

with BlockingSupervisor(home, settings={"packages": json.loads(packages)}, effects=Fatal()) as host:
    host.finalize("1", source)
"""


class Library:
    """A save folder, and a home in which the template names episodes."""

    def __init__(self, builtins, folder):
        self.builtins, self.folder = builtins, folder
        self.home, self.shows = folder / "home", folder / "shows"
        self.plugin_id = builtins.ids["template"]
        self.shows.mkdir()

    @asynccontextmanager
    async def host(self, **options):
        async with self.builtins.host(self.home, "template", **options) as host:
            await host.plugins.configure(self.plugin_id, {"template": TEMPLATE})
            yield host

    async def download(self, host, task_id="1", episode=1, name="a.bin"):
        """Creates a task. Returns its file, which holds the task's id."""
        metadata = {self.plugin_id: {"show": {"name": "Cafe\u0301", "episode": episode}}}
        options = {"save_dir": self.shows, "task_id": task_id, "metadata": metadata}
        await host.create([f"https://site.test/{name}"], **options)
        return downloaded(self.folder / task_id, name, task_id.encode())

    def contents(self):
        files = (path for path in self.shows.rglob("*") if path.is_file())
        return {str(path.relative_to(self.shows)): path.read_text() for path in files}


@pytest.fixture
def library(builtins, tmp_path):
    return Library(builtins, tmp_path)


async def test_nested_metadata_names_the_file_and_nothing_is_overwritten(library):
    (library.shows / NAME).write_text("here first")
    async with library.host() as host:
        source = await library.download(host)
        task = await host.finalize("1", source)
    numbered = NAME.replace(".bin", " (1).bin")
    assert library.contents() == {NAME: "here first", numbered: "1"}
    assert (task.file_path, task.warnings) == (str(library.shows / numbered), [])
    assert not source.exists()


async def test_a_worker_disposed_of_when_idle_comes_back_to_finalize(library, clock):
    async with library.host(clock=clock) as host:
        first, second = await library.download(host), await library.download(host, "2", 2)
        await host.finalize("1", first)
        clock.advance(300)
        while (await host.status()).workers:
            await asyncio.sleep(0.005)
        assert "shutting down" in (await host.logs.list(library.plugin_id))[-1].message
        await host.finalize("2", second)
    assert library.contents() == {NAME: "1", NAME.replace("1", "2"): "2"}


async def test_the_setting_and_the_metadata_outlive_a_restart(library):
    async with library.host() as host:
        source = await library.download(host)
    async with library.builtins.host(library.home) as host:
        await host.finalize("1", source)
    assert library.contents() == {NAME: "1"}


async def test_tasks_that_end_together_keep_their_own_names_and_bytes(library):
    episodes = {"x": 1, "y": 2, "z": 1}
    async with library.host() as host:
        sources = {each: await library.download(host, each, n) for each, n in episodes.items()}
        tasks = await asyncio.gather(*(host.finalize(*each) for each in sources.items()))
    assert library.contents() == {Path(task.file_path).name: task.id for task in tasks}
    for task in tasks:
        assert Path(task.file_path).name.startswith(f"Café {episodes[task.id]} a")


async def test_post_hooks_hear_of_the_new_name_and_of_a_failure(library):
    async with library.host() as host:
        listener = await host.plugins.install(DELIVERY_FIXTURE, approve=True)
        await host.finalize("1", await library.download(host))
        await library.download(host, "2")
        await host.fail("2", code="NETWORK")
        await host.deliveries.drain()
        completed, failed = await host.deliveries.list()
        heard = {entry.message: entry.fields for entry in await host.logs.list(listener.id)}
    assert library.contents() == {f"Sorted/{NAME}": "1"}
    after, error = heard["afterComplete"], heard["onError"]
    assert after["filePath"] == f"{library.shows}/Sorted/{NAME}"
    assert (after["deliveryId"], after["status"]) == (completed.id, "completed")
    assert (error["deliveryId"], error["status"], error["code"]) == (failed.id, "error", "NETWORK")


@needs_ffmpeg
async def test_a_replacement_takes_the_new_name_and_the_original_does_not_land_on_it(library):
    transcoder = """hooks.beforeFinalize(async (ctx) => {
      await ffmpeg.transcode({ input: ctx.inputFilePath, output: ctx.filePath }).result;
      ctx.update({ filePath: ctx.filePath });
    });"""
    manifest = {
        "hooks": {"beforeFinalize": "post-process"},
        "permissions": ["ffmpeg", "fs.task.read"],
    }
    async with library.host() as host:
        await install(host, library.folder, "acme.transcoder", transcoder, **manifest)
        source = await library.download(host, name="a.mkv")
        source.unlink()
        await host.finalize("1", make_clip(source))
    (target,) = library.shows.iterdir()
    assert (target.name, codecs_of(target)) == (NAME.replace(".bin", ".mkv"), ["h264", "aac"])


class FullDisk(Effects):
    """Refuses the commit that would complete a task."""

    full = True

    def commit(self, connection):
        if self.full and connection.execute("SELECT 1 FROM occurrences").fetchone():
            error = sqlite3.OperationalError("database or disk is full")
            error.sqlite_errorcode = sqlite3.SQLITE_FULL
            raise error
        super().commit(connection)


async def test_a_failed_transaction_takes_the_rename_back(library):
    disk = FullDisk()
    async with library.host(effects=disk) as host:
        source = await library.download(host)
        with pytest.raises(HookError) as failed:
            await host.finalize("1", source)
        assert failed.value.retryable
        assert (library.contents(), source.read_text()) == ({}, "1")
        assert await host.occurrences.list() == []
        disk.full = False
        await host.finalize("1", source)
    assert library.contents() == {NAME: "1"}


async def test_a_kill_between_the_rename_and_its_record_is_recovered(library):
    async with library.host() as host:
        source = await library.download(host)
    arguments = [library.home, json.dumps(library.builtins.packages), source]
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-c", DIES_ONCE_RENAMED, *arguments
    )
    assert await child.wait() == -signal.SIGKILL
    async with library.builtins.host(library.home) as host:
        async for occurrence in host.occurrences.watch():
            assert occurrence.task_id == "1"
            break
        task = await host.tasks.get("1")
    assert (task.status, task.file_path) == ("completed", str(library.shows / NAME))
    assert library.contents() == {NAME: "1"}


async def test_hookctl_serve_does_what_an_embedded_supervisor_does(library):
    def account(task):
        return {key: task[key] for key in ("status", "file_path", "metadata", "warnings")}

    with LoopbackServer() as site:
        operator = Operator(library.folder, site)
    packages = library.builtins.packages.items()
    operator.configure("".join(f"packages.{key} = {json.dumps(to)}\n" for key, to in packages))
    async with library.host() as host:
        first, second = await library.download(host), await library.download(host, "2")
        embedded = await host.finalize("1", first)
    Path(embedded.file_path).unlink()
    with operator.serving():
        served = operator.json("finalize", second, "--task", "2")
    assert account(served) == account(embedded.to_dict())
    assert library.contents() == {NAME: "2"}
