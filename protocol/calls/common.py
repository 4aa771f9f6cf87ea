"""What several namespaces share."""

from hookrun.protocol.dto import Dto


class NoArgs(Dto, frozen=True):
    """The arguments of a method that takes none."""
