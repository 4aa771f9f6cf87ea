"""The base of every result that the public API returns."""

from typing import Any

import msgspec

from hookrun.protocol.text import well_formed_json


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """Times are Unix milliseconds. Paths keep their exact bytes, as `os.fsdecode` gives them."""

    def to_dict(self) -> dict[str, Any]:
        """The record as JSON values: what `hookctl --json` prints."""
        rendered: dict[str, Any] = well_formed_json(msgspec.to_builtins(self))
        return rendered
