"""`hookctl drill all`."""

from hookrun.cli.drills import delivery, finalize, install, worker
from hookrun.cli.drills.command import drill_command

all = drill_command(
    "all",
    {
        "finalize": finalize.run,
        "delivery": delivery.run,
        "install": install.run,
        "worker": worker.run,
    },
    steps=True,
    help="Run every drill that needs no PostgreSQL, and print one table.",
)
