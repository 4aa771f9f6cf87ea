"""Time zones. A worker can open no file, so it gets each zone's from the supervisor."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from io import BytesIO
from typing import Final
from zoneinfo import ZoneInfo

import msgspec

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
# The calendar repeats after this long, and so do the rules of a zone's future.
_CYCLE: Final = 146_097 * 86_400
_HALF_A_YEAR: Final = timedelta(days=183)


class Zones:
    def __init__(self, look_up: Callable[[str, str], bytes]) -> None:
        def load(name: str) -> ZoneInfo:
            data = msgspec.json.decode(look_up("zone_file", name), type=bytes)
            return ZoneInfo.from_file(BytesIO(data), name)

        self._load = lru_cache(maxsize=1024)(load)

    def at(self, name: str, seconds: int) -> tuple[int, int]:
        """The zone's offset from UTC at a time, and how much of it is summer time, in seconds."""
        # JavaScript's years go beyond Python's, in both directions.
        seconds = max(seconds, -2 * _CYCLE) if seconds < _CYCLE else _CYCLE + seconds % _CYCLE
        moment = (_EPOCH + timedelta(seconds=seconds)).astimezone(self._load(name))
        offset, summer = moment.utcoffset() or timedelta(), moment.dst() or timedelta()
        if not summer:
            # Ireland's data calls winter the exception, by a negative amount.
            summer = -min((moment + _HALF_A_YEAR).dst() or timedelta(), timedelta())
        return int(offset.total_seconds()), max(int(summer.total_seconds()), 0)
