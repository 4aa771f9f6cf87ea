"""Makes the volume under test refuse what poorer ones refuse, so that every route is taken."""

import errno
import os
from dataclasses import dataclass
from typing import Final

from hookrun.cli.drills.steps import path_of
from hookrun.journal.effects.seam import AnyPath, Effects

# Nothing can be renamed or linked into or out of a folder with this name.
SECOND_DEVICE: Final = "second-device"


@dataclass(frozen=True, kw_only=True)
class Volume(Effects):
    noreplace: bool = True
    links: bool = True

    def rename(self, src: AnyPath, dst: AnyPath, **folders: int | None) -> None:
        _require_one_device(src, dst, **folders)
        super().rename(src, dst, **folders)

    def rename_noreplace(self, src: AnyPath, dst: AnyPath, **folders: int | None) -> None:
        _require_one_device(src, dst, **folders)
        if not self.noreplace:
            raise refusal(errno.EINVAL)
        super().rename_noreplace(src, dst, **folders)

    def link(self, src: AnyPath, dst: AnyPath, **folders: int | None) -> None:
        _require_one_device(src, dst, **folders)
        if not self.links:
            raise refusal(errno.EPERM)
        super().link(src, dst, **folders)


def refusal(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def full_path(name: AnyPath, dir_fd: int | None) -> str:
    return os.path.join("" if dir_fd is None else path_of(dir_fd), os.fsdecode(name))


def _require_one_device(
    src: AnyPath, dst: AnyPath, src_dir_fd: int | None = None, dst_dir_fd: int | None = None
) -> None:
    paths = full_path(src, src_dir_fd), full_path(dst, dst_dir_fd)
    if len({SECOND_DEVICE in path.split("/") for path in paths}) > 1:
        raise refusal(errno.EXDEV)
