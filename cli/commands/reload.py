"""`hookctl reload`."""

import click

from hookrun.cli.output import json_option, print_json, say
from hookrun.cli.shell import writing


@click.command()
@json_option
def reload(as_json: bool) -> None:
    """Have the owner read hookrun.toml again. A file with an error changes nothing.

    The tables timeouts, plugins and ingest take effect at once, and the others at a restart.
    """
    with writing() as host:
        reloaded = host.reload()
    if as_json:
        print_json(reloaded)
        return
    say(f"Applied: {', '.join(reloaded.applied) or 'no change'}.")
    if reloaded.needs_restart:
        say(f"Restart to apply: {', '.join(reloaded.needs_restart)}.")
