"""Functions run in forks of this process, which start in milliseconds with everything loaded."""

import gc
import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from multiprocessing.connection import Connection
from typing import Final, Generic, Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_LANES: Final = 8

_context = multiprocessing.get_context("fork")


class BrokenPromise(Exception):
    """A promise did not hold. The message says what was seen."""


class Killed(Exception):
    """The child ended by SIGKILL before it had a result."""


class ForkedCall(Generic[T]):
    """Make one only while no other thread runs. Leaving the `with` block ends the process."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._answers, theirs = _context.Pipe(duplex=False)
        self._process = _context.Process(target=_answer, args=(work, theirs))
        with theirs:
            self._process.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()
        self._process.close()
        self._answers.close()

    def result(self, timeout: float | None = None) -> T:
        """What the function returned. Anything that it raised arrives as `BrokenPromise`."""
        if not self._answers.poll(timeout):
            raise BrokenPromise(f"it was still running after {timeout} s")
        try:
            answer: T | BrokenPromise = self._answers.recv()
        except EOFError:
            self._process.join()
            if self._process.exitcode == -signal.SIGKILL:
                raise Killed from None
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
        results = [each.result() for each in lanes]
    return [results[index % count][index // count] for index in range(len(items))]


def as_broken(error: Exception) -> BrokenPromise:
    if isinstance(error, BrokenPromise):
        return error
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{os.path.basename(place.filename)}:{place.lineno}"
    return BrokenPromise(f"{type(error).__name__} at {where}: {error}")


def _answer(work: Callable[[], object], answers: Connection) -> None:
    # Ctrl-C reaches the whole process group, and only the command should speak of it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A collection would write to every inherited object, and so copy its page.
    gc.freeze()
    try:
        answers.send(work())
    except Exception as error:
        answers.send(as_broken(error))
