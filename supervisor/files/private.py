"""A plugin's private folder, and its quota. Every method blocks: use the plugin's file thread."""

import errno
import os
import stat
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from io import FileIO
from pathlib import Path
from typing import Final

from hookrun.journal.effects.seam import Effects
from hookrun.journal.effects.trees import sync_folder
from hookrun.journal.finalize.folders import is_within
from hookrun.protocol.calls.fs_storage import PATH_CHARACTERS, PATH_DEPTH, StorageStat
from hookrun.protocol.codes import CapabilityCode, FileCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.files import reading
from hookrun.supervisor.files.drafts import Draft, Drafts, make_folders, missing_folders

# Each file and folder counts as whole blocks, and one at least, which bounds their number too.
BLOCK_BYTES: Final = 4096
# Uninstalling removes files by their full path, which the kernel limits.
_FULL_PATH_BYTES: Final = 4095
# Where other nodes write too, a count holds for this many times as long as it took.
_COUNT_LASTS: Final = 10


class PrivateFolder:
    """Paths are as the guest wrote them. `check_live` raises once its authority has gone."""

    def __init__(
        self, root: Path, drafts: Drafts, effects: Effects, quota: int, *, shared: bool
    ) -> None:
        self._root = root
        self._drafts = drafts
        self._effects = effects
        self._quota = quota
        # None until it has been counted.
        self._used: int | None = None
        self._shared = shared
        self._recount_at = 0.0

    def locate(self, path: str) -> str:
        """The real path of something inside the folder, which need not exist."""
        check_path(path)
        root = os.path.realpath(self._root)
        inner = path.removeprefix(root + "/")
        place = os.path.normpath(os.path.join(root, unicodedata.normalize("NFC", inner)))
        # By its text first, so that no answer depends on what exists elsewhere.
        if is_within(place, root):
            _check_length(place, root)
            if is_within(place := os.path.realpath(place), root):
                return place
        raise HookError(FileCode.OUTSIDE_SANDBOX, f"{path} is outside the plugin's storage")

    def holds(self, absolute: str) -> bool:
        return is_within(os.path.normpath(absolute), os.path.realpath(self._root))

    def open(self, path: str) -> FileIO:
        return reading.open_file(self.locate(path))

    def read(self, path: str, limit: int) -> bytes:
        with self.open(path) as file:
            if os.fstat(file.fileno()).st_size > limit:
                advice = f"{path} is over {limit} bytes, more than the plugin's heap can take"
                raise HookError(FileCode.CHUNK_TOO_LARGE, advice)
            return file.readall()

    def exists(self, path: str) -> bool:
        return reading.exists(self.locate(path))

    def stat(self, path: str) -> StorageStat:
        info = os.stat(self.locate(path))
        is_file = stat.S_ISREG(info.st_mode)
        return StorageStat(
            size=info.st_size if is_file else 0,
            mtime=reading.mtime_ms(info),
            is_file=is_file,
            is_directory=stat.S_ISDIR(info.st_mode),
        )

    def write(
        self, path: str, data: bytes, *, overwrite: bool, check_live: Callable[[], None]
    ) -> None:
        place = self._file_place(path)
        if not overwrite and os.path.lexists(place):
            raise HookError(FileCode.OVERWRITE_REQUIRED, f"{path} exists, and `overwrite` is false")
        self._check_room(_growth(place, len(data)))
        with self.draft() as draft:
            self._effects.write(draft.descriptor, data)
            self.adopt(draft, path, check_live)

    def draft(self) -> AbstractContextManager[Draft]:
        return self._drafts.new()

    def room_for(self, path: str) -> int:
        """The size of the largest file that `path` could become."""
        growth = _growth(self._file_place(path), 0)
        self._check_room(growth)
        return BLOCK_BYTES + max(0, self._quota - self._usage() - growth)

    def adopt(self, draft: Draft, path: str, check_live: Callable[[], None]) -> str:
        """After any crash, `path` has its old bytes or all of the draft's."""
        self._effects.fsync(draft.descriptor)
        check_live()
        place = self._file_place(path)
        with self._changing(_growth(place, draft.size())):
            self._move(draft.path, place)
        draft.kept = True
        return place

    def delete(self, path: str) -> None:
        place = self._file_place(path)
        if os.path.lexists(place):
            with self._changing(-_charge_at(place)):
                self._effects.unlink(place)
                sync_folder(self._effects, Path(place).parent)

    def rename(self, source: str, target: str, *, overwrite: bool) -> None:
        old, new, root = self.locate(source), self.locate(target), self.locate("")
        is_folder = stat.S_ISDIR(os.stat(old).st_mode)
        if old == new:
            return
        if is_within(new, old) or new == root:
            raise HookError(CapabilityCode.BAD_ARGS, f"{source} cannot be moved to {target}")
        if not overwrite and os.path.lexists(new):
            refusal = f"{target} exists, and `overwrite` is false"
            raise HookError(FileCode.OVERWRITE_REQUIRED, refusal)
        for inner, _ in reading.entries_beneath(old) if is_folder else ():
            _check_length(new + inner.removeprefix(old), root)
        with self._changing(_growth(new, 0) - BLOCK_BYTES):
            self._move(old, new)

    def mkdir(self, path: str, *, recursive: bool) -> None:
        place = self.locate(path)
        if os.path.lexists(place) and not (recursive and os.path.isdir(place)):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
        self._prepare()
        if len(missing := missing_folders(place)) > 1 and not recursive:
            raise HookError(FileCode.NOT_FOUND, f"{path} has no parent, and `recursive` is false")
        with self._changing(len(missing) * BLOCK_BYTES):
            make_folders(self._effects, place)

    def full(self) -> HookError:
        advice = f"the plugin's files would pass {self._quota} bytes (files.storage_bytes)"
        return HookError(CapabilityCode.QUOTA_EXCEEDED, f"{advice}; delete some first")

    def _prepare(self) -> None:
        if not self._root.exists():
            # Not used yet, or erased by an uninstall since it was counted.
            self._used = None
            make_folders(self._effects, str(self._root))

    def _file_place(self, path: str) -> str:
        place = self.locate(path)
        self._prepare()
        if os.path.isdir(place):
            raise HookError(FileCode.NOT_A_FILE, f"{path} is a folder")
        return place

    def _move(self, old: str, new: str) -> None:
        make_folders(self._effects, os.path.dirname(new))
        self._effects.rename(old, new)
        sync_folder(self._effects, Path(new).parent)

    def _usage(self) -> int:
        if self._used is None or (self._shared and time.monotonic() > self._recount_at):
            began = time.monotonic()
            sizes = (size for _, size in reading.entries_beneath(str(self._root)))
            self._used = sum(map(_charge, sizes))
            self._recount_at = began + (time.monotonic() - began) * _COUNT_LASTS
        return self._used

    def _check_room(self, growth: int) -> None:
        if growth > 0 and self._usage() + growth > self._quota:
            # The operator may have made room.
            self._used = None
            if self._usage() + growth > self._quota:
                raise self.full()

    @contextmanager
    def _changing(self, growth: int) -> Iterator[None]:
        """After a change that fails part-way, the folder is counted afresh."""
        self._check_room(growth)
        used, self._used = self._usage(), None
        yield
        self._used = used + growth


def check_path(path: str) -> None:
    if "\0" in path:
        raise HookError(CapabilityCode.BAD_ARGS, "a path cannot hold a NUL character")
    if len(path) > PATH_CHARACTERS:
        raise HookError(FileCode.PATH_TOO_LONG, f"a path is {PATH_CHARACTERS} characters at most")


def _check_length(place: str, root: str) -> None:
    if place.count("/") - root.count("/") > PATH_DEPTH:
        raise HookError(FileCode.PATH_TOO_LONG, f"a path has {PATH_DEPTH} parts at most")
    if len(os.fsencode(place)) > _FULL_PATH_BYTES:
        raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))


def _growth(place: str, size: int) -> int:
    """What it would add to put a file of `size` at `place`, with the folders that it needs."""
    folders = len(missing_folders(os.path.dirname(place)))
    return folders * BLOCK_BYTES + _charge(size) - _charge_at(place)


def _charge_at(place: str) -> int:
    if not os.path.lexists(place):
        return 0
    return _charge(os.path.getsize(place) if os.path.isfile(place) else 0)


def _charge(size: int) -> int:
    return max(1, -(-size // BLOCK_BYTES)) * BLOCK_BYTES
