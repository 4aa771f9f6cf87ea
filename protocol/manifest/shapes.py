"""The vocabulary in which the manifest's structure is written down.

A shape yields every problem of a value, where a decoder would stop at the first.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from hookrun.protocol.codes import ManifestCode
from hookrun.protocol.manifest.document import member, misspelling_of
from hookrun.protocol.manifest.model import Problem

# Takes a JSON value and its field path.
Shape = Callable[[Any, str], Iterator[Problem]]


def invalid(field: str, message: str, code: ManifestCode = ManifestCode.INVALID) -> Problem:
    return Problem(code=code.value, field=field, message=message)


def satisfying(accepts: Callable[[Any], object], expected: str) -> Shape:
    def check(value: Any, path: str) -> Iterator[Problem]:
        if not accepts(value):
            yield invalid(path, f"must be {expected}")

    return check


def text(most: int, least: int = 0) -> Shape:
    span = f"{least} to {most}" if least else f"at most {most}"
    return satisfying(
        lambda value: isinstance(value, str) and least <= len(value) <= most,
        f"a string of {span} characters",
    )


def matching(pattern: str, expected: str) -> Shape:
    return satisfying(
        lambda value: isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII), expected
    )


def one_of(*names: str) -> Shape:
    return satisfying(lambda value: value in names, f"one of: {', '.join(names)}")


def integer(least: int, most: int, expected: str) -> Shape:
    # JavaScript cannot tell 32.0 from 32.
    return satisfying(
        lambda value: _is_number(value) and least <= value <= most and value == int(value), expected
    )


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


ANYTHING = satisfying(lambda _: True, "JSON")
STRING = satisfying(lambda value: isinstance(value, str), "a string")
BOOLEAN = satisfying(lambda value: isinstance(value, bool), "true or false")
NUMBER = satisfying(_is_number, "a number")


def list_of(item: Shape, most: int | None = None, least: int = 0) -> Shape:
    def check(value: Any, path: str) -> Iterator[Problem]:
        if not isinstance(value, list):
            yield invalid(path, "must be a list")
            return
        if len(value) < least:
            yield invalid(path, "must not be empty")
        if most is not None and len(value) > most:
            yield invalid(path, f"has {len(value)} entries; the limit is {most}")
        for index, entry in enumerate(value[:most]):
            yield from item(entry, f"{path}[{index}]")

    return check


def object_of(
    required: Mapping[str, Shape], optional: Mapping[str, Shape], others: Shape | None = None
) -> Shape:
    """Keys that are not listed must have the shape `others`; without it they are errors."""
    fields = {**required, **optional}

    def check(value: Any, path: str) -> Iterator[Problem]:
        if not isinstance(value, dict):
            yield invalid(path, "must be an object")
            return
        for key, entry in value.items():
            if shape := fields.get(key, others):
                yield from shape(entry, member(path, key))
            elif meant := misspelling_of(key, fields):
                yield invalid(member(path, key), f"is not a known field; did you mean `{meant}`?")
            else:
                yield invalid(member(path, key), "is not a known field; remove it")
        for key in required:
            if key not in value:
                yield invalid(member(path, key), "is required")

    return check
