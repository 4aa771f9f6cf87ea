"""The messages between the supervisor and its fork server: one JSON value in each packet.

The server says `Ready` once, answers each `Fork` in order, and reports every worker's end.
"""

from enum import IntEnum
from typing import Final

from msgspec import Struct

from hookrun.protocol.records import Record

PACKET_BYTES: Final = 4096


class Confinement(Record, frozen=True, kw_only=True):
    """Resource limits and the clean start need nothing of the kernel, so they always apply."""

    landlock: bool
    seccomp: bool
    # A sentence for each layer that is off, naming it and saying why.
    missing: tuple[str, ...] = ()


class ExitStatus(IntEnum):
    """All that a worker, which has no stderr, can say about why it left."""

    FINISHED = 0
    INTERNAL_ERROR = 70
    OUT_OF_MEMORY = 71
    UNCONFINED = 77


class Packet(Struct, frozen=True, forbid_unknown_fields=True, tag=True):
    pass


class Fork(Packet, frozen=True):
    """Comes with the worker's end of its socket."""

    heap_mb: int
    # The supervisor's RLIMIT_NPROC, which may have been raised since the server inherited it.
    processes: int


class Kill(Packet, frozen=True):
    """For a worker with no pidfd: only its parent knows that the pid has not been reused."""

    pid: int


class Ready(Packet, frozen=True):
    confinement: Confinement


class Forked(Packet, frozen=True):
    """Comes with a pidfd, where the kernel and the interpreter have them."""

    pid: int


class ForkFailed(Packet, frozen=True):
    reason: str


class Reaped(Packet, frozen=True):
    pid: int
    # The exit status, or the negated number of the signal.
    status: int


Order = Fork | Kill
Report = Ready | Forked | ForkFailed | Reaped
