"""`--app shop:app`."""

import sys
from contextlib import redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from hookrun.supervisor import App

app_option = partial(
    click.option,
    "--app",
    metavar="MODULE:NAME",
    help="The application, imported from the current folder, such as shop:app.",
)


def imported(app: str) -> "App":
    from hookrun.supervisor.testing import load_app

    # What a module prints as it loads is no part of a command's output.
    with redirect_stdout(sys.stderr):
        return load_app(app)


def app_keyword(app: str | None) -> dict[str, Any]:
    """For a supervisor, or for whatever builds one."""
    return {} if app is None else {"app": imported(app)}
