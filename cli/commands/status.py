"""`hookctl status`."""

import click

from hookrun.cli.output import json_option, print_fields, print_json, print_table, print_warnings
from hookrun.cli.shell import current_home, reading
from hookrun.protocol.codes.host import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.status import HomeStatus
from hookrun.supervisor import connect_blocking


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show the home's owner, its workers and their confinement, and the deliveries."""
    found = _ask()
    if as_json:
        print_json(found)
        return
    layers, counts = found.confinement, found.deliveries
    print_fields(
        {
            "home": found.home,
            "owner": "none" if found.owner_pid is None else f"process {found.owner_pid}",
            "confinement": layers
            and f"Landlock {_on(layers.landlock)}, seccomp {_on(layers.seccomp)}, resource limits on",
            "deliveries": f"{counts.pending} pending, {counts.delivering} delivering, "
            f"{counts.delivered} delivered, {counts.dead_letters} dead letters"
            + (f", {counts.rejected} REJECTED by a full queue" if counts.rejected else ""),
        }
    )
    if found.workers:
        click.echo()
        print_table(
            ["Worker", "State", "Pid", "Running", "Queued"],
            [(w.plugin_id, w.state, w.pid, w.running, w.queued) for w in found.workers],
        )
    print_warnings(found.warnings)


def _ask() -> HomeStatus:
    """Only the owner knows its workers. Without one, the files say the rest."""
    try:
        return connect_blocking(current_home().root).status()
    except HookError as error:
        if error.code not in (HostCode.NOT_RUNNING, HostCode.CONNECTION_LOST):
            raise
    with reading() as host:
        return host.status()


def _on(enabled: bool) -> str:
    return "on" if enabled else "OFF"
