"""Which layers confine the workers on this machine."""

from hookrun.protocol.records import Record


class Confinement(Record, frozen=True, kw_only=True):
    """Resource limits and the clean start need nothing of the kernel, so they always apply."""

    landlock: bool
    seccomp: bool
    # A sentence for each layer that is off, naming it and saying why.
    missing: tuple[str, ...] = ()
