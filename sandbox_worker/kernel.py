"""The Linux calls that Python does not wrap. Each raises OSError when the kernel refuses."""

import ctypes
import os
import signal
import struct

_PR_SET_PDEATHSIG = 1
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522

# Looked up once, in the fork server, so that workers share the pages.
_libc = ctypes.CDLL(None, use_errno=True)
_syscall, _prctl, _capset = _libc.syscall, _libc.prctl, _libc.capset


def syscall(number: int, *args: int | bytes) -> int:
    return _checked(_syscall(*_words(number, *args)))


def prctl(option: int, first: int, second: int | bytes = 0) -> None:
    _checked(_prctl(*_words(option, first, second, 0, 0)))


def die_with_parent() -> None:
    """The signal follows the thread that forked, so the parent must have only one."""
    prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def renounce_privileges(keep: int = 0) -> None:
    """Root could otherwise raise its own limits. Landlock and seccomp need the second step."""
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0))
    sets = ctypes.create_string_buffer(24)
    if keep:
        _checked(_libc.capget(header, sets))
        kept = keep & struct.unpack_from("I", sets)[0]
        sets.raw = struct.pack("6I", kept, kept, 0, 0, 0, 0)
    _checked(_capset(header, sets))
    prctl(_PR_SET_NO_NEW_PRIVS, 1)


def _words(*args: int | bytes) -> list[ctypes.c_long | bytes]:
    # These functions are variadic: a bare int would leave the top of its register undefined.
    return [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]


def _checked(result: int) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result
