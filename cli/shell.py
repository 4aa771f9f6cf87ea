"""How a command reaches the home.

with reading() as host:           # reports: never becomes the owner
with writing() as host:           # through the owner's socket, or else as the owner
with writing("tasks") as host:    # the same, and as the owner it delivers before leaving
with tenant_reading() as tenant:  # these two give the tenant that --tenant names
with tenant_writing() as tenant:
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeAlias

import click

from hookrun import supervisor
from hookrun.cli.environment import choose_home
from hookrun.cli.output import chosen_tenant, say

AnyTenant: TypeAlias = "supervisor.BlockingClient | supervisor.BlockingTenant"


def current_home() -> Path:
    return Path(choose_home(click.get_current_context().find_root().obj)).absolute()


def reading() -> "supervisor.BlockingClient":
    return supervisor.read_home(current_home())


@contextmanager
def writing(
    purpose: Literal["tasks", "administer", "repair"] = "administer",
    home: str | None = None,
    app: "supervisor.App | None" = None,
) -> Iterator["supervisor.ClientOrOwner"]:
    host = supervisor.connect_or_own(home or current_home(), purpose, app=app)
    try:
        with host:
            yield host
    finally:
        if host.awaiting_retry:
            advice = "Run `hookctl serve`, or `hookctl deliveries drain` later."
            say(f"Deliveries awaiting a retry: {host.awaiting_retry}. {advice}")


def tenant_of(host: "supervisor.BlockingClient", *, may_be_new: bool = False) -> AnyTenant:
    if (name := chosen_tenant()) is None:
        return host
    # Or a mistyped name would pass for a tenant that has nothing.
    if not may_be_new and reading().tenants.get(name) is None:
        raise unknown_tenant(name)
    return host.tenant(name)


def unknown_tenant(name: str) -> "supervisor.HookError":
    advice = f"There is no tenant {name!r}. `hookctl tenants list` shows the names."
    return supervisor.HookError("host.tenant.unknown", advice)


@contextmanager
def tenant_reading() -> Iterator[AnyTenant]:
    yield tenant_of(reading())


@contextmanager
def tenant_writing(purpose: Literal["administer", "repair"] = "administer") -> Iterator[AnyTenant]:
    with writing(purpose) as host:
        yield tenant_of(host)
