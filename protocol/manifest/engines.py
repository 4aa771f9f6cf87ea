"""The version ranges under `engines`."""

import operator
import re
from collections.abc import Callable
from typing import Final

Version = tuple[int, ...]

_SUFFIX = r"(?:[-+][0-9A-Za-z.+_-]*)?"
_NUMBERS = r"([0-9]{1,16})\.([0-9]{1,16})\.([0-9]{1,16})"
_VERSION = re.compile(_NUMBERS + _SUFFIX)
_CLAUSE = re.compile(r"(>=|<=|>|<|=|\^|~|)" + _NUMBERS + _SUFFIX)
_DOTTED = r"([0-9]{1,16}(?:\.[0-9]{1,16}){0,2})"

# Each takes the host's version, then the clause's. Unlike npm's, `^` treats major 0 like any other.
_OPERATORS: Final[dict[str, Callable[[Version, Version], bool]]] = {
    "": operator.eq,
    "=": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "^": lambda host, wanted: host[:1] == wanted[:1] and host >= wanted,
    "~": lambda host, wanted: host[:2] == wanted[:2] and host >= wanted,
}


def parse_version(text: str) -> Version | None:
    """The three numbers of a version. A prerelease counts as its release."""
    parts = _VERSION.fullmatch(text)
    return tuple(map(int, parts.groups())) if parts else None


def satisfies(version: Version, wanted: str) -> bool | None:
    """Whether `version` lies in an `engines.motrix` range; None if that cannot be read."""
    if wanted.strip() == "*":
        return True
    verdicts = []
    for text in wanted.split():
        clause = _CLAUSE.fullmatch(text)
        if clause is None:
            return None
        sign, *numbers = clause.groups()
        verdicts.append(_OPERATORS[sign](version, tuple(map(int, numbers))))
    return all(verdicts) if verdicts else None


def ffmpeg_minimum(wanted: str) -> Version | None:
    """The version that an `engines.ffmpeg` range asks for. Only `>=` is understood."""
    parts = re.fullmatch(rf">=\s*{_DOTTED}", wanted.strip())
    return _padded(parts[1]) if parts else None


def ffmpeg_satisfies(version: str, wanted: str | None) -> bool:
    """`version` is as ffmpeg prints it, such as `5.1.6-0+deb12u1`, `n7.0` or `N-121001-g0a1b2c3`.

    One that names no release was built from the development branch, and is taken to be current.
    """
    if wanted is None:
        return True
    minimum, found = ffmpeg_minimum(wanted), ffmpeg_release(version)
    return minimum is not None and (found is None or found >= minimum)


def ffmpeg_release(version: str) -> Version | None:
    """None for a date or a commit's hash too, though they may start with digits."""
    found = re.match(rf"n?(?=[0-9]{{1,3}}\.[0-9]){_DOTTED}", version)
    return _padded(found[1]) if found else None


def _padded(dotted: str) -> Version:
    return (*map(int, dotted.split(".")), 0, 0)[:3]
