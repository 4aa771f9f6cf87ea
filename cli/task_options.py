"""What the task commands share. Each option is named after the API keyword that it becomes."""

import json
import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, get_args

import click

from hookrun.cli.output import print_json, print_line, print_warnings
from hookrun.supervisor import Task, TaskType

F = TypeVar("F", bound=Callable[..., Any])


def _headers(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[list[str]]:
    if not all(":" in header for header in given):
        raise click.BadParameter("write each as 'Name: value'")
    return [[part.strip(" \t") for part in header.split(":", 1)] for header in given]


header_option = partial(
    click.option,
    "-H",
    "--header",
    "headers",
    metavar="'NAME: VALUE'",
    multiple=True,
    callback=_headers,
)


def parse_json(_: click.Context, __: click.Parameter, given: str | None) -> Any:
    try:
        return None if given is None else json.loads(given)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"not JSON: {error}") from None


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


_any_task = together(
    click.option("--filename", metavar="NAME", help="The name to propose for the file."),
    click.option("--category", help="A label that plugins can read."),
    click.option(
        "--metadata",
        metavar="JSON",
        callback=parse_json,
        help='Values for plugins to read, such as \'{"acme.sorter": {"year": 2024}}\'.',
    ),
)

request_options = together(
    click.argument("uris", metavar="URL...", nargs=-1, required=True),
    click.option(
        "--save-dir",
        metavar="DIR",
        default=".",
        help="The folder that the file must end up in.  [default: the current one]",
    ),
    header_option(help="A request header. May be repeated."),
    click.option("--proxy", metavar="URL", help="An HTTP proxy for the download."),
    _any_task,
)

type_options = together(
    click.option(
        "--type",
        type=click.Choice(get_args(TaskType)),
        help="Selects the plugins.  [default: by the URL's scheme, else http]",
    ),
    click.option("--info-hash", metavar="HASH", help="A torrent's info hash."),
)

adoption_options = together(
    click.option("--task", "task_id", metavar="ID", help="The task.  [default: a new one]"),
    click.option("--save-dir", metavar="DIR", help="The task's folder. Needed for a new task."),
    click.option("--source-url", metavar="URL", help="Where a new task's download came from."),
    type_options,
    _any_task,
)


def task_or_new(task_id: str | None, save_dir: str | None) -> str:
    if task_id is None and save_dir is None:
        raise click.UsageError("Give --task for an existing task, or --save-dir for a new one.")
    return os.urandom(12).hex() if task_id is None else task_id


def print_task(task: Task, line: str | None, *, as_json: bool) -> None:
    """`line` is the one thing that a script would want of it."""
    if as_json:
        print_json(task)
    else:
        print_warnings(task.warnings)
        print_line(line)
