"""Where file work for plugins runs: off the event loop, on one thread for each plugin.

So a plugin's calls take effect in the order it made them, cleaning up comes after whatever a
cancelled call had begun, and a volume that hangs holds up no other plugin.
"""

import errno
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from typing import Final, TypeVar

from hookrun.protocol.codes import FileCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.tools.threads import Threads

T = TypeVar("T")

_FAILURES: Final[dict[int | None, tuple[FileCode, str]]] = {
    errno.ENOENT: (FileCode.NOT_FOUND, "there is no such file or folder"),
    errno.ENOTDIR: (FileCode.NOT_FOUND, "part of the path is not a folder"),
    errno.EISDIR: (FileCode.NOT_A_FILE, "it is a folder"),
    errno.ELOOP: (FileCode.NOT_A_FILE, "it is a link, and links are not followed"),
    errno.EEXIST: (FileCode.OVERWRITE_REQUIRED, "something already has that name"),
    errno.ENOTEMPTY: (FileCode.OVERWRITE_REQUIRED, "a folder with files in it has that name"),
    errno.ENAMETOOLONG: (FileCode.PATH_TOO_LONG, "the path, or a name in it, is too long"),
}


class FileThread:
    """A part of an instance."""

    def __init__(self, _: Instance) -> None:
        self._thread = Threads(1)

    async def run(self, subject: str, work: Callable[[], T]) -> T:
        """An error names `subject`, never a path of the host's."""
        try:
            return await self._thread.run(work)
        except OSError as error:
            code, problem = _FAILURES.get(error.errno, (FileCode.FAILED, error.strerror))
            raise HookError(code, f"{subject}: {problem}") from error

    def later(self, work: Callable[[], object]) -> None:
        self._thread.clean_up(work)

    @asynccontextmanager
    async def holding(self) -> AsyncIterator[ExitStack]:
        """A stack for work on this thread to fill. It is unwound there, even after a cancel."""
        stack = ExitStack()
        try:
            yield stack
        finally:
            await self._thread.clean_up(stack.close)
