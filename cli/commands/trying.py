"""`hookctl try`."""

from typing import Any

import click

from hookrun.cli.authoring.options import Sample, trial_options
from hookrun.cli.authoring.report import print_failure, print_trial
from hookrun.cli.output import json_option, print_json
from hookrun.protocol.errors import HookError


@click.command("try")
@click.argument("source", metavar="PATH")
@click.argument("entry", metavar="HOOK_OR_COMMAND")
@trial_options
@json_option
def try_(source: str, entry: str, as_json: bool, **sample: Any) -> None:
    """Run one hook or command on sample input, and print its effects, logs and requests.

    PATH is a plugin's folder, a .moext, or the id of a plugin that ships with hookrun. ARGS is a
    command's JSON argument. It runs in a throwaway home with no network, and changes nothing.
    """
    try:
        trial = Sample(**sample).run(source, entry)
        if as_json:
            print_json(trial)
            click.get_current_context().exit(1 if trial.error else 0)
        print_trial(trial)
    except HookError as error:
        if as_json:
            raise
        raise click.exceptions.Exit(print_failure(error, source)) from None
