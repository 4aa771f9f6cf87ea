"""`hookctl migrate`."""

import click

from hookrun import supervisor
from hookrun.cli.output import json_option, print_json, say
from hookrun.cli.paths import UserPath


@click.command()
@click.option(
    "--database",
    metavar="URL",
    help="The cluster's PostgreSQL database.  [default: $HOOKRUN_DATABASE]",
)
@click.option("--packages-role", metavar="ROLE", help="Let it install and manage plugins.")
@click.option("--runtime-role", metavar="ROLE", help="Let it run nodes, and change no plugin.")
@click.option("--outbox-role", metavar="ROLE", help="Let it only put events into the outbox.")
@click.option(
    "--from",
    "home",
    type=UserPath(file_okay=False),
    metavar="HOME",
    help="Also copy this home into the database, which must be empty, and verify the copy.",
)
@click.option(
    "--node-home",
    type=UserPath(file_okay=False),
    help="With --from: an empty folder, for the node that takes over the downloads and logs.",
)
@json_option
def migrate(
    database: str | None,
    home: str | None,
    node_home: str | None,
    as_json: bool,
    **roles: str | None,
) -> None:
    """Make or upgrade a cluster's schema, before starting nodes of this version.

    It applies all that is due in one transaction, and does nothing if nothing is. A role that is
    named once is also granted its rights by every later migration. The home that --from names must
    not be in use, and is left as it is.
    """
    if node_home is not None and home is None:
        raise click.UsageError("--node-home needs --from.")
    applied = supervisor.migrate(database, **roles)
    if home is not None:
        _copy(home, database, node_home, as_json)
    elif as_json:
        print_json({"applied": applied})
    else:
        say(f"Applied {', '.join(applied)}." if applied else "The schema is up to date.")


def _copy(home: str, database: str | None, node_home: str | None, as_json: bool) -> None:
    copied = supervisor.copy_home(home, database, node_home=node_home)
    if as_json:
        print_json(copied)
        return
    rows = sum(copied.rows.values())
    say(f"Copied and verified {rows} rows, {copied.packages} packages and {copied.files} files.")
    if copied.key_file:
        say(f"Give every node a copy of {copied.key_file}, named by HOOKRUN_SECRET_KEY_FILE.")
    if copied.node:
        say(f"{node_home} is the home of the node {copied.node}. Point downloaders at it.")
    say(f"Do not start {home} again: it would repeat the deliveries that are waiting.")
