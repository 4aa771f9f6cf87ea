"""`hookctl journal`."""

from typing import Final

import click

from hookrun.cli.output import (
    json_option,
    local_time,
    print_fields,
    print_json,
    print_line,
    print_records,
    print_table,
    say,
)
from hookrun.cli.paging import limit_option, one_page
from hookrun.cli.shell import reading
from hookrun.supervisor import Explanation

_HOLDINGS: Final = {
    "nothing": "nothing",
    "original": "the download, whole",
    "replacement": "the plugin's output, whole",
    "other": "something else",
    "unknown": "cannot be told",
}


@click.command()
@click.argument("entry_id", metavar="[ID]", required=False)
@click.option("--all", "finished", is_flag=True, help="Finished entries too: the audit trail.")
@click.option("--task", "task_id", metavar="ID", help="Only this task's entries.")
@limit_option
@click.option("--after", metavar="ID", help="Start behind this entry.")
@json_option
def journal(
    entry_id: str | None,
    finished: bool,
    task_id: str | None,
    limit: int,
    after: str | None,
    as_json: bool,
) -> None:
    """List the file commits that are unfinished, or explain the one named ID.

    Explaining reads every place where the entry's bytes can be, and says what to do next.
    """
    with reading() as host:
        if entry_id is not None:
            (print_json if as_json else _print_explanation)(host.journal.explain(entry_id))
            return
        found = one_page(
            host.journal.list, finished=finished, task_id=task_id, limit=limit, after=after
        )
    print_records(
        found,
        {
            "Id": lambda entry: entry.id,
            "Task": lambda entry: entry.task_id,
            "State": lambda entry: entry.state,
            "Phase": lambda entry: entry.phase,
            "Route": lambda entry: entry.route,
            "Target": lambda entry: entry.target,
            "Problem": lambda entry: entry.problem,
        },
        as_json=as_json,
        empty="No entries." if finished else "Nothing is unfinished. --all shows the audit trail.",
    )
    if not as_json and any(entry.state == "quarantined" for entry in found):
        say("`hookctl journal ID` says where a quarantined entry's bytes are, and what to do.")


def _print_explanation(explanation: Explanation) -> None:
    entry = explanation.entry
    print_fields(
        {
            "entry": entry.id,
            "task": entry.task_id,
            "state": f"{entry.state}, at phase {entry.phase}",
            "route": entry.route and f"{entry.route}, in mode {entry.mode}",
            "sha256": entry.sha256,
            "replaced by": entry.replacement_owner,
            "updated": local_time(entry.updated_at),
            "problem": entry.problem,
        }
    )
    click.echo()
    print_table(
        ["Place", "Holds", "Path"],
        [
            (place.role, _HOLDINGS[place.holds], place.path)
            for place in explanation.places
            if place.role in ("source", "target") or place.holds != "nothing"
        ],
    )
    click.echo()
    print_line(explanation.advice)
