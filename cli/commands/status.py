"""`hookctl status` and `metrics`."""

from collections.abc import Mapping

import click

from hookrun.cli.output import (
    json_option,
    local_time,
    print_fields,
    print_json,
    print_table,
    print_warnings,
)
from hookrun.cli.shell import current_home
from hookrun.supervisor import Confinement, HomeStatus, connect_or_own

_WORKERS_SHOWN = 10


@click.command()
@click.option("--check", is_flag=True, help="Exit with 1 while anything needs you.")
@json_option
def status(check: bool, as_json: bool) -> None:
    """Show the home's owner, confinement, deliveries, nodes and workers, and what needs you."""
    found = connect_or_own(current_home()).status()
    if as_json:
        print_json(found)
    else:
        _print(found)
    if check and _needs_operator(found):
        click.get_current_context().exit(1)


def _needs_operator(found: HomeStatus) -> bool:
    # A layer that the kernel lacks cannot be mended, and would keep the check failing for good.
    lasting = found.confinement.missing if found.confinement else ()
    return any(warning.message not in lasting for warning in found.warnings)


def _print(found: HomeStatus) -> None:
    print_fields(_summary(found))
    if found.nodes:
        click.echo()
        nodes = [
            (n.id, "live" if n.live else "EXPIRED", n.host, n.pid, n.version, local_time(n.seen_at))
            for n in found.nodes
        ]
        print_table(["Node", "State", "Host", "Pid", "Version", "Last seen"], nodes)
    busiest = sorted(found.workers, key=lambda worker: (-worker.queued, not worker.running))
    if busiest:
        click.echo()
        shown = busiest[:_WORKERS_SHOWN]
        rows = [(w.plugin_id, w.state, w.pid, w.running, w.queued, w.tenant) for w in shown]
        tenant = "Tenant" if any(worker.tenant for worker in shown) else ""
        print_table(["Worker", "State", "Pid", "Running", "Queued", tenant], rows)
    if hidden := busiest[_WORKERS_SHOWN:]:
        click.echo(f"and {len(hidden)} more; --json shows all")
    print_warnings(found.warnings)


def _summary(found: HomeStatus) -> dict[str, object]:
    counts = found.deliveries
    return {
        "home": found.home,
        "database": found.database,
        "node": found.node,
        "owner": "none" if found.owner_pid is None else f"process {found.owner_pid}",
        "confinement": found.confinement and describe_layers(found.confinement),
        "reports": _counted(found.inbox.to_dict()),
        "tasks": _counted(found.tasks) or "none",
        "journal": _counted({state: found.journal[state] for state in ("open", "quarantined")}),
        "outbox": f"{found.outbox} waiting" if found.outbox else None,
        "deliveries": f"{counts.pending} pending, {counts.delivering} delivering, "
        f"{counts.delivered} delivered, {counts.dead_letters} dead letters"
        + (f", {counts.rejected} REJECTED by a full queue" if counts.rejected else ""),
        "installs": ", ".join(
            f"{each.plugin_id} {each.version}".rstrip()
            + f" unfinished ({each.state})"
            + ("" if each.tenant is None else f" in the tenant {each.tenant!r}")
            for each in found.unfinished_installs
        ),
    }


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {state}" for state, count in counts.items() if count)


def describe_layers(confinement: Confinement) -> str:
    layers = {"Landlock": confinement.landlock, "seccomp": confinement.seccomp, "limits": True}
    return ", ".join(f"{name} {'on' if on else 'OFF'}" for name, on in layers.items())


@click.command()
def metrics() -> None:
    """Print the home's figures in Prometheus's text format."""
    click.echo(connect_or_own(current_home()).metrics(), nl=False)
