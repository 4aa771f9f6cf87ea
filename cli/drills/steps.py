"""Finds the steps of an operation by watching the seam, and stops at each side of them."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Final, Literal, NamedTuple

from hookrun.journal.effects.seam import Effects

Side = Literal["before", "after"]

_ACTIONS: Final = [name for name in vars(Effects) if not name.startswith("_")]


class Point(NamedTuple):
    side: Side
    # Counted from 1.
    number: int

    def __str__(self) -> str:
        return f"{self.side}:{self.number}"


class DrillStep(NamedTuple):
    action: str
    # The names that it acts on.
    subjects: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.action} {' to '.join(self.subjects)}".strip()


# What it raises, the step seems to have raised.
Fault = Callable[[Point, DrillStep], None]


class Steps:
    """Lets one step happen at a time, so that each has a number whichever thread takes it."""

    def __init__(self, volume: Effects, fault: Fault | None = None) -> None:
        self.taken: list[DrillStep] = []
        self.fault = fault
        self.effects = Effects()
        self._turn = threading.Lock()
        self._rows_changed: dict[object, int] = {}
        for action in _ACTIONS:
            setattr(self.effects, action, self._watched(action, getattr(volume, action)))

    @contextmanager
    def take(self, step: DrillStep) -> Iterator[None]:
        with self._turn:
            self.taken.append(step)
            self._reach("before")
            try:
                yield
            finally:
                self._reach("after")

    def _reach(self, side: Side) -> None:
        if self.fault:
            self.fault(Point(side, len(self.taken)), self.taken[-1])

    def _watched(self, action: str, act: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*args: Any, **keywords: Any) -> Any:
            if action == "commit" and not self._has_changes(*args):
                return act(*args, **keywords)
            with self.take(DrillStep(action, _subjects(*args))):
                return act(*args, **keywords)

        return watched

    def _has_changes(self, connection: Any) -> bool:
        """Idle housekeeping commits when it likes, and would shift the numbers."""
        before = self._rows_changed.get(connection, 0)
        self._rows_changed[connection] = connection.total_changes
        return bool(connection.total_changes > before)


def points(count: int) -> list[Point]:
    sides: tuple[Side, ...] = "before", "after"
    return [Point(side, number) for number in range(1, count + 1) for side in sides]


def path_of(fd: int) -> str:
    return os.readlink(f"/proc/self/fd/{fd}")


def _subjects(*args: Any) -> tuple[str, ...]:
    if isinstance(args[0], int):
        paths = [path_of(args[0])]
    else:
        paths = [os.fsdecode(arg) for arg in args if isinstance(arg, str | bytes | os.PathLike)]
    return tuple(map(os.path.basename, paths))
