"""Files that are still being written. Everything here blocks."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from hookrun.journal.effects.seam import Effects
from hookrun.journal.effects.trees import ensure_folder

_DRAFT_NAME: Final = re.compile(r"draft-[0-9a-f]{32}(\.\w+)?")


@dataclass
class Draft:
    effects: Effects
    path: str
    descriptor: int
    # Someone has taken over the duty of removing it.
    kept: bool = False

    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def remove(self) -> None:
        # What cannot be removed now is swept at the next start.
        with suppress(OSError):
            self.effects.unlink(self.path)


@dataclass(frozen=True)
class Drafts:
    """A folder in which nothing outlasts the supervisor that made it."""

    effects: Effects
    folder: Path

    @contextmanager
    def new(self, extension: str = "") -> Iterator[Draft]:
        make_folders(self.effects, str(self.folder))
        path = os.path.join(self.folder.resolve(), f"draft-{secrets.token_hex(16)}{extension}")
        draft = Draft(self.effects, path, self.effects.create(path))
        try:
            yield draft
        finally:
            os.close(draft.descriptor)
            if not draft.kept:
                draft.remove()

    def sweep(self) -> None:
        """Remove what a crash left. An operator may have linked the folder to a shared place."""
        with suppress(OSError):
            for name in filter(_DRAFT_NAME.fullmatch, os.listdir(self.folder)):
                self.effects.unlink(self.folder / name)


def missing_folders(path: str) -> list[str]:
    """Those of `path` and its parents that do not exist, outermost first."""
    missing = []
    while not os.path.lexists(path):
        missing.append(path)
        path = os.path.dirname(path)
    return missing[::-1]


def make_folders(effects: Effects, path: str) -> None:
    for folder in missing_folders(path):
        ensure_folder(effects, Path(folder))
