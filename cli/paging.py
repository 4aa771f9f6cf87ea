"""The API's lists, which all page by `limit` and `after`: one page for a person, or all of them."""

import re
import shlex
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from operator import attrgetter
from typing import Any, Final, TypeVar

import click

from hookrun.cli.output import say

R = TypeVar("R")

_PAGE: Final = 10_000
_SECONDS: Final = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def moment(_: click.Context, __: click.Parameter, given: str | None) -> int | None:
    if given is None:
        return None
    try:
        if ago := re.fullmatch(r"([0-9]{1,9})([smhd])", given):
            seconds = time.time() - int(ago[1]) * _SECONDS[ago[2]]
        else:
            seconds = datetime.fromisoformat(given).timestamp()
    except (ValueError, OverflowError):
        advice = f"{given!r} is neither an age, like 12h, nor a date, like 2026-03-01T08:00"
        raise click.BadParameter(advice) from None
    return max(0, round(seconds * 1000))


since_option = click.option(
    "--since",
    metavar="TIME",
    callback=moment,
    help="Only those created from this time on: an age (90m, 12h, 7d) or an ISO date.",
)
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


def newest_page(
    fetch: Callable[..., list[R]], *, limit: int, after: object, as_json: bool, **filters: Any
) -> list[R]:
    """A person gets the end of the list. A script, or whoever gives `after`, pages forward."""
    if as_json or after is not None:
        return one_page(fetch, limit=limit, after=after, **filters)
    found: list[Any] = fetch(limit=limit, newest=True, **filters)
    if len(found) == limit and fetch(limit=1, **filters) != found[:1]:
        hint = f"These are the newest {limit}. For older ones, raise --limit."
        click.get_current_context().call_on_close(partial(say, hint))
    return found
