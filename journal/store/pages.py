"""How every list is paged: in a fixed order, from behind the row whose id is `after`.

That row may have been removed since, and the list goes on all the same. If even its place has been
forgotten, the list starts again at its oldest row, so that nothing is ever skipped.
"""

from collections.abc import Callable, Mapping
from typing import Any, Final, NamedTuple

from hookrun.journal.writer.operation import Database

# A condition in SQL, and the value for its `?`, or a list for several.
# One whose value is None does not apply.
Filters = Mapping[str, object]
NO_LIMIT: Final = 2**62


def conditions(filters: Filters) -> tuple[str, list[object]]:
    given = {clause: value for clause, value in filters.items() if value is not None}
    lists = (it if isinstance(it, list) else [it] for clause, it in given.items() if "?" in clause)
    values = [value for each in lists for value in each]
    return " AND ".join(given) or "TRUE", values


class Pager(NamedTuple):
    select: str
    order: str
    # The value that an id has in `order`, or None if it is forgotten. By default the id itself.
    place: Callable[[Database, Any], object] = lambda _, id: id

    def page(
        self,
        db: Database,
        filters: Filters,
        after: object,
        limit: int,
        *,
        before: object = None,
        last: bool = False,
    ) -> list[Any]:
        """A negative `limit` is none. With `last` the page is the final one, in the same order."""
        bounds = {f"{self.order} > ?": after, f"{self.order} < ?": before}
        places = {test: self.place(db, id) for test, id in bounds.items() if id is not None}
        where, values = conditions({**filters, **places})
        query = f"{self.select} WHERE {where} ORDER BY {self.order} {'DESC' * last} LIMIT ?"
        rows = db.execute(query, [*values, NO_LIMIT if limit < 0 else limit]).fetchall()
        return rows[::-1] if last else rows
