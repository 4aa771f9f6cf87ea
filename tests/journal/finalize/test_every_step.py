"""Each kind of trouble, at every step that the seam shows. The drill does the same with SIGKILL.

By default each kind tries the routes that tell it most. HOOKRUN_THOROUGH=1 tries them all.
"""

import errno

import pytest

from hookrun.cli.drills import pictures
from hookrun.cli.drills.downloads import FILE, SAVE, FinalizeCase, task_id
from hookrun.cli.drills.promises import BrokenPromise
from hookrun.journal.effects import linux
from hookrun.journal.finalize.identity import Inspector
from support import mounts
from support.finalizing import CASES, PLACEHOLDERS, at, failing_from, failure, installs, rigged
from support.thorough import cases

STRANGER = b"written by another program\n"


def routes(*usual):
    return pytest.mark.parametrize("case", cases(CASES, usually=usual))


async def at_every_step(rig, trial, first=1):
    for number, step in list(enumerate(await rig.rehearse(), 1))[first - 1 :]:
        try:
            await trial(rig, await rig.new_site(), number, step)
        except (AssertionError, BrokenPromise) as error:
            raise BrokenPromise(f"at step {number} ({step}): {error}") from error


async def survives(rig, site, fault):
    """The download is whole, and once the fault has cleared a retry completes the task."""
    error = await rig.finalize(site, fault)
    assert error is None or error.retryable or error.code == "host.outcome_unknown", error
    completed = (await rig.task(site)).status == "completed"
    assert completed == (error is None)
    assert (rig.case.result if completed else rig.case.content) in await rig.named_places(site)
    assert await rig.finalize(site) is None
    await rig.recover(site)
    assert (await rig.case.check_settled(rig.host, site, "in the end")).status == "completed"


async def one_error(rig, site, number, _):
    code = errno.EIO if number % 2 else errno.ENOSPC
    await survives(rig, site, at(("before", number), failure(code)))


async def lasting_error(rig, site, number, _):
    await survives(rig, site, failing_from(number, errno.ENOSPC if number % 2 else errno.EIO))


async def lost_reply(rig, site, number, step):
    """The step is done, and its caller is told otherwise."""
    if step.action in ("commit", "rename", "rename_noreplace", "link", "unlink", "mkdir"):
        await survives(rig, site, at(("after", number), failure(errno.EIO)))


@pytest.mark.guarantee(id="H23", holds=True)
@pytest.mark.guarantee(id="H13", holds=True)
@pytest.mark.parametrize("trial", [one_error, lasting_error, lost_reply])
@routes("rename-tree", "replace-nfs")
async def test_an_error_loses_nothing_and_a_retry_completes(tmp_path, case, trial):
    async with rigged(case, tmp_path) as rig:
        await at_every_step(rig, trial)


@pytest.mark.guarantee(id="H23", holds=True)
@routes("cross-device-tree")
async def test_a_copy_between_devices_survives_a_lasting_error(tmp_path, case):
    async with rigged(case, tmp_path) as rig:
        await at_every_step(rig, lasting_error)


async def test_a_volume_that_folds_case_survives_errors(tmp_path):
    taken = {"target": f"{SAVE}/clip (1)", "bystanders": (f"{SAVE}/CLIP",)}
    case = FinalizeCase("folded", FILE, policy=PLACEHOLDERS, **taken)
    with mounts.exfat(tmp_path / "stick") as stick:
        async with rigged(case, tmp_path, stick) as rig:
            await at_every_step(rig, lasting_error)


async def test_a_tree_that_is_moved_by_links_on_a_pool_survives_errors(tmp_path):
    (tmp_path / "branch").mkdir()
    with mounts.mergerfs(tmp_path / "pool", [tmp_path / "branch"], "xattr=nosys") as pool:
        async with rigged("rename-tree", tmp_path, pool) as rig:
            await at_every_step(rig, lasting_error)
            assert (await rig.host.journal.list(finished=True))[0].route == "link_tree"


def contents(folder):
    return set(pictures.take(folder).values())


def scribble(path):
    """Changes a download and keeps its size. Returns the new bytes, or None if it is not there."""
    file = path / "one.bin" if path.is_dir() else path
    if not file.is_file() or not file.stat().st_size:
        return None
    with file.open("r+b") as opened:
        opened.write(STRANGER[:8])
    return file.read_bytes()


async def meddle(rig, site, number, act):
    """Returns what `act` returned, once recovery has had its turn too."""
    results = []
    await rig.finalize(site, at(("before", number), lambda: results.append(act())))
    await rig.recover(site)
    assert (await rig.task(site)).status != "finalizing"
    for bystander in rig.case.bystanders:
        assert (site.folder / bystander).read_bytes() == rig.case.before[bystander]
    return results[0]


async def source_is_edited(rig, site, number, _):
    if edited := await meddle(rig, site, number, lambda: scribble(site.folder / rig.case.source)):
        assert edited in contents(site.folder), "the edit was deleted"


async def source_is_swapped(rig, site, number, step):
    source = site.folder / rig.case.source
    # What the operator accepts with `allow_placeholder`: the placeholder itself changes hands.
    if rig.case.policy == PLACEHOLDERS and rig.case.source == rig.case.target and installs(step):
        return

    def swap():
        if source.exists():
            source.rename(source.with_name("taken-away"))
        source.write_bytes(STRANGER)

    await meddle(rig, site, number, swap)
    assert STRANGER in contents(site.folder), "the newcomer was deleted"


async def target_is_taken(rig, site, number, _):
    target = site.folder / rig.case.target

    def take():
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            return target.write_bytes(STRANGER)
        return None

    if await meddle(rig, site, number, take):
        assert target.read_bytes() == STRANGER, "the newcomer was overwritten"
        task = await rig.task(site)
        assert pictures.take(site.folder / task.file_path) == rig.case.result


async def target_is_edited(rig, site, number, _):
    target = site.folder / rig.case.target

    def edit():
        entries = site.reports().journal.list(task_id=task_id(site))
        return scribble(target), entries and entries[0].phase

    edited, phase = await meddle(rig, site, number, edit)
    if edited:
        assert edited in contents(site.folder), "the edit was deleted"
        # Only a commit that was already under way can vouch for bytes that it has not seen.
        if phase in ("prepared", "target_staged", "source_preserved"):
            assert (await rig.task(site)).status != "completed", "the edit went unnoticed"


async def parent_becomes_a_link(rig, site, number, _):
    folder, elsewhere = (site.folder / rig.case.target).parent, site.folder / "elsewhere"
    elsewhere.mkdir()

    def swap():
        folder.parent.mkdir(exist_ok=True)
        if folder.exists():
            folder.rename(site.folder / "moved")
        folder.symlink_to(elsewhere)

    await rig.finalize(site, at(("before", number), swap))
    await rig.recover(site)
    assert not list(elsewhere.iterdir()), "the link was followed"
    found = contents(site.folder)
    assert {*rig.case.content.values()} <= found or {*rig.case.result.values()} <= found


# Until then a change is part of the download, and a link in the save folder's path is resolved.
ONCE_READ = 3
WRITERS = source_is_edited, source_is_swapped, target_is_taken, target_is_edited


@pytest.mark.guarantee(id="H10", holds=False)
@pytest.mark.parametrize("trial", [*WRITERS, parent_becomes_a_link])
@routes("rename-file", "cross-device-file")
async def test_another_program_changes_things(tmp_path, case, trial):
    async with rigged(case, tmp_path) as rig:
        await at_every_step(rig, trial, ONCE_READ)


@pytest.mark.parametrize("trial", [source_is_edited, target_is_taken])
async def test_another_program_meets_a_replacement(tmp_path, trial):
    async with rigged("replace", tmp_path) as rig:
        await at_every_step(rig, trial, ONCE_READ)


async def test_a_missing_identity_check_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(Inspector, "matches", lambda *_: True)
    async with rigged("cross-device-file", tmp_path) as rig:
        with pytest.raises(BrokenPromise, match="the edit was deleted"):
            await at_every_step(rig, source_is_edited, ONCE_READ)


async def test_a_missing_no_replace_flag_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(linux, "_RENAME_NOREPLACE", 0)
    async with rigged("rename-file", tmp_path) as rig:
        with pytest.raises(BrokenPromise, match="the newcomer was overwritten"):
            await at_every_step(rig, target_is_taken)
