"""Reading release names, and unpacking archives.

releases.parse     ParseNames -> for each name an object or null, as a JSON attachment
archives.unpack    Unpack     -> Unpacked
"""

from typing import Annotated, Final, Literal

from msgspec import Meta

from hookrun.protocol.dto import Count, Dto

# The guest SDK splits a longer list over several calls.
NAMES_PER_CALL: Final = 250
NAME_CHARACTERS: Final = 1024
NAME_SECONDS: Final = 3
SLOW_NAMES_PER_CALL: Final = 3
ARCHIVE_PARTS: Final = 900


class ParseNames(Dto, frozen=True):
    names: Annotated[list[str], Meta(max_length=NAMES_PER_CALL)]
    type: Literal["episode", "movie"] | None = None


class Unpack(Dto, frozen=True):
    # Ids of `plan.files`, in order.
    parts: Annotated[list[Count], Meta(min_length=1, max_length=ARCHIVE_PARTS)]
    # Of the members' names that are not Unicode.
    encoding: str = "cp437"

    def __post_init__(self) -> None:
        try:
            b"a".decode(self.encoding, "surrogateescape")
        except (LookupError, ValueError):
            raise ValueError("`encoding` is none that Python knows, such as gbk or cp932") from None


class Unpacked(Dto, frozen=True):
    files: int
    bytes: int
