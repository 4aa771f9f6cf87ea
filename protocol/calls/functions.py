"""`api`: the application's functions."""

from typing import Annotated

from msgspec import Meta

from hookrun.protocol import limits
from hookrun.protocol.dto import Dto


class FunctionName(Dto, frozen=True):
    """The arguments are the call's attachment, a JSON list, and the result is the reply's."""

    name: Annotated[str, Meta(max_length=limits.ID_BYTES)]
