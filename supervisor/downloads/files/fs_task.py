"""`fs.task`: the one file or tree that a hook is running for."""

import hashlib
import stat
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from io import FileIO
from typing import Any, Final, TypeVar

from hookrun.journal.finalize.folders import locate
from hookrun.protocol.calls.common import NoArgs
from hookrun.protocol.calls.fs_task import (
    READ_BYTES,
    ComputeHash,
    OpenReader,
    Read,
    ReaderId,
    RenameTask,
    TaskFileStat,
)
from hookrun.protocol.codes import FileCode, FinalizeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.limits import MIB
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.downloads.files.plan import FilePlan
from hookrun.supervisor.downloads.files.readers import TASK_FILE, Readers
from hookrun.supervisor.downloads.files.staging import StagedOutputs
from hookrun.supervisor.files import reading
from hookrun.supervisor.files.threads import FileThread
from hookrun.supervisor.runtime.capability import Attached, Capability
from hookrun.supervisor.runtime.invocation import Invocation

T = TypeVar("T")

# Takes a task's id, its file, a bare name and a function to call on progress. Gives the new path.
Rename = Callable[[str, str, str, Callable[[], None]], Awaitable[str]]

_WITH_A_FILE: Final = frozenset({"beforeFinalize", "afterComplete", "onError"})
# A hash takes the plugin's thread for this much at a time, and can be cancelled in between.
_HASH_TURN_BYTES: Final = 8 * MIB
_HASH_READ_BYTES: Final = MIB


@dataclass(frozen=True, slots=True)
class TaskFile:
    """The scope of a download's hook: the file or tree that `fs.task` is bound to."""

    path: str
    save_dir: str
    # Only during `beforeFinalize`: a file's digest, and where output for the save folder goes.
    sha256: str | None = None
    staging: StagedOutputs | None = None
    # The path had no link in it when it was checked, so one that is there now is not followed.
    resolved: bool = False
    # Only during `beforeFinalize`.
    plan: FilePlan | None = None


def file_of(invocation: Invocation) -> TaskFile | None:
    return invocation.scope if isinstance(invocation.scope, TaskFile) else None


class TaskFiles:
    def __init__(self, clock: Clock, rename: Rename) -> None:
        self._clock = clock
        self._move = rename
        self._readers: dict[Invocation, Readers] = {}

    def rows(self) -> list[Capability[Any]]:
        reads: Callable[..., Capability[Any]] = partial(
            Capability,
            permission="fs.task.read",
            or_permission="fs.task.write",
            hooks=_WITH_A_FILE,
            outside_hook=FileCode.OUTSIDE_HOOK,
        )
        return [
            reads("fs.task.stat", NoArgs, self._stat),
            reads("fs.task.exists", NoArgs, self._exists),
            reads("fs.task.computeHash", ComputeHash, self._hash),
            reads("fs.task.openReader", OpenReader, self._open_reader),
            reads("fs.task.read", Read, self._read),
            reads("fs.task.close", ReaderId, self._close),
            Capability(
                "fs.task.rename",
                RenameTask,
                self._rename,
                permission="fs.task.write",
                hooks=frozenset({"onError"}),
                outside_hook=FileCode.OUTSIDE_HOOK,
            ),
        ]

    async def _stat(self, invocation: Invocation, args: NoArgs, _: bytes | None) -> TaskFileStat:
        return await self._run(invocation, partial(_measure, invocation))

    async def _exists(self, invocation: Invocation, args: NoArgs, _: bytes | None) -> bool:
        if file_of(invocation) is None:
            return False
        return await self._run(invocation, lambda: reading.exists(real_path(invocation)))

    async def _hash(self, invocation: Invocation, args: ComputeHash, _: bytes | None) -> str:
        if args.algorithm == "sha256" and (known := _artifact(invocation).sha256):
            return known
        digest, progressed = hashlib.new(args.algorithm), invocation.long_operation()

        def take_turn(file: FileIO) -> bool:
            for _ in range(_HASH_TURN_BYTES // _HASH_READ_BYTES):
                if not (data := file.read(_HASH_READ_BYTES)):
                    return False
                digest.update(data)
                progressed()
            return True

        async with invocation.instance.part(FileThread).holding() as held:
            file = await self._run(invocation, lambda: held.enter_context(_open(invocation)))
            while await self._run(invocation, partial(take_turn, file)):
                pass
        return digest.hexdigest()

    async def _open_reader(
        self, invocation: Invocation, args: OpenReader, _: bytes | None
    ) -> ReaderId:
        return ReaderId(await self._readers_of(invocation).open(partial(_open, invocation), args))

    async def _read(self, invocation: Invocation, args: Read, _: bytes | None) -> Attached | None:
        if args.max_bytes > READ_BYTES:
            raise HookError(FileCode.CHUNK_TOO_LARGE, f"read {READ_BYTES} bytes at most at a time")
        data = await self._readers_of(invocation).read(args.reader, args.max_bytes)
        return Attached(None, data) if data else None

    def _close(self, invocation: Invocation, args: ReaderId, _: bytes | None) -> None:
        self._readers_of(invocation).close(args.reader)

    async def _rename(self, invocation: Invocation, args: RenameTask, _: bytes | None) -> None:
        artifact = _artifact(invocation)
        assert invocation.subject is not None
        try:
            path = await self._move(
                invocation.subject, artifact.path, args.name, invocation.long_operation()
            )
        except HookError as error:
            if error.code == FinalizeCode.SOURCE_MISSING:
                raise HookError(FileCode.NOT_FOUND, f"{TASK_FILE} is gone") from error
            raise
        invocation.scope = replace(artifact, path=path)

    def _readers_of(self, invocation: Invocation) -> Readers:
        invocation.check_live()
        if invocation not in self._readers:
            thread = invocation.instance.part(FileThread)
            self._readers[invocation] = Readers(thread, self._clock)
            invocation.on_close(lambda: self._readers.pop(invocation).close_all())
        return self._readers[invocation]

    def _run(self, invocation: Invocation, work: Callable[[], T]) -> Awaitable[T]:
        return invocation.instance.part(FileThread).run(TASK_FILE, work)


def real_path(invocation: Invocation) -> str:
    """Blocks."""
    artifact = _artifact(invocation)
    return artifact.path if artifact.resolved else locate(artifact.path, artifact.save_dir)


def _artifact(invocation: Invocation) -> TaskFile:
    if (file := file_of(invocation)) is None:
        raise HookError(FileCode.NOT_FOUND, "the task failed before it had a file")
    return file


def _open(invocation: Invocation) -> FileIO:
    return reading.open_file(real_path(invocation))


def _measure(invocation: Invocation) -> TaskFileStat:
    path = real_path(invocation)
    info = reading.stat_entry(path)
    size = info.st_size
    if stat.S_ISDIR(info.st_mode):
        size = 0
        for _, entry_size in reading.entries_beneath(path):
            invocation.check_live()
            size += entry_size
    return TaskFileStat(size, reading.mtime_ms(info))
