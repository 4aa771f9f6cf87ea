"""Statements and values as PostgreSQL takes them, and values as it gives them back."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Final, NamedTuple

from hookrun.journal.drivers.interface import Values

_PLACES: Final = re.compile(r"'[^']*'|::|(\?)|:(\w+)")
# PostgreSQL's own cast would read the text's backslashes as escapes.
_AS_BLOB: Final = re.compile(r"CAST\(([^()]+) AS BLOB\)")
# PostgreSQL's text cannot hold a NUL. A noncharacter stands in, and so has to be escaped itself.
_ESCAPE: Final = "\ufdd0"
_BOOL, _BYTEA, _INT8, _INT2, _INT4, _TEXT, _FLOAT8, _NUMERIC = 16, 17, 20, 21, 23, 25, 701, 1700


class Statement(NamedTuple):
    sql: bytes
    types: tuple[int, ...]
    values: tuple[bytes | None, ...]

    @property
    def formats(self) -> list[bool]:
        """Whether each value is binary."""
        return [kind in (_BYTEA, _TEXT) for kind in self.types]


def statement(sql: str, values: Values) -> Statement:
    text, names = _translated(sql, bool(values))
    if isinstance(values, Mapping):
        values = [values[name] for name in names]
    types, dumped = zip(*map(_dump, values), strict=True) if values else ((), ())
    return Statement(text, types, dumped)


@lru_cache(maxsize=1024)
def _translated(sql: str, has_values: bool) -> tuple[bytes, list[str]]:
    names: list[str] = []

    def numbered(place: re.Match[str]) -> str:
        if not (place[1] or place[2]):
            return place[0]
        if (name := place[2] or str(len(names))) not in names:
            names.append(name)
        return f"${names.index(name) + 1}"

    sql = _AS_BLOB.sub(r"as_blob(\1)", sql)
    return (_PLACES.sub(numbered, sql) if has_values else sql).encode(), names


def _dump(value: object) -> tuple[int, bytes | None]:
    match value:
        case str():
            return _TEXT, value.replace(_ESCAPE, f"{_ESCAPE}1").replace(
                "\0", f"{_ESCAPE}0"
            ).encode()
        case bool():
            return _BOOL, b"t" if value else b"f"
        case int():
            return _INT8, b"%d" % value
        case float():
            return _FLOAT8, b"%r" % value
        case None:
            return 0, None
        case bytes() | bytearray() | memoryview():
            return _BYTEA, bytes(value)
    raise TypeError(f"a statement takes no {type(value).__name__}")


def _text(data: bytes) -> str:
    return data.decode().replace(f"{_ESCAPE}0", "\0").replace(f"{_ESCAPE}1", _ESCAPE)


_LOADERS: Final[dict[int, Callable[[bytes], Any]]] = {
    _BOOL: b"t".__eq__,
    _BYTEA: lambda data: bytes.fromhex(data[2:].decode()),
    _FLOAT8: float,
    # A sum of integers is numeric.
    **dict.fromkeys((_INT2, _INT4, _INT8, _NUMERIC), int),
}


def loader(kind: int) -> Callable[[bytes], Any]:
    return _LOADERS.get(kind, _text)
