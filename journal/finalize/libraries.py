"""The folders that an operator has opened to plugins, and finding names in them."""

import grp
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated

from msgspec import Meta, Struct

from hookrun.journal.finalize.folders import Folder, Spot
from hookrun.journal.finalize.names import Listing
from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.errors import HookError

LibraryName = Annotated[
    str,
    Meta(pattern=r"\A[a-z][a-z0-9]{0,31}\Z", description="lower-case letters and digits"),
]
# Text, since the number 644 is not the mode that its writer means.
# Each leaves the owner the rights that hookrun needs, and no download becomes a setgid program.
_FileMode = Annotated[
    str, Meta(pattern=r"\A0?[67][0-7]{2}\Z", description='an octal mode from "0600" to "0777"')
]
_FolderMode = Annotated[
    str,
    Meta(
        pattern=r"\A0?[0-3]?7[0-7]{2}\Z",
        description='an octal mode such as "0755" or "2775", with a 7 for the owner',
    ),
]


class Library(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One `libraries.<name>` table of the settings."""

    # Its folder, which hookrun never makes.
    path: Annotated[str, Meta(pattern=r"\A/[^\x00]*\Z", description="an absolute path")]
    # The group, by name or number, of the folders and files that hookrun puts there.
    group: str | Annotated[int, Meta(ge=0, lt=2**32 - 1)] | None = None
    # The mode of those files. A hard link keeps that of the seeding file.
    file_mode: _FileMode | None = None
    # The mode of those folders.
    folder_mode: _FolderMode | None = None
    # Let a plugin replace a file that is there. An undo brings it back.
    allow_replace: bool = False

    def root(self, name: str) -> str:
        """Its folder, with links resolved. Blocks."""
        if not os.path.isdir(root := os.path.realpath(self.path)):
            raise HookError(
                FinalizeCode.LIBRARY_UNAVAILABLE,
                f"The library {name} is not at {self.path}. Mount its volume or make the folder, "
                "then try again.",
                details={"library": name},
            )
        return root

    def group_id(self, name: str) -> int | None:
        """Blocks."""
        if not isinstance(self.group, str):
            return self.group
        try:
            return grp.getgrnam(self.group).gr_gid
        except (KeyError, ValueError):
            raise HookError(
                FinalizeCode.LIBRARY_UNAVAILABLE,
                f"The library {name} is to belong to the group {self.group!r}, which this system "
                "does not know. Add the group, or give its number.",
                details={"library": name},
            ) from None


def require_if_awaited(libraries: Mapping[str, Library], complaint: str) -> None:
    """Raises the error that had this message, for as long as it holds. Blocks."""
    for name, library in libraries.items():
        try:
            library.root(name)
            library.group_id(name)
        except HookError as error:
            if error.message == complaint:
                raise


def entries_in(root: str, path: str) -> list[tuple[str, os.stat_result]]:
    """The visible files and folders at `path`, which is found as a destination's folder is."""
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in filter(None, path.split("/")):
            with Folder.open(root) as folder:
                if not (found := Listing(os.listdir(folder.fd)).find(name)):
                    return []
            root = os.path.join(root, found)
        with Folder.open(root) as folder:
            names = sorted(name for name in os.listdir(folder.fd) if not name.startswith("."))
            return [
                (name, info)
                for name in names
                if (info := Spot(folder, name).stat())
                and (stat.S_ISREG(info.st_mode) or stat.S_ISDIR(info.st_mode))
            ]
    return []
