"""Why a value does not fit its declared type, in words for whoever wrote the value.

msgspec decides what fits. Its own messages quote regular expressions, hide a table's keys as
`[...]` and do not list the valid values. Give a `pattern` a `description`, as a noun.
"""

import json
from collections.abc import Iterator, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Final, Literal, Union, get_args, get_origin

import msgspec
from msgspec import Meta, Struct, UnsetType

from hookrun.protocol.manifest.document import misspelling_of, quoted

_NOUNS: Final[dict[Any, str]] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    **dict.fromkeys((list, tuple, set, frozenset), "a list"),
}
_LEFT_OUT: Final = (NoneType, UnsetType)
_BOUNDS: Final = {
    "gt": "above {}",
    "ge": "at least {}",
    "lt": "below {}",
    "le": "at most {}",
    "min_length": "at least {} long",
    "max_length": "at most {} long",
}


def mismatch(value: Any, hint: Any, place: str = "") -> str | None:
    """None if it fits. The value is never quoted, since it may be a secret."""
    try:
        msgspec.convert(value, hint)
    except msgspec.ValidationError as error:
        return _explained(value, hint, place, error)
    return None


def _explained(value: Any, hint: Any, place: str, error: Exception) -> str:
    kind, metas = _unwrapped(hint)
    subject = f"`{place}`" if place else "it"
    is_table = isinstance(kind, type) and issubclass(kind, Struct) and isinstance(value, Mapping)
    if is_table:
        keys = [field.encode_name for field in msgspec.structs.fields(kind)]
        if kind.__struct_config__.forbid_unknown_fields:
            for key in (str(key) for key in value if key not in keys):
                meant = misspelling_of(key, keys)
                advice = f"did you mean `{meant}`?" if meant else f"the keys are: {', '.join(keys)}"
                return f"unknown key `{_member(place, key)}`; {advice}"
    if get_origin(kind) is dict and isinstance(value, Mapping):
        wanted = get_args(kind)[0]
        for key in (key for key in value if mismatch(key, wanted)):
            rule = _in_words(*_unwrapped(wanted))
            return f"unknown key `{_member(place, str(key))}`; it must be {rule}"
    for part in _parts(value, kind, place):
        if problem := mismatch(*part):
            return problem
    if is_table:  # Its own `__post_init__` has spoken, or a key is missing.
        return f"in {subject}, {error}" if place else str(error)
    return f"{subject} must be {_in_words(kind, metas)}"


def _unwrapped(hint: Any) -> tuple[Any, list[Meta]]:
    """Without its annotations, and without the None that means "left out"."""
    origin, members = get_origin(hint), get_args(hint)
    if origin is Annotated:
        kind, metas = _unwrapped(members[0])
        return kind, metas + [meta for meta in members[1:] if isinstance(meta, Meta)]
    given = [member for member in members if member not in _LEFT_OUT]
    if origin in (Union, UnionType) and len(given) == 1:
        return _unwrapped(given[0])
    return hint, []


def _parts(value: Any, kind: Any, place: str) -> Iterator[tuple[Any, Any, str]]:
    origin, members = get_origin(kind), get_args(kind)
    if isinstance(value, Mapping) and isinstance(kind, type) and issubclass(kind, Struct):
        for field in msgspec.structs.fields(kind):
            if (key := field.encode_name) in value:
                yield value[key], field.type, _member(place, key)
    elif isinstance(value, Mapping) and origin is dict:
        for key, item in value.items():
            yield item, members[1], _member(place, str(key))
    elif isinstance(value, list | tuple) and _NOUNS.get(origin) == "a list":
        for index, item in enumerate(value):
            yield item, members[0], f"{place}[{index}]"


def _in_words(kind: Any, metas: list[Meta]) -> str:
    origin = get_origin(kind)
    if described := [meta.description for meta in metas if meta.description]:
        return described[-1]
    if origin is Literal:
        return f"one of: {', '.join(map(json.dumps, get_args(kind)))}"
    if origin in (Union, UnionType):
        members = [member for member in get_args(kind) if member not in _LEFT_OUT]
        return " or ".join(dict.fromkeys(_in_words(*_unwrapped(member)) for member in members))
    bounds = [
        words.format(limit)
        for meta in metas
        for name, words in _BOUNDS.items()
        if (limit := getattr(meta, name)) is not None
    ]
    noun = _NOUNS.get(origin or kind, "a table")
    return f"{noun}, {' and '.join(bounds)}" if bounds else noun


def _member(place: str, key: str) -> str:
    """As TOML writes it."""
    step = key if key.isascii() and key.replace("-", "_").isidentifier() else quoted(key)
    return f"{place}.{step}" if place else step
