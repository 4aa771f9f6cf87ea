"""Safe renderings of text that we did not write."""

import re
from collections.abc import Iterable
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")
# Controls, line separators and the marks that reorder text on screen.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def well_formed(text: str) -> str:
    """Replace each undecodable byte of a file name with U+FFFD, so that it encodes as UTF-8."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def exact_bytes(path: str, shown: Iterable[str]) -> str:
    """A guest sees U+FFFD for a byte that is not UTF-8. Where it echoes that, restore the byte."""
    if "\ufffd" in path:
        for original in shown:
            path = path.replace(well_formed(original), original)
    return path


def well_formed_json(value: Any) -> Any:
    """A copy of a JSON value in which every string is well formed."""
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, dict):
        return {well_formed(key): well_formed_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [well_formed_json(item) for item in value]
    return value


def printable(text: str) -> str:
    """Escape whatever could move a terminal's cursor or start a new line."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def clipped(text: str, max_bytes: int) -> str:
    """Well-formed text of at most `max_bytes`, cut at a character boundary."""
    return well_formed(text).encode()[:max_bytes].decode(errors="ignore")
