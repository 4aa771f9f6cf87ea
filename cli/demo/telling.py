"""What the demo's two stories share."""

from typing import Final

# What happened, in a word and then in full.
Line = tuple[str, str]

PATIENCE: Final = 60


class DemoFailed(Exception):
    """The demo did not see what it set out to show."""


def expect(seen: object, otherwise: str) -> None:
    if not seen:
        raise DemoFailed(otherwise)
