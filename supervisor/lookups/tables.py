"""The tables that are the same for every guest. Importing this loads Babel."""

from collections.abc import Callable
from functools import lru_cache
from typing import Final

import msgspec

from hookrun.supervisor.lookups import locales, supplements, zones

_VALUES: Final[dict[str, Callable[[], object]]] = {
    "currency": locales.currencies,
    "timeZone": zones.names,
    "unit": lambda: supplements.UNITS,
}
# A key is its function's arguments, parted by spaces.
_TABLES: Final[dict[str, Callable[..., object]]] = {
    "currency": locales.currency,
    "dates": locales.dates,
    "likely": locales.likely,
    "locale": locales.find,
    "numbers": locales.numbers,
    "phrases": locales.phrases,
    "plurals": locales.plurals,
    "unit": locales.unit,
    "values": lambda kind: _VALUES[kind](),
    "week": locales.week,
    "zone": zones.find,
    "zone_file": zones.read,
    "zone_names": locales.zone_names,
}


@lru_cache(maxsize=512)
def entry(table: str, key: str) -> bytes:
    """As JSON. Blocks. A `LookupError` or a `TypeError` says that our own SDK did not ask."""
    return msgspec.json.encode(_TABLES[table](*key.split(" ")))
