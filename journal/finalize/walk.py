"""Visits a file or a tree in a fixed order, with one descriptor, no recursion and no links."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import Self

from hookrun.journal.effects import linux
from hookrun.journal.finalize.errors import Changed, Unsuitable
from hookrun.journal.finalize.folders import OPEN_ENTRY, OPEN_FOLDER, Folder, Spot
from hookrun.protocol import limits
from hookrun.protocol.codes import FinalizeCode


class Visit(Enum):
    """Where the cursor is: beside a file, inside a directory twice, then beside it again."""

    FILE = auto()
    ENTERED = auto()
    LEAVING = auto()
    LEFT = auto()


class Cursor:
    """A working directory. It climbs through `..`, and checks that it is back where it was."""

    def __init__(self, start: Folder) -> None:
        self.fd = os.dup(start.fd)
        self._above: list[os.stat_result] = []
        self._names = [os.fsencode(start.path)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)

    def enter(self, name: bytes) -> None:
        self._above.append(os.fstat(self.fd))
        self._move(name)
        self._names.append(name)

    def leave(self) -> None:
        self._move(b"..")
        self._names.pop()
        if not os.path.samestat(os.fstat(self.fd), self._above.pop()):
            raise Changed

    def stat(self, name: bytes) -> os.stat_result:
        try:
            return os.stat(name, dir_fd=self.fd, follow_symlinks=False)
        except OSError as error:
            error.filename = self._path_of(name)
            raise

    def open_file(self, name: bytes) -> int:
        fd = self._open(name, OPEN_ENTRY)
        try:
            if not stat.S_ISREG(os.fstat(fd).st_mode):
                raise Changed
        except BaseException:
            os.close(fd)
            raise
        return fd

    def _move(self, name: bytes) -> None:
        previous, self.fd = self.fd, self._open(name, OPEN_FOLDER)
        os.close(previous)

    def _open(self, name: bytes, flags: int) -> int:
        try:
            return os.open(name, flags, dir_fd=self.fd)
        except OSError as error:
            error.filename = self._path_of(name)
            raise

    def _path_of(self, name: bytes) -> str:
        return os.fsdecode(os.path.join(*self._names, name))


@contextmanager
def expecting_no_change() -> Iterator[None]:
    """An entry that was listed a moment ago and is now gone, or is a link, has been changed."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise Changed from error
        raise


def walk(cursor: Cursor, root: Spot, max_entries: int) -> Iterator[tuple[Visit, bytes, bytes]]:
    """Each visit with its name and its path, which is empty for the root. Names go in byte order.

    `cursor` starts in the root's folder.
    """
    name = os.fsencode(root.name)
    mode = cursor.stat(name).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise _special(root.path)
    # For each open directory: its name, its path's length, and its entries not yet visited.
    levels: list[tuple[bytes, int, list[tuple[bytes, bool]]]] = []
    path, is_directory = b"", stat.S_ISDIR(mode)
    room, device = max_entries, None
    while True:
        if is_directory:
            mounted = path and linux.is_mount_root(name, cursor.fd)
            cursor.enter(name)
            if mounted or device not in (None, device := os.fstat(cursor.fd).st_dev):
                raise _mounted(root.path + os.fsdecode(path))
            yield Visit.ENTERED, name, path
            entries = _list(cursor, root, path, room)
            room -= len(entries)
            levels.append((name, len(path), entries))
        else:
            yield Visit.FILE, name, path
        while levels and not levels[-1][2]:
            name, length, _ = levels.pop()
            yield Visit.LEAVING, name, path[:length]
            cursor.leave()
            yield Visit.LEFT, name, path[:length]
        if not levels:
            return
        _, length, entries = levels[-1]
        name, is_directory = entries.pop()
        path = path[:length] + b"/" + name


def _list(cursor: Cursor, root: Spot, path: bytes, room: int) -> list[tuple[bytes, bool]]:
    """Last name first, ready to be popped."""
    if len(path) > limits.PATH_BYTES:
        raise Unsuitable(
            FinalizeCode.ARTIFACT_TOO_LARGE,
            f"{root.path} holds a path longer than {limits.PATH_BYTES} bytes. Flatten it.",
        )
    entries: list[tuple[bytes, bool]] = []
    with os.scandir(cursor.fd) as found:
        for entry in found:
            is_directory = entry.is_dir(follow_symlinks=False)
            if not (is_directory or entry.is_file(follow_symlinks=False)):
                raise _special(f"{root.path}{os.fsdecode(path)}/{entry.name}")
            if len(entries) >= room:
                raise Unsuitable(
                    FinalizeCode.ARTIFACT_TOO_LARGE,
                    f"{root.path} has too many entries. Raise `finalize.max_entries`.",
                )
            entries.append((os.fsencode(entry.name), is_directory))
    entries.sort(reverse=True)
    return entries


def _special(path: str) -> Unsuitable:
    return Unsuitable(
        FinalizeCode.PLAN_INVALID,
        f"{path} is a symbolic link or a special file. Only regular files and folders can be "
        "finalized: remove it, or name what it points to.",
    )


def _mounted(path: str) -> Unsuitable:
    message = f"Another volume is mounted at {path}. Unmount it, or finalize the two apart."
    return Unsuitable(FinalizeCode.PLAN_INVALID, message)
