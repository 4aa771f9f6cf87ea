"""How much there is of a download, without reading it."""

import os
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from hookrun.protocol.tasks import Facts, Task, TaskError, Transfer


def measured(task: Task) -> Task:
    """With the size of what is at its path. A failure is recorded even if that cannot be read."""
    if task.file_path:
        with suppress(OSError):
            sizes = [file.st_size for file in files_in(task.file_path)]
            return replace(task, total_bytes=sum(sizes), file_count=len(sizes))
    return task


def with_transfer(error: TaskError, task: Task, facts: Facts) -> TaskError:
    done, uploaded, total = facts.downloaded_bytes, facts.uploaded_bytes, facts.total_bytes
    if done is None and uploaded is None and total is None:
        return error
    transfer = Transfer(
        downloaded_bytes=task.total_bytes if done is None else done,
        uploaded_bytes=uploaded or 0,
        total_bytes=total,
    )
    return replace(error, transfer=transfer)


def files_in(path: str) -> Iterator[os.stat_result]:
    return (info for _, info in paths_in(path))


def paths_in(path: str) -> Iterator[tuple[str, os.stat_result]]:
    """Each file, or `path` itself if it is no folder. No link is followed."""
    if os.path.islink(path) or not os.path.isdir(path):
        yield path, os.lstat(path)
        return
    folders = [path]
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    yield entry.path, entry.stat(follow_symlinks=False)
