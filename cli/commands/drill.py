"""`hookctl drill`."""

import click

from hookrun.cli.lazy import LazyGroup

# Name: the module in `drills` that defines a click command of that name, and its help.
DRILLS = {
    "finalize": ("finalize", "Kill a supervisor at every step of moving a download."),
    "delivery": ("delivery", "Kill a supervisor at every step of a delivery."),
    "install": ("install", "Kill a supervisor at every step of install, upgrade and uninstall."),
    "worker": ("worker", "Run plugins that spin, crash and flood, beside one that behaves."),
    "all": ("all", "Run every drill."),
}


@click.group(cls=LazyGroup, package="hookrun.cli.drills", table=DRILLS)
def drill() -> None:
    """Crash a real supervisor on purpose, in a scratch folder, and check the promises."""
