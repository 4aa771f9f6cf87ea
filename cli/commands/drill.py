"""`hookctl drill`."""

import click

from hookrun.cli.lazy import LazyGroup

# Name: the module in `drills` that defines a click command of that name, and its help.
DRILLS = {
    "worker": ("worker", "Run plugins that spin, crash and flood, beside one that behaves."),
}


@click.group(cls=LazyGroup, package="hookrun.cli.drills", table=DRILLS)
def drill() -> None:
    """Crash a real supervisor on purpose, in a scratch folder, and check the promises."""
