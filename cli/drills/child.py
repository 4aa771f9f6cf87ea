"""Functions run in forks of this process, which start in milliseconds with everything loaded."""

import ctypes
import gc
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Final, Generic, Self, TypeVar

from hookrun.cli.drills.promises import PATIENCE, BrokenPromise, as_broken

T = TypeVar("T")
R = TypeVar("R")

_MOST_LANES: Final = 8
_PR_SET_PDEATHSIG: Final = 1


class Killed(BrokenPromise):
    """The child ended by SIGKILL before it had a result."""


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """SIGTERM and SIGHUP act as Ctrl-C does, so the children, folders and schemas go too."""
    numbers = _heeded(signal.SIGTERM, signal.SIGHUP)

    def stop(*_: object) -> None:
        # A terminal that closes may send two, and the second would cut the cleaning short.
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    with ExitStack() as restoring:
        for number in numbers:
            restoring.callback(signal.signal, number, signal.signal(number, stop))
        yield


def fork(work: Callable[[], object], *, outliving: bool = False) -> BaseProcess:
    """Only while no other thread runs. Unless `outliving`, it dies when this process does."""
    parent = os.getpid()

    def live() -> None:
        # These may reach the whole process group, and only the command should speak of them.
        for number in _heeded(signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        if not outliving:
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
            if os.getppid() != parent:
                return
        # A collection would write to every inherited object, and so copy its page.
        gc.freeze()
        work()

    process = multiprocessing.get_context("fork").Process(target=live)
    process.start()
    return process


class ForkedCall(Generic[T]):
    """Leaving the `with` block ends the process, and waits for those that it forked."""

    def __init__(self, work: Callable[[], T], *, outliving: bool = False) -> None:
        self._answers, theirs = multiprocessing.Pipe(duplex=False)
        with theirs:
            self._process = fork(lambda: _answer(work, theirs), outliving=outliving)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()
        self._process.close()
        with self._answers as answers:
            # They hold the pipe too, and might write to a folder that is about to be removed.
            while answers.poll(PATIENCE) and os.read(answers.fileno(), 1 << 16):
                pass

    def result(self, timeout: float | None = PATIENCE) -> T:
        """What the function returned. Anything that it raised arrives as `BrokenPromise`."""
        if not self._answers.poll(timeout):
            raise BrokenPromise(f"it was still running after {timeout} s")
        try:
            answer: T | BrokenPromise = self._answers.recv()
        except EOFError:
            self._process.join()
            if self._process.exitcode == -signal.SIGKILL:
                raise Killed("its process was killed") from None
            raise BrokenPromise(f"its process ended with status {self._process.exitcode}") from None
        if isinstance(answer, BrokenPromise):
            raise answer
        return answer


def spread(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`map`, over a child for each core."""
    count = min(len(items), len(os.sched_getaffinity(0)), _MOST_LANES)

    def lane(first: int) -> ForkedCall[list[R]]:
        return ForkedCall(lambda: [work(item) for item in items[first::count]])

    with ExitStack() as running:
        lanes = [running.enter_context(lane(first)) for first in range(count)]
        results = [each.result(timeout=None) for each in lanes]
    return [results[index % count][index // count] for index in range(len(items))]


def _heeded(*numbers: signal.Signals) -> list[signal.Signals]:
    """One that is ignored, as under `nohup`, stays so."""
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]


def _answer(work: Callable[[], object], answers: Connection) -> None:
    try:
        answers.send(work())
    except Exception as error:
        answers.send(as_broken(error))
