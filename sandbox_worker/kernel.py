"""The Linux calls that Python does not wrap. Each raises OSError when the kernel refuses."""

import ctypes
import errno
import os
import resource
import signal
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cache

_PR_SET_PDEATHSIG = 1
_PR_GET_SECCOMP = 21
_PR_CAPBSET_DROP = 24
_PR_SET_NO_NEW_PRIVS = 38
_PR_CAP_AMBIENT, _CLEAR_ALL = 47, 4
_CAPABILITY_VERSION_3 = 0x20080522

# Looked up once, in the fork server, so that workers share the pages.
_libc = ctypes.CDLL(None, use_errno=True)
_syscall, _prctl, _capset = _libc.syscall, _libc.prctl, _libc.capset


def syscall(number: int, *args: int | bytes) -> int:
    return _checked(_syscall(*_words(number, *args)))


def prctl(option: int, first: int, second: int | bytes = 0) -> int:
    return _checked(_prctl(*_words(option, first, second, 0, 0)))


def require_survivable(call: Callable[[], object]) -> None:
    """A filter that we inherited, such as systemd's, may kill for a call rather than refuse it."""
    if is_fatal(call):
        raise OSError(errno.EPERM, "a system call filter forbids it")


@cache
def is_fatal(call: Callable[[], object]) -> bool:
    """Tries it in a child. Workers inherit the fork server's answers."""
    try:
        if not prctl(_PR_GET_SECCOMP, 0):
            return False
    except OSError:  # This kernel has no filters.
        return False
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            call()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def try_capset() -> None:
    _capset(None, None)


def die_with_parent() -> None:
    """The signal follows the thread that forked, so the parent must have only one."""
    prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def renounce_privileges(keep: int = 0) -> None:
    """Root could otherwise raise its own limits. Landlock and seccomp need the second step."""
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0))
    sets = ctypes.create_string_buffer(24)
    try:
        require_survivable(try_capset)
        if keep:
            _checked(_libc.capget(header, sets))
            kept = keep & struct.unpack_from("I", sets)[0]
            sets.raw = struct.pack("6I", kept, kept, 0, 0, 0, 0)
        _checked(_capset(header, sets))
    except OSError:
        # An ordinary user has none to drop. Root keeps them until an exec, but none of the calls
        # that seccomp leaves a worker can use one.
        with suppress(OSError):
            prctl(_PR_CAP_AMBIENT, _CLEAR_ALL)
            for number in range(64):
                if not keep >> number & 1:
                    prctl(_PR_CAPBSET_DROP, number)
    prctl(_PR_SET_NO_NEW_PRIVS, 1)


def _words(*args: int | bytes) -> list[ctypes.c_long | bytes]:
    # These functions are variadic: a bare int would leave the top of its register undefined.
    return [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]


def _checked(result: int) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result
