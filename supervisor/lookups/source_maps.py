"""From a place in a bundle to the place in its author's sources, by the bundle's source map.

A map is its author's, so a damaged one is passed over, and no step of reading one is long.
"""

import posixpath
import re
import string
from base64 import b64decode
from bisect import bisect_right
from codecs import BOM_UTF8
from collections.abc import Callable
from functools import lru_cache
from io import BytesIO
from typing import Final, NamedTuple
from urllib.parse import unquote

import msgspec

from hookrun.protocol.limits import KIB

_COMMENT: Final = b"//# sourceMappingURL="
_INLINE: Final = re.compile(r"data:application/json(?:;charset=[\w-]+)?;base64,")
_DIGITS: Final = {
    digit: value
    for value, digit in enumerate(f"{string.ascii_uppercase}{string.ascii_lowercase}0123456789+/")
}
_SEGMENT: Final = re.compile(r"(;{1,256})|([^,;]{1,48}),?|,{1,256}")
_PLACE: Final = re.compile(r"(.{1,512}?):(\d{1,9})(?::(\d{1,9}))?", re.ASCII)
# To find a place, at most this much of the mappings is decoded again.
_STRIDE: Final = 2 * KIB
_NAME_CHARACTERS: Final = 255


class Document(msgspec.Struct, rename="camel", omit_defaults=True):
    """All of a map that is used. The sources' own text is not."""

    version: int
    sources: list[str | None]
    mappings: str
    source_root: str | None = None


class _Cursor(NamedTuple):
    """A segment's values, all counted from 0."""

    line: int = 0
    column: int = 0
    # Where the next segment starts in the mappings.
    offset: int = 0
    source: int = 0
    source_line: int = 0
    source_column: int = 0
    is_mapped: bool = False


def reference(bundle: bytes) -> str | None:
    """The URL in the comment that ends a bundle."""
    _, found, url = bundle.rpartition(_COMMENT)
    return url.partition(b"\n")[0].strip().decode(errors="replace") if found else None


def file_name(main: str, bundle: bytes) -> str | None:
    """The name within the package of the bundle's map, if it is a file there."""
    url = reference(bundle)
    if not url or ":" in url:
        return None
    name = posixpath.normpath(posixpath.join(posixpath.dirname(main), unquote(url)))
    return name if name.endswith(".map") and not name.startswith(("/", "../")) else None


def parse(data: bytes) -> Document | None:
    try:
        return msgspec.json.decode(data.removeprefix(BOM_UTF8), type=Document)
    except (ValueError, RecursionError):
        return None


def without_sources(data: bytes) -> bytes | None:
    """The map for a package: smaller, and with none of its author's source text."""
    document = parse(data)
    return msgspec.json.encode(document) if document else None


def places_in(stack: str) -> list[tuple[str, int, int | None]]:
    """Each frame's file, line and column: innermost first, but with libraries' last."""
    places = []
    for frame in stack.splitlines():
        text = frame.strip().removeprefix("at ")
        if found := _PLACE.fullmatch(text.partition(" (")[2].removesuffix(")") or text):
            places.append((found[1], int(found[2]), int(found[3]) if found[3] else None))
    return sorted(places, key=lambda place: "node_modules/" in place[0])


class SourceMap:
    def __init__(self, document: Document, folder: str, bundle: bytes) -> None:
        self._document = document
        self._folder = posixpath.join(folder, document.source_root or "")
        # The engine counts a column in bytes, and a map in UTF-16 units. In ASCII they agree.
        lines = () if bundle.isascii() else BytesIO(bundle.removeprefix(BOM_UTF8))
        self._wide_lines = {at: text for at, text in enumerate(lines, 1) if not text.isascii()}
        self._marks = [_Cursor()]

    @classmethod
    def of(cls, main: str, read: Callable[[str], bytes]) -> "SourceMap | None":
        """The map of a package's bundle, if it has a readable one. `read` gives a file by name."""
        try:
            bundle = read(main)
            if name := file_name(main, bundle):
                data = read(name)
            elif inline := _INLINE.match(reference(bundle) or ""):
                data = b64decode(inline.string[inline.end() :])
            else:
                return None
        except (OSError, ValueError):
            return None
        document = parse(data)
        return cls(document, posixpath.dirname(name or main), bundle) if document else None

    @property
    def sources(self) -> list[str]:
        return [self._name(index) for index in range(len(self._document.sources))]

    def place(self, line: int, column: int) -> str | None:
        """`file:line:column` for a line and a column of the bundle. All count from 1."""
        wanted = line - 1, self._units(line, column - 1)
        found = self._marks[max(bisect_right(self._marks, wanted, key=lambda at: at[:2]) - 1, 0)]
        found = self._last_segment(found, wanted)
        is_known = found.is_mapped and 0 <= found.source < len(self._document.sources)
        if not is_known or found.line != wanted[0] or min(found[3:6]) < 0:
            return None
        return f"{self._name(found.source)}:{found.source_line + 1}:{found.source_column + 1}"

    def _units(self, line: int, offset: int) -> int:
        if not (text := self._wide_lines.get(line)):
            return offset
        return len(text[:offset].decode(errors="ignore").encode("utf-16-le")) // 2

    def _name(self, source: int) -> str:
        given = unquote((self._document.sources[source] or "")[-_NAME_CHARACTERS:])
        # Bundlers put a scheme of their own before a path from the project's folder.
        _, scheme, path = given.rpartition("://")
        name = posixpath.normpath(path if scheme else posixpath.join(self._folder, given))
        return "".join(filter(str.isprintable, name[-_NAME_CHARACTERS:]))

    def _last_segment(self, start: _Cursor, wanted: tuple[int, int]) -> _Cursor:
        """The one that covers `wanted`. Values are differences, so marks are left on the way."""
        line, column, offset, source, source_line, source_column, is_mapped = start
        next_mark = self._marks[-1].offset + _STRIDE
        for found in _SEGMENT.finditer(self._document.mappings, offset):
            breaks, segment = found.groups()
            values = _numbers(segment) if segment else ()
            if breaks:
                at = line + len(breaks), 0
            else:
                at = line, column + abs(values[0]) if values else column
            if at > wanted:
                break
            (line, column), offset, is_mapped = at, found.end(), len(values) >= 4
            if is_mapped:
                source += values[1]
                source_line += values[2]
                source_column += values[3]
            if offset >= next_mark:
                mark = _Cursor(line, column, offset, source, source_line, source_column, is_mapped)
                self._marks.append(mark)
                next_mark = offset + _STRIDE
        return _Cursor(line, column, offset, source, source_line, source_column, is_mapped)


@lru_cache(maxsize=4096)
def _numbers(segment: str) -> tuple[int, ...]:
    """Base64 VLQ: five bits to a digit, a sixth that says more follow, and the sign lowest."""
    numbers, value, shift = [], 0, 0
    for letter in segment:
        digit = _DIGITS.get(letter, 0)
        value, shift = value | (digit & 31) << shift, shift + 5
        if digit < 32:
            numbers.append(-(value >> 1) if value & 1 else value >> 1)
            value = shift = 0
    return tuple(numbers)
