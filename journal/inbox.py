"""The folder in which downloaders leave reports. Writing one needs no lock and no database.

A report is a file of `key=value` fields, each ending in a NUL, which `printf` can write and any
file name can pass through. It is written under a hidden name and renamed once whole. The adapters
import this module on every download, so it imports little.
"""

import errno
import os
import stat
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Final

from hookrun.journal.effects.seam import Effects
from hookrun.journal.effects.trees import sync_folder

SUFFIX: Final = ".report"
REPORT_BYTES: Final = 64 * 1024
# An owner keeps this file locked for as long as it promises to look into the inbox again.
WATCHED: Final = ".watched"


def encode(fields: Mapping[str, str]) -> bytes:
    return b"".join(os.fsencode(f"{key}={value}\0") for key, value in fields.items() if value)


def decode(body: bytes) -> dict[str, str]:
    """Raises ValueError for a report that is cut short or is no report."""
    *fields, rest = os.fsdecode(body).split("\0")
    if rest or len(body) > REPORT_BYTES or not all("=" in field for field in fields):
        raise ValueError(
            f"a report is key=value fields ending in NULs, {REPORT_BYTES} bytes at most"
        )
    return {key: value for key, _, value in (field.partition("=") for field in fields) if value}


def prepare(folder: Path, effects: Effects) -> None:
    with suppress(FileExistsError):
        effects.mkdir(folder, 0o700)
        made = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            _hand_to_owner(made, folder.parent, effects)
        finally:
            os.close(made)
        for parent in folder.parents[:2]:
            sync_folder(effects, parent)


def drop(folder: Path, fields: Mapping[str, str], effects: Effects) -> None:
    """Once this returns, the report survives a power cut."""
    name = f"{time.time_ns()}-{os.urandom(6).hex()}"
    hidden = folder / f".{name}"
    file = effects.create(hidden, 0o644)
    try:
        _hand_to_owner(file, folder, effects)
        effects.write(file, encode(fields))
        effects.fsync(file)
        effects.rename(hidden, folder / f"{name}{SUFFIX}")
    except OSError:
        effects.unlink(hidden)
        raise
    finally:
        os.close(file)
    sync_folder(effects, folder)


def _hand_to_owner(made: int, parent: Path, effects: Effects) -> None:
    """What root makes in another user's home must be that user's to read and remove."""
    if not os.geteuid() and (owner := parent.stat()).st_uid:
        # Some volumes have no owners, and a report is not to be lost over that.
        with suppress(OSError):
            effects.chown(made, owner.st_uid, owner.st_gid)


def is_watched(folder: Path) -> bool:
    """Whether an owner in another process will see every report that is in the folder now."""
    try:
        with open(folder / WATCHED, "rb") as file:
            os.lockf(file.fileno(), os.F_TEST, 0)
    except OSError as error:
        # Only `open` names a file, so any other refusal is the lock's.
        return error.filename is None and error.errno in (errno.EACCES, errno.EAGAIN)
    return False


def waiting(folder: Path | int) -> list[str]:
    """The names of the reports, oldest first."""
    try:
        return sorted(name for name in os.listdir(folder) if name.endswith(SUFFIX))
    except FileNotFoundError:
        return []


def read(folder: int, name: str) -> bytes:
    """Someone else may write to the folder, so a link, a FIFO or a huge file costs nothing."""
    file = os.open(name, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY, dir_fd=folder)
    try:
        if not stat.S_ISREG(os.fstat(file).st_mode):
            raise OSError(0, "not a regular file")
        return os.read(file, REPORT_BYTES + 1)
    finally:
        os.close(file)
