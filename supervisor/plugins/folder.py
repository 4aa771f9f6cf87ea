"""Which files of an author's folder make up the package."""

import glob
import os
import posixpath
import stat
from contextlib import suppress
from pathlib import Path
from typing import Final

from hookrun.protocol.codes import InstallCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.limits import KIB, MIB
from hookrun.protocol.manifest.document import DOCUMENT_BYTES
from hookrun.protocol.manifest.model import MANIFEST_FILES, Manifest
from hookrun.supervisor.lookups import source_maps
from hookrun.supervisor.plugins.archive import BUNDLE, PACKAGE_BYTES, Files, check_name, too_large

EXTRAS: Final = (BUNDLE, "icon.png", "LICENSE", "README.md", "CHANGELOG.md")
# As its bundler wrote it, with the text of every source.
_MAP_BYTES: Final = 64 * MIB
# Room for an archive's own headers.
_ZIP_BYTES: Final = 64 * KIB


def read_limited(path: Path, limit: int) -> bytes | None:
    """The bytes of a regular file; None if there is none. A pipe is never waited for."""
    try:
        with open(path, "rb", opener=lambda at, flags: os.open(at, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return None
            data = file.read(limit + 1)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    except OSError as error:
        raise HookError(
            InstallCode.SOURCE_UNAVAILABLE, f"Cannot read {path}: {error.strerror}."
        ) from error
    if len(data) > limit:
        raise too_large(str(path), limit)
    return data


def read_manifest(folder: Path) -> tuple[bytes, str]:
    """Its bytes, and its file's name."""
    for file in MANIFEST_FILES:
        if (data := read_inside(folder, file, DOCUMENT_BYTES)) is not None:
            return data, file
    raise HookError(
        InstallCode.MANIFEST_NOT_AT_ROOT,
        f"{folder} has no {' or '.join(MANIFEST_FILES)}. Name the folder that holds it.",
    )


def read_folder(folder: Path, manifest_data: bytes, manifest: Manifest) -> Files:
    """The manifest, what it names, and the usual extras. Sources and `node_modules` stay out."""
    names = {manifest.main, *EXTRAS}
    if manifest.icon and not (icon := posixpath.normpath(manifest.icon)).startswith(("/", "..")):
        names.add(icon)
    if manifest.l10n:
        # Unlike `Path.glob`, it takes a folder that cannot be read for an empty one.
        locales = glob.glob("*.json", root_dir=folder / manifest.l10n)
        names.update(Path(manifest.l10n, name).as_posix() for name in locales)
    files = {manifest.file: manifest_data}
    size, most = len(manifest_data), PACKAGE_BYTES[manifest.file]
    for name in sorted(names.difference(MANIFEST_FILES)):
        if (data := read_inside(folder, name, most)) is not None:
            check_name(name)
            files[name] = data
            if (size := size + len(data)) > most:
                raise too_large("The package", most)
    return _source_map(folder, manifest.main, files, most - _ZIP_BYTES - size) | files


def _source_map(folder: Path, main: str, files: Files, room: int) -> dict[str, bytes]:
    """A plugin runs without its map, so one that is unusable or does not fit is left out."""
    with suppress(HookError):
        if name := source_maps.file_name(main, files.get(main, b"")):
            check_name(name)
            data = source_maps.without_sources(read_inside(folder, name, _MAP_BYTES) or b"")
            if data and len(data) <= room:
                return {name: data}
    return {}


def read_inside(folder: Path, name: str, limit: int) -> bytes | None:
    if "\0" in name:
        return None
    path = Path(os.path.realpath(folder / name))
    if not path.is_relative_to(os.path.realpath(folder)):
        raise HookError(
            InstallCode.ZIP_SYMLINK,
            f"{name!r} is a link to something outside {folder}. Copy the file in.",
        )
    return read_limited(path, limit)
