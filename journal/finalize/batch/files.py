"""Reaching, reading and syncing any number of files with a few descriptors."""

import os
import stat
from collections import OrderedDict
from collections.abc import Collection
from contextlib import suppress
from typing import Final, Self

from hookrun.journal.finalize.batch.actions import Content, Holder
from hookrun.journal.finalize.disk import SYNCFS_ABOVE, Disk, may_syncfs
from hookrun.journal.finalize.errors import Changed
from hookrun.journal.finalize.folders import Folder, Spot
from hookrun.journal.finalize.identity import Inspector, file_stamp
from hookrun.journal.finalize.walk import Cursor, expecting_no_change
from hookrun.journal.finalize.watch import Meter, Watch

_HELD_FOLDERS: Final = 8
_READS: Final = 3


class Files:
    """A folder or spot that it gives stays open until several others have been asked for."""

    def __init__(self, disk: Disk, inspector: Inspector) -> None:
        self._disk = disk
        self._inspector = inspector
        self._held: OrderedDict[str, Folder] = OrderedDict()
        self._unreported = Meter(Watch(cancelled=self._is_cancelled), "verifying", 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.let_go()

    def let_go(self) -> None:
        """So that a folder which has been moved is noticed."""
        while self._held:
            os.close(self._held.popitem()[1].fd)

    def folder(self, path: str) -> Folder:
        self._inspector.watch.check()
        if path not in self._held:
            self._held[path] = Folder.open(path)
            if len(self._held) > _HELD_FOLDERS:
                os.close(self._held.popitem(last=False)[1].fd)
        self._held.move_to_end(path)
        return self._held[path]

    def spot(self, path: str) -> Spot:
        parent, name = os.path.split(path)
        return Spot(self.folder(parent), name)

    def stat(self, path: str) -> os.stat_result | None:
        try:
            return self.spot(path).stat()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def are_twins(self, path: str, other: str) -> bool:
        mine = self.stat(path)
        return bool(mine and (theirs := self.stat(other)) and os.path.samestat(mine, theirs))

    def content(self, path: str) -> Content | None:
        """Believes the timestamps on any volume, so it is for planning and for no more."""
        info = self.stat(path)
        if info and (digest := self._inspector.recall(info, surely=False)):
            return Content(info.st_size, digest.hex())
        return self.read(path)

    def surely_holds(self, info: os.stat_result, content: Content) -> bool:
        """Whether that is known without reading the file."""
        digest = self._inspector.recall(info, surely=True)
        return digest is not None and Content(info.st_size, digest.hex()) == content

    def holds(self, file: Holder, meter: Meter | None = None) -> bool:
        """Reads it, unless its size already says no."""
        info = self.stat(file.path)
        same_size = info is not None and info.st_size == file.content.size
        return same_size and self.read(file.path, meter) == file.content

    def read(self, path: str, meter: Meter | None = None) -> Content | None:
        """None unless a regular file is there, and keeps still."""
        # A new link looks like a change, so one disturbance is not yet an answer.
        for _ in range(_READS):
            if not ((before := self.stat(path)) and stat.S_ISREG(before.st_mode)):
                return None
            spot = self.spot(path)
            with suppress(Changed), Cursor(spot.folder) as cursor, expecting_no_change():
                name = os.fsencode(spot.name)
                size, digest = self._inspector.digest_file(cursor, name, meter or self._unreported)
                if file_stamp(cursor.stat(name)) == file_stamp(before):
                    self._inspector.remember(before, digest)
                    return Content(size, digest.hex())
        return None

    def sync(
        self, folders: Collection[str], files: Collection[str] = (), *, strict: bool = False
    ) -> None:
        """Files first. What is missing is passed over.

        With `strict`, a volume that cannot sync a directory is refused.
        """
        many, whole = len(folders) + len(files) > SYNCFS_ABOVE, set()
        for parent, name in [*map(os.path.split, files), *((each, "") for each in folders)]:
            with suppress(FileNotFoundError, NotADirectoryError):
                folder = self.folder(parent)
                device = os.fstat(folder.fd).st_dev
                if device in whole or folder.is_read_only():
                    continue
                if many and may_syncfs(folder.fd):
                    self._disk.effects.syncfs(folder.fd)
                    whole.add(device)
                elif name:
                    self._disk.sync_entry(Spot(folder, name))
                elif strict:
                    self._disk.sync_folder(folder)
                else:
                    self._disk.try_sync_folder(folder.fd)

    def _is_cancelled(self) -> bool:
        cancelled = self._inspector.watch.cancelled
        return bool(cancelled and cancelled())
