"""`hookctl ingest list`, `drain`, `retry` and `dismiss`."""

from typing import Any, get_args

import click

from hookrun.cli.output import json_option, local_time, print_json, print_records, say
from hookrun.cli.paging import limit_option, newest_page, since_option
from hookrun.cli.shell import reading, writing
from hookrun.supervisor import InboxCounts, ReportState

_one_or_all = click.argument("report_id", metavar="[ID]", type=int, required=False)


@click.command("list")
@click.option("--state", type=click.Choice(get_args(ReportState)), help="Only those in this state.")
@since_option
@limit_option
@click.option("--after", metavar="ID", type=int, help="Start behind this report.")
@json_option
def list_reports(state: ReportState | None, as_json: bool, **filters: Any) -> None:
    """List the reports that an owner has imported, oldest first, and count the others.

    Of more than --limit, the table shows the newest. --json and --after begin at the oldest.
    """
    with reading() as host:
        found = newest_page(host.inbox.list, state=state, as_json=as_json, **filters)
        unimported = host.inbox.unimported() if state in (None, "waiting") else 0
    print_records(
        found,
        {
            "Id": lambda report: report.id,
            "Received": lambda report: local_time(report.received_at),
            "From": lambda report: report.fields.get("downloader"),
            "State": lambda report: report.state,
            "Task": lambda report: report.task_id,
            "Download": lambda report: report.fields.get("path") or report.fields.get("name"),
            "Reason": lambda report: report.reason and report.reason.message,
        },
        as_json=as_json,
        empty="No imported reports." if unimported else "No reports.",
    )
    if unimported:
        say(f"Not yet imported: {unimported}. `hookctl serve` or `hookctl ingest drain` does that.")


@click.command()
@json_option
def drain(as_json: bool) -> None:
    """Import what is in the inboxes, and return once no report is due or being worked on."""
    with writing("tasks") as host:
        _print_counts(host.inbox.drain(), as_json)


@click.command()
@_one_or_all
@json_option
def retry(report_id: int | None, as_json: bool) -> None:
    """Try a failed report again under the present settings, or without ID all of them."""
    with writing("tasks") as host:
        host.inbox.retry(report_id)
        _print_counts(host.inbox.drain(), as_json)


@click.command()
@_one_or_all
def dismiss(report_id: int | None) -> None:
    """Mark a failed report as ignored, or without ID all of them. No file is touched."""
    with writing() as host:
        say(f"Dismissed: {len(host.inbox.dismiss(report_id))}.")


def _print_counts(counts: InboxCounts, as_json: bool) -> None:
    if as_json:
        print_json(counts)
    else:
        say(f"Reports awaiting a retry: {counts.waiting}. Failed: {counts.failed}.")
