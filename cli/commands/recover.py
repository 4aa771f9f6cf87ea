"""`hookctl recover`."""

import signal
from typing import Literal

import click

from hookrun import supervisor
from hookrun.cli.application import app_keyword, app_option
from hookrun.cli.host_log import log_to_stderr
from hookrun.cli.output import json_option, print_json, print_records, say
from hookrun.cli.paging import every
from hookrun.cli.shell import current_home, writing
from hookrun.supervisor import HookError, JournalEntry, RecoveryAction


@click.command()
@click.argument("entry_id", metavar="[ID]", required=False)
@click.option("--retry", is_flag=True, help="Lift the entry's quarantine, and go on.")
@click.option("--roll-back", is_flag=True, help="Return the download to where it was.")
@click.option("--resolve", is_flag=True, help="Close the entry, and touch no file.")
@click.option("--packages", is_flag=True, help="Be the job before a rollout: installs only.")
@app_option(help="With --packages: the application whose hooks the plugins handle.")
@json_option
def recover(
    entry_id: str | None,
    retry: bool,
    roll_back: bool,
    resolve: bool,
    packages: bool,
    app: str | None,
    as_json: bool,
) -> None:
    """Finish the installs and file commits that were interrupted, or act on the entry named ID.

    It exits with 1 if anything is still unfinished. A quarantine is left alone unless an option
    says what to do with it; `hookctl journal ID` helps to choose.

    With --packages it also fetches the installs that are queued, publishes what is active if
    [kubernetes] is set, and exits with 0 only if nodes may start.
    """
    flags: dict[RecoveryAction, bool] = {"retry": retry, "roll_back": roll_back, "resolve": resolve}
    chosen = [action for action, given in flags.items() if given]
    if len(chosen) > (0 if entry_id is None else 1):
        raise click.UsageError("Give an entry's ID and one of --retry, --roll-back and --resolve.")
    if (packages and entry_id is not None) or (app is not None and not packages):
        raise click.UsageError("--packages takes no ID, and --app goes with --packages.")
    if packages:
        _run_job(app, as_json)
        return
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


def _run_job(app: str | None, as_json: bool) -> None:
    log_to_stderr("warning")
    # So that it leaves the cluster in order. A container's first process would ignore the signal.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    recovery = supervisor.recover_packages(current_home(), **app_keyword(app))
    if as_json:
        print_json(recovery)
    else:
        tenant = "Tenant" if any(row.tenant for row in recovery.outcomes) else ""
        print_records(
            recovery.outcomes,
            {
                "Plugin": lambda row: row.plugin_id,
                "Outcome": lambda row: row.outcome,
                tenant: lambda row: row.tenant,
            },
            as_json=False,
            empty="No install was unfinished.",
        )
    if not recovery.safe_to_admit:
        raise recovery.as_exception()


def _recover_everything() -> list[JournalEntry]:
    """Installs come first: until they are settled, no task may end."""
    with writing("repair") as host:
        try:
            if not (installs := host.plugins.recover()).safe_to_admit:
                raise installs.as_exception()
        except HookError as error:
            # The runtime role leaves installs to the job. Its home's files are still its own.
            if error.code != "host.database_wrong_role":
                raise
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
