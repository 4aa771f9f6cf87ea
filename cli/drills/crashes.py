"""Kills a supervisor at each side of every step of a case, and then kills its recovery.

A trial is a list of points. The first is in the case's own work, each further one in the start
that follows. After the last kill a supervisor recovers undisturbed, and the promise is checked.
"""

import asyncio
import os
import random
import re
import shutil
import signal
import tempfile
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Final, cast

from hookrun.cli.drills.case import Case, TrialSite
from hookrun.cli.drills.child import ForkedCall, Killed, spread
from hookrun.cli.drills.outcome import CaseResult, DrillOptions
from hookrun.cli.drills.promises import PATIENCE, BrokenPromise, as_broken
from hookrun.cli.drills.steps import DrillStep, Point, Side, Steps, points
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.api.supervisor import Supervisor

_POINT: Final = re.compile(r"(before|after):([1-9][0-9]{0,5})")

Work = Callable[[Supervisor, TrialSite], Awaitable[None]]


@dataclass
class CrashTrial:
    points: tuple[Point, ...]
    # Where each kill struck. A point beyond the last step is never reached.
    kills: list[str] = field(default_factory=list)
    recovery_steps: int = 0
    ending: str | None = None
    problem: str | None = None


class CaseRunner:
    """One case, ready to be tried any number of times. Homes and files may be on two volumes."""

    def __init__(self, case: Case, homes: Path, files: Path) -> None:
        self.case = case
        self._homes = homes
        self._files = files
        self._template = homes / f"{case.name}.home"

    async def prepare(self) -> None:
        with self.site() as site:
            async with self.case.supervised(site, Steps(self.case.volume(site))) as host:
                await self.case.prepare(host, site)
            shutil.copytree(site.home, self._template)

    async def rehearse(self) -> list[DrillStep]:
        """The case's steps. Run in this process, it also loads all that the children will need."""
        with self.site() as site:
            self.case.lay_out(site)
            steps = await self._run(site, self.case.act, None)
            await self._recover_and_check(site)
        return steps

    @contextmanager
    def site(self) -> Iterator[TrialSite]:
        with (
            tempfile.TemporaryDirectory(dir=self._homes) as private,
            tempfile.TemporaryDirectory(dir=self._files) as folder,
        ):
            site = TrialSite(Path(private, "home"), Path(folder), Path(private, "diary"))
            if self._template.exists():
                shutil.copytree(self._template, site.home)
            yield site

    def attempt(self, at: tuple[Point, ...]) -> CrashTrial:
        trial = CrashTrial(at)
        with self.site() as site:
            self.case.lay_out(site)
            try:
                for index, point in enumerate(at):
                    self._kill(site, self.case.await_recovery if index else self.case.act, point)
                    self.case.check_after_kill(site)
                with ForkedCall(lambda: asyncio.run(self._recover_and_check(site))) as child:
                    trial.recovery_steps, trial.ending = child.result()
            except Exception as error:
                trial.problem = str(as_broken(error))
            trial.kills = site.notes("kill")
        return trial

    def _kill(self, site: TrialSite, work: Work, point: Point) -> None:
        with ForkedCall(lambda: asyncio.run(self._run(site, work, point))) as victim:
            try:
                victim.result()
            except Killed:
                return

    async def _run(self, site: TrialSite, work: Work, fatal: Point | None) -> list[DrillStep]:
        if work == self.case.act:
            await self.case.lead_up(site)
        steps = Steps(self.case.volume(site), partial(_die_at, site, fatal))
        async with self.case.supervised(site, steps) as host:
            await work(host, site)
        return steps.taken

    async def _recover_and_check(self, site: TrialSite) -> tuple[int, str]:
        steps = Steps(self.case.volume(site))
        async with self.case.supervised(site, steps) as host:
            await self.case.await_recovery(host, site)
            return len(steps.taken), await self.case.check(host, site)


def crash_each(cases: Iterable[Case], options: DrillOptions, homes: Path) -> Iterator[CaseResult]:
    replay = _parse(options)
    for case in cases:
        if not options.wants(case.name):
            continue
        if obstacle := case.obstacle():
            yield CaseResult(drill=options.drill, case=case.name, trials=0, summary=obstacle)
        else:
            yield _crash(CaseRunner(case, homes, options.scratch), options, replay)


def _crash(runner: CaseRunner, options: DrillOptions, replay: tuple[Point, ...]) -> CaseResult:
    name, when = runner.case.name, "with no kill at all"
    row = partial(CaseResult, drill=options.drill, case=name)
    try:
        asyncio.run(runner.prepare())
        steps = len(asyncio.run(asyncio.wait_for(runner.rehearse(), PATIENCE)))
        when = "outside any trial"
        trials = [runner.attempt(replay)] if replay else _explore(runner, steps, options)
    except (BrokenPromise, HookError, OSError) as error:
        return row(summary="", failures=[options.failure(name, f"{when}, {as_broken(error)}")])
    failures = [
        options.failure(name, _story(trial), ",".join(map(str, trial.points)))
        for trial in trials
        if trial.problem
    ]
    if not (failures or any(trial.kills for trial in trials)):
        failures = [options.failure(name, "no kill struck, so nothing was shown", options.at)]
    return row(trials=len(trials), summary=_summary(steps, trials), failures=failures)


def _explore(runner: CaseRunner, steps: int, options: DrillOptions) -> list[CrashTrial]:
    chance = random.Random(f"{options.seed} {runner.case.name}")
    once = _sample(runner, steps, options.sample, chance) if options.sample else _all(runner, steps)
    twice = []
    for trial in once:
        again = points(trial.recovery_steps) if trial.kills else []
        if again and not options.thorough:
            again = [chance.choice(again)]
        twice += [(*trial.points, point) for point in again]
    return once + spread(runner.attempt, twice)


def _all(runner: CaseRunner, steps: int) -> list[CrashTrial]:
    trials = spread(runner.attempt, [(point,) for point in points(steps)])
    # Threads can take more steps than at the rehearsal: go on until a run meets no kill.
    while trials[-1].kills:
        steps += 1
        trials += spread(runner.attempt, [(point,) for point in points(steps)[-2:]])
    return trials


def _sample(runner: CaseRunner, steps: int, kills: int, chance: random.Random) -> list[CrashTrial]:
    left = chance.sample(points(steps), 2 * steps)
    trials: list[CrashTrial] = []
    # They can also take fewer, and a point that was never reached does not count.
    while left and (wanted := kills - sum(bool(trial.kills) for trial in trials)):
        trials += spread(runner.attempt, [(point,) for point in left[:wanted]])
        del left[:wanted]
    return trials


def _die_at(site: TrialSite, fatal: Point | None, point: Point, step: DrillStep) -> None:
    if point == fatal:
        site.note("kill", f"{point.side} step {point.number} ({step})")
        os.kill(os.getpid(), signal.SIGKILL)


def _parse(options: DrillOptions) -> tuple[Point, ...]:
    if options.at is None:
        return ()
    found = [_POINT.fullmatch(word) for word in options.at.split(",")]
    if not all(found) or len(options.cases) != 1:
        advice = "--at needs one --case, and points such as `after:7` or `after:7,before:2`."
        raise HookError(HostCode.INVALID_ARGUMENT, advice)
    return tuple(Point(cast(Side, each[1]), int(each[2])) for each in found if each)


def _summary(steps: int, trials: list[CrashTrial]) -> str:
    kills = sum(len(trial.kills) for trial in trials)
    endings = Counter(trial.ending for trial in trials if trial.ending)
    seen = ", ".join(f"{count} {ending}" for ending, count in endings.most_common())
    return f"{steps} steps, {kills} kills: {seen or 'no good ending'}"


def _story(trial: CrashTrial) -> str:
    if not trial.kills:
        return f"before any kill, {trial.problem}"
    return f"killed {', then in recovery '.join(trial.kills)}: {trial.problem}"
