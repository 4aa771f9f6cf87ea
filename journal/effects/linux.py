"""The Linux calls that `os` lacks. Where one is missing it fails with ENOSYS."""

import ctypes
import errno
import os

_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_RENAME_NOREPLACE = 1
_STATX_ATTR_MOUNT_ROOT = 0x2000
_IN_MOVED_TO = 0x80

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
        raise OSError(errno.ENOSYS, f"this system has no {function}")
    result: int = getattr(_libc, function)(*args)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), name and os.fsdecode(name))
    return result
