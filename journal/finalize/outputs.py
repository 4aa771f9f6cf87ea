"""Which files the journal says that we put where they are."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Final

from hookrun.journal.finalize.entries import entry_of
from hookrun.journal.finalize.errors import Mismatch
from hookrun.journal.finalize.names import folded
from hookrun.journal.finalize.plan import decode
from hookrun.journal.store.finalize import require_row
from hookrun.journal.store.task_paths import files_put_at, wholes_put_at
from hookrun.journal.writer.operation import Database
from hookrun.protocol.finalize import FileFate, FileOutcome

_MAKING: Final[set[FileFate]] = {"placed", "returned", "restored"}
# A file's source, name and size. Members of one archive share the first.
_Origin = tuple[str, str, int]


class Outputs:
    """Those at or beneath one path. The size tells ours from a later file of the same name."""

    def __init__(self, db: Database, path: str) -> None:
        # Each with its source, or with None if an undo brought it back.
        self._files: dict[tuple[str, int], str | None] = {}
        # Of any size: a tree, or a file whose entry is unfinished.
        self._wholes: dict[str, str] = {}
        for source, target, file in _made_at(db, path):
            self._files[target, file.size] = source if file.outcome == "placed" else None
        for entry in (entry_of(require_row(db, each)) for each in wholes_put_at(db, path)):
            if entry.route == "in_place":
                continue
            if entry.kind == "file" and entry.committed:
                self._files[entry.target, entry.promoted_bytes] = entry.source
            else:
                self._wholes[entry.target] = entry.source

    def include(self, path: str, size: int) -> bool:
        return (path, size) in self._files or self.source_of(path, size) is not None

    def source_of(self, path: str, size: int) -> str | None:
        """The file or the tree that it came from."""
        holders = [path, *map(str, PurePosixPath(path).parents)]
        return self._files.get((path, size)) or next(
            filter(None, map(self._wholes.get, holders)), None
        )


class Superseded:
    """The files that were put in one folder and then replaced, unless that has been undone."""

    def __init__(self, db: Database, folder: str) -> None:
        # By path: the file that is there, and those before it.
        now: dict[str, _Origin | None] = {}
        earlier: defaultdict[str, list[_Origin | None]] = defaultdict(list)
        for source, target, file in _made_at(db, folder):
            if file.replaced:
                earlier[file.replaced].append(now.pop(file.replaced, None))
            if file.outcome == "placed":
                now[target] = source, file.name, file.size
            elif file.outcome == "restored" and earlier[target]:
                now[target] = earlier[target].pop()
        self._files = {(folded(path), each) for path, files in earlier.items() for each in files}

    def include(self, file: FileOutcome, target: str) -> bool:
        return (folded(target), (file.source, file.name, file.size)) in self._files


def _made_at(db: Database, path: str) -> Iterator[tuple[str, str, FileOutcome]]:
    for source, target, details in files_put_at(db, path):
        with suppress(Mismatch):
            if (file := decode(details, FileOutcome)).outcome in _MAKING:
                yield source, target, file
