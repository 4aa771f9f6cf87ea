"""Lists that start at the newest row, and go back a page at a time."""

from collections.abc import Awaitable, Callable
from typing import Any, Final, NamedTuple

from hookrun.supervisor.console.visit import Visit

ROWS: Final = 25


class Rows(NamedTuple):
    items: list[Any]
    # The `before` of the page that follows, if one does.
    older: object


async def newest(
    visit: Visit, listing: Callable[..., Awaitable[list[Any]]], **filters: object
) -> Rows:
    filters.setdefault("before", visit.query("before"))
    found = (await listing(newest=True, limit=ROWS + 1, **filters))[::-1]
    return Rows(found[:ROWS], found[ROWS - 1].id if len(found) > ROWS else None)
