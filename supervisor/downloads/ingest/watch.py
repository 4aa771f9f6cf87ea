"""An owner's watch over its inbox: the kernel wakes it, and a lock tells adapters that it is on."""

import asyncio
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from hookrun.journal.effects.linux import watch_arrivals
from hookrun.journal.inbox import WATCHED


class InboxWatch:
    def __init__(self, folder: Path, on_arrival: Callable[[], object]) -> None:
        loop = asyncio.get_running_loop()
        with ExitStack() as held:
            events = watch_arrivals(os.fsencode(folder))
            held.callback(os.close, events)
            loop.add_reader(events, self._woken, events, on_arrival)
            held.callback(loop.remove_reader, events)
            lock = os.open(folder / WATCHED, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            held.callback(os.close, lock)
            os.lockf(lock, os.F_TLOCK, 0)
            self.close = held.pop_all().close

    @staticmethod
    def _woken(events: int, on_arrival: Callable[[], object]) -> None:
        with suppress(BlockingIOError):
            os.read(events, 65536)
        on_arrival()
