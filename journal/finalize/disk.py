"""Syncs, and moves that replace nothing, as far as each volume allows."""

import os
from contextlib import suppress
from typing import Final

from hookrun.journal.effects import linux
from hookrun.journal.effects.seam import Effects
from hookrun.journal.finalize.errors import UNSUPPORTED
from hookrun.journal.finalize.folders import Folder, Spot, closing_fd
from hookrun.journal.finalize.policy import FinalizePolicy
from hookrun.journal.finalize.walk import Cursor, Visit, walk
from hookrun.journal.finalize.watch import Watch
from hookrun.protocol.codes.finalize import FinalizeCode
from hookrun.protocol.errors import HookError

# Their timestamps move with every change, and their syncfs reaches the disk.
_TRUSTED: Final = {0xEF53: "ext4", 0x58465342: "xfs", 0x9123683E: "btrfs", 0x2FC12FC1: "zfs"}
# syncfs also waits for every other download on the volume, so a small tree is synced file by file.
SYNCFS_ABOVE: Final = 64


def is_trusted(fd: int) -> bool:
    try:
        return linux.filesystem_magic(fd) in _TRUSTED
    except OSError:
        return False


class Disk:
    def __init__(self, effects: Effects, policy: FinalizePolicy) -> None:
        self.effects = effects
        self.policy = policy

    def try_sync_folder(self, fd: int) -> bool:
        """False on a volume that cannot sync a directory."""
        try:
            self.effects.fsync(fd)
        except OSError as error:
            if error.errno not in UNSUPPORTED:
                raise
            return False
        return True

    def sync_folder(self, folder: Folder) -> None:
        if not (self.try_sync_folder(folder.fd) or self.policy.allow_reduced_durability):
            raise HookError(
                FinalizeCode.VOLUME_UNSUPPORTED,
                f"The volume of {folder.path} cannot sync a directory, so a power cut could undo "
                "a move. Set `finalize.allow_reduced_durability = true` to accept that.",
                details={"setting": "finalize.allow_reduced_durability"},
            )

    def sync_artifact(self, root: Spot, entries: int, watch: Watch) -> None:
        """Every file, and every directory after its contents. Not the root's own name."""
        if os.fstatvfs(root.folder.fd).f_flag & os.ST_RDONLY:
            return
        with Cursor(root.folder) as cursor:
            for visit, name, path in walk(cursor, root, entries):
                watch.check()
                if visit is Visit.FILE:
                    with closing_fd(cursor.open_file(name)) as fd:
                        self.effects.fsync(fd)
                elif visit is Visit.LEAVING:
                    self.try_sync_folder(cursor.fd)
                elif not path and entries > SYNCFS_ABOVE and is_trusted(cursor.fd):
                    self.effects.syncfs(cursor.fd)
                    return

    def make_folders(self, path: str) -> Folder:
        """Open `path`, creating what is missing of it."""
        missing = []
        while True:
            try:
                folder = Folder.open(path)
                break
            except FileNotFoundError:
                path, name = os.path.split(path)
                missing.append(name)
        for name in reversed(missing):
            with folder as parent:
                # Refuses an unsupported volume before leaving anything on it.
                self.sync_folder(parent)
                with suppress(FileExistsError):
                    self.effects.mkdir(name, dir_fd=parent.fd)
                folder = parent.child(name)
        return folder

    def rename(self, origin: Spot, to: Spot) -> None:
        """Replaces: only for a private name, or a placeholder of ours."""
        self.effects.rename(
            origin.name, to.name, src_dir_fd=origin.folder.fd, dst_dir_fd=to.folder.fd
        )

    def rename_noreplace(self, origin: Spot, to: Spot) -> None:
        self.effects.rename_noreplace(
            origin.name, to.name, src_dir_fd=origin.folder.fd, dst_dir_fd=to.folder.fd
        )

    def link(self, origin: Spot, to: Spot) -> None:
        self.effects.link(
            origin.name, to.name, src_dir_fd=origin.folder.fd, dst_dir_fd=to.folder.fd
        )

    def unlink(self, private: Spot) -> None:
        self.effects.unlink(private.name, dir_fd=private.folder.fd)

    def create_empty(self, spot: Spot, *, directory: bool = False) -> None:
        if directory:
            self.effects.mkdir(spot.name, 0o700, dir_fd=spot.folder.fd)
        else:
            os.close(self.effects.create(spot.name, 0o600, dir_fd=spot.folder.fd))
