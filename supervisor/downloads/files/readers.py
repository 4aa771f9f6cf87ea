"""The readers that one invocation has open on its task's file."""

import itertools
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from io import FileIO
from typing import Final

from hookrun.protocol.calls.fs_task import OPEN_READERS, READER_IDLE_SECONDS, OpenReader
from hookrun.protocol.codes import FileCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.clock import Clock, Timer
from hookrun.supervisor.files.threads import FileThread

TASK_FILE: Final = "the task's file"


@dataclass
class _Reader:
    """Its methods block."""

    position: int
    # None for the end of the file, wherever that is by then.
    end: int | None
    idle: Timer
    held: ExitStack = field(default_factory=ExitStack)
    file: FileIO | None = None

    def open(self, opener: Callable[[], FileIO]) -> None:
        self.file = self.held.enter_context(opener())

    def read(self, size: int) -> bytes:
        if self.file is None:
            return b""
        if self.end is not None:
            size = min(size, self.end - self.position)
        data = os.pread(self.file.fileno(), size, self.position)
        self.position += len(data)
        return data


class Readers:
    def __init__(self, thread: FileThread, clock: Clock) -> None:
        self._thread = thread
        self._clock = clock
        self._numbers = itertools.count(1)
        self._open: dict[int, _Reader] = {}

    async def open(self, opener: Callable[[], FileIO], span: OpenReader) -> int:
        if len(self._open) >= OPEN_READERS:
            advice = f"{OPEN_READERS} readers are open already; close one first"
            raise HookError(FileCode.TOO_MANY_READERS, advice)
        number = next(self._numbers)
        end = None if span.length is None else span.offset + span.length
        reader = self._open[number] = _Reader(span.offset, end, self._close_when_idle(number))
        try:
            await self._thread.run(TASK_FILE, partial(reader.open, opener))
        except BaseException:
            self.close(number)
            raise
        return number

    async def read(self, number: int, size: int) -> bytes:
        """Empty at the end, and for a reader that is closed."""
        if (reader := self._open.get(number)) is None:
            return b""
        reader.idle.cancel()
        reader.idle = self._close_when_idle(number)
        return await self._thread.run(TASK_FILE, partial(reader.read, size))

    def close(self, number: int) -> None:
        if reader := self._open.pop(number, None):
            reader.idle.cancel()
            self._thread.later(reader.held.close)

    def close_all(self) -> None:
        for number in list(self._open):
            self.close(number)

    def _close_when_idle(self, number: int) -> Timer:
        return self._clock.call_later(READER_IDLE_SECONDS, partial(self.close, number))
