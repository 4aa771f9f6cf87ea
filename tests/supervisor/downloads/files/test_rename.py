import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.files import PLUGIN, open_desk
from support.plugins import install

RENAME = 'return codeOf(fs.task.rename("b.bin"))'


@pytest.mark.parametrize("inner", ["", "/disc/1.bin"], ids=["file", "tree"])
async def test_on_error_moves_what_was_downloaded_under_the_journal(tmp_path, inner):
    script = 'await fs.task.rename("broken é"); return (await fs.task.stat()).size'
    async with open_desk(tmp_path) as desk:
        desk.download(f"partial/a{inner}")
        assert await desk.hook("onError", script, desk.downloads / "partial/a") == 10
        task = await desk.host.tasks.get(desk.task_id)
        [entry] = await desk.host.journal.list(finished=True, task_id=task.id)
        assert len(await desk.host.occurrences.list()) == 1
    assert (task.status, task.file_path) == ("error", f"{desk.downloads}/broken é")
    assert entry.target == task.file_path
    assert (desk.downloads / f"broken é{inner}").read_bytes() == b"0123456789"
    assert not os.listdir(desk.downloads / "partial")


async def test_a_repeated_delivery_can_rename_again(tmp_path):
    script = f'await fs.task.rename("b.bin"); {RENAME}'
    async with open_desk(tmp_path) as desk:
        assert await desk.hook("onError", script, desk.download()) == "no error"
    assert os.listdir(desk.downloads) == ["b.bin"]


async def test_a_bad_or_taken_name_moves_nothing(tmp_path):
    script = """
      const codes = [];
      for (const name of ["taken", "", "../b", "x/b", "x\\\\b", ".b", "b\\0"])
        codes.push(await codeOf(fs.task.rename(name)));
      return codes;"""
    async with open_desk(tmp_path) as desk:
        taken = desk.download("taken", b"theirs")
        codes = await desk.hook("onError", script, desk.download())
    assert codes == ["plugin.fs.rename_target_exists", *["plugin.fs.invalid_basename"] * 6]
    assert sorted(os.listdir(desk.downloads)) == ["a.bin", "taken"]
    assert taken.read_bytes() == b"theirs"


async def test_it_needs_on_error_a_file_and_the_right_to_write(tmp_path):
    async with open_desk(tmp_path) as desk:
        for hook in ("beforeFinalize", "afterComplete"):
            code = await desk.hook(hook, RENAME, desk.download())
            assert code == "plugin.capability.disallowed_in_phase"
        assert await desk.hook("onError", RENAME) == "plugin.fs.not_found"
        assert await desk.hook("onError", RENAME, tmp_path / "gone") == "plugin.fs.not_found"
        await desk.add(permissions=["fs.task.read"], version="1.1.0")
        code = await desk.hook("onError", RENAME, desk.download())
        assert code == "plugin.capability.unavailable"
    assert os.listdir(desk.downloads) == ["a.bin"]


@pytest.mark.parametrize("finalized", [False, True], ids=["under way", "done"])
async def test_a_late_on_error_neither_waits_for_a_new_finalize_nor_undoes_it(tmp_path, finalized):
    source = """hooks.onError(async () => {
      const ask = (name, value = null) => commands.execute("app.test.ask", {name, value});
      await ask("finalize");
      await ask("code", await fs.task.rename("b.bin").catch((error) => error.code));
    });"""
    async with open_desk(tmp_path, add=False) as desk:
        host, path, codes = desk.host, desk.download(), desk.inbox("code")
        entered, may_rename, may_finish = asyncio.Event(), asyncio.Event(), asyncio.Event()
        desk.answers["finalize"] = lambda _: entered.set() or may_rename.wait()
        manifest = {"permissions": ["fs.task.write"], "invokesCommands": ["app.test.ask"]}
        await install(host, tmp_path, PLUGIN, source, hooks={"onError": "enrich"}, **manifest)
        await host.fail("t", path=path, save_dir=desk.downloads)
        await entered.wait()

        async def quiesce():
            may_rename.set()
            await may_finish.wait()

        finalizing = asyncio.create_task(
            host.finalize("t", path, quiesce=None if finalized else quiesce)
        )
        if finalized:
            await finalizing
            may_rename.set()
        assert await codes.get() == "host.task_conflict"
        may_finish.set()
        assert (await finalizing).file_path == str(path)
    assert os.listdir(desk.downloads) == ["a.bin"]


APPLICATION = """
import asyncio, os, pathlib, signal, sys
sys.path.append(sys.argv[1])
from hookrun.journal.effects.seam import Effects
from support.files import open_desk

class Doomed(Effects):
    def rename_noreplace(self, src, dst, **folders):
        super().rename_noreplace(src, dst, **folders)
        if dst == "b.bin":
            os.kill(os.getpid(), signal.SIGKILL)

async def main():
    async with open_desk(pathlib.Path.cwd(), effects=Doomed()) as desk:
        await desk.hook("onError", sys.argv[2], desk.download())

asyncio.run(main())
"""


async def test_after_a_crash_in_mid_rename_the_task_still_names_its_file(tmp_path):
    command = [sys.executable, "-c", APPLICATION, Path(__file__).parents[3], RENAME]
    crashed = await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, check=False)
    assert crashed.returncode == -signal.SIGKILL
    async with open_desk(tmp_path, add=False) as desk:
        # Like any work on the task, this waits for its recovery.
        task = await desk.host.fail("task-0")
        assert not await desk.host.journal.list()
    assert task.status == "error"
    assert list(desk.downloads.iterdir()) == [Path(task.file_path)]
    assert Path(task.file_path).read_bytes() == b"0123456789"
