"""What every drill is given, and what it gives back."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hookrun.cli.drills.promises import as_broken
from hookrun.protocol.errors import HookError
from hookrun.protocol.records import Record


class Failure(Record, frozen=True, kw_only=True):
    problem: str
    # The command that runs this one trial again.
    replay: str


class CaseResult(Record, frozen=True, kw_only=True):
    """One row of the table: a case, tried one or more times."""

    drill: str
    case: str
    trials: int = 1
    # What was seen, in a few words. With no trials, why the case cannot run here.
    summary: str
    failures: list[Failure] = []


@dataclass(frozen=True, kw_only=True)
class DrillOptions:
    drill: str
    # An empty folder, inside `directory` if the user named one. It is removed afterwards.
    scratch: Path
    directory: Path | None = None
    seed: int = 0
    cases: tuple[str, ...] = ()
    # For the drills that kill at every step.
    at: str | None = None
    sample: int | None = None
    thorough: bool = False
    # For the cluster's. The URL may hold a password, so no replay shows it.
    database: str | None = field(default=None, repr=False)
    nodes: int = 0

    def wants(self, case: str) -> bool:
        return not self.cases or case in self.cases

    def try_once(self, case: str, trial: Callable[[], str]) -> CaseResult:
        """`trial` says what it saw. A coded error, such as a wrong password, ends the drill."""
        try:
            return CaseResult(drill=self.drill, case=case, summary=trial())
        except HookError:
            raise
        except Exception as error:
            failure = self.failure(case, str(as_broken(error)))
            return CaseResult(drill=self.drill, case=case, summary="", failures=[failure])

    def failure(self, case: str, problem: str, at: str | None = None) -> Failure:
        words = ["hookctl", "drill", self.drill, "--case", case, "--seed", str(self.seed)]
        words += ["--at", at] if at else []
        words += ["--nodes", str(self.nodes)] if self.nodes else []
        words += ["--dir", str(self.directory)] if self.directory else []
        return Failure(problem=problem, replay=shlex.join(words))


Drill = Callable[[DrillOptions], Iterator[CaseResult]]
