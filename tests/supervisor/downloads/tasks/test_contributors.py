"""A pre-hook's effects do not outlive its plugin's trust, in a task that has yet to commit."""

import asyncio
import errno
import os

import pytest

from hookrun.cli.drills import volumes
from hookrun.cli.drills.steps import Steps
from hookrun.journal.writer.writer import Writer
from hookrun.supervisor.downloads.tasks.states import EndTask, UpdateTask
from support.actors import URL, actor, downloaded, staged
from support.packages import refusal

FIRST, LAST = "acme.first", "acme.last"
ROLES = {FIRST: "enrich", LAST: "post-process"}
MARK = "ctx.metadata.set('seen', true);"


def scripts(hook, last=""):
    patch = "{filename: 'b'}" if hook == "beforeCreate" else "{filePath: 'Theirs/b'}"
    return {(FIRST, hook): f"ctx.update({patch}); {MARK}", (LAST, hook): MARK + last}


def without_first(task):
    return (task.filename, task.metadata) == (None, {LAST: {"seen": True}})


def files_under(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return [str(path.relative_to(folder)) for path in found]


@pytest.mark.parametrize("change", ["quarantine", "uninstall"])
@pytest.mark.parametrize("call", ["resolve", "create", "finalize"])
async def test_the_chain_runs_again_without_a_plugin_that_went_meanwhile(tmp_path, call, change):
    hook, save = "beforeFinalize" if call == "finalize" else "beforeCreate", tmp_path / "save"
    save.mkdir()
    async with staged(tmp_path, ROLES) as (host, cast):
        cast.scripts = scripts(hook, "await pause()")
        arguments = ("t", downloaded(tmp_path)) if call == "finalize" else ([URL],)
        running = asyncio.create_task(getattr(host, call)(*arguments, save_dir=save))
        await cast.paused.wait()
        await getattr(host.plugins, change)(FIRST)
        cast.resume.set()
        assert without_first(await running)
        assert cast.order(hook) == [FIRST, LAST, LAST]
    assert os.listdir(save) == (["a.bin"] if call == "finalize" else [])


@pytest.mark.parametrize("write", [UpdateTask, EndTask])
async def test_the_commit_itself_is_refused_once_a_contributor_is_quarantined(
    tmp_path, monkeypatch, write
):
    hook, save = "beforeCreate" if write is UpdateTask else "beforeFinalize", tmp_path / "save"
    save.mkdir()
    async with staged(tmp_path, {}) as (host, cast):
        for plugin_id, role in ROLES.items():
            await host.plugins.install(actor(tmp_path, plugin_id, role, [hook]), approve=True)
        submit, placed = Writer.write, []

        async def overtaken(writer, operation, *claims):
            if isinstance(operation, write) and not placed:
                placed.append(files_under(save))
                await host.plugins.quarantine(FIRST)
            return await submit(writer, operation, *claims)

        monkeypatch.setattr(Writer, "write", overtaken)
        cast.scripts = scripts(hook)
        if write is UpdateTask:
            assert without_first(await host.create([URL], save_dir=save))
        else:
            assert without_first(await host.finalize("t", downloaded(tmp_path), save_dir=save))
            assert (placed, files_under(save)) == ([["Theirs/b"]], ["a.bin"])
            assert len(await host.occurrences.list()) == 1


async def test_a_contributor_that_changes_in_every_run_ends_in_a_retryable_error(tmp_path):
    async with staged(tmp_path, ROLES) as (host, cast):

        async def restart_first():
            await host.plugins.disable(FIRST)
            await host.plugins.enable(FIRST)

        cast.scripts, cast.on_pause = scripts("beforeFinalize", "await pause()"), restart_first
        cast.resume.set()
        error = await refusal(host.finalize("t", source := downloaded(tmp_path), save_dir=tmp_path))
        assert (error.retryable, source.exists()) == (True, True)
        assert cast.order("beforeFinalize") == [FIRST, LAST] * 3
        assert (await host.tasks.get("t")).status == "queued"


@pytest.mark.parametrize("change", ["quarantine", "uninstall", "disable"])
async def test_recovery_rolls_back_what_a_plugin_shaped_that_has_lost_trust(
    tmp_path, clock, change
):
    save, steps = tmp_path / "save", Steps(volumes.Volume())
    save.mkdir()

    def fails_once_placed(point, _):
        if point.side == "before" and (save / "Theirs/b").exists():
            raise volumes.refusal(errno.EIO)

    async with staged(tmp_path, ROLES, clock=clock, effects=steps.effects) as (host, cast):
        cast.scripts, steps.fault = scripts("beforeFinalize"), fails_once_placed
        await refusal(host.finalize("t", source := downloaded(tmp_path), save_dir=save))
        steps.fault = None
        await getattr(host.plugins, change)(FIRST)
        [entry] = await host.journal.list()
        entry = await host.journal.recover(entry.id)
        if change == "disable":
            assert (entry.state, files_under(save)) == ("completed", ["Theirs/b"])
            return
        assert (entry.state, files_under(save), source.exists()) == ("rolled_back", [], True)
        assert FIRST in entry.problem
        assert without_first(await host.finalize("t", source))
