"""Confines this process, then becomes ffmpeg or ffprobe, which parse files that anyone wrote."""

import errno
import json
import os
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from hookrun.protocol.media import NOT_STARTED, UNCONFINED, JailOrder
from hookrun.sandbox_worker import kernel, landlock, seccomp
from hookrun.sandbox_worker.landlock import EXECUTE, LIST, READ, TRUNCATE, WRITE
from hookrun.sandbox_worker.seccomp import Guarded, Numbers

_CODE = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib"),
    *("/nix/store", "/gnu/store"),
)
# What the loader and the encoders ask about the machine.
_FACTS = (
    *("/etc/ld.so.cache", "/dev/null", "/dev/urandom", "/proc/cpuinfo"),
    *("/sys/devices/system/cpu", "/sys/devices/system/node"),
)

# Beyond a worker's calls. None makes a socket or a process, sends a signal or changes a mode.
ALLOWED: dict[str, Numbers] = {
    # Starting.
    "execve": (59, 221),
    "arch_prctl": (158, None),
    "mmap": (9, 222),
    "mprotect": (10, 226),
    "rt_sigaction": (13, 134),
    "sigaltstack": (131, 132),
    # Files, as far as Landlock lets it.
    "open": (2, None),
    "openat": (257, 56),
    "readv": (19, 65),
    "writev": (20, 66),
    "pread64": (17, 67),
    "pwrite64": (18, 68),
    "lseek": (8, 62),
    "ftruncate": (77, 46),
    "stat": (4, None),
    "fstat": (5, 80),
    "lstat": (6, None),
    "newfstatat": (262, 79),
    "statx": (332, 291),
    "access": (21, None),
    "faccessat": (269, 48),
    "readlink": (89, None),
    "readlinkat": (267, 78),
    "getdents64": (217, 61),
    "getcwd": (79, 17),
    "dup": (32, 23),
    "dup2": (33, None),
    "dup3": (292, 24),
    # Threads.
    "set_tid_address": (218, 96),
    "set_robust_list": (273, 99),
    "rseq": (334, 293),
    "sched_getaffinity": (204, 123),
    "sched_get_priority_max": (146, 125),
    "sched_get_priority_min": (147, 126),
    "sched_yield": (24, 124),
    "nanosleep": (35, 101),
    "clock_nanosleep": (230, 115),
    # Questions about itself.
    "getpid": (39, 172),
    "gettid": (186, 178),
    "getuid": (102, 174),
    "geteuid": (107, 175),
    "getgid": (104, 176),
    "getegid": (108, 177),
    "getrusage": (98, 165),
    "sysinfo": (99, 179),
    "uname": (63, 160),
}
GUARDED = {
    # CLONE_THREAD only: a child process would outlive the supervisor.
    "clone": Guarded((56, 220), 0, 0x10000, allowed_with=True),
    # Its own limits only.
    "prlimit64": Guarded((302, 261), 0, 0xFFFF_FFFF),
    # Not F_SETOWN, F_SETOWN_EX or F_SETSIG, which aim signals.
    "fcntl": Guarded((72, 25), 1, 8),
}

_CAP_DAC_OVERRIDE = 1 << 1


def main(text: str) -> None:
    order = msgspec.convert(json.loads(text), JailOrder)
    # An ignored one survives exec, and would hide how a trial ended.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        _confine(order)
        # Landlock still keeps it from a folder that `libraries` does not list.
        searched = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
        os.execve(order.argv[0], order.argv, searched)
    except OSError as error:
        _complain(str(error))
        os._exit(NOT_STARTED)


def _complain(line: str) -> None:
    sys.stderr.write(f"{line}\n")
    sys.stderr.flush()


def _confine(order: JailOrder) -> None:
    # The program opens its files afresh, and root must still be able to open another user's.
    kernel.renounce_privileges(keep=_CAP_DAC_OVERRIDE)
    kernel.die_with_parent()
    if os.getppid() != order.parent:
        raise OSError(errno.ESRCH, "the supervisor has gone")
    _limit_resources(order.output_bytes)
    try:
        landlock.deny_all(but=_grants(order))
    except OSError:
        _complain(f"{UNCONFINED}landlock")
    try:
        _filter_calls()
    except OSError:
        _complain(f"{UNCONFINED}seccomp")


def _limit_resources(output_bytes: int) -> None:
    with suppress(OSError):
        kernel.require_survivable(lower_priority := partial(os.nice, 10))
        lower_priority()
    # If a file makes it eat the machine's memory, the kernel is to kill it and nothing else.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _, ceiling = resource.getrlimit(resource.RLIMIT_FSIZE)
    limit = output_bytes if ceiling == resource.RLIM_INFINITY else min(output_bytes, ceiling)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    # Python ignores the signal that enforces that limit, and exec would pass that on.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _grants(order: JailOrder) -> Iterator[tuple[int, int]]:
    program = Path(order.argv[0]).resolve()
    code = (str(program), str(program.parent.parent / "lib"), *_CODE, *order.libraries)
    for path, rights in (dict.fromkeys(_FACTS, READ) | dict.fromkeys(code, READ | EXECUTE)).items():
        if os.path.exists(path):
            yield os.open(path, os.O_PATH), rights | (LIST if os.path.isdir(path) else 0)
    for descriptor in order.inputs:
        yield descriptor, READ
    if order.output is not None:
        yield order.output, READ | WRITE | TRUNCATE


def _filter_calls() -> None:
    if seccomp.MACHINE not in seccomp.MACHINES:
        raise OSError(errno.ENOTSUP, seccomp.MACHINE)
    allowed = (seccomp.ALLOWED | ALLOWED).values()
    # ENOSYS makes the C library try `clone`, whose flags a filter can read, after `clone3`.
    seccomp.install(
        seccomp.compile_filter(seccomp.MACHINE, allowed, GUARDED.values(), errno.ENOSYS)
    )
