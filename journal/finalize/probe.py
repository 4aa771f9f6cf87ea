"""Finds out what a volume can do by trying it in a private folder."""

import errno
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Final

from hookrun.journal.finalize.disk import Disk, is_trusted
from hookrun.journal.finalize.errors import (
    CANNOT_LINK,
    UNSUPPORTED,
    is_link_protected,
    link_obstacle,
)
from hookrun.journal.finalize.folders import Folder, Spot, mount_point
from hookrun.journal.finalize.transfer import scrap
from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import ArtifactKind, InstallMethod, VolumeReport

_SAMPLED_ENTRIES: Final = 1000


def choose_method(disk: Disk, private: Spot, kind: ArtifactKind) -> InstallMethod:
    """The best method in the folder of `private`, a journaled name that is not in use."""
    with _scratch(disk, private) as folder:
        method = _best_method(disk, folder, kind)
    if (kind, method) == ("file", "placeholder") and not disk.policy.allow_placeholder:
        raise HookError(
            FinalizeCode.VOLUME_UNSUPPORTED,
            f"The volume of {private.folder.path} has neither a no-replace rename nor hard links. "
            "If no other program creates files there, set `finalize.allow_placeholder = true`.",
            details={"setting": "finalize.allow_placeholder"},
        )
    return method


def name_limit(folder: Folder) -> int:
    return os.fstatvfs(folder.fd).f_namemax or 255


def measure_names(disk: Disk, private: Spot) -> int:
    with _scratch(disk, private) as folder:
        return _longest_name(disk, folder)


def examine(disk: Disk, path: str) -> VolumeReport:
    with (
        Folder.open(os.path.realpath(path)) as parent,
        _scratch(disk, _unjournaled(parent)) as folder,
    ):
        file_method = _best_method(disk, folder, "file")
        directory_sync = disk.try_sync_folder(folder.fd)
        sample = Spot(folder, "case-\u00e9")
        disk.create_empty(sample)
        needs = {
            "finalize.allow_placeholder": file_method == "placeholder",
            "finalize.allow_reduced_durability": not directory_sync,
        }
        return VolumeReport(
            path=path,
            file_method=file_method,
            directory_method=_best_method(disk, folder, "directory"),
            hard_links=_works(disk.link, sample, Spot(folder, "link"), CANNOT_LINK),
            directory_sync=directory_sync,
            reuses_digests=is_trusted(folder.fd) and disk.policy.verify != "always",
            name_bytes=_longest_name(disk, folder),
            case_sensitive=not Spot(folder, "CASE-\u00e9").stat(),
            normalization_sensitive=not Spot(folder, "case-e\u0301").stat(),
            needs=[setting for setting, needed in needs.items() if needed],
        )


def foresee_link_obstacle(disk: Disk, source: str, path: str) -> str | None:
    """Why downloads in `source` could not be linked into `path`, a volume that has hard links."""
    source, path = os.path.realpath(source), os.path.realpath(path)
    if mount_point(source) != mount_point(path):
        return link_obstacle(errno.EXDEV)
    if file := next(_protected_files(source), None):
        with Folder.open(path) as parent, _scratch(disk, _unjournaled(parent)) as folder:
            try:
                disk.effects.link(file, "link", dst_dir_fd=folder.fd)
            except OSError as error:
                if error.errno in CANNOT_LINK:
                    return link_obstacle(error.errno, file)
    return None


def _protected_files(source: str) -> Iterator[str]:
    paths = (os.path.join(top, name) for top, *lists in os.walk(source) for name in chain(*lists))
    for path in islice(paths, _SAMPLED_ENTRIES):
        with suppress(OSError):
            if stat.S_ISREG(os.lstat(path).st_mode) and is_link_protected(path):
                yield path


def _unjournaled(folder: Folder) -> Spot:
    return Spot(folder, f".hookrun-{secrets.token_hex(8)}.probe")


@contextmanager
def _scratch(disk: Disk, private: Spot) -> Iterator[Folder]:
    disk.create_empty(private, directory=True)
    try:
        with private.folder.child(private.name) as folder:
            yield folder
    finally:
        scrap(disk.effects, private)


def _best_method(disk: Disk, folder: Folder, kind: ArtifactKind) -> InstallMethod:
    old, new = Spot(folder, f"old-{kind}"), Spot(folder, f"new-{kind}")
    disk.create_empty(old, directory=kind == "directory")
    if _works(disk.rename_noreplace, old, new, UNSUPPORTED):
        return "noreplace"
    if kind == "file" and _works(disk.link, old, new, CANNOT_LINK):
        return "link"
    return "placeholder"


def _works(
    action: Callable[[Spot, Spot], None], old: Spot, new: Spot, refusals: frozenset[int]
) -> bool:
    try:
        action(old, new)
    except OSError as error:
        if error.errno not in refusals:
            raise
        return False
    return True


def _longest_name(disk: Disk, folder: Folder) -> int:
    """A pool can promise more than the volumes beneath it allow."""
    for length in range(name_limit(folder), 1, -1):
        try:
            disk.create_empty(Spot(folder, "n" * length))
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
        else:
            return length
    return 1
