"""How a drill says that something which must hold does not."""

import os
import time
import traceback
from collections.abc import Callable
from typing import Final

# Seconds. Nothing that works takes nearly so long.
PATIENCE: Final = 120


class BrokenPromise(Exception):
    """A promise did not hold. The message says what was seen."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise BrokenPromise(problem)


def wait_until(holds: Callable[[], object], problem: str, seconds: float = PATIENCE) -> None:
    give_up = time.monotonic() + seconds
    while not holds():
        require(time.monotonic() < give_up, f"after {seconds} s, {problem}")
        time.sleep(0.02)


def as_broken(error: Exception) -> BrokenPromise:
    if isinstance(error, BrokenPromise):
        return error
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{os.path.basename(place.filename)}:{place.lineno}"
    return BrokenPromise(f"{type(error).__name__} at {where}: {error}")
