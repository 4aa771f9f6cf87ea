"""The finalize drill's cases and checks, with a power cut for the kill.

A kill keeps the page cache, so it cannot show a missing fsync. HOOKRUN_THOROUGH=1 tries every case.
"""

import shutil
import sqlite3
from contextlib import closing

import pytest

from hookrun.cli.drills.crashes import CaseRunner
from hookrun.cli.drills.downloads import task_id
from hookrun.cli.drills.finalize import CASES
from hookrun.cli.drills.plans import UndoCase
from hookrun.cli.drills.promises import BrokenPromise, require
from hookrun.cli.drills.steps import Steps
from hookrun.journal.finalize.batch import files
from hookrun.journal.finalize.batch.files import Files
from hookrun.journal.finalize.disk import Disk
from hookrun.journal.store.store import DATABASE_NAME
from hookrun.supervisor import HookError
from support.finalizing import BATCHES
from support.power_cuts import PowerVolume
from support.thorough import cases

BY_NAME = {case.name: case for case in CASES} | BATCHES
USUAL = ["in-place-file", "rename-tree", "nfs-file", "cross-device-file", "plan-move"]


@pytest.mark.guarantee(id="H19", holds=True)
@pytest.mark.parametrize("name", cases(BY_NAME, usually=USUAL))
async def test_a_power_cut_at_any_step_loses_nothing(tmp_path, name):
    if obstacle := BY_NAME[name].obstacle():
        pytest.skip(obstacle)
    assert await problems_of(BY_NAME[name], tmp_path) == []


async def test_a_plan_so_large_that_it_syncs_whole_volumes_survives_too(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "SYNCFS_ABOVE", 0)
    monkeypatch.setattr(files, "may_syncfs", lambda _: True)
    assert await problems_of(BY_NAME["plan-move"], tmp_path) == []


@pytest.mark.guarantee(id="H19", holds=False)
@pytest.mark.parametrize(
    ("owner", "sync", "name", "harm"),
    [
        (Disk, "sync_artifact", "rename-file", "the download is not whole"),
        (Disk, "sync_folder", "link-file", "its path does not hold the result"),
        (Files, "sync", "undo-nfs", "files are"),
    ],
)
async def test_a_missing_fsync_is_caught(tmp_path, monkeypatch, owner, sync, name, harm):
    monkeypatch.setattr(owner, sync, lambda *_, **__: None)
    assert any(harm in problem for problem in await problems_of(BY_NAME[name], tmp_path))


async def problems_of(case, folder):
    """Notes what each point of one run could leave behind, then recovers from each of those."""
    runner, problems = CaseRunner(case, folder, folder), []
    await runner.prepare()
    with runner.site() as site:
        case.lay_out(site)
        await case.lead_up(site)
        wrecks = await _collect_wrecks(case, site)
        assert len(wrecks) > 3
        for story, home, image in wrecks:
            shutil.rmtree(site.folder)
            shutil.rmtree(site.home)
            shutil.copytree(home, site.home)
            try:
                await _recover(case, site, image)
            except (BrokenPromise, HookError) as problem:
                problems.append(f"{story}: {problem}")
    return problems


async def _collect_wrecks(case, site):
    wrecks, homes = {}, []

    def note(point, step):
        if point.side == "before":
            return
        # Before its first journal entry, an unsynced download is the downloader's to lose.
        journal = site.reports().journal
        if step.action == "commit" and journal.list(task_id=task_id(site), finished=True):
            homes.append(_copy_home(site, len(homes)))
        if homes:
            story = f"after step {point.number} ({step})"
            for image in power.after_power_cut():
                key = homes[-1], image.key()
                wrecks.setdefault(key, (f"power cut {story}", homes[-1], image))
            # A recovery must also sync what the dead process left in the page cache.
            image = power.after_kill()
            key = homes[-1], image.key(), "kill"
            wrecks.setdefault(key, (f"kill {story}", homes[-1], image))

    unsynced = None if isinstance(case, UndoCase) else site.folder / case.source
    with closing(PowerVolume(case.volume(site), site.folder, unsynced)) as power:
        async with case.supervised(site, Steps(power.effects, note)) as host:
            await case.act(host, site)
    return list(wrecks.values())


def _copy_home(site, number):
    """SQLite syncs each commit, so what has been committed is what a power cut leaves."""
    copy, database = site.home.with_name(f"home-{number}"), site.home / DATABASE_NAME
    shutil.copytree(site.home, copy, ignore=shutil.ignore_patterns(f"{database.name}*", "*lock"))
    with (
        closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as live,
        closing(sqlite3.connect(copy / database.name)) as saved,
    ):
        live.backup(saved)
    return copy


async def _recover(case, site, image):
    with closing(PowerVolume.restored(case.volume(site), site.folder, image)) as power:
        case.check_after_kill(site)
        async with case.supervised(site, Steps(power.effects)) as host:
            await case.await_recovery(host, site)
            await case.check(host, site)
        worst = next(power.after_power_cut())
    shutil.rmtree(site.folder)
    PowerVolume.restored(case.volume(site), site.folder, worst).close()
    require(case.holds_result(site), "the finished task would not survive a second power cut")
