"""What a new worker gives up before it reads a byte of guest code. None of it can be undone."""

import os
import resource
import socket
from collections.abc import Sequence
from contextlib import suppress

from hookrun.protocol.forking import Confinement
from hookrun.protocol.limits import MIB
from hookrun.sandbox_worker import kernel, landlock, seccomp

_SOCKET = 3
# The interpreter, and the copies that the largest attachment leaves on its way to the guest.
_BESIDE_THE_HEAP = 512 * MIB
# Well above the engine's own limit, so that deep recursion is an exception and not a crash.
_STACK = 16 * MIB


def keep_only(descriptor: int) -> socket.socket:
    """Close every descriptor but this socket, and point the standard streams at nothing."""
    os.dup2(descriptor, _SOCKET)
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in range(_SOCKET):
        os.dup2(nothing, stream)
    os.closerange(_SOCKET + 1, os.sysconf("SC_OPEN_MAX"))
    return socket.socket(fileno=_SOCKET)


def study_kernel() -> None:
    """Learn once, in the fork server, what each worker would otherwise have to try."""
    kernel.is_fatal(kernel.try_capset)
    with suppress(OSError):
        landlock.known_rights()


def confine(heap_mb: int, more_calls: Sequence[seccomp.Numbers] = ()) -> Confinement:
    """Apply every layer that this kernel has, and say which those were."""
    kernel.renounce_privileges()
    missing = {}
    try:
        landlock.deny_all()
    except OSError as error:
        missing["landlock"] = (
            f"Landlock is off ({error.strerror}): it needs Linux 5.13 with `landlock` among the "
            "security modules, and a container profile that allows it"
        )
    # After Landlock, which needs a spare descriptor, and before seccomp, which forbids this.
    _limit_resources(heap_mb)
    try:
        seccomp.allow_only_listed(more_calls)
    except OSError as error:
        missing["seccomp"] = (
            f"seccomp is off ({error.strerror}): it needs x86-64 or aarch64, and a kernel built "
            "with CONFIG_SECCOMP_FILTER"
        )
    return Confinement(
        landlock="landlock" not in missing,
        seccomp="seccomp" not in missing,
        missing=tuple(missing.values()),
    )


def _limit_resources(heap_mb: int) -> None:
    for kind, wanted in (
        # Twice the heap, because the engine counts what it asked for and not the gaps between.
        (resource.RLIMIT_AS, 2 * heap_mb * MIB + _BESIDE_THE_HEAP),
        (resource.RLIMIT_STACK, _STACK),
        (resource.RLIMIT_NOFILE, _SOCKET + 1),
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_FSIZE, 0),
        (resource.RLIMIT_NPROC, 0),
    ):
        _, ceiling = resource.getrlimit(kind)
        limit = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        resource.setrlimit(kind, (limit, limit))
