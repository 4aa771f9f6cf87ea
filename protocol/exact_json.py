"""JSON for a guest, whose only numbers are doubles.

A number that would change on its way in is refused. That is a NaN, an infinity, or an integer that
JavaScript would write back with other digits. So 10**18 passes, as does all that a guest wrote.
"""

import math
import sys
from collections.abc import Iterable
from decimal import Decimal
from functools import reduce
from typing import Any, Final

import msgspec

from hookrun.protocol.limits import SAFE_INTEGER
from hookrun.protocol.manifest.document import member

_encode: Final = msgspec.json.Encoder().encode
_pack: Final = msgspec.msgpack.Encoder().encode

# Every digit reads as 0, and whatever may come right before a number as a comma.
_SHAPES: Final = bytes.maketrans(b"123456789:[-", b"000000000,,,")
_LONG: Final = b"0" * len(str(SAFE_INTEGER))
_LONG_NUMBER: Final = b"," + _LONG


def exact_json(field: str, value: Any, *, safe: bool = False) -> bytes:
    """Raises ValueError, which names the place of a number as `field.key[0]`.

    `safe` refuses every integer past 2**53 - 1: in a typed answer, one may be rounded already.
    """
    try:
        encoded = _encode(value)
        found = _may_change(value, encoded) and _first_change(
            [(field, msgspec.to_builtins(value))], safe
        )
    except (TypeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"`{field}` cannot be JSON: {error}") from None
    if found:
        keys, problem = found
        raise ValueError(f"`{reduce(_step, reversed(keys[:-1]), field)}` {problem}")
    return encoded


def has_long_digits(encoded: bytes) -> bool:
    """False if no integer in this JSON can be past 2**53 - 1."""
    return encoded.translate(_SHAPES).find(_LONG) >= 0


def _may_change(value: Any, encoded: bytes) -> bool:
    """Searches bytes, so that an ordinary value is never walked."""
    shapes = encoded.translate(_SHAPES)
    if shapes.find(_LONG_NUMBER) >= 0 or shapes.startswith(_LONG):
        return True
    if encoded.find(b"null") < 0:
        return False
    # JSON has written any NaN or infinity as null. In MessagePack they begin with these bytes.
    packed = _pack(value)
    return packed.find(b"\xcb\x7f") >= 0 or packed.find(b"\xcb\xff") >= 0


def _first_change(
    values: Iterable[tuple[object, Any]], safe: bool
) -> tuple[list[object], str] | None:
    """The keys that lead to a number, innermost first, and what is wrong with it.

    A guest chooses what is walked, so no path is built until one is needed.
    """
    for key, value in values:
        kind = type(value)
        if not value or kind is str:
            continue
        if kind is int:
            if abs(value) > SAFE_INTEGER and (safe or _is_rounded(value)):
                return [key], "is an integer that JavaScript would round; pass it as text"
        elif kind is float:
            if not math.isfinite(value):
                return [key], f"is {value}, which JSON cannot hold"
        elif kind is dict or kind is list or kind is tuple:
            inside = (
                zip(map(str, value), value.values(), strict=True)
                if kind is dict
                else enumerate(value)
            )
            if found := _first_change(inside, safe):
                found[0].append(key)
                return found
    return None


def _step(place: str, key: object) -> str:
    return member(place, key) if isinstance(key, str) else f"{place}[{key}]"


def _is_rounded(number: int) -> bool:
    # Both languages write a double with the fewest digits that tell it from its neighbours.
    return abs(number) > sys.float_info.max or Decimal(repr(float(number))) != number
