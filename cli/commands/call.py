"""`hookctl call`."""

import json
import sys

import click

from hookrun.cli.output import json_option, print_json
from hookrun.cli.shell import writing


@click.command()
@click.argument("command_id")
@click.argument("args", required=False)
@json_option
def call(command_id: str, args: str | None, as_json: bool) -> None:
    """Run a plugin's command, and print its result as JSON.

    ARGS is one JSON value, or - to read it from standard input.
    """
    try:
        value = json.loads(sys.stdin.buffer.read() if args == "-" else args or "null")
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"not JSON: {error}", param_hint="ARGS") from None
    with writing() as host:
        print_json(host.call(command_id, value))
