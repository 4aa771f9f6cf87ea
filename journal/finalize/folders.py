"""Folders held open, so that swapping a link into their path redirects nothing."""

import errno
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Final, Self

from hookrun.journal.effects import linux
from hookrun.journal.finalize.errors import BAD_NAME, naming, offline

OPEN_FOLDER: Final = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Without O_NONBLOCK, a FIFO swapped in for a file would hang the open.
OPEN_ENTRY: Final = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
# O_PATH passes through a folder that may be searched but not listed.
_PASS_THROUGH: Final = OPEN_FOLDER | getattr(os, "O_PATH", 0)


class Folder:
    def __init__(self, path: str, fd: int) -> None:
        self.path = path
        self.fd = fd

    @classmethod
    def open(cls, path: str) -> Self:
        """Follows no link in the absolute `path`: one raises NotADirectoryError."""
        fd = os.open("/", _PASS_THROUGH)
        try:
            with naming(path):
                for name in filter(None, path.split("/")):
                    parent, fd = fd, os.open(name, _PASS_THROUGH, dir_fd=fd)
                    os.close(parent)
                return cls(path, os.open(".", OPEN_FOLDER, dir_fd=fd))
        finally:
            os.close(fd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)

    def child(self, name: str) -> "Folder":
        with naming(path := os.path.join(self.path, name)):
            return Folder(path, os.open(name, OPEN_FOLDER, dir_fd=self.fd))

    def is_same(self, other: "Folder") -> bool:
        return os.path.samestat(os.fstat(self.fd), os.fstat(other.fd))

    def has_moved(self) -> bool:
        try:
            with Folder.open(self.path) as current:
                return not self.is_same(current)
        except (FileNotFoundError, NotADirectoryError):
            return True

    def is_read_only(self) -> bool:
        return bool(os.fstatvfs(self.fd).f_flag & os.ST_RDONLY)

    def is_empty(self) -> bool:
        with os.scandir(self.fd) as entries:
            return next(entries, None) is None


@dataclass(frozen=True)
class Spot:
    """A name in a held folder."""

    folder: Folder
    name: str

    @property
    def path(self) -> str:
        return os.path.join(self.folder.path, self.name)

    def stat(self) -> os.stat_result | None:
        try:
            return os.stat(self.name, dir_fd=self.folder.fd, follow_symlinks=False)
        except OSError as error:
            if error.errno not in {errno.ENOENT, *BAD_NAME}:
                raise
            return None

    def is_twin_of(self, other: "Spot") -> bool:
        """Whether both names lead to one inode."""
        mine, theirs = self.stat(), other.stat()
        return bool(mine and theirs and os.path.samestat(mine, theirs))


@contextmanager
def closing_fd(fd: int) -> Iterator[int]:
    try:
        yield fd
    finally:
        os.close(fd)


def locate(path: str, save_dir: str) -> str:
    """The normal, absolute `path` with its links resolved, up to where it enters the save folder.

    A download can plant links beneath that folder, so those stay, as does one in the last name.
    """
    root, place = os.path.realpath(save_dir), "/"
    *folders, name = path.split("/")
    for folder in filter(None, folders):
        beneath = os.path.join(place, folder)
        place = beneath if is_within(place, root) else os.path.realpath(beneath)
    return os.path.join(place, name)


def rebased(files: list[str], source: str, target: str) -> list[str]:
    """Moves to `target` those that are or lie in `source`, by whatever links or mounts they go.

    `source` has no links in it, and may be gone already.
    """
    parent, name = os.path.split(source)

    def is_source(path: str) -> bool:
        with suppress(OSError):
            above, last = os.path.split(path)
            return path == source or (last == name and os.path.samefile(above, parent))
        return False

    @cache
    def moved(folder: str) -> str | None:
        real = root = os.path.realpath(folder)
        while root != "/" and not is_source(root):
            root = os.path.dirname(root)
        return None if root == "/" else target + real[len(root) :]

    def rebase(file: str) -> str:
        folder, last = os.path.split(file)
        if now := moved(folder):
            return os.path.join(now, last)
        return target if is_source(file) else file

    return [rebase(file) for file in files]


def relocated(files: list[str], targets: Mapping[str, str]) -> list[str]:
    """Moves each to its target, if it has one. The keys of `targets` have no links in them."""
    real = cache(os.path.realpath)
    keys = (os.path.join(real(folder), name) for folder, name in map(os.path.split, files))
    return [targets.get(key, file) for key, file in zip(keys, files, strict=True)]


def mount_point(path: str) -> str:
    while not (os.path.ismount(path) or linux.is_mount_root(os.fsencode(path))):
        path = os.path.dirname(path)
    return path


def require_mounted(mounts: Iterable[str]) -> None:
    for mount in mounts:
        if mount_point(mount) != mount:
            raise offline(f"Nothing is mounted at {mount}")


def is_within(path: str, folder: str) -> bool:
    """True for `folder` itself too. Reads only the text."""
    return (path + "/").startswith(folder.rstrip("/") + "/")
