"""`hookctl demo`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from hookrun.cli.demo.site import serving
from hookrun.cli.demo.story import DemoFailed, tell
from hookrun.cli.output import print_line


@click.command()
def demo() -> None:
    """Download a file from loopback through four plugins, kill one, and crash the supervisor.

    It works in a scratch folder, which it removes, and leaves your home alone.
    """
    with TemporaryDirectory(prefix="hookrun-demo-") as scratch, serving() as site:
        try:
            for word, sentence in tell(Path(scratch).resolve(), site):
                print_line(f"{word:<12}{sentence}")
        except DemoFailed as failure:
            raise click.ClickException(str(failure)) from None
