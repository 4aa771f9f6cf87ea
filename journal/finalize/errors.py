"""The ways a file commit stops, and the words for them."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from hookrun.journal.writer.failures import storage_errors
from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import JournalEntry

UNSUPPORTED: Final = frozenset({errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP})
CANNOT_LINK: Final = UNSUPPORTED | {errno.EPERM, errno.EMLINK, errno.EXDEV}
FULL: Final = frozenset({errno.ENOSPC, errno.EDQUOT})
BAD_NAME: Final = frozenset({errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL})
# A read-only share, another user's folder, a mount point, a lower layer of an overlay.
IMMOVABLE: Final = frozenset({errno.EROFS, errno.EACCES, errno.EPERM, errno.EBUSY, errno.EXDEV})


class Mismatch(Exception):
    """The disk does not hold what the journal says. Nothing more may be moved or deleted."""


class Changed(Exception):
    """A file or tree changed while it was being read."""


class Unsuitable(HookError):
    """Not something that can be finalized: a link, a special file, or too large a tree."""


class Raced(HookError):
    """The disk is no longer as a batch was drawn up for. It is taken back, and drawn up again."""

    def __init__(self, problem: str) -> None:
        super().__init__(FinalizeCode.FILE_COMMIT_FAILED, f"{problem} Try again.")


def io_failure(error: OSError) -> HookError:
    if error.errno in FULL:
        advice = "Free some space"
    elif error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        advice = "Give hookrun's user access to the download and its folders"
    elif error.errno in (errno.EMFILE, errno.ENFILE):
        advice = "Raise the limit on open files"
    else:
        advice = "Check the volume"
    name = errno.errorcode.get(error.errno or 0)
    failure = HookError(
        FinalizeCode.FILE_COMMIT_FAILED,
        f"A file operation failed ({error}). {advice}, then try again.",
        details={"errno": name},
    )
    failure.__cause__ = error
    return failure


def blames_place(error: HookError) -> bool:
    """Whether another folder or name might have worked."""
    closed = error.details.get("errno") in ("EACCES", "EPERM", "EROFS")
    return closed or error.code == FinalizeCode.PLAN_INVALID


def refuses_name(error: OSError, folder_fd: int) -> bool:
    """Whether a new entry failed for its name. exfat-fuse says ENOENT, as a removed folder does."""
    if error.errno == errno.ENOENT:
        return os.fstat(folder_fd).st_nlink > 0
    return error.errno in BAD_NAME


def is_link_protected(file: str | bytes, dir_fd: int | None = None) -> bool:
    """Whether fs.protected_hardlinks, which most systems set, keeps us from linking to it."""
    ours = os.lstat(file, dir_fd=dir_fd).st_uid == os.geteuid()
    return not (ours or os.access(file, os.R_OK | os.W_OK, dir_fd=dir_fd, effective_ids=True))


def link_obstacle(code: int | None, file: str | bytes = "", dir_fd: int | None = None) -> str:
    """Why a hard link to `file` was refused with one of CANNOT_LINK."""
    if code == errno.EXDEV:
        return "the save folder is on another volume, mount or branch of a pool"
    if code == errno.EMLINK:
        return "a file has as many links as the volume allows"
    if code == errno.EPERM and is_link_protected(file, dir_fd):
        return (
            "a file belongs to another user, and Linux lets hookrun's user link only to "
            "files that it may write (fs.protected_hardlinks)"
        )
    return "the volume allows no hard links"


def bad_name(path: str) -> HookError:
    return HookError(
        FinalizeCode.PLAN_INVALID,
        f"The target volume does not allow the name {path}: it is too long, or holds a character "
        "that the volume refuses. Choose another.",
        details={"refused_name": path},
    )


def not_a_folder(path: str) -> HookError:
    return HookError(
        FinalizeCode.PLAN_INVALID,
        f"Part of {path} is a file or a symbolic link. No link beneath the save folder or a "
        "library is followed: make it a real folder, or name the place that it points to.",
    )


def target_exists(path: str) -> HookError:
    advice = 'Move it away, or set `finalize.on_collision = "rename"`.'
    return HookError(FinalizeCode.TARGET_EXISTS, f"{path} already exists. {advice}")


def undo_refused(reason: str, problem: str, path: str | None = None) -> HookError:
    details = {"reason": reason, "path": path}
    return HookError(FinalizeCode.UNDO_REFUSED, f"{problem} Nothing was undone.", details=details)


def source_changed(path: str) -> HookError:
    return HookError(
        FinalizeCode.SOURCE_CHANGED,
        f"{path} changed while it was being finalized. Stop whatever writes to it and try again.",
    )


def offline(sign: str) -> HookError:
    message = f"{sign}, so its volume may be offline. Recovery waits for it."
    return HookError(FinalizeCode.FILE_COMMIT_FAILED, message)


def unsettled(entry: JournalEntry) -> HookError:
    details = {"journal_id": entry.id}
    if entry.state == "quarantined":
        message = (
            f"The task's files are not as they were left, so all were kept. {entry.problem} "
            f"`hookctl journal {entry.id}` shows where they are and what to do."
        )
        return HookError(FinalizeCode.QUARANTINED, message, details=details)
    message = (
        f"An earlier finalize of this task is still to be recovered ({entry.problem}). "
        f"It is retried by itself; `hookctl journal {entry.id}` shows where the files are."
    )
    return HookError(FinalizeCode.FILE_COMMIT_FAILED, message, details=details)


@contextmanager
def naming(path: str, second: str | None = None) -> Iterator[None]:
    """A call relative to a held folder would report only the last name."""
    try:
        yield
    except OSError as error:
        error.filename = path
        if second:
            error.filename2 = second
        raise


@contextmanager
def coded_errors(task_id: str | None = None) -> Iterator[None]:
    """Lets only `HookError` out of file and database work, and names the task in it."""
    try:
        try:
            with storage_errors():
                yield
        except OSError as error:
            raise io_failure(error) from error
        except Unsuitable as error:
            raise HookError(error.code, error.message) from None
    except HookError as error:
        error.task_id = error.task_id or task_id
        raise
