"""How a command reaches the home.

with reading() as host:           # reports: never becomes the owner
with writing() as host:           # through the owner's socket, or else as the owner
with writing("tasks") as host:    # the same, and as the owner it delivers before leaving
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import click

from hookrun import supervisor
from hookrun.cli.environment import choose_home
from hookrun.cli.output import say


def current_home() -> Path:
    return Path(choose_home(click.get_current_context().find_root().obj)).absolute()


def reading() -> "supervisor.BlockingClient":
    return supervisor.read_home(current_home())


@contextmanager
def writing(
    purpose: Literal["tasks", "administer", "repair"] = "administer", home: str | None = None
) -> Iterator["supervisor.ClientOrOwner"]:
    host = supervisor.connect_or_own(home or current_home(), purpose)
    try:
        with host:
            yield host
    finally:
        if host.awaiting_retry:
            advice = "Run `hookctl serve`, or `hookctl deliveries drain` later."
            say(f"Deliveries awaiting a retry: {host.awaiting_retry}. {advice}")
