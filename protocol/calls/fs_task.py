"""The file of the task that a hook is running for. No method takes a path.

    fs.task.stat           NoArgs      -> TaskFileStat
    fs.task.exists         NoArgs      -> a boolean
    fs.task.computeHash    ComputeHash -> the digest, as a lower-case hex string
    fs.task.rename         RenameTask
    fs.task.openReader     OpenReader  -> ReaderId
    fs.task.read           Read        -> the next bytes as the attachment; none at the end
    fs.task.close          ReaderId

A reader belongs to its invocation and ends with it. Reading one that is closed or unknown gives no
attachment, and closing it does nothing. The guest SDK sends one reader's calls one at a time.
"""

from typing import Annotated, Final, Literal

from msgspec import Meta

from hookrun.protocol import limits
from hookrun.protocol.dto import Count, Dto

READ_BYTES: Final = 16 * limits.MIB
OPEN_READERS: Final = 3
READER_IDLE_SECONDS: Final = 60


class TaskFileStat(Dto, frozen=True):
    size: int
    # Unix milliseconds.
    mtime: float


class ComputeHash(Dto, frozen=True):
    algorithm: Literal["sha1", "sha256", "sha512"]


class RenameTask(Dto, frozen=True):
    name: str


class OpenReader(Dto, frozen=True):
    offset: Count = 0
    # None reads to the end of the file.
    length: Count | None = None


class ReaderId(Dto, frozen=True):
    reader: Count


class Read(ReaderId, frozen=True):
    # More than READ_BYTES is refused with `plugin.fs.chunk_too_large`.
    max_bytes: Annotated[int, Meta(ge=1)]
