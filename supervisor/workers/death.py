"""Why a worker ended, in words for whoever reads the error."""

import signal
from typing import Final, Literal

from msgspec import Struct

from hookrun.protocol.forking import ExitStatus
from hookrun.protocol.text import clipped, printable

_QUOTED_BYTES: Final = 300

_SIGNALS: Final[dict[int, str]] = {
    signal.SIGKILL: "was killed by SIGKILL from outside, perhaps because memory ran out",
    signal.SIGSYS: "was killed by SIGSYS for a forbidden system call",
}
_EXITS: Final[dict[int, str]] = {
    ExitStatus.INTERNAL_ERROR: "exited after an internal error",
    ExitStatus.OUT_OF_MEMORY: "ran out of memory",
    ExitStatus.UNCONFINED: "exited because it could not confine itself",
}


class Death(Struct, frozen=True):
    cause: Literal["killed", "protocol", "signal", "exit"]
    # A whole clause, such as "the worker ran out of memory".
    description: str
    # The host's own machinery failed, so this says nothing about the plugin.
    host_fault: bool = False


KILLED: Final = Death("killed", "the worker was stopped by the supervisor")
SERVER_LOST: Final = Death("signal", "the worker was lost with its fork server", host_fault=True)


def by_violation(violation: str) -> Death:
    # A decoder's complaint quotes the worker, at any length.
    quoted = printable(clipped(violation, _QUOTED_BYTES))
    return Death("protocol", f"the worker broke the protocol: {quoted}")


def by_status(status: int) -> Death:
    """`status` is an exit status, or the negated number of a signal."""
    if status >= 0:
        return Death("exit", f"the worker {_EXITS.get(status, f'exited with status {status}')}")
    try:
        name = f"{signal.Signals(-status).name} ({signal.strsignal(-status)})"
    except ValueError:
        name = f"signal {-status}"
    return Death("signal", f"the worker {_SIGNALS.get(-status, f'was killed by {name}')}")
