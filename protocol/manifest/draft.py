"""A manifest that may be partly malformed."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, get_args

from hookrun.protocol.dto import Hook
from hookrun.protocol.manifest.document import member
from hookrun.protocol.manifest.model import Problem, Schema

_STEP = re.compile(r"(?=[.\[])|\Z")
# Keys are searched for misspellings, which is too slow for an object with thousands.
_MOST_KEYS = 128


class ManifestDraft:
    """Hides each value that has a structural problem, so that later rules can judge the rest."""

    def __init__(self, document: dict[str, Any], malformed: Iterable[Problem]) -> None:
        self._document = document
        self._malformed = {problem.field for problem in malformed}
        self._faulty = {
            field[: step.start()] for field in self._malformed for step in _STEP.finditer(field)
        }

    def is_sound(self, path: str) -> bool:
        """Whether nothing at or below `path` is malformed."""
        return path not in self._faulty

    def get(self, path: str) -> Any:
        """The value at a dotted path; None if it is absent or malformed."""
        return self._find(path) if self.is_sound(path) else None

    def keys(self, path: str) -> list[str]:
        found = self._find(path)
        return list(islice(found, _MOST_KEYS)) if isinstance(found, dict) else []

    def entries(self, path: str) -> Iterator[tuple[Any, str]]:
        """The sound entries of a list, each with its field path."""
        found = self._find(path)
        # The structure check does not read an overlong list to its end.
        for index, entry in enumerate(found if found and path not in self._malformed else ()):
            if self.is_sound(field := f"{path}[{index}]"):
                yield entry, field

    def roles(self) -> Iterator[tuple[Hook, str, str]]:
        """Each declared hook, its role and the role's field path."""
        for hook in get_args(Hook):
            if role := self.get(field := f"contributes.hooks.{hook}.role"):
                yield hook, role, field

    def texts(self) -> Iterator[tuple[str, str]]:
        """Each text that may be a `%key%` placeholder, with its field path."""
        settings = "contributes.configuration"
        for field in ("name", "description", f"{settings}.title", f"{settings}.description"):
            if text := self.get(field):
                yield text, field
        for command, field in self.entries("contributes.commands"):
            yield command["title"], f"{field}.title"
        if schema := self.get(f"{settings}.schema"):
            yield from _schema_texts(schema, f"{settings}.schema")

    def _find(self, path: str) -> Any:
        value: Any = self._document
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value


def _schema_texts(schema: Schema, path: str) -> Iterator[tuple[str, str]]:
    for key in ("title", "description"):
        if key in schema:
            yield schema[key], f"{path}.{key}"
    if "items" in schema:
        yield from _schema_texts(schema["items"], f"{path}.items")
    for name, child in schema.get("properties", {}).items():
        yield from _schema_texts(child, member(f"{path}.properties", name))
