"""Keeps two tasks that name one download from moving it at the same time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from hookrun.journal.finalize.watch import Watch

_CHECK_EVERY: Final = 0.1


class Turns:
    def __init__(self) -> None:
        self._busy: set[str] = set()
        self._freed = threading.Condition()

    @contextmanager
    def take(self, source: str, watch: Watch) -> Iterator[None]:
        with self._freed:
            while source in self._busy:
                watch.check()
                self._freed.wait(_CHECK_EVERY)
            self._busy.add(source)
        try:
            yield
        finally:
            with self._freed:
                self._busy.remove(source)
                self._freed.notify_all()
