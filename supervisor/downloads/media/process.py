"""One confined run of ffmpeg or ffprobe. It never outlasts its caller, or the supervisor."""

import asyncio
import json
import os
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

import msgspec

from hookrun.protocol.codes import FfmpegCode
from hookrun.protocol.errors import HookError, exhaustion
from hookrun.protocol.limits import KIB
from hookrun.protocol.media import NOT_STARTED, JailOrder
from hookrun.supervisor.clock import Clock, cpu_time
from hookrun.supervisor.workers.process import PythonProcess, Reader

JAIL: Final = "hookrun.sandbox_worker.jail"

# Between SIGTERM and SIGKILL.
GRACE_SECONDS: Final = 5

_COMPLAINT_BYTES: Final = KIB
_SAMPLE_SECONDS: Final = 1
# More than ffmpeg spends between samples on waiting for an input that hangs.
_BUSY_SECONDS: Final = 0.02


class ProgramExit(NamedTuple):
    # Negative for a signal. None if it ran out of time.
    status: int | None
    # The end of its standard error.
    complaint: str


class OutputFile(NamedTuple):
    descriptor: int
    max_bytes: int


def name_of(descriptor: int) -> str:
    """How the program is told of a file. It never sees a name that a plugin or a user chose."""
    return f"file:/proc/self/fd/{descriptor}"


class _CpuWatch:
    """Tells that a process is computing. A slow encoder reports nothing while it drains."""

    def __init__(self, clock: Clock, pid: int, on_busy: Callable[[], object]) -> None:
        self._clock = clock
        self._pid = pid
        self._on_busy = on_busy
        self._spent = 0.0
        self._timer = clock.call_later(_SAMPLE_SECONDS, self._take)

    def cancel(self) -> None:
        self._timer.cancel()

    def _take(self) -> None:
        before, self._spent = self._spent, cpu_time(self._pid)
        if self._spent - before >= _BUSY_SECONDS:
            self._on_busy()
        self._timer = self._clock.call_later(_SAMPLE_SECONDS, self._take)


@dataclass(frozen=True)
class Jail:
    clock: Clock
    libraries: list[str]

    async def run(
        self,
        argv: list[str],
        on_output: Callable[[bytes], object],
        *,
        timeout: float,
        inputs: Sequence[int] = (),
        output: OutputFile | None = None,
        on_busy: Callable[[], object] = lambda: None,
        on_complaint: Callable[[bytes], object] = lambda _: None,
    ) -> ProgramExit:
        order = JailOrder(
            argv=argv,
            parent=os.getpid(),
            libraries=self.libraries,
            inputs=list(inputs),
            output=output.descriptor if output else None,
            output_bytes=output.max_bytes if output else 0,
        )
        complaint = bytearray()
        stop = asyncio.Event()

        def complain(data: bytes) -> None:
            complaint[:] = (complaint + data)[-_COMPLAINT_BYTES:]
            on_complaint(data)

        process = _start(order, on_output, complain)
        timer = self.clock.call_later(timeout, stop.set)
        cpu = _CpuWatch(self.clock, process.pid, on_busy)
        ended = asyncio.create_task(_finish(process))
        ended.add_done_callback(lambda _: stop.set())
        try:
            await stop.wait()
        finally:
            late = not ended.done()
            timer.cancel()
            cpu.cancel()
            await _stop(process, ended)
        status = ended.result()
        text = complaint.decode(errors="replace").strip()
        if status == NOT_STARTED:
            raise HookError(FfmpegCode.SPAWN_ERROR, f"{argv[0]} could not be started: {text}")
        return ProgramExit(None if late else status, text)


def _start(order: JailOrder, on_stdout: Reader, on_stderr: Reader) -> PythonProcess:
    # From the loop's thread: the kernel kills the child when the thread that forked it ends.
    try:
        return PythonProcess(
            JAIL,
            json.dumps(msgspec.to_builtins(order)),
            pass_fds=order.inputs if order.output is None else [*order.inputs, order.output],
            on_stdout=on_stdout,
            on_stderr=on_stderr,
        )
    except OSError as error:
        problem = f"{order.argv[0]} could not be started: {error.strerror}"
        raise exhaustion(error) or HookError(FfmpegCode.SPAWN_ERROR, problem) from error


async def _finish(process: PythonProcess) -> int:
    await process.silent
    return await process.wait()


async def _stop(process: PythonProcess, ended: asyncio.Task[int]) -> None:
    try:
        process.signal(signal.SIGTERM)
        await asyncio.wait([ended], timeout=GRACE_SECONDS)
    finally:
        process.signal(signal.SIGKILL)
        await process.wait()
        await asyncio.wait([ended])
