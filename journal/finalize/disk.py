"""Syncs, and moves that replace nothing, as far as each volume and the settings allow."""

import errno
import os
import stat
import threading
from collections.abc import Callable
from sys import maxsize
from typing import Annotated, Final, Literal

from msgspec import Meta, Struct

from hookrun.journal.effects import linux
from hookrun.journal.effects.seam import Effects
from hookrun.journal.finalize.errors import UNSUPPORTED, bad_name, naming, refuses_name
from hookrun.journal.finalize.folders import OPEN_ENTRY, Folder, Spot, closing_fd
from hookrun.journal.finalize.walk import Cursor, Visit, walk
from hookrun.journal.finalize.watch import Watch
from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import ArtifactKind

# Their timestamps move with every change, and their syncfs reaches the disk.
_TRUSTED: Final = {0xEF53: "ext4", 0x58465342: "xfs", 0x9123683E: "btrfs", 0x2FC12FC1: "zfs"}
# syncfs also waits for every other download on the volume, so a small tree is synced file by file.
SYNCFS_ABOVE: Final = 64


class FinalizePolicy(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `finalize` table of the settings."""

    # With `"always"`, every check reads the download again. Otherwise a digest is reused while
    # nothing has changed, on volumes whose timestamps can be trusted.
    verify: Literal["changed", "always"] = "changed"
    # Whether a name that is taken gets a number, or fails the finalize.
    on_collision: Literal["rename", "fail"] = "rename"
    # The files and folders that one download may have.
    max_entries: Annotated[int, Meta(ge=1)] = 1_000_000
    # The seconds that the application's `quiesce` callback may take.
    quiesce_timeout: Annotated[float, Meta(gt=0, le=86_400)] = 30
    # Accept a volume that has neither a no-replace rename nor hard links.
    allow_placeholder: bool = False
    # Accept a volume that cannot sync a folder.
    allow_reduced_durability: bool = False


def is_trusted(fd: int) -> bool:
    try:
        return linux.filesystem_magic(fd) in _TRUSTED
    except OSError:
        return False


def may_syncfs(fd: int) -> bool:
    return is_trusted(fd) and linux.syncfs_reports_errors()


def rename_may_split(tree: Spot, to: Folder) -> bool:
    """mergerfs renames a tree branch by branch, and calls it done if one of them had the folder."""
    if tree.folder.is_same(to) or linux.filesystem_type(tree.folder.fd) != "fuse.mergerfs":
        return False
    try:
        return b"\0" in os.getxattr(tree.path, "user.mergerfs.allpaths", follow_symlinks=False)
    except OSError:  # The pool is mounted without attributes.
        return True


class Disk:
    def __init__(self, effects: Effects, policy: FinalizePolicy) -> None:
        self.effects = effects
        self.policy = policy
        # So that one task's recovery never removes a placeholder that another is about to use.
        self._placeholders = threading.Lock()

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
        if root.folder.is_read_only():
            return
        with Cursor(root.folder) as cursor:
            for visit, name, path in walk(cursor, root, maxsize):
                watch.check()
                if visit is Visit.FILE:
                    with closing_fd(cursor.open_file(name)) as fd:
                        self.effects.fsync(fd)
                elif visit is Visit.LEAVING:
                    self.try_sync_folder(cursor.fd)
                elif not path and entries > SYNCFS_ABOVE and may_syncfs(cursor.fd):
                    self.effects.syncfs(cursor.fd)
                    return

    def sync_entry(self, spot: Spot) -> None:
        """The inode itself, which a rename or a link changes."""
        if not spot.folder.is_read_only():
            with closing_fd(os.open(spot.name, OPEN_ENTRY, dir_fd=spot.folder.fd)) as fd:
                if stat.S_ISREG(os.fstat(fd).st_mode):
                    self.effects.fsync(fd)
                else:
                    self.try_sync_folder(fd)

    def make_folders(self, path: str, root: str) -> Folder:
        """Open `path`, creating what is missing of it and of `root`, which it lies beneath."""
        while not os.path.lexists(root):
            root = os.path.dirname(root)
        folder = Folder.open(root)
        for name in filter(None, path[len(root) :].split("/")):
            with folder as parent:
                if not Spot(parent, name).stat():
                    # Refuses an unsupported volume before leaving anything on it.
                    self.sync_folder(parent)
                    self.make_folder(Spot(parent, name))
                # Also for one that exists: whoever made it may not have got this far.
                self.sync_folder(parent)
                folder = parent.child(name)
        return folder

    def rename_over_placeholder(self, origin: Spot, to: Spot, kind: ArtifactKind) -> None:
        """Raises FileExistsError if `to` is taken."""
        with self._placeholders:
            self.create_empty(to, directory=kind == "directory")
            try:
                self.rename(origin, to)
            except OSError as error:
                if error.errno != errno.ENOTEMPTY:
                    raise
                raise FileExistsError(errno.EEXIST, "the placeholder was filled") from None

    def remove_placeholder(self, spot: Spot, kind: ArtifactKind) -> None:
        """Leaves whatever is not an empty one of that kind."""
        with self._placeholders:
            if not (found := spot.stat()):
                return
            if kind == "file" and stat.S_ISREG(found.st_mode) and not found.st_size:
                self.unlink(spot)
            elif kind == "directory" and stat.S_ISDIR(found.st_mode):
                try:
                    self.effects.rmdir(spot.name, dir_fd=spot.folder.fd)
                except OSError as error:
                    if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                        raise

    def rename(self, origin: Spot, to: Spot) -> None:
        """Replaces: only for a private name, or a placeholder of ours."""
        _between(self.effects.rename, origin, to)

    def rename_noreplace(self, origin: Spot, to: Spot) -> None:
        _between(self.effects.rename_noreplace, origin, to)

    def link(self, origin: Spot, to: Spot) -> None:
        _between(self.effects.link, origin, to)

    def unlink(self, private: Spot) -> None:
        self.effects.unlink(private.name, dir_fd=private.folder.fd)

    def create_empty(self, spot: Spot, *, directory: bool = False) -> None:
        with naming(spot.path):
            if directory:
                self.effects.mkdir(spot.name, 0o700, dir_fd=spot.folder.fd)
            else:
                os.close(self.effects.create(spot.name, 0o600, dir_fd=spot.folder.fd))

    def make_folder(self, spot: Spot) -> bool:
        """False if the name was taken."""
        try:
            with naming(spot.path):
                self.effects.mkdir(spot.name, dir_fd=spot.folder.fd)
        except OSError as error:
            if refuses_name(error, spot.folder.fd):
                raise bad_name(spot.path) from None
            if error.errno != errno.EEXIST:
                raise
            return False
        return True


def _between(action: Callable[..., None], origin: Spot, to: Spot) -> None:
    with naming(origin.path, to.path):
        action(origin.name, to.name, src_dir_fd=origin.folder.fd, dst_dir_fd=to.folder.fd)
