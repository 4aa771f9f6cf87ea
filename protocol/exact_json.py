"""JSON for a guest, whose only numbers are doubles.

A number that would change on its way in is refused. That is a NaN, an infinity, or an integer that
JavaScript would write back with other digits. So 10**18 passes, as does all that a guest wrote.
"""

import math
import sys
from decimal import Decimal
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
        if _may_change(value, encoded):
            _check_numbers(field, msgspec.to_builtins(value), safe)
    except (TypeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"`{field}` cannot be JSON: {error}") from None
    return encoded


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


def _check_numbers(place: str, value: Any, safe: bool) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            _check_numbers(member(place, str(key)), item, safe)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            _check_numbers(f"{place}[{index}]", item, safe)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"`{place}` is {value}, which JSON cannot hold")
    elif isinstance(value, int) and abs(value) > SAFE_INTEGER and (safe or _is_rounded(value)):
        raise ValueError(f"`{place}` is an integer that JavaScript would round; pass it as text")


def _is_rounded(number: int) -> bool:
    # Both languages write a double with the fewest digits that tell it from its neighbours.
    return abs(number) > sys.float_info.max or Decimal(repr(float(number))) != number
