"""Every action that changes what a crash would leave behind.

Each public method of `Effects` is one step. Drills and tests wrap them all, so a new step is
crashed and failed without anyone listing it. Arguments follow the `os` function of the same name.
"""

import os
from typing import Any

from hookrun.journal.effects import linux

AnyPath = str | bytes | os.PathLike[str]

_CREATE = os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW


class Effects:
    def mkdir(self, path: AnyPath, mode: int = 0o777, *, dir_fd: int | None = None) -> None:
        os.mkdir(path, mode, dir_fd=dir_fd)

    def create(self, path: AnyPath, mode: int = 0o666, *, dir_fd: int | None = None) -> int:
        """A descriptor, which the caller closes, for a file that did not exist."""
        return os.open(path, _CREATE, mode, dir_fd=dir_fd)

    def write(self, fd: int, data: bytes | memoryview) -> None:
        """All of `data`, however many calls it takes."""
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(fd, rest) :]

    def chmod(self, fd: int, mode: int) -> None:
        os.chmod(fd, mode)

    def chown(self, fd: int, uid: int, gid: int) -> None:
        os.chown(fd, uid, gid)

    def setxattr(self, fd: int, name: str, value: bytes) -> None:
        os.setxattr(fd, name, value)

    def utime(self, fd: int, atime_ns: int, mtime_ns: int) -> None:
        os.utime(fd, ns=(atime_ns, mtime_ns))

    def fsync(self, fd: int) -> None:
        """Make a file's bytes, or a directory's entries, durable."""
        os.fsync(fd)

    def syncfs(self, fd: int) -> None:
        """Make the whole volume that holds `fd` durable. See `linux.syncfs_reports_errors`."""
        linux.syncfs(fd)

    def rename(
        self,
        src: AnyPath,
        dst: AnyPath,
        *,
        src_dir_fd: int | None = None,
        dst_dir_fd: int | None = None,
    ) -> None:
        """Replaces a file, or an empty directory, at `dst`."""
        os.replace(src, dst, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd)

    def rename_noreplace(
        self,
        src: AnyPath,
        dst: AnyPath,
        *,
        src_dir_fd: int | None = None,
        dst_dir_fd: int | None = None,
    ) -> None:
        """Raises FileExistsError if `dst` is taken. Not every volume offers it."""
        linux.rename_noreplace(os.fsencode(src), os.fsencode(dst), src_dir_fd, dst_dir_fd)

    def link(
        self,
        src: AnyPath,
        dst: AnyPath,
        *,
        src_dir_fd: int | None = None,
        dst_dir_fd: int | None = None,
    ) -> None:
        os.link(src, dst, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd, follow_symlinks=False)

    def unlink(self, path: AnyPath, *, dir_fd: int | None = None) -> None:
        os.unlink(path, dir_fd=dir_fd)

    def rmdir(self, path: AnyPath, *, dir_fd: int | None = None) -> None:
        os.rmdir(path, dir_fd=dir_fd)

    def commit(self, connection: Any) -> None:
        """`connection` is that of either database's driver."""
        connection.commit()
