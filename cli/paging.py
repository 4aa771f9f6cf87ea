"""The API's lists, which all page by `limit` and `after`: one page for a person, or all of them."""

import shlex
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any, Final, TypeVar

import click

from hookrun.cli.output import say

R = TypeVar("R")

_PAGE: Final = 10_000

limit_option = click.option(
    "--limit", type=int, default=100, show_default=True, help="How many at most."
)


def every(fetch: Callable[..., list[R]], *, after: object = None, **filters: Any) -> Iterator[R]:
    while True:
        page: list[Any] = fetch(limit=_PAGE, after=after, **filters)
        yield from page
        if len(page) < _PAGE:
            return
        after = page[-1].id


def one_page(
    fetch: Callable[..., list[R]],
    *,
    limit: int | None,
    after: object,
    place: Callable[[Any], object] = attrgetter("id"),
    **filters: Any,
) -> list[R]:
    """With no `limit`, everything. If there are more, the command says so after printing these."""
    if limit is None:
        return list(every(fetch, after=after, **filters))
    found: list[Any] = fetch(limit=limit, after=after, **filters)
    if len(found) == limit and fetch(limit=1, after=place(found[-1]), **filters):
        hint = f"There are more: add --after {shlex.quote(str(place(found[-1])))}"
        click.get_current_context().call_on_close(partial(say, hint))
    return found
