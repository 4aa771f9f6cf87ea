"""How every list is paged: in a fixed order, from behind the row whose id is `after`.

That row may have been removed since, and the list goes on all the same. If even its place has been
forgotten, the list starts again at its oldest row, so that nothing is ever skipped.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from hookrun.journal.writer.operation import Database

# A condition in SQL, and the value for its `?`. One whose value is None does not apply.
Filters = Mapping[str, object]


def conditions(filters: Filters) -> tuple[str, list[object]]:
    given = {clause: value for clause, value in filters.items() if value is not None}
    values = [value for clause, value in given.items() if "?" in clause]
    return " AND ".join(given) or "TRUE", values


class Pager(NamedTuple):
    select: str
    order: str
    # The value that an id has in `order`, or None if it is forgotten. By default the id itself.
    place: Callable[[Database, Any], object] = lambda _, id: id

    def page(self, db: Database, filters: Filters, after: object, limit: int) -> list[Any]:
        """A negative `limit` is none."""
        place = None if after is None else self.place(db, after)
        where, values = conditions({**filters, f"{self.order} > ?": place})
        query = f"{self.select} WHERE {where} ORDER BY {self.order} LIMIT ?"
        return db.execute(query, [*values, limit]).fetchall()
