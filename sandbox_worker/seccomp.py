"""The system calls that a worker may make, and the filter that refuses the rest."""

import ctypes
import errno
import mmap
import os
import struct
import sys

from hookrun.sandbox_worker import kernel

# Machine: its column in the tables below, and its AUDIT_ARCH value.
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

ALLOWED: dict[str, tuple[int | None, int | None]] = {
    # Its one socket. Without sendmsg it cannot pass a descriptor.
    "recvfrom": (45, 207),
    "sendto": (44, 206),
    "read": (0, 63),
    "write": (1, 64),
    "poll": (7, None),
    "ppoll": (271, 73),
    "close": (3, 57),
    # Memory.
    "brk": (12, 214),
    "munmap": (11, 215),
    "mremap": (25, 216),
    "madvise": (28, 233),
    "futex": (202, 98),
    # Time, where the vDSO does not answer, and randomness.
    "clock_gettime": (228, 113),
    "gettimeofday": (96, 169),
    "getrandom": (318, 278),
    # Being stopped, resumed and ended.
    "restart_syscall": (219, 128),
    "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139),
    "exit": (60, 93),
    "exit_group": (231, 94),
}
# Allowed unless the third argument asks for executable memory. QuickJS has no JIT.
ALLOWED_WITHOUT_EXEC = {"mmap": (9, 222), "mprotect": (10, 226)}

_PR_SET_SECCOMP, _MODE_FILTER = 22, 2
_INSTRUCTION = struct.Struct("HBBI")  # opcode, skip if true, skip if false, operand
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _THIRD_ARGUMENT = 0, 4, 32  # offsets in struct seccomp_data
# Refusing rather than killing lets a C library that tries something new fall back.
_ALLOW, _REFUSE, _KILL = 0x7FFF0000, 0x00050000 | errno.EPERM, 0x80000000


def compile_filter(machine: str) -> bytes:
    """Classic BPF. A call through another ABI, where the numbers mean other things, is fatal."""
    column, architecture = MACHINES[machine]
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 1, 0, architecture),
        (_RETURN, 0, 0, _KILL),
        (_LOAD, 0, 0, _NUMBER),
    ]
    for numbers in ALLOWED.values():
        if (number := numbers[column]) is not None:
            program += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _ALLOW)]
    for numbers in ALLOWED_WITHOUT_EXEC.values():
        program += [
            (_IF_EQUAL, 0, 4, numbers[column]),
            (_LOAD, 0, 0, _THIRD_ARGUMENT),
            (_IF_ANY_BIT, 0, 1, mmap.PROT_EXEC),
            (_RETURN, 0, 0, _REFUSE),
            (_RETURN, 0, 0, _ALLOW),
        ]
    program.append((_RETURN, 0, 0, _REFUSE))
    return b"".join(_INSTRUCTION.pack(*instruction) for instruction in program)


# A 32-bit interpreter on a 64-bit kernel reports the kernel's machine but uses other numbers.
_MACHINE = os.uname().machine if sys.maxsize > 2**32 else "a 32-bit Python"
_FILTER = ctypes.create_string_buffer(compile_filter(_MACHINE)) if _MACHINE in MACHINES else None


def allow_only_listed() -> None:
    if _FILTER is None:
        raise OSError(errno.ENOTSUP, f"hookrun has no system call list for {_MACHINE}")
    program = struct.pack("HP", len(_FILTER) // _INSTRUCTION.size, ctypes.addressof(_FILTER))
    kernel.prctl(_PR_SET_SECCOMP, _MODE_FILTER, program)
