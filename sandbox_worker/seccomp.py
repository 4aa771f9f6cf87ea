"""The system calls that a worker may make, and the filter that refuses the rest."""

import ctypes
import errno
import mmap
import os
import struct
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hookrun.sandbox_worker import kernel

# Machine: its column in the tables below, and its AUDIT_ARCH value.
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

Numbers = tuple[int | None, int | None]


class Guarded(NamedTuple):
    """A call that is allowed only if an argument has one of these bits, or only if it has none."""

    numbers: tuple[int, int]
    argument: int
    bits: int
    allowed_with: bool = False


ALLOWED: dict[str, Numbers] = {
    # Its one socket. Without sendmsg it cannot pass a descriptor.
    "recvfrom": (45, 207),
    "sendto": (44, 206),
    "read": (0, 63),
    "write": (1, 64),
    "poll": (7, None),
    "ppoll": (271, 73),
    "sched_yield": (24, 124),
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
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # offsets in struct seccomp_data
# Refusing rather than killing lets a C library that tries something new fall back.
_ALLOW, _REFUSE, _KILL = 0x7FFF0000, 0x00050000, 0x80000000
_WITHOUT_EXEC = [Guarded(numbers, 2, mmap.PROT_EXEC) for numbers in ALLOWED_WITHOUT_EXEC.values()]


def compile_filter(
    machine: str,
    allowed: Iterable[Numbers] = ALLOWED.values(),
    guarded: Iterable[Guarded] = _WITHOUT_EXEC,
    refusal: int = errno.EPERM,
) -> bytes:
    """Classic BPF. A call through another ABI, where the numbers mean other things, is fatal."""
    column, architecture = MACHINES[machine]
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 1, 0, architecture),
        (_RETURN, 0, 0, _KILL),
        (_LOAD, 0, 0, _NUMBER),
    ]
    for numbers in allowed:
        if (number := numbers[column]) is not None:
            program += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _ALLOW)]
    for call in guarded:
        program += [
            (_IF_EQUAL, 0, 4, call.numbers[column]),
            (_LOAD, 0, 0, _ARGUMENTS + 8 * call.argument),
            (_IF_ANY_BIT, call.allowed_with, not call.allowed_with, call.bits),
            (_RETURN, 0, 0, _REFUSE | refusal),
            (_RETURN, 0, 0, _ALLOW),
        ]
    program.append((_RETURN, 0, 0, _REFUSE | refusal))
    return b"".join(_INSTRUCTION.pack(*instruction) for instruction in program)


# A 32-bit interpreter on a 64-bit kernel reports the kernel's machine but uses other numbers.
MACHINE = os.uname().machine if sys.maxsize > 2**32 else "a 32-bit Python"
_FILTER = compile_filter(MACHINE) if MACHINE in MACHINES else None


def allow_only_listed(more: Sequence[Numbers] = ()) -> None:
    if _FILTER is None:
        raise OSError(errno.ENOTSUP, f"hookrun has no system call list for {MACHINE}")
    install(compile_filter(MACHINE, [*ALLOWED.values(), *more]) if more else _FILTER)


def install(instructions: bytes) -> None:
    held = ctypes.create_string_buffer(instructions)
    program = struct.pack("HP", len(instructions) // _INSTRUCTION.size, ctypes.addressof(held))
    kernel.prctl(_PR_SET_SECCOMP, _MODE_FILTER, program)
