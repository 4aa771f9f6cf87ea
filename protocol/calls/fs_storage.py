"""The plugin's private folder. Paths are as the guest wrote them: nothing has confined them yet.

    fs.storage.read      StoragePath         -> the file, as the attachment
    fs.storage.write     WriteFile + content
    fs.storage.delete    StoragePath
    fs.storage.rename    RenameFile
    fs.storage.exists    StoragePath         -> a boolean
    fs.storage.stat      StoragePath         -> StorageStat
    fs.storage.mkdir     MakeFolder

The guest SDK has already encoded text as UTF-8.
"""

from typing import Final

from hookrun.protocol.dto import Dto

# Longer is refused with `plugin.fs.path_too_long`.
PATH_CHARACTERS: Final = 4096
PATH_DEPTH: Final = 64


class StoragePath(Dto, frozen=True):
    path: str


class WriteFile(StoragePath, frozen=True):
    overwrite: bool = True


class RenameFile(Dto, frozen=True):
    source: str
    target: str
    overwrite: bool = True


class MakeFolder(StoragePath, frozen=True):
    recursive: bool = True


class StorageStat(Dto, frozen=True, kw_only=True):
    size: int
    # Unix milliseconds. The guest SDK offers it as `mtimeMs` too.
    mtime: float
    is_file: bool
    is_directory: bool
