"""One supervisor that finalizes many downloads, each in a folder of its own, under faults."""

import errno
import itertools
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from unittest import mock

from hookrun.cli.drills import pictures
from hookrun.cli.drills.case import TrialSite
from hookrun.cli.drills.downloads import FILE, SAVE, FinalizeCase, task_id
from hookrun.cli.drills.finalize import CASES as DRILLED
from hookrun.cli.drills.plans import AllOrNone, PlanCase, UndoCase
from hookrun.cli.drills.steps import Steps
from hookrun.cli.drills.volumes import Volume, refusal
from hookrun.journal.finalize.finalizer import Finalizer
from hookrun.journal.finalize.planning import PluginOutput
from hookrun.supervisor import HookError, Supervisor
from support.clock import ManualClock

OUTPUT = b"what the plugin made\n"
NFS = Volume(noreplace=False)
EXFAT = Volume(noreplace=False, links=False)
PLACEHOLDERS = {"allow_placeholder": True}


@dataclass(frozen=True)
class Replaced(FinalizeCase):
    """The plan names a plugin's output, as it does after a transcode."""

    output: bytes = OUTPUT

    @property
    def result(self):
        return {".": self.output}

    async def act(self, host, site):
        draft = site.home / "output"
        draft.unlink(missing_ok=True)
        draft.write_bytes(self.output)
        commit, output = Finalizer.commit, PluginOutput("acme.transcoder", str(draft))

        def with_output(finalizer, hold, plan, *rest, **keywords):
            return commit(finalizer, hold, replace(plan, replacement=output), *rest, **keywords)

        with mock.patch.object(Finalizer, "commit", with_output):
            await super().act(host, site)


_HERE = f"{SAVE}/clip"
CASES = {
    case.name: case
    for case in [
        *(case for case in DRILLED if type(case) is FinalizeCase),
        Replaced("replace", FILE, source=_HERE),
        Replaced("replace-elsewhere", FILE),
        Replaced("replace-nfs", FILE, source=_HERE, disk=NFS),
        Replaced("replace-exfat", FILE, source=_HERE, disk=EXFAT, policy=PLACEHOLDERS),
    ]
}
_PLAN_NFS = PlanCase("plan-nfs", mode="link", disk=NFS)
BATCHES = {
    case.name: case
    for case in [
        *(case for case in DRILLED if isinstance(case, AllOrNone)),
        _PLAN_NFS,
        PlanCase("plan-exfat", disk=EXFAT, policy=PLACEHOLDERS),
        UndoCase("undo-nfs", disk=NFS, undone=_PLAN_NFS),
        UndoCase("undo-tree", undone=CASES["rename-tree"]),
    ]
}


class Rig:
    host: Supervisor

    def __init__(self, case, home, files):
        self.case = case
        self.home = home
        self.clock = ManualClock()
        self.steps = Steps(case.disk)
        self._files = files
        self._numbers = itertools.count()

    @asynccontextmanager
    async def running(self):
        options = {"settings": self.case.settings(), "effects": self.steps.effects}
        async with Supervisor(self.home, clock=self.clock, **options) as self.host:
            yield self

    async def new_site(self):
        folder = self._files / f"trial-{next(self._numbers)}"
        folder.mkdir()
        site = TrialSite(self.home, folder, self.home / "diary")
        self.case.lay_out(site)
        await self.case.create(self.host, site)
        return site

    async def finalize(self, site, fault=None):
        """The error, or None. `fault` lasts only as long as the call."""
        self.steps.taken.clear()
        self.steps.fault = fault
        try:
            await self.case.act(self.host, site)
        except HookError as error:
            return error
        finally:
            self.steps.fault = None
        return None

    async def rehearse(self):
        """The steps of an undisturbed finalize."""
        site = await self.new_site()
        assert await self.finalize(site) is None
        steps = list(self.steps.taken)
        await self.case.check_settled(self.host, site, "undisturbed")
        return steps

    async def interrupted(self, after):
        """A site as a crash would leave it, right behind the last step that `after` accepts."""
        count = sum(map(after, await self.rehearse()))

        def fault(point, _):
            if point.side == "before" and sum(map(after, self.steps.taken[:-1])) == count:
                raise refusal(errno.EIO)

        site = await self.new_site()
        await self.finalize(site, fault)
        return site

    async def entry(self, site):
        """The task's latest."""
        return (await self.host.journal.list(task_id=task_id(site), finished=True))[-1]

    async def task(self, site):
        return await self.host.tasks.get(task_id(site))

    async def recover(self, site, action="resume"):
        entries = await self.host.journal.list(task_id=task_id(site))
        return [await self.host.journal.recover(entry.id, action) for entry in entries]

    async def named_places(self, site):
        """What is at each place that hookctl names for the task."""
        paths = {site.folder / self.case.source, (await self.task(site)).file_path}
        for entry in await self.host.journal.list(task_id=task_id(site)):
            paths |= {place.path for place in (await self.host.journal.explain(entry.id)).places}
        return [pictures.take(site.folder / path) for path in paths if path]


def rigged(case, tmp_path, files=None):
    case = CASES[case] if isinstance(case, str) else case
    return Rig(case, tmp_path / "home", files or tmp_path).running()


def failing_from(number, code=errno.EIO):
    """No step happens from this one on, which for the disk and the database is a crash."""

    def fault(point, _):
        if point.side == "before" and point.number >= number:
            raise refusal(code)

    return fault


def at(moment, action):
    """Calls `action` at one side of one step."""
    return lambda point, _: action() if tuple(point) == moment else None


def before_first(wanted, action):
    """Calls `action` before the first step that `wanted` accepts."""
    pending = [action]
    return lambda point, step: pending.pop()() if pending and wanted(step) else None


def failure(code):
    def fail():
        raise refusal(code)

    return fail


def installs(step):
    return step.action in ("rename", "rename_noreplace", "link") and step.subjects[-1] == "clip"
