"""What a folder must be to serve as a home: local, and private to its user."""

import os
import pwd
import stat
import tempfile
from pathlib import Path
from typing import Final

from hookrun.journal.effects.linux import filesystem_type
from hookrun.journal.inbox import WATCHED
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError

# SQLite's WAL needs shared memory and working locks, which these do not give across machines.
NETWORK_VOLUMES: Final = frozenset(
    {"nfs", "nfs4", "cifs", "smb3", "smbfs", "9p", "afs", "ceph", "lustre", "vboxsf", "davfs"}
    | {f"fuse.{name}" for name in ("sshfs", "rclone", "glusterfs", "ceph-fuse", "s3fs", "gcsfuse")}
)

# Where a restore unpacks its backup.
RESTORING: Final = ".restoring"
# What is only ever made once the database has its tables.
_TRACES: Final = (
    "packages/*/published",
    "packages/~*/*/published",
    f"packages/*/{'[0-9a-f]' * 64}*",
    "logs/*/current.ndjson",
    f"inbox/{WATCHED}",
    RESTORING,
)


def prepare_folder(root: Path) -> None:
    nearest = next(path for path in (root, *root.parents) if path.exists())
    if (volume := filesystem_type(nearest)) in NETWORK_VOLUMES:
        raise HookError(
            HostCode.HOME_UNUSABLE,
            f"{root} is on a network volume ({volume}), where a database is not safe. "
            "Put the home on a local disk; downloads may stay where they are.",
        )
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = root.stat()
    # A folder that already holds other things keeps the access that its owner gave it.
    unused = status.st_uid == os.geteuid() and set(os.listdir(root)) <= {"hookrun.toml", "inbox"}
    if unused and status.st_mode & 0o077:
        root.chmod(0o700)
    if root.stat().st_mode & stat.S_IWOTH:
        raise HookError(
            HostCode.HOME_UNUSABLE,
            f"Every user can write to {root}, and so replace the plugins in it. "
            "Run chmod 700 on it, or use another home.",
        )


def require_own_files(root: Path, database: Path) -> None:
    """Root can write to anyone's home, but its owner could not use the files that root made."""
    if os.geteuid():
        return
    owner = (database if database.exists() else root).stat().st_uid
    if not owner:
        return
    # Some volumes give every file to one user, whoever makes it.
    with tempfile.TemporaryFile(dir=root) as probe:
        if os.fstat(probe.fileno()).st_uid == owner:
            return
    try:
        name = pwd.getpwuid(owner).pw_name
    except KeyError:
        name = f"'#{owner}'"
    raise HookError(
        HostCode.HOME_UNUSABLE,
        f"{root} belongs to the user {name}, who could not use files that root made there. "
        f"Run this with `sudo -u {name}`, or while that user's `hookctl serve` is running.",
    )


def trace_of_use(root: Path) -> Path | None:
    """A file which shows that the home has had a database."""
    return next((path for pattern in _TRACES for path in root.glob(pattern)), None)
