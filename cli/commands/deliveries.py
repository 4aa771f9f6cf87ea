"""`hookctl deliveries`."""

import json
import re
from collections.abc import Callable
from typing import Any, Final, get_args

import click

from hookrun.cli.application import app_keyword, app_option
from hookrun.cli.output import (
    json_option,
    local_time,
    print_fields,
    print_json,
    print_line,
    print_records,
    say,
)
from hookrun.cli.paging import moment, one_page, since_option
from hookrun.cli.shell import tenant_of, tenant_reading, writing
from hookrun.cli.task_options import together
from hookrun.supervisor import (
    ClientOrOwner,
    Delivery,
    DeliveryReason,
    DeliveryStatus,
    Rejection,
)

_ERROR_WIDTH: Final = 72


_filters: Final = together(
    click.option("--plugin", "plugin_id", metavar="ID", help="Only those owed to this plugin."),
    click.option("--task", "task_id", metavar="ID", help="Only those about this task."),
    click.option(
        "--reason",
        type=click.Choice([each.value for each in DeliveryReason]),
        metavar="REASON",
        help="Only dead letters with this reason, such as attempts_exhausted or disabled.",
    ),
    since_option,
    click.option(
        "--until", metavar="TIME", callback=moment, help="Only those created before this time."
    ),
)


_dead_letters: Final = together(
    click.argument("ids", nargs=-1),
    _filters,
    click.option("--all", "everything", is_flag=True, help="Every dead letter."),
)


@click.group()
def deliveries() -> None:
    """Events, post-hook calls and queued commands: what is owed, delivered or given up."""


@deliveries.command("list")
@_filters
@click.option("--status", type=click.Choice(get_args(DeliveryStatus)))
@click.option("--hook", "--event", help="An event's name, afterComplete, onError or command.")
@click.option("--after", metavar="ID", help="Start after this delivery.")
@click.option("-n", "--limit", type=click.IntRange(1, 100_000), help="Show at most this many.")
@json_option
def list_(as_json: bool, **filters: Any) -> None:
    """List deliveries, oldest first."""
    with tenant_reading() as host:
        found = one_page(host.deliveries.list, **filters)
    columns: dict[str, Callable[[Delivery], object]] = {
        "Id": lambda row: row.id,
        "Plugin": lambda row: row.plugin_id,
        "Hook": lambda row: row.hook,
        "For": lambda row: row.task_id or row.command_id or row.key,
        "Status": _state,
        "Attempts": lambda row: row.attempts,
        "Created": lambda row: local_time(row.created_at),
        "Error": _brief_error,
    }
    print_records(found, columns, as_json=as_json, empty="No deliveries match.")


@deliveries.command()
@click.argument("delivery_id")
@json_option
def show(delivery_id: str, as_json: bool) -> None:
    """Show one delivery, with its last error, and the payload of an event that is a dead letter."""
    with tenant_reading() as host:
        row = host.deliveries.get(delivery_id)
    if as_json:
        print_json(row)
        return
    error = row.last_error
    print_fields(
        {
            "id": row.id,
            "plugin": f"{row.plugin_id} {row.plugin_version}",
            "hook" if row.task_id or row.command_id else "event": row.hook,
            "task": row.task_id,
            "occurrence": row.occurrence_id,
            "command": row.command_id,
            "key": row.key,
            "status": _state(row),
            "attempts": row.attempts,
            "last error": error and f"{error.message} [{error.code}]",
            "created": local_time(row.created_at),
            "next attempt": local_time(row.next_attempt_at),
            "finished": local_time(row.finished_at),
            "replayed as": row.replayed_as,
        }
    )
    if row.payload is not None:
        click.echo()
        for line in json.dumps(row.payload, indent=2, ensure_ascii=False).split("\n"):
            print_line(line)


@deliveries.command()
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Give up waiting after this long. Nothing is lost.",
)
@app_option()
@json_option
def drain(timeout: float | None, app: str | None, as_json: bool) -> None:
    """Deliver what is due now. Retries that lie ahead are not waited for.

    In a home with no owner, an application's events need --app.
    """
    with writing(**app_keyword(app)) as host:
        done = tenant_of(host).deliveries.drain(timeout)
    if as_json:
        print_json(done)
        return
    print_line(
        f"Delivered: {done.delivered}. Failed attempts: {done.failed}. "
        f"New dead letters: {done.dead_letters}."
    )
    if done.remaining:
        due = local_time(done.next_attempt_at)
        say(f"Awaiting a retry: {done.remaining}" + (f", the first at {due}." if due else "."))
        _say_who_delivers(host)


@deliveries.command()
@_dead_letters
@click.option(
    "--upgrade",
    is_flag=True,
    help="Send those of another version to the one installed now, as new deliveries.",
)
@json_option
def replay(
    ids: tuple[str, ...], everything: bool, upgrade: bool, as_json: bool, **filters: Any
) -> None:
    """Make dead letters pending again. Exits 1 if any that match stay dead."""
    _require_choice(ids, everything, filters)
    with writing() as host:
        chosen = tenant_of(host).deliveries
        replayed = chosen.replay(list(ids) or None, upgrade=upgrade, **filters)
    if as_json:
        print_json(replayed)
    else:
        print_line(f"Pending again: {len(replayed.ids)}.")
        for kept in replayed.skipped:
            say(f"{kept.plugin_id}: {len(kept.ids)} not replayed: {kept.message}.")
        if replayed.ids:
            _say_who_delivers(host)
    if replayed.skipped:
        raise click.exceptions.Exit(1)


@deliveries.command()
@_dead_letters
@json_option
def discard(ids: tuple[str, ...], everything: bool, as_json: bool, **filters: Any) -> None:
    """Remove dead letters for good, so that they can no longer be replayed."""
    _require_choice(ids, everything, filters)
    with writing() as host:
        count = tenant_of(host).deliveries.discard(list(ids) or None, **filters)
    if as_json:
        print_json({"discarded": count})
    else:
        print_line(f"Discarded: {count}.")


@deliveries.command()
@click.option("--plugin", "plugin_id", metavar="ID", help="Only this plugin's.")
@json_option
def rejections(plugin_id: str | None, as_json: bool) -> None:
    """Count the post-hook calls that a full queue refused."""
    with tenant_reading() as host:
        found = host.deliveries.rejections(plugin_id=plugin_id)
    columns: dict[str, Callable[[Rejection], object]] = {
        "Plugin": lambda row: row.plugin_id or "(others)",
        "Hook": lambda row: row.hook,
        "Count": lambda row: row.count,
        "First": lambda row: local_time(row.first_at),
        "Last": lambda row: local_time(row.last_at),
    }
    print_records(found, columns, as_json=as_json, empty="Nothing has been rejected.")


def _require_choice(ids: tuple[str, ...], everything: bool, filters: dict[str, Any]) -> None:
    if everything == bool(ids or any(value is not None for value in filters.values())):
        raise click.UsageError("Choose dead letters by id or by filter, or else pass --all alone.")


def _state(row: Delivery) -> str:
    return f"{row.status} ({row.reason})" if row.reason else row.status


def _brief_error(row: Delivery) -> str | None:
    if row.status == "delivered" or not row.last_error:
        return None
    # The place in the bundle would crowd out the cause. `deliveries show` has both.
    text = re.sub(r"^\S+ failed(?: at \S+)?: ", "", row.last_error.message)
    return text if len(text) <= _ERROR_WIDTH else f"{text[: _ERROR_WIDTH - 3]}..."


def _say_who_delivers(host: ClientOrOwner) -> None:
    if host.owned:
        say("No supervisor is running: `hookctl deliveries drain` or `hookctl serve` delivers.")
        say("For an application's events, give either of them --app.")
