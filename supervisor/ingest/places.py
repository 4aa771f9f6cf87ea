"""Paths as a downloader names them, turned into ours."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from hookrun.protocol.codes.ingest import IngestCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.settings.ingest import IngestSettings


@dataclass(frozen=True)
class Places:
    downloader: str
    settings: IngestSettings
    cwd: str
    # Whether the report came through a shared inbox, and so from someone we do not trust.
    confined: bool

    def local(self, named: str) -> str:
        path = PurePosixPath(self.cwd, named)
        if not path.is_absolute():
            raise HookError(IngestCode.MALFORMED, f"The path {named} is relative, with no `cwd`.")
        known = [theirs for theirs in self.settings.path_map if path.is_relative_to(theirs)]
        if known:
            theirs = max(known, key=lambda each: len(PurePosixPath(each).parts))
            path = self.settings.path_map[theirs] / path.relative_to(theirs)
        # The last name is left alone: if it is a link, finalize refuses it.
        whole = path.name in ("", "..")
        local = os.path.realpath(path) if whole else f"{os.path.realpath(path.parent)}/{path.name}"
        return os.path.normpath(f"/{local.lstrip('/')}")

    def download(self, named: str) -> str:
        """The path of a download, which must lie beneath a folder that it may name."""
        path = self.local(named)
        if not self.allows(path):
            advice = f"ingest.{self.downloader}.save_dir and the folders of its path_map"
            raise HookError(IngestCode.OUTSIDE, f"{named} lies outside {advice}.")
        return path

    def allows(self, path: str) -> bool:
        folders = map(os.path.realpath, self.settings.folders)
        return not self.confined or any(is_beneath(path, folder) for folder in folders)


def is_beneath(path: str, folder: str) -> bool:
    return PurePosixPath(folder) in PurePosixPath(path).parents


def stamp(path: str) -> str | None:
    """A cheap sign of what is at `path`, which changes when it is written to. None if nothing."""
    try:
        files = list(files_in(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    newest = max((file.st_mtime_ns for file in files), default=0)
    return f"{len(files)}:{sum(file.st_size for file in files)}:{newest}"


def files_in(path: str) -> Iterator[os.stat_result]:
    """`path` itself if it is no folder. No link is followed."""
    if os.path.islink(path) or not os.path.isdir(path):
        yield os.lstat(path)
        return
    folders = [path]
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    yield entry.stat(follow_symlinks=False)
