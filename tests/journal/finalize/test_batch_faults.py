"""A plan and an undo under I/O errors at every step. HOOKRUN_THOROUGH=1 tries every case."""

import errno

import pytest

from hookrun.cli.drills.case import TrialSite
from hookrun.cli.drills.plans import UndoCase
from hookrun.cli.drills.promises import BrokenPromise
from support.finalizing import BATCHES, at, failing_from, failure, rigged
from support.thorough import cases

FAULTS = {
    "once": lambda number: at(("before", number), failure(errno.EIO)),
    "lasting": lambda number: failing_from(number, errno.ENOSPC),
    "lost_reply": lambda number: at(("after", number), failure(errno.EIO)),
}
USUAL = [("plan-move", "lasting"), ("plan-nfs", "once"), ("undo-plan", "once")]
EVERY = [(name, fault) for name in BATCHES for fault in FAULTS]


async def new_site(rig):
    site = await rig.new_site()
    await rig.host.reload()
    if isinstance(rig.case, UndoCase):
        await rig.case.undone.act(rig.host, site)
    return site


@pytest.mark.parametrize(("name", "fault"), cases(EVERY, usually=USUAL))
async def test_an_error_leaves_all_or_nothing_and_a_retry_completes(tmp_path, name, fault):
    async with rigged(case := BATCHES[name], tmp_path) as rig:
        await case.prepare(rig.host, TrialSite(rig.home, tmp_path, tmp_path / "diary"))
        assert await rig.finalize(await new_site(rig)) is None
        for number, step in list(enumerate(rig.steps.taken, 1)):
            if fault == "lost_reply" and step.action == "create":
                continue
            site = await new_site(rig)
            try:
                await rig.finalize(site, FAULTS[fault](number))
                case.check_after_kill(site)
                await rig.recover(site)
                await case.act(rig.host, site)
                assert case.is_done(await case.check_settled(rig.host, site, "in the end"), site)
            except (AssertionError, BrokenPromise) as error:
                raise BrokenPromise(f"at step {number} ({step}): {error}") from error
