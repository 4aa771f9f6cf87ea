"""`hookctl dev` and `try`."""

import shlex
import signal
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from hookrun.cli.authoring.options import TrialOptions, inherited_settings, trial_options
from hookrun.cli.authoring.report import print_failure, print_trial
from hookrun.cli.output import json_option, print_json, say
from hookrun.cli.paths import UserPath
from hookrun.supervisor import BlockingSupervisor, HookError


@click.command()
@click.argument("folder", metavar="DIR", type=UserPath(exists=True, file_okay=False))
@click.argument("entry", metavar="[HOOK_OR_COMMAND]", required=False)
@trial_options
def dev(folder: str, entry: str | None, **sample: Any) -> None:
    """Run a plugin in a scratch home, print its log, and reload it whenever it is saved.

    Other hookctl commands reach that home with --home, and its network is real. After a bad save
    the last good version keeps running. A hook, event or command, if named, is tried after each
    reload.
    """
    from hookrun.cli.authoring.reloading import Reloader

    options = TrialOptions(**sample)
    app, settings = options.application, inherited_settings("network")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        TemporaryDirectory(prefix="hookrun-dev-") as home,
        BlockingSupervisor(home, database="", app=app, settings=settings, listen=True) as host,
    ):
        say(f"In another terminal: export HOOKCTL_HOME={shlex.quote(home)}")
        Reloader(host, Path(folder).resolve(), entry, options).run()


@click.command("try")
@click.argument("source", metavar="PATH")
@click.argument("entry", metavar="HOOK_OR_COMMAND")
@trial_options
@json_option
def try_(source: str, entry: str, as_json: bool, **sample: Any) -> None:
    """Run one hook, event or command on sample input, and print what it did.

    PATH is a plugin's folder, a .moext, or the id of a plugin that ships with hookrun. ARGS is JSON
    or @FILE: a command's argument, or the value for an application's hook or event, which is
    otherwise made up from its type. It runs in a throwaway home with no network. The application's
    functions are the real ones, unless they are mocked.
    """
    try:
        trial = TrialOptions(**sample).run(source, entry)
        if as_json:
            print_json(trial)
            click.get_current_context().exit(1 if trial.error else 0)
        print_trial(trial)
    except HookError as error:
        if as_json:
            raise
        raise click.exceptions.Exit(print_failure(error, source)) from None
