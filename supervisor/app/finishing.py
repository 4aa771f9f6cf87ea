"""What msgspec leaves undone in a value that it has decoded.

It leaves a dataclass's default on the class, where its own encoder does not look, and it reads the
text "NaN" as a Decimal.
"""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, get_origin

import msgspec
from msgspec import NODEFAULT, inspect


def parts_of(info: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """All that `inspect.type_info` found, each once."""
    seen = set() if seen is None else seen
    if isinstance(info, tuple | inspect.Type | inspect.Field) and id(info) not in seen:
        seen.add(id(info))
        yield info
        for part in info if isinstance(info, tuple) else msgspec.structs.astuple(info):
            yield from parts_of(part, seen)


class _NotFinite(ValueError):
    path = ""

    def __str__(self) -> str:
        return f"Expected a finite number - at `${self.path}`"


class Finisher:
    """For one type. It enters only the fields that can hold something to do."""

    def __init__(self, info: inspect.Type) -> None:
        self.needed = _needs_finishing(info)
        # For each class, its defaults, and the fields to enter, by their names in Python and JSON.
        self._classes: dict[type, tuple[dict[str, Any], dict[str, str]]] = {}
        for part in parts_of(info):
            if isinstance(part, inspect.DataclassType | inspect.StructType):
                _, fields = self._classes.setdefault(_class_of(part), (_defaults(part), {}))
                fields |= {f.name: f.encode_name for f in part.fields if _needs_finishing(f.type)}

    def finish(self, value: Any) -> None:
        """Raises ValueError, worded as msgspec's own are."""
        inside: Iterable[tuple[Any, Any]]
        if known := self._classes.get(type(value)):
            defaults, fields = known
            for name, default in defaults.items():
                value.__dict__.setdefault(name, default)
            if not fields:
                return
            inside = [(key, getattr(value, name)) for name, key in fields.items()]
        elif isinstance(value, Decimal) and not value.is_finite():
            raise _NotFinite
        elif isinstance(value, dict):
            inside = value.items()
        elif isinstance(value, list | tuple | set | frozenset):
            inside = enumerate(value)
        else:
            return
        for key, item in inside:
            try:
                self.finish(item)
            except _NotFinite as error:
                error.path = (f"[{key}]" if isinstance(key, int) else f".{key}") + error.path
                raise


def _needs_finishing(info: inspect.Type) -> bool:
    return any(isinstance(part, inspect.DecimalType) or _defaults(part) for part in parts_of(info))


def _class_of(part: Any) -> type:
    kind: type = get_origin(part.cls) or part.cls
    return kind


def _defaults(part: Any) -> dict[str, Any]:
    """Those that a dataclass keeps on the class, as one with slots does not."""
    if not isinstance(part, inspect.DataclassType):
        return {}
    return {
        field.name: field.default
        for field in part.fields
        if field.default is not NODEFAULT
        and getattr(_class_of(part), field.name, NODEFAULT) is field.default
    }
