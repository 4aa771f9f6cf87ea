"""Small files and trees inside the home, written and removed through the seam."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from hookrun.journal.effects.seam import Effects


def sync_folder(effects: Effects, folder: Path) -> None:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        effects.fsync(fd)
    finally:
        os.close(fd)


def ensure_folder(effects: Effects, folder: Path) -> None:
    """Syncs even one that exists, since whoever made it may have crashed before doing so."""
    with suppress(FileExistsError):
        effects.mkdir(folder, 0o700)
    sync_folder(effects, folder.parent)


def replace_file(effects: Effects, path: Path, data: bytes) -> None:
    """After any crash, `path` holds its old bytes or all of the new ones. It is left read-only."""
    partial = path.with_name(f".{path.name}.partial")
    remove_tree(effects, partial)
    _write(effects, partial, data, durable=True)
    effects.rename(partial, path)
    sync_folder(effects, path.parent)


def write_tree(effects: Effects, root: Path, files: Mapping[str, bytes], *, durable: bool) -> None:
    """Create `root`, holding read-only files. The caller vouches for their relative names."""
    folders = sorted({root / parent for name in files for parent in Path(name).parents})
    for folder in folders:
        effects.mkdir(folder, 0o700)
    for name, data in files.items():
        _write(effects, root / name, data, durable=durable)
    for folder in folders if durable else ():
        sync_folder(effects, folder)


def remove_tree(effects: Effects, root: Path) -> None:
    """Follows no link, and does not mind if `root` is a file or is absent."""
    pending = [root]
    folders = []
    while pending:
        path = pending.pop()
        if path.is_dir() and not path.is_symlink():
            folders.append(path)
            pending.extend(sorted(path.iterdir()))
        elif os.path.lexists(path):
            effects.unlink(path)
    for folder in reversed(folders):
        effects.rmdir(folder)


def _write(effects: Effects, path: Path, data: bytes, *, durable: bool) -> None:
    fd = effects.create(path, 0o400)
    try:
        effects.write(fd, data)
        if durable:
            effects.fsync(fd)
    finally:
        os.close(fd)
