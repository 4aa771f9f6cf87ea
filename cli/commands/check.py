"""`hookctl check`."""

import click

from hookrun.cli.output import json_option, print_json, print_line, say
from hookrun.cli.shell import scratch


@click.command()
@click.argument("path")
@click.option("--builtin", is_flag=True, help="Allow the publishers and roles kept for builtins.")
@json_option
def check(path: str, builtin: bool, as_json: bool) -> None:
    """Report every problem of a plugin's folder or .moext, each with its field.

    The bundle is loaded in a confined worker, and nothing is installed. Warnings alone exit 0.
    """
    with scratch() as host:
        problems = host.plugins.check(path, builtin=builtin)
    errors = sum(problem.severity == "error" for problem in problems)
    if as_json:
        print_json(problems)
    else:
        for problem in problems:
            print_line(f"{problem.severity}: {problem} [{problem.code}]")
        say(f"Errors: {errors}. Warnings: {len(problems) - errors}.")
    if errors:
        raise click.exceptions.Exit(1)
