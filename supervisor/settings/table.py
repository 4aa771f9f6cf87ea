"""The base of every table in `hookrun.toml`."""

from typing import Annotated

from msgspec import Meta, Struct

Seconds = Annotated[float, Meta(gt=0, le=30 * 86_400)]
AbsolutePath = Annotated[str, Meta(pattern=r"\A/[^\x00]*\Z", description="an absolute path")]


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An unknown key, or a value out of bounds, is an error that names it."""
