"""Finds out what a volume can do by trying it in a private folder."""

import errno
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hookrun.journal.finalize.disk import Disk, is_trusted
from hookrun.journal.finalize.errors import CANNOT_LINK, UNSUPPORTED
from hookrun.journal.finalize.folders import Folder, Spot
from hookrun.journal.finalize.transfer import scrap
from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import ArtifactKind, InstallMethod, VolumeReport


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
        _scratch(disk, Spot(parent, f".hookrun-{secrets.token_hex(8)}.probe")) as folder,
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
