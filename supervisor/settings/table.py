"""The base of every table in `hookrun.toml`."""

from typing import Annotated

from msgspec import Meta, Struct

# A pattern for a host in lower case, with or without a port.
HOST = r"([a-z0-9.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?"
Seconds = Annotated[float, Meta(gt=0, le=30 * 86_400)]
AbsolutePath = Annotated[str, Meta(pattern=r"\A/[^\x00]*\Z", description="an absolute path")]


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An unknown key, or a value out of bounds, is an error that names it.

    `make reference` writes the manual's tables from the comment above each key.
    """
