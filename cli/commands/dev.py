"""`hookctl dev`."""

import shlex
import signal
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from hookrun.cli.authoring.options import Sample, inherited_settings, trial_options
from hookrun.cli.authoring.reloading import Reloader
from hookrun.cli.output import say
from hookrun.supervisor import BlockingSupervisor


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False))
@click.argument("entry", metavar="[HOOK_OR_COMMAND]", required=False)
@trial_options
def dev(folder: str, entry: str | None, **sample: Any) -> None:
    """Run a plugin in a scratch home, print its log, and reload it whenever it is saved.

    Other hookctl commands reach that home with --home, and its network is real. After a bad save
    the last good version keeps running. A hook or command, if named, is tried after each reload.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        TemporaryDirectory(prefix="hookrun-dev-") as home,
        BlockingSupervisor(home, settings=inherited_settings("network"), listen=True) as host,
    ):
        say(f"In another terminal: export HOOKCTL_HOME={shlex.quote(home)}")
        Reloader(host, Path(folder).resolve(), entry, Sample(**sample)).run()
