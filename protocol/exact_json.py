"""JSON for a guest, whose only numbers are doubles.

A number that would change on its way in is refused. That is a NaN, an infinity, or an integer that
JavaScript would write back with other digits. So 10**18 passes, as does all that a guest wrote.
So are two keys that are written alike, such as 1 and "1", since the guest would keep only one.
"""

import json
import math
import re
import sys
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from functools import partial, reduce
from typing import Any, Final

import msgspec

from hookrun.protocol.limits import KIB, SAFE_INTEGER
from hookrun.protocol.manifest.document import member

_encode: Final = msgspec.json.Encoder().encode
_encode_text_keys: Final = msgspec.json.Encoder(order="deterministic").encode
_pack: Final = msgspec.msgpack.Encoder().encode

# Every digit reads as 0, and whatever may come right before a number as a comma.
_SHAPES: Final = bytes.maketrans(b"123456789:[-", b"000000000,,,")
_LONG: Final = b"0" * len(str(SAFE_INTEGER))
_LONG_NUMBER: Final = b"," + _LONG
_LONG_INTEGER: Final = re.compile(rb"[,:\[](-?\d{%d,}+)(?![.eE])" % len(_LONG))
_ROUNDED: Final = "an integer that JavaScript would round; pass it as text"
# Finding a number's place takes a second for each MiB of a guest's choosing.
_SEARCHED_BYTES: Final = 128 * KIB


def exact_json(field: str, value: Any, *, safe: bool = False) -> bytes:
    """Raises ValueError, which names the place of a number as `field.key[0]`.

    `safe` is for a typed value, whose keys its `Shape` checks. It refuses every integer past
    2**53 - 1: in a typed answer, one may be rounded already.
    """
    try:
        encoded = _encode(value)
        if (rounded := _rounded_integer(encoded, safe)) and len(encoded) > _SEARCHED_BYTES:
            raise ValueError(f"`{field}` holds {rounded!s:.40}, {_ROUNDED}")
        found = (rounded or _may_hold_nan(value, encoded)) and _first_change(
            [(field, msgspec.to_builtins(value))], safe
        )
    except (TypeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"`{field}` cannot be JSON: {error}") from None
    if found:
        keys, problem = found
        raise ValueError(f"`{reduce(_step, reversed(keys[:-1]), field)}` {problem}")
    if not safe:
        check_keys(field, value)
    return encoded


def check_keys(field: str, value: Any) -> None:
    """Raises ValueError if two keys of one dict are written alike."""
    try:
        _encode_text_keys(value)  # Sorting refuses any other kind of key.
    except TypeError:
        try:
            json.loads(_encode(value), object_pairs_hook=partial(_check_distinct, field))
        except RecursionError as error:
            raise ValueError(f"`{field}` cannot be JSON: {error}") from None


def _check_distinct(field: str, members: list[tuple[str, Any]]) -> None:
    if len(dict(members)) < len(members):
        [(key, _)] = Counter(key for key, _ in members).most_common(1)
        raise ValueError(f"`{field}` has two keys that JSON writes as {json.dumps(key[:100])}")


def has_long_digits(encoded: bytes) -> bool:
    """False if no integer in this JSON can be past 2**53 - 1."""
    return encoded.translate(_SHAPES).find(_LONG) >= 0


def _rounded_integer(encoded: bytes, safe: bool) -> int | None:
    """The first that would change. It searches bytes, so that no value is walked in vain."""
    shapes = encoded.translate(_SHAPES)
    if shapes.find(_LONG_NUMBER) < 0 and not shapes.startswith(_LONG):
        return None
    unescaped = encoded.replace(b"\\\\", b"").replace(b'\\"', b"")
    without_text = b"".join([b",", *unescaped.split(b'"')[::2]])
    numbers = map(int, _LONG_INTEGER.findall(without_text))
    return next((each for each in numbers if _is_rounded(each, safe)), None)


def _may_hold_nan(value: Any, encoded: bytes) -> bool:
    """Or an infinity. JSON has written either as null."""
    if encoded.find(b"null") < 0:
        return False
    # In MessagePack they begin with these bytes, as do some finite numbers.
    try:
        packed = _pack(value)
        if packed.find(b"\xcb\x7f") < 0 and packed.find(b"\xcb\xff") < 0:
            return False
    except OverflowError:  # It has no integers past 64 bits.
        pass
    try:
        json.dumps(value, allow_nan=False, check_circular=False, default=msgspec.to_builtins)
    except (ValueError, TypeError):
        return True
    return False


def _first_change(
    values: Iterable[tuple[object, Any]], safe: bool
) -> tuple[list[object], str] | None:
    """The keys that lead to a number, innermost first, and what is wrong with it."""
    for key, value in values:
        kind = type(value)
        if not value or kind is str:
            continue
        if kind is int:
            if _is_rounded(value, safe):
                return [key], f"is {_ROUNDED}"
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


def _is_rounded(number: int, safe: bool) -> bool:
    if abs(number) <= SAFE_INTEGER:
        return False
    # Both languages write a double with the fewest digits that tell it from its neighbours.
    return safe or abs(number) > sys.float_info.max or Decimal(repr(float(number))) != number
