"""IANA's time zones, from wherever `zoneinfo` would read them. Every function blocks."""

import os
import zoneinfo
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Final

_UTC: Final = frozenset({"utc", "uct", "universal", "zulu", "gmt", "gmt0", "gmt+0", "gmt-0"})
_CONTINENTS: Final = (
    *("Africa/", "America/", "Antarctica/", "Arctic/", "Asia/", "Atlantic/", "Australia/"),
    *("Europe/", "Indian/", "Pacific/"),
)


def find(name: str) -> str | None:
    """A zone's name in its proper case. The empty name asks for the host's own."""
    wanted = (name or _local_name()).lower()
    return "UTC" if wanted.removeprefix("etc/") in _UTC else _by_lower_case().get(wanted)


def names() -> list[str]:
    return sorted(name for name in _by_lower_case().values() if name.startswith(_CONTINENTS))


def read(name: str) -> bytes:
    """The zone's TZif file."""
    name = _by_lower_case()[name.lower()]
    for folder in zoneinfo.TZPATH:
        if (path := Path(folder, name)).is_file():
            return path.read_bytes()
    return resources.files("tzdata").joinpath(f"zoneinfo/{name}").read_bytes()


@cache
def _by_lower_case() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime"}}


def _local_name() -> str:
    """What the C library goes by, so that `Intl` and `Date` agree."""
    setting = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    if not os.path.isabs(setting):
        return setting or "UTC"
    if not os.path.exists(setting):
        return "UTC"
    return os.path.realpath(setting).rpartition("zoneinfo/")[2].removeprefix("posix/")
