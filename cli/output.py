"""Printing. Data goes to stdout and all else to stderr, and no text is trusted with a terminal."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

import click

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.records import Record
from hookrun.protocol.tasks import Notice
from hookrun.protocol.text import printable

R = TypeVar("R", bound=Record)

_WANTS_JSON = "hookrun.json"
_STACK_LINES = 8


def _note_json(context: click.Context, _: click.Parameter, wanted: bool) -> bool:
    context.meta[_WANTS_JSON] = wanted
    return wanted


json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_note_json, help="Print JSON."
)


def print_json(value: Any) -> None:
    """Records print as their `to_dict()`. ASCII, so that no character can reach a terminal raw."""
    click.echo(json.dumps(value, indent=2, default=Record.to_dict))


def print_line(text: object) -> None:
    click.echo(printable(str(text)))


def say(text: object) -> None:
    """A remark for the person at the terminal."""
    click.echo(printable(str(text)), err=True)


def print_warnings(notices: Iterable[Notice]) -> None:
    for notice in notices:
        say(f"warning: {HookError(notice.code, notice.message, plugin_id=notice.plugin_id)}")


def print_error(error: HookError) -> int:
    """Returns the exit status. Under --json the error is JSON too, still on stderr."""
    if click.get_current_context().meta.get(_WANTS_JSON):
        click.echo(json.dumps({"error": error.to_dict()}), err=True)
    else:
        say(f"error: {error}")
        for line in str(error.details.get("stack", "")).splitlines()[:_STACK_LINES]:
            say(line)
    return 2 if error.code == HostCode.INVALID_ARGUMENT else 1


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(heading, overflow="fold") for heading in headings]
    table = Table(*columns, box=None, pad_edge=False, show_header=any(headings))
    for row in rows:
        table.add_row(*(Text("" if cell is None else printable(str(cell))) for cell in row))
    # In a pipe, a row stays on one line however long it is.
    console = Console(width=None if sys.stdout.isatty() else 1_000_000)
    with console.capture() as drawn:
        console.print(table)
    click.echo(re.sub(r" +$", "", drawn.get(), flags=re.MULTILINE), nl=False)


def print_fields(fields: Mapping[str, object]) -> None:
    """One thing in detail: a line for each field that has a value."""
    print_table(["", ""], [row for row in fields.items() if row[1] is not None and row[1] != ""])


def print_records(
    records: Sequence[R], columns: Mapping[str, Callable[[R], object]], *, as_json: bool, empty: str
) -> None:
    if as_json:
        print_json(records)
    elif records:
        print_table(list(columns), ([cell(each) for cell in columns.values()] for each in records))
    else:
        say(empty)


def local_time(unix_ms: int | None) -> str | None:
    return None if unix_ms is None else f"{datetime.fromtimestamp(unix_ms / 1000):%F %T}"
