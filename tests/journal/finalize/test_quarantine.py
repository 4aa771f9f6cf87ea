"""Recovery that meets a surprise, and the operator who settles it."""

import asyncio
import errno
import json
import shutil
import sqlite3
import threading
from contextlib import closing
from functools import partial

import pytest

from hookrun.cli.drills import pictures
from hookrun.cli.drills.downloads import FILE, SAVE, TREE
from hookrun.journal.finalize.finalizer import Finalizer
from hookrun.journal.store.finalize import UpdateRow
from hookrun.supervisor import HookError, Supervisor
from support.finalizing import CASES, before_first, failure, installs, rigged
from support.hookctl import hookctl
from support.packages import shut_the_gate


def crashed(tmp_path, case="rename-file", after=installs):
    """A home without an owner, whose one open entry is returned with its site."""

    async def crash():
        async with rigged(case, tmp_path) as rig:
            site = await rig.interrupted(after)
            return site, await rig.entry(site)

    return asyncio.run(crash())


def states(site, *args, status=0):
    printed = hookctl(site.home, "recover", *args, "--json", status=status).stdout
    return [entry["state"] for entry in json.loads(printed)]


def task(site):
    return site.reports().tasks.get(site.folder.name)


def test_recover_finishes_what_a_crash_left(tmp_path):
    site, entry = crashed(tmp_path)
    assert entry.id in hookctl(site.home, "journal").stdout
    assert states(site) == ["completed"]
    assert pictures.take(site.folder) == CASES["rename-file"].after
    assert hookctl(site.home, "journal").stdout == ""
    (record,) = site.reports().journal.list(task_id=entry.task_id, finished=True)
    assert (record.recovered, record.problem) == (True, None)
    assert states(site, entry.id) == ["completed"]
    refused = hookctl(site.home, "recover", entry.id, "--roll-back", status=1)
    assert "nothing to roll back" in refused.stderr


@pytest.mark.parametrize("case", ["rename-tree", "nfs-file", "copy-tree", "replace"])
def test_an_open_entry_can_be_rolled_back(tmp_path, case):
    site, entry = crashed(tmp_path, case)
    assert states(site, entry.id, "--roll-back") == ["rolled_back"]
    assert pictures.take(site.folder) == CASES[case].before
    assert task(site).status == "queued"


@pytest.mark.parametrize(
    ("flag", "state"), [("--roll-back", "rolled_back"), ("--resolve", "resolved")]
)
def test_an_entry_can_be_closed_while_the_gate_is_shut(tmp_path, flag, state):
    site, entry = crashed(tmp_path)
    shut_the_gate(site.home)
    assert states(site, entry.id, flag) == [state]
    assert task(site).status == "queued"


@pytest.mark.parametrize("flags", [[], ["--retry"]])
def test_a_task_ends_only_once_the_gate_is_open(tmp_path, flags):
    site, entry = crashed(tmp_path, "copy-file", lambda step: step.action == "write")
    shut_the_gate(site.home)
    assert states(site, entry.id, *flags, status=1) == ["open"]
    assert pictures.take(site.folder) == CASES["copy-file"].after
    assert task(site).status == "finalizing"
    assert "cannot end yet" in hookctl(site.home, "journal", entry.id).stdout
    hookctl(site.home, "plugins", "abandon", "a.b")
    assert states(site, entry.id) == ["completed"]


@pytest.mark.guarantee(id="H13", holds=False)
def test_a_changed_target_is_quarantined_explained_and_retried(tmp_path):
    site, entry = crashed(tmp_path)
    target = site.folder / SAVE / "clip"
    target.write_bytes(FILE["."].upper())
    assert states(site, status=1) == states(site, status=1) == ["quarantined"]
    assert task(site).error.code == "plugin.finalize.recovery_quarantined"
    explained = hookctl(site.home, "journal", entry.id).stdout
    assert "the target is not what was recorded" in explained
    assert f"something else  {target}" in explained
    refusal = hookctl(site.home, "finalize", target, "--task", entry.task_id, status=1).stderr
    assert f"hookctl journal {entry.id}" in refusal
    assert states(site, entry.id, "--retry", status=1) == ["quarantined"]

    target.write_bytes(FILE["."])
    assert states(site, entry.id, "--retry") == ["completed"]
    assert (task(site).status, task(site).file_path) == ("completed", str(target))


@pytest.mark.parametrize(
    "damage",
    [
        "plan = '{'",
        "plan = x'ff00'",
        "plan = json_set(plan, '$.route', 'teleport')",
        "plan = json_set(plan, '$.original.sha256', 7)",
        "target = '/outside/the/save/folder'",
        "source = 'relative/../path'",
        "task = '[]'",
    ],
)
def test_a_damaged_entry_is_quarantined_and_can_be_resolved(tmp_path, damage):
    site, entry = crashed(tmp_path)
    with closing(sqlite3.connect(site.home / "hookrun.db")) as db, db:
        db.execute(f"UPDATE finalize_journal SET {damage} WHERE id = ?", [entry.id])
    before = pictures.take(site.folder)
    assert states(site, status=1) == ["quarantined"]
    assert "damaged" in hookctl(site.home, "journal", entry.id).stdout
    assert states(site, entry.id, "--resolve") == ["resolved"]
    assert pictures.take(site.folder) == before
    hookctl(site.home, "finalize", site.folder / SAVE / "clip", "--task", entry.task_id)


def test_an_equal_file_at_the_target_is_not_taken_for_ours(tmp_path):
    site, _ = crashed(tmp_path)
    shutil.copy(site.folder / SAVE / "clip", site.folder / "incoming/clip")
    assert states(site) == ["completed"]
    assert task(site).file_path == str(site.folder / SAVE / "clip (1)")
    assert (site.folder / SAVE / "clip").read_bytes() == FILE["."]


def test_an_output_that_is_gone_after_a_restart_leaves_the_download(tmp_path):
    site, _ = crashed(tmp_path, "replace", lambda step: step.action == "rmdir")
    (site.home / "output").unlink()
    assert states(site) == ["rolled_back"]
    assert pictures.take(site.folder) == CASES["replace"].before


@pytest.mark.parametrize("harm", ["target loses a file", "source gains a file"])
async def test_cleanup_keeps_a_source_that_the_target_does_not_cover(tmp_path, harm):
    async with rigged("cross-device-tree", tmp_path) as rig:
        site = await rig.new_site()
        source, target = site.folder / rig.case.source, site.folder / rig.case.target
        change = (source / "late").touch if "source" in harm else (target / "sub/two.bin").unlink
        assert (
            await rig.finalize(site, before_first(lambda s: s.action == "rename", change)) is None
        )
        entry = await rig.entry(site)
        assert (entry.state, entry.committed) == ("quarantined", True)
        assert pictures.take(source).items() >= TREE.items()
        with pytest.raises(HookError, match="cannot be undone"):
            await rig.host.journal.recover(entry.id, "roll_back")


@pytest.mark.guarantee(id="H12", holds=False)
@pytest.mark.parametrize("case", ["rename-tree", "link-file", "cross-device-file", "replace"])
async def test_a_failed_transaction_stores_nothing_and_puts_the_files_back(
    tmp_path, monkeypatch, case
):
    def refuse_the_last_part(change, db, apply=UpdateRow.apply):
        apply(change, db)
        if change.after.phase == "db_committed":
            failure(errno.ENOSPC)()

    monkeypatch.setattr(UpdateRow, "apply", refuse_the_last_part)
    async with rigged(case, tmp_path) as rig:
        site = await rig.new_site()
        error = await rig.finalize(site)
        assert (error.code, error.retryable) == ("plugin.finalize.db_commit_failed", True)
        assert (await rig.case.check_settled(rig.host, site, "once undone")).status == "queued"
        assert (await rig.entry(site)).compensated


@pytest.mark.guarantee(id="H12", holds=True)
async def test_the_task_and_its_entry_change_in_one_commit(tmp_path):
    seen = set()
    async with rigged("rename-tree", tmp_path) as rig:
        site = await rig.new_site()
        source, target = site.folder / "incoming/clip", site.folder / SAVE / "clip"
        reports = site.reports()

        def look(point, step):
            if (point.side, step.action) == ("after", "commit"):
                stored = task(site)
                committed = any(each.committed for each in reports.journal.list(finished=True))
                endings = len(reports.occurrences.list())
                seen.add((stored.status, *stored.files, committed, endings))

        rig.steps.fault = look
        await rig.host.finalize(site.folder.name, source, files=[f"{source}/one.bin"])
        rig.steps.fault = None
    assert seen == {
        ("finalizing", f"{source}/one.bin", False, 0),
        ("completed", f"{target}/one.bin", True, 1),
    }


@pytest.mark.guarantee(id="H8", holds=False)
@pytest.mark.parametrize("path", ["incoming/clip", f"{SAVE}/clip"])
async def test_another_task_waits_for_an_entry_that_could_still_move_its_file(tmp_path, path):
    async with rigged("link-file", tmp_path) as rig:
        site = await rig.interrupted(installs)
        again = partial(rig.host.finalize, "again", site.folder / path, save_dir=site.folder)
        with pytest.raises(HookError, match=(await rig.entry(site)).id) as raised:
            await again()
        assert (raised.value.code, raised.value.retryable) == ("host.recovery_pending", True)
        await rig.recover(site)
        assert (await again()).status == "completed"


async def test_two_tasks_for_one_download_move_it_once(tmp_path, monkeypatch):
    both_have_read_it = threading.Barrier(2)

    def together(*args, hold=Finalizer.hold, **keywords):
        held = hold(*args, **keywords)
        both_have_read_it.wait()
        return held

    monkeypatch.setattr(Finalizer, "hold", together)
    pictures.draw(FILE, source := tmp_path / "clip")
    async with Supervisor(tmp_path / "home") as host:
        calls = [host.finalize(task_id, source, save_dir=tmp_path / SAVE) for task_id in "12"]
        endings = await asyncio.gather(*calls, return_exceptions=True)
        assert await host.journal.list() == []
    assert [each.code for each in endings if isinstance(each, HookError)] == ["host.source_changed"]
    assert pictures.take(tmp_path / SAVE) == pictures.placed(FILE, "clip")


def test_misuse_is_named(tmp_path):
    home = tmp_path / "home"
    assert "no entry 'f00d'" in hookctl(home, "journal", "f00d", status=1).stderr
    assert "no entry 'f00d'" in hookctl(home, "recover", "f00d", "--resolve", status=1).stderr
    hookctl(home, "recover", "--resolve", status=2)
    hookctl(home, "recover", "f00d", "--resolve", "--retry", status=2)
    assert "not a folder" in hookctl(home, "doctor", tmp_path / "absent", status=2).stderr


def test_doctor_leaves_nothing_behind(tmp_path):
    (tmp_path / SAVE).mkdir()
    found = json.loads(hookctl(tmp_path / "home", "doctor", tmp_path / SAVE, "--json").stdout)
    assert (found["volume"]["file_method"], found["volume"]["name_bytes"]) == ("noreplace", 255)
    assert found["problems"] == []
    assert pictures.take(tmp_path) == {".": None, SAVE: None}
