"""Checks that msgspec cannot make.

It counts characters, has no notion of depth, and checks nothing in a value that we build.
Each raises ValueError naming the field, which msgspec extends with a path while decoding.
"""

import sys
from collections.abc import Mapping, Sized
from typing import Any

import msgspec

from hookrun.protocol import limits


def utf8_size(field: str, text: str) -> int:
    if text.isascii():
        return len(text)
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise ValueError(f"`{field}` is not valid Unicode") from None


def check_text(field: str, text: str | None, max_bytes: int = limits.STRING_BYTES) -> None:
    if text and (len(text) if text.isascii() else utf8_size(field, text)) > max_bytes:
        raise ValueError(f"`{field}` is longer than {max_bytes} bytes")


def check_filled(field: str, text: str, max_bytes: int) -> None:
    if not text:
        raise ValueError(f"`{field}` is empty")
    if len(text) > max_bytes or not text.isascii():
        check_text(field, text, max_bytes)


def check_count(field: str, items: Sized, most: int) -> None:
    if len(items) > most:
        raise ValueError(f"`{field}` has more than {most} entries")


def check_number(
    field: str, number: float | None, least: int = 0, most: int = limits.SAFE_INTEGER
) -> None:
    if number is not None and not least <= number <= most:
        raise ValueError(f"`{field}` is not between {least} and {most}")


def check_json(field: str, value: Any, depth: int = 1) -> None:
    """Accept only JSON values within the limits. The outermost container is at depth 1."""
    if isinstance(value, str):
        check_text(field, value)
    elif isinstance(value, int | float):
        # A Python integer can be so large that JavaScript reads it as Infinity.
        if not abs(value) <= sys.float_info.max:
            raise ValueError(f"`{field}` holds a number that is not finite")
    elif isinstance(value, dict | list | tuple):
        if depth > limits.JSON_DEPTH:
            raise ValueError(f"`{field}` is nested deeper than {limits.JSON_DEPTH} levels")
        is_object = isinstance(value, dict)
        check_count(field, value, limits.JSON_KEYS if is_object else limits.JSON_ITEMS)
        if isinstance(value, dict):
            for key in value:
                if not isinstance(key, str):
                    raise ValueError(f"`{field}` has a key that is not a string")
                check_text(field, key)
            value = value.values()
        for item in value:
            check_json(field, item, depth + 1)
    elif value is not None:
        raise ValueError(f"`{field}` holds a {type(value).__name__}, which is not JSON")


def check_metadata_entry(key: str, value: Any) -> None:
    check_filled("metadata key", key, limits.METADATA_KEY_BYTES)
    field = f"metadata.{key}"
    check_json(field, value)
    if len(msgspec.json.encode(value)) > limits.METADATA_VALUE_BYTES:
        raise ValueError(f"`{field}` is larger than {limits.METADATA_VALUE_BYTES} bytes")


def check_metadata_size(snapshot: Mapping[str, Any]) -> None:
    check_count("metadata", snapshot, limits.METADATA_ENTRIES)
    if len(msgspec.json.encode(snapshot)) > limits.METADATA_SNAPSHOT_BYTES:
        raise ValueError(f"`metadata` is larger than {limits.METADATA_SNAPSHOT_BYTES} bytes")


def check_metadata(snapshot: Mapping[str, Any]) -> None:
    if snapshot:
        for key, value in snapshot.items():
            check_metadata_entry(key, value)
        check_metadata_size(snapshot)
