"""Opening and measuring files without following a link. Everything here blocks."""

import errno
import os
import stat
from collections.abc import Iterator
from io import FileIO

from hookrun.journal.finalize.folders import OPEN_ENTRY, Folder
from hookrun.protocol.codes import FileCode
from hookrun.protocol.errors import HookError


def open_file(path: str) -> FileIO:
    """A regular file, reached through no link."""
    parent, name = os.path.split(path)
    with Folder.open(parent) as folder:
        descriptor = os.open(name, OPEN_ENTRY, dir_fd=folder.fd)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise HookError(FileCode.NOT_A_FILE, f"{name} is a folder or a device, not a file")
    return FileIO(descriptor)


def stat_entry(path: str) -> os.stat_result:
    parent, name = os.path.split(path)
    with Folder.open(parent) as folder:
        info = os.stat(name, dir_fd=folder.fd, follow_symlinks=False)
    if stat.S_ISLNK(info.st_mode):
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
    return info


def exists(path: str) -> bool:
    try:
        stat_entry(path)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise
        return False
    return True


def entries_beneath(root: str) -> Iterator[tuple[str, int]]:
    """The path and size of everything in a tree. Only regular files have a size."""
    pending = [root]
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                yield (
                    entry.path,
                    entry.stat().st_size if entry.is_file(follow_symlinks=False) else 0,
                )


def mtime_ms(info: os.stat_result) -> float:
    return info.st_mtime_ns / 1_000_000
