"""`hookctl tenants`."""

import sys
from collections.abc import Callable
from typing import Any, Final

import click

from hookrun.cli.output import (
    chosen_tenant,
    json_option,
    local_time,
    print_fields,
    print_json,
    print_line,
    print_records,
)
from hookrun.cli.paging import limit_option, one_page
from hookrun.cli.shell import reading, unknown_tenant, writing
from hookrun.cli.task_options import together
from hookrun.supervisor import BlockingClient, BlockingTenant, TenantInfo, Usage

_LIMITS: Final = {
    "concurrency": "Workers for each plugin.",
    "pending": "Deliveries that may wait.",
    "pending_mb": "The size of the events that wait.",
    "memory_mb": "The JavaScript heap of each worker.",
    "cpu_per_minute": "Seconds that its workers may compute in a minute.",
    "plugins": "Installed plugins.",
}


def _named(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    chosen = chosen_tenant()
    if name is not None and chosen not in (None, name):
        raise click.UsageError("Name the tenant once, as NAME or with --tenant.")
    return chosen if name is None else name


_name_argument: Final = click.argument("name", required=False, callback=_named)


@click.group()
def tenants() -> None:
    """List an application's tenants, see what they use, limit them and remove them."""


@tenants.command("list")
@click.option("--after", metavar="NAME", help="Start after this name.")
@limit_option
@json_option
def list_(as_json: bool, **page: Any) -> None:
    """List the named tenants, in order of name."""
    if chosen_tenant() is not None:
        raise click.UsageError("tenants list concerns the whole home, so it takes no --tenant.")
    found = one_page(reading().tenants.list, place=lambda tenant: tenant.name, **page)
    columns: dict[str, Callable[[TenantInfo], object]] = {
        "Tenant": lambda row: row.name,
        "Plugins": lambda row: row.plugins,
        "Dead letters": lambda row: row.dead_letters,
        "Limits": lambda row: " ".join(
            f"{name}={value}" for name, value in row.limits.to_dict().items() if value is not None
        ),
        "Created": lambda row: local_time(row.created_at),
    }
    print_records(found, columns, as_json=as_json, empty="There are no named tenants.")


@tenants.command()
@_name_argument
@json_option
def usage(name: str | None, as_json: bool) -> None:
    """Show the calls, failures and CPU time of a tenant's plugins, or of the default tenant's."""
    host = reading()
    found = (host if name is None else _existing(host, name)).usage()
    columns: dict[str, Callable[[Usage], object]] = {
        "Plugin": lambda row: row.plugin_id,
        "Calls": lambda row: row.calls,
        "Failures": lambda row: row.failures,
        "CPU seconds": lambda row: f"{row.cpu_seconds:.3f}",
    }
    print_records(found, columns, as_json=as_json, empty="Nothing has been used.")


@tenants.command()
@_name_argument
@together(
    *(
        click.option(f"--{name.replace('_', '-')}", metavar="N", help=meaning)
        for name, meaning in _LIMITS.items()
    )
)
@json_option
def limits(name: str | None, as_json: bool, **given: str | None) -> None:
    """Show a tenant's limits, or change some. N is a number, or the word default.

    With no NAME, they are the default tenant's.
    """
    changes = {key: _number(key, text) for key, text in given.items() if text is not None}
    if changes:
        with writing() as owner:
            found = (owner if name is None else owner.tenant(name)).set_limits(**changes)
    else:
        host = reading()
        found = (host if name is None else _existing(host, name)).limits()
    if as_json:
        print_json(found)
    else:
        print_fields({k: "default" if n is None else n for k, n in found.to_dict().items()})


@tenants.command()
@_name_argument
@click.option("-y", "--yes", is_flag=True, help="Remove it without being asked.")
@json_option
def remove(name: str | None, yes: bool, as_json: bool) -> None:
    """Erase a tenant's plugins, settings, storage, files, logs, deliveries, usage and limits."""
    if name is None:
        raise click.UsageError("Name the tenant to remove.")
    _existing(reading(), name)
    if not yes:
        if not sys.stdin.isatty():
            raise click.UsageError("There is no terminal to ask at. Pass --yes to remove it.")
        click.confirm(f"Erase all that {name!r} has?", abort=True, err=True)
    with writing() as host:
        host.tenant(name).remove()
    if as_json:
        print_json({"name": name, "removed": True})
    else:
        print_line(f"Removed {name}.")


def _existing(host: BlockingClient, name: str) -> BlockingTenant:
    if host.tenants.get(name) is None:
        raise unknown_tenant(name)
    return host.tenant(name)


def _number(limit: str, text: str) -> Any:
    if text == "default":
        return None
    try:
        return float(text) if limit == "cpu_per_minute" else int(text)
    except ValueError:
        flag = f"--{limit.replace('_', '-')}"
        raise click.BadParameter("write a number, or the word default", param_hint=flag) from None
