"""`hookctl logs`."""

import json
import time
from collections.abc import Iterator
from itertools import chain
from typing import Any, Final, get_args

import click

from hookrun.cli.output import json_option, local_time, print_json, print_line, say
from hookrun.cli.paging import every
from hookrun.cli.shell import AnyTenant, tenant_reading, tenant_writing
from hookrun.supervisor import LogEntry, LogLevel

_POLL_SECONDS: Final = 0.25
_SWITCH: Final = {"on": True, "off": False, "status": None}


@click.command()
@click.argument("plugin_id", required=False)
@click.option("--task", "task_id", metavar="ID", help="Only entries about this task.")
@click.option(
    "--level", type=click.Choice(get_args(LogLevel)), default="trace", help="The lowest to show."
)
@click.option("-n", "--limit", type=click.IntRange(1, 100_000), default=100, show_default=True)
@click.option("--after", type=int, metavar="ID", help="Start after this entry, not near the end.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing. With --json, an object a line.")
@click.option("--redact", is_flag=True, help="Mask more, for sharing. Read the result first.")
@click.option(
    "--verbose",
    type=click.Choice(list(_SWITCH)),
    help="Instead of printing, capture the plugin's entries unmasked for an hour, or stop.",
)
@json_option
def logs(
    plugin_id: str | None,
    task_id: str | None,
    level: LogLevel,
    limit: int,
    after: int | None,
    follow: bool,
    redact: bool,
    verbose: str | None,
    as_json: bool,
) -> None:
    """Show what one plugin, or every plugin, has logged."""
    if verbose:
        if plugin_id is None:
            raise click.UsageError("--verbose needs a PLUGIN_ID")
        _switch_verbose(plugin_id, _SWITCH[verbose], as_json)
        return
    filters: dict[str, Any] = {"task_id": task_id, "level": level, "redact": redact}
    with tenant_reading() as host:
        entries = host.logs.list(plugin_id, after=after, limit=limit, **filters)
        if plugin_id and not entries:
            host.plugins.get(plugin_id)  # A mistyped id is an error, not an empty log.
        if follow:
            start = entries[-1].id if entries else after or 0
            for entry in chain(entries, _new_entries(host, plugin_id, start, filters)):
                print_line(json.dumps(entry.to_dict()) if as_json else _line(entry))
        elif as_json:
            print_json(entries)
        elif entries:
            for entry in entries:
                print_line(_line(entry))
        else:
            say("Nothing has been logged that matches.")


def _new_entries(
    host: AnyTenant, plugin_id: str | None, start: int, filters: dict[str, Any]
) -> Iterator[LogEntry]:
    # A cursor for each plugin: one's file may be written after another's that holds later ids.
    cursors: dict[str, int] = {}
    while True:
        time.sleep(_POLL_SECONDS)
        found: list[LogEntry] = []
        for name in [plugin_id] if plugin_id else host.logs.plugins():
            found += every(
                host.logs.list, plugin_id=name, after=cursors.get(name, start), **filters
            )
        for entry in sorted(found, key=lambda entry: entry.id):
            cursors[entry.plugin_id] = entry.id
            yield entry


def _line(entry: LogEntry) -> str:
    line = f"{local_time(entry.time)} {entry.level:<5} {entry.source:<5} {entry.plugin_id}"
    task = f" [{entry.task_id}]" if entry.task_id else ""
    fields = f" {json.dumps(entry.fields, ensure_ascii=False)}" if entry.fields else ""
    return f"{line}{task}: {entry.message}{fields}"


def _switch_verbose(plugin_id: str, enabled: bool | None, as_json: bool) -> None:
    with tenant_writing() as host:
        mode = host.logs.verbose(plugin_id, enabled)
    if as_json:
        print_json(mode)
    elif mode.expires_at:
        print_line(f"{plugin_id} is logged unmasked until {local_time(mode.expires_at)}.")
    else:
        print_line(f"{plugin_id} is logged with credentials masked.")
