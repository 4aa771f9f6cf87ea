"""Paths as a downloader names them, turned into ours."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Final

from hookrun.journal.finalize.folders import is_within
from hookrun.journal.finalize.libraries import Library
from hookrun.protocol.codes import IngestCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.downloads.tasks.sizes import files_in
from hookrun.supervisor.settings.ingest import IngestSettings, IngestTables, watch_settings

# What a NAS, Windows or a file system keeps among the files.
_SYSTEM_NAMES: Final = {
    *("@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "lost+found"),
    *("$recycle.bin", "system volume information", "thumbs.db", "desktop.ini"),
}


@dataclass(frozen=True)
class Places:
    downloader: str
    settings: IngestSettings
    tables: IngestTables
    cwd: str
    # Whether the report came through a shared inbox, and so from someone we do not trust.
    confined: bool

    def local(self, named: str) -> str:
        path = self._absolute(named)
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

    def save_dir(self, named: str) -> str:
        folder = resolve(str(self._absolute(named)), self.tables)
        if folder != os.path.realpath(folder):
            problem = f"{named} passes through a link that a container could have made."
            raise HookError(IngestCode.OUTSIDE, f"{problem} Name the place that it points to.")
        return folder

    def allows(self, path: str) -> bool:
        folders = (resolve(folder, self.tables) for folder in self.settings.reach)
        return not self.confined or any(is_beneath(path, folder) for folder in folders)

    def _absolute(self, named: str) -> PurePosixPath:
        path = PurePosixPath(self.cwd, named)
        if not path.is_absolute():
            raise HookError(IngestCode.MALFORMED, f"The path {named} is relative, with no `cwd`.")
        return path


def resolve(folder: str, tables: IngestTables) -> str:
    """A folder from the settings, with the operator's links resolved.

    A link beneath a shared inbox's folders may be the container's, so it stays in the path.
    """
    shared = [os.path.realpath(f) for table in tables.values() if table.inbox for f in table.reach]
    place = "/"
    for name in folder.split("/"):
        exposed = any(is_within(place, each) for each in shared)
        place = (os.path.normpath if exposed else os.path.realpath)(os.path.join(place, name))
    return place


def named_folders(libraries: Mapping[str, Library], tables: IngestTables) -> list[str]:
    """All that the settings name for downloads to come from or go to."""
    return [
        *watch_settings(tables).folders,
        *(library.path for library in libraries.values()),
        *(it for table in tables.values() for it in (table.save_dir, table.inbox) if it),
    ]


def is_beneath(path: str, folder: str) -> bool:
    return PurePosixPath(folder) in PurePosixPath(path).parents


def is_system_name(name: str) -> bool:
    return name.lower() in _SYSTEM_NAMES


def stamp(path: str) -> str | None:
    """A cheap sign of what is at `path`, which changes when it is written to. None if nothing."""
    try:
        files = list(files_in(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    newest = max((file.st_mtime_ns for file in files), default=0)
    return f"{len(files)}:{sum(file.st_size for file in files)}:{newest}"
