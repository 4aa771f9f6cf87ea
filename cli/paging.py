"""One page of a long list, and the way to the next."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import click

from hookrun.cli.output import say

R = TypeVar("R")

limit_option = click.option(
    "--limit", type=int, default=100, show_default=True, help="How many at most."
)


def one_page(
    fetch: Callable[..., list[R]], *, limit: int, after: object, **filters: Any
) -> list[R]:
    """If there are more, the command says so when it has printed these."""
    found: list[Any] = fetch(limit=limit, after=after, **filters)
    if len(found) == limit and fetch(limit=1, after=found[-1].id, **filters):
        hint = f"There are more: add --after {found[-1].id}"
        click.get_current_context().call_on_close(partial(say, hint))
    return found
