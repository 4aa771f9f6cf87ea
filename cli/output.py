"""Printing. Data goes to stdout and all else to stderr, and no text is trusted with a terminal."""

import json
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from operator import methodcaller
from typing import Any, TypeVar

import click

from hookrun.supervisor import HookError, Notice, printable

R = TypeVar("R")

_WANTS_JSON = "hookrun.json"
_STACK_LINES = 8


def _note_json(context: click.Context, _: click.Parameter, wanted: bool) -> bool:
    context.meta[_WANTS_JSON] = wanted
    return wanted


json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_note_json, help="Print JSON."
)


def chosen_tenant() -> str | None:
    context = click.get_current_context(silent=True)
    return context.find_root().params.get("tenant") if context else None


def print_json(value: Any) -> None:
    """Records print as their `to_dict()`. ASCII, so that no character can reach a terminal raw."""
    click.echo(json.dumps(value, indent=2, default=methodcaller("to_dict")))


def print_line(text: object) -> None:
    click.echo(printable(str(text)))


def say(text: object) -> None:
    """A remark for the person at the terminal. Advice in it is made ready to paste."""
    if (tenant := chosen_tenant()) and printable(tenant) == tenant:
        text = str(text).replace(
            "`hookctl --tenant NAME", f"`hookctl --tenant {shlex.quote(tenant)}"
        )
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
    return 2 if error.code == "host.invalid_argument" else 1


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


# The stage, the bytes so far, and how many there are in all if that is known.
Show = Callable[[str, int, int | None], None]


@contextmanager
def progress_bar(first_stage: str) -> Iterator[Show]:
    """It pulses until told a total, and is gone when the block ends."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    row = bar.add_task(printable(first_stage), total=None)

    def show(stage: str, done: int, total: int | None) -> None:
        if done < bar.tasks[0].completed:
            # Another pass or another mirror, whose speed is its own.
            bar.reset(row)
        bar.update(row, description=printable(stage), completed=done, total=total)

    with bar:
        yield show
