"""`hookctl drill cluster`: several nodes on the operator's own database."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Final

import click

from hookrun.cli.drills import cluster_faults, cluster_races
from hookrun.cli.drills.command import drill_command
from hookrun.cli.drills.outcome import CaseResult, DrillOptions
from hookrun.cli.drills.scratch import needs_a_home
from hookrun.cli.drills.trial_cluster import TrialCluster, trial_cluster
from hookrun.supervisor.api.migrating import required_database
from hookrun.supervisor.home import SETTINGS_VARIABLE

# Each says what it saw, or raises `BrokenPromise`.
CASES: Final[dict[str, Callable[[TrialCluster], str]]] = {
    "racing-writes": cluster_races.racing_writes,
    "locks-off": cluster_races.locks_off,
    "revoke": cluster_races.revoke,
    "stale-node": cluster_races.stale_node,
    "outbox": cluster_races.outbox,
    "kill": cluster_faults.kill,
    "freeze": cluster_faults.freeze,
    "skewed-clock": cluster_faults.skewed_clock,
    "cut-commit": cluster_faults.cut_commit,
}


@needs_a_home
def run(options: DrillOptions) -> Iterator[CaseResult]:
    database = required_database(options.database)
    # With a real node's settings, ours would take up the downloads in its inbox and its folders.
    os.environ.pop(SETTINGS_VARIABLE, None)

    def attempt(name: str) -> str:
        with trial_cluster(database, options.scratch / name, options.nodes, options.seed) as trial:
            return CASES[name](trial)

    for name in filter(options.wants, CASES):
        yield options.try_once(name, partial(attempt, name))


cluster = drill_command(
    "cluster",
    run,
    cases=CASES,
    help="""Race, kill and freeze several nodes on a real PostgreSQL database.

    Each case makes a schema of its own and drops it afterwards, so the role must be allowed to
    create one. No other schema is touched.
    """,
)
cluster.params[:0] = [
    click.Option(
        ["--database"], metavar="URL", help="The database to try.  [default: $HOOKRUN_DATABASE]"
    ),
    click.Option(
        ["--nodes"],
        type=click.IntRange(3, 16),
        default=3,
        show_default=True,
        help="How many to start. Each needs up to nine connections.",
    ),
]
