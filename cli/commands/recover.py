"""`hookctl recover`."""

from typing import Literal

import click

from hookrun.cli.output import json_option, print_records, say
from hookrun.cli.paging import every
from hookrun.cli.shell import writing
from hookrun.supervisor import HookError, JournalEntry, RecoveryAction


@click.command()
@click.argument("entry_id", metavar="[ID]", required=False)
@click.option("--retry", is_flag=True, help="Lift the entry's quarantine, and go on.")
@click.option("--roll-back", is_flag=True, help="Return the download to where it was.")
@click.option("--resolve", is_flag=True, help="Close the entry, and touch no file.")
@json_option
def recover(
    entry_id: str | None, retry: bool, roll_back: bool, resolve: bool, as_json: bool
) -> None:
    """Finish the installs and file commits that were interrupted, or act on the entry named ID.

    It exits with 1 if anything is still unfinished. A quarantine is left alone unless an option
    says what to do with it; `hookctl journal ID` helps to choose.
    """
    flags: dict[RecoveryAction, bool] = {"retry": retry, "roll_back": roll_back, "resolve": resolve}
    chosen = [action for action, given in flags.items() if given]
    if len(chosen) > (0 if entry_id is None else 1):
        raise click.UsageError("Give an entry's ID and one of --retry, --roll-back and --resolve.")
    if entry_id is None:
        entries = _recover_everything()
    else:
        entries = _act([entry_id], chosen[0] if chosen else "resume")
    print_records(
        entries,
        {
            "Id": lambda entry: entry.id,
            "Task": lambda entry: entry.task_id,
            "State": lambda entry: entry.state,
            "Problem": lambda entry: entry.problem,
        },
        as_json=as_json,
        empty="No file commit was unfinished.",
    )
    if any(entry.state in ("open", "quarantined") for entry in entries):
        say("`hookctl journal ID` says where an entry's bytes are, and what to do.")
        raise SystemExit(1)


def _recover_everything() -> list[JournalEntry]:
    """Installs come first: until they are settled, no task may end."""
    with writing("repair") as host:
        if not (installs := host.plugins.recover()).safe_to_admit:
            raise installs.as_exception()
        entry_ids = [entry.id for entry in every(host.journal.list)]
    return _act(entry_ids, "resume")


def _act(entry_ids: list[str], action: RecoveryAction) -> list[JournalEntry]:
    def act_as(purpose: Literal["tasks", "repair"]) -> list[JournalEntry]:
        with writing(purpose) as host:
            return [host.journal.recover(entry_id, action) for entry_id in entry_ids]

    # An owner for tasks resumes every open entry as it starts, before it could be told not to.
    if action in ("resume", "retry"):
        try:
            return act_as("tasks")
        except HookError as error:
            if error.code != "host.packages_need_recovery":
                raise
    return act_as("repair")
