"""The command line that all drills share: options, a scratch folder, the table, the exit status."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Final

import click

from hookrun.cli.drills.child import stopping_cleanly
from hookrun.cli.drills.outcome import CaseResult, Drill, DrillOptions
from hookrun.cli.drills.scratch import scratch_folder
from hookrun.cli.output import json_option, print_json, print_line, print_table, say
from hookrun.cli.paths import UserPath

_FAILURES_SHOWN: Final = 3

_directory = click.option(
    "--dir",
    "directory",
    type=UserPath(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Make the scratch folder here, to try this volume.  [default: the temporary folder]",
)
_seed = click.option(
    "--seed", type=click.IntRange(0), metavar="N", help="Repeat an earlier run's random choices."
)
_sample = click.option(
    "--sample", type=click.IntRange(1), metavar="N", help="Try only N kills of each case."
)
_thorough = click.option(
    "--thorough", is_flag=True, help="After each kill, kill recovery at every step, not at one."
)
_at = click.option(
    "--at", metavar="POINTS", help="Replay one trial, such as `after:7` or `after:7,before:2`."
)


def drill_command(
    name: str,
    drills: Drill | Mapping[str, Drill],
    *,
    help: str,
    cases: Collection[str] = (),
    steps: bool = False,
) -> click.Command:
    """With `steps`, the command has the options of a drill that kills at every step."""
    named = drills if isinstance(drills, Mapping) else {name: drills}

    def callback(*, as_json: bool, directory: Path | None, seed: int | None, **rest: Any) -> None:
        seed = secrets.randbelow(1_000_000) if seed is None else seed
        say(f"Seed {seed}.")
        outcomes = []
        for each, run in named.items():
            with stopping_cleanly(), scratch_folder(directory) as scratch:
                options = DrillOptions(
                    drill=each, scratch=scratch, directory=directory, seed=seed, **rest
                )
                for outcome in run(options):
                    say(f"{outcome.drill} {outcome.case}: {_verdict(outcome)}")
                    outcomes.append(outcome)
        (print_json if as_json else _print_outcomes)(outcomes)
        if any(outcome.failures for outcome in outcomes):
            click.get_current_context().exit(1)

    case = click.option(
        "--case",
        "cases",
        type=click.Choice(list(cases)),
        multiple=True,
        help="Run only this case. May be repeated.",
    )
    wanted = [
        (_directory, True),
        (_seed, True),
        (case, cases),
        (_at, cases and steps),
        (_sample, steps),
        (_thorough, steps),
        (json_option, True),
    ]
    command = click.command(name, help=help)(callback)
    for option, offered in wanted:
        command = option(command) if offered else command
    return command


def _verdict(outcome: CaseResult) -> str:
    if outcome.failures:
        return f"FAILED {len(outcome.failures)}"
    return "ok" if outcome.trials else "skipped"


def _print_outcomes(outcomes: Sequence[CaseResult]) -> None:
    print_table(
        ["DRILL", "CASE", "TRIALS", "RESULT", "SEEN"],
        ([each.drill, each.case, each.trials, _verdict(each), each.summary] for each in outcomes),
    )
    for outcome in outcomes:
        for failure in outcome.failures[:_FAILURES_SHOWN]:
            print_line("")
            print_line(f"{outcome.drill} {outcome.case}: {failure.problem}")
            print_line(f"  replay: {failure.replay}")
        if more := outcome.failures[_FAILURES_SHOWN:]:
            print_line(f"  and {len(more)} more, which --json lists")
