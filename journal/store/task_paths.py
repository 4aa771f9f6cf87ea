"""Which tasks have had to do with a path, as a source or as a place that something was put in."""

import os
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Final

from hookrun.journal.writer.operation import Database

# How much of a path the indexes hold.
_INDEXED: Final = 1024
_JOURNAL: Final = "finalize_journal JOIN tasks ON tasks.id = task_id"
_FILES: Final = f"{_JOURNAL} JOIN finalize_files ON entry_id = finalize_journal.id"
# Such an entry's paths stand for all that lies in them. Any other lists its files.
_IS_WHOLE: Final = (
    "NOT EXISTS (SELECT 1 FROM finalize_batches WHERE entry_id = finalize_journal.id)"
)
_STANDS: Final = "state != 'rolled_back'"
# Tables, a column of paths, and when a row's path also stands for what lies in it.
_PLACES: Final = (
    ("tasks", "file_path", "status != 'completed'"),
    (_JOURNAL, "finalize_journal.source", _IS_WHOLE),
    (_JOURNAL, "finalize_journal.target", _IS_WHOLE),
    (_FILES, "finalize_files.source", None),
    (_FILES, "finalize_files.target", None),
)


def positions_at(spellings: Iterable[str]) -> tuple[str, list[bytes]]:
    """A query for the tasks of a path, of what lies in it, and of a download that holds it."""
    parts = [part for path in spellings for part in _queries(path)]
    return " UNION ALL ".join(sql for sql, _ in parts), [v for _, values in parts for v in values]


def files_put_at(db: Database, path: str) -> list[tuple[str, str, bytes]]:
    """The source, target and details of each file that went to `path`, or beneath, oldest first."""
    return [
        (os.fsdecode(source), os.fsdecode(target), details.encode())
        for where, values in _within("finalize_files.target", path)
        for source, target, details in db.execute(
            f"""SELECT finalize_files.source, finalize_files.target, details FROM finalize_files
                JOIN finalize_journal ON id = entry_id WHERE {where} AND {_STANDS}
                ORDER BY finalize_journal.position""",
            values,
        )
    ]


def wholes_put_at(db: Database, path: str) -> list[str]:
    """The ids of the entries that took a download there in one piece."""
    return [
        entry_id
        for where, values in _within("target", path)
        for (entry_id,) in db.execute(
            f"SELECT id FROM finalize_journal WHERE {where} AND {_STANDS} AND {_IS_WHOLE}", values
        )
    ]


def _queries(path: str) -> Iterator[tuple[str, list[bytes]]]:
    above = [str(folder) for folder in PurePosixPath(path).parents]
    for tables, column, is_whole in _PLACES:
        select = f"SELECT tasks.position FROM {tables} WHERE"
        for where, values in _within(column, path):
            yield f"{select} {where}", values
        if is_whole and above:
            where, values = _among(column, above)
            yield f"{select} {where} AND {is_whole}", values


def _among(column: str, paths: list[str]) -> tuple[str, list[bytes]]:
    whole, marks = list(map(os.fsencode, paths)), ", ".join("?" * len(paths))
    where = f"substr({column}, 1, {_INDEXED}) IN ({marks}) AND {column} IN ({marks})"
    return where, [*(path[:_INDEXED] for path in whole), *whole]


def _within(column: str, path: str) -> Iterator[tuple[str, list[bytes]]]:
    """One condition for the path itself, and one for what lies beneath it."""
    yield _among(column, [path])
    # "0" is the character after the slash.
    first, past = (os.fsencode(path.rstrip("/") + last) for last in "/0")
    where = f"substr({column}, 1, {_INDEXED}) BETWEEN ? AND ? AND {column} >= ? AND {column} < ?"
    yield where, [first[:_INDEXED], past[:_INDEXED], first, past]
