"""`hookctl backup` and `hookctl restore`."""

import click

from hookrun import supervisor
from hookrun.cli.output import say
from hookrun.cli.shell import current_home, reading


@click.command()
@click.argument("file", type=click.Path())
def backup(file: str) -> None:
    """Write the whole home to FILE, even while it is in use.

    FILE holds the plugins' secrets and their key. It replaces only an earlier backup.
    """
    with reading() as host:
        host.backup(file)
    say(f"Backed up {current_home()} to {file}.")


@click.command()
@click.argument("file", type=click.Path())
def restore(file: str) -> None:
    """Fill an empty home from the backup FILE."""
    supervisor.restore(current_home(), file)
    say(f"Restored {current_home()} from {file}.")
