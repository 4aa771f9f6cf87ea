"""One owner per home.

The lock is `lockf`, which a forked child does not inherit; `flock` would outlive its owner there.
It belongs to the process, though, and closing any descriptor of the file drops it. So a process
keeps a list of the homes it owns, and never opens their lock files a second time.
"""

import errno
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Final

from hookrun.protocol.codes import StorageCode
from hookrun.protocol.errors import HookError

LOCK_NAME: Final = "owner.lock"
_POLL: Final = 0.02

_owned: set[tuple[int, int]] = set()
_guard = threading.Lock()


def _forget_after_fork() -> None:
    global _guard  # noqa: PLW0603 - the thread that held it does not exist in the child
    _guard = threading.Lock()
    _owned.clear()


os.register_at_fork(after_in_child=_forget_after_fork)


class HomeLock:
    def __init__(self, root: Path, timeout: float) -> None:
        """Take the lock, waiting at most `timeout` seconds for its owner to leave."""
        self._key = _key(root)
        self._pid = os.getpid()
        self._descriptor: int | None = None
        deadline = time.monotonic() + timeout
        while not self._try(root):
            if time.monotonic() >= deadline:
                raise home_locked(root, home_owner(root))
            time.sleep(_POLL)

    def release(self) -> None:
        with _guard:
            if self._descriptor is not None and self._pid == os.getpid():
                os.close(self._descriptor)
                self._descriptor = None
                _owned.remove(self._key)

    def _try(self, root: Path) -> bool:
        with _guard:
            if self._key in _owned:
                return False
            descriptor = os.open(root / LOCK_NAME, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            try:
                if not _lockf(descriptor, os.F_TLOCK):
                    return False
                self._descriptor = descriptor
                _owned.add(self._key)
            finally:
                if self._descriptor is None:
                    os.close(descriptor)
            # The pid is a courtesy, which a full disk must not turn into a failure.
            with suppress(OSError):
                os.pwrite(descriptor, b"%10d\n" % self._pid, 0)
            return True


def home_locked(root: Path, pid: int | None) -> HookError:
    return HookError(
        StorageCode.HOME_LOCKED,
        f"{root} is owned by {f'process {pid}' if pid else 'another process'}. "
        "Connect to that supervisor, stop it, or use another home.",
        details={"pid": pid or None},
    )


def home_owner(root: Path) -> int | None:
    """The owner's pid, 0 if it has not recorded one, or None for a home that has no owner."""
    with _guard:
        try:
            if _key(root) in _owned:
                return os.getpid()
            with open(root / LOCK_NAME, "rb") as file:
                if _lockf(file.fileno(), os.F_TEST):
                    return None
                recorded = file.read(10).strip()
        except (FileNotFoundError, NotADirectoryError):
            return None
    return int(recorded) if recorded.isdigit() else 0


def _key(root: Path) -> tuple[int, int]:
    status = os.stat(root)
    return status.st_dev, status.st_ino


def _lockf(descriptor: int, command: int) -> bool:
    try:
        os.lockf(descriptor, command, 0)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            return False
        raise
    return True
