"""The Linux calls that `os` lacks. Where one is missing it fails with ENOSYS."""

import ctypes
import errno
import os
import re
import sysconfig
from contextlib import suppress

_MOUNTS = "/proc/self/mountinfo"
_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_RENAME_NOREPLACE = 1
_STATX_ATTR_MOUNT_ROOT = 0x2000
_IN_MOVED_TO = 0x80

# musl has no wrapper for renameat2 or statx in the versions that most systems run.
# The numbers go by the interpreter's machine, which may be narrower than the kernel's.
_NUMBERS = {
    "x86_64": {"renameat2": 316, "statx": 332},
    "aarch64|riscv|loongarch": {"renameat2": 276, "statx": 291},
    "arm": {"renameat2": 382, "statx": 397},
    "i.86": {"renameat2": 353, "statx": 383},
}

_libc = ctypes.CDLL(None, use_errno=True)


def rename_noreplace(
    src: bytes, dst: bytes, src_dir_fd: int | None, dst_dir_fd: int | None
) -> None:
    if b"\0" in src or b"\0" in dst:
        raise ValueError("embedded null byte")
    src_dir, dst_dir = (_AT_FDCWD if fd is None else fd for fd in (src_dir_fd, dst_dir_fd))
    _call("renameat2", src_dir, src, dst_dir, dst, _RENAME_NOREPLACE, name=dst)


def syncfs(fd: int) -> None:
    _call("syncfs", fd)


def syncfs_reports_errors() -> bool:
    """Before Linux 5.8 it succeeds even when a write has failed."""
    return [*map(int, re.findall(r"\d+", os.uname().release)[:2])] >= [5, 8]


def filesystem_type(file: int | os.PathLike[str]) -> str | None:
    """As `mount` shows it. Unlike the magic number, it tells one FUSE program from another."""
    device = os.stat(file).st_dev
    wanted = b"%d:%d" % (os.major(device), os.minor(device))
    with suppress(FileNotFoundError), open(_MOUNTS, "rb") as mounts:
        for fields in map(bytes.split, mounts):
            if fields[2] == wanted:
                return os.fsdecode(fields[fields.index(b"-", 6) + 1])
    return None


def filesystem_magic(fd: int) -> int:
    """`f_type` of statfs(2), which is the first word of the struct."""
    info = (ctypes.c_long * 64)()
    _call("fstatfs", fd, info)
    return int(info[0]) & 0xFFFF_FFFF


def is_mount_root(path: bytes, dir_fd: int = _AT_FDCWD) -> bool:
    """Also of a bind mount, which `st_dev` does not show. False where the kernel cannot say."""
    # `stx_attributes` is the second of the struct's 64-bit words.
    info = (ctypes.c_uint64 * 32)()
    try:
        _call("statx", dir_fd, path, _AT_SYMLINK_NOFOLLOW, 0, info)
    except OSError:
        return False
    return bool(info[1] & _STATX_ATTR_MOUNT_ROOT)


def watch_arrivals(folder: bytes) -> int:
    """A descriptor that becomes readable whenever a file is renamed into `folder`."""
    events = _call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
    try:
        _call("inotify_add_watch", events, folder, _IN_MOVED_TO, name=folder)
    except OSError:
        os.close(events)
        raise
    return events


def _call(function: str, *args: object, name: bytes | None = None) -> int:
    if not hasattr(_libc, function):
        machine = sysconfig.get_config_var("HOST_GNU_TYPE") or ""
        numbers = next((each for key, each in _NUMBERS.items() if re.match(key, machine)), {})
        if function not in numbers:
            raise OSError(errno.ENOSYS, f"this system has no {function}")
        words = (ctypes.c_long(a) if isinstance(a, int) else a for a in (numbers[function], *args))
        function, args = "syscall", tuple(words)
    result: int = getattr(_libc, function)(*args)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), name and os.fsdecode(name))
    return result
