"""`ingest.watch`: each folder is looked at in a loop of its own, since its volume may hang."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Final

from hookrun.journal.store.store import Store
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.downloads.ingest.arrivals import Arrivals
from hookrun.supervisor.downloads.ingest.places import named_folders
from hookrun.supervisor.settings.ingest import WatchSettings, watch_settings
from hookrun.supervisor.settings.tree import Settings
from hookrun.supervisor.tools.threads import Threads
from hookrun.supervisor.tools.waking import WakeLoop

# A large folder is looked at less often, so that looking takes about a tenth of the time at most.
_REST_PER_SECOND: Final = 9
_LONGEST_REST: Final = 300


class WatchedFolders:
    def __init__(self, store: Store, clock: Clock, on_report: Callable[[], None]) -> None:
        self._store = store
        self._clock = clock
        self._on_report = on_report
        self._settings = WatchSettings()
        self._spared: list[str] = []
        self._loops: dict[str, WakeLoop] = {}

    def watch(self, settings: Settings) -> None:
        """Begin, or go on under new settings."""
        self._settings = watch_settings(settings.ingest)
        self._spared = [
            str(self._store.path.parent),
            *named_folders(settings.libraries, settings.ingest),
        ]
        for folder in self._loops.keys() - self._settings.folders:
            _abandon(self._loops.pop(folder))
        for folder in self._settings.folders:
            self._loops[folder] = self._loops.get(folder) or self._new_loop(folder)
            self._loops[folder].wake()

    async def look(self) -> None:
        """Return once each folder has been looked at."""
        for loop in self._loops.values():
            loop.wake()
        if looks := [loop.task for loop in self._loops.values() if loop.task]:
            await asyncio.wait(looks)

    def close(self) -> None:
        while self._loops:
            _abandon(self._loops.popitem()[1])

    def _new_loop(self, folder: str) -> WakeLoop:
        arrivals, thread = Arrivals(folder, self._store, self._clock), Threads(1)
        # One slow look is a volume that hung, and not a large folder.
        took = deque([0.0], maxlen=2)

        async def step() -> float:
            began = self._clock.monotonic()
            if await thread.run(arrivals.look, self._settings.settle, self._spared):
                self._on_report()
            took.append(self._clock.monotonic() - began)
            return max(self._settings.poll, min(min(took) * _REST_PER_SECOND, _LONGEST_REST))

        return WakeLoop(f"Watching {folder}", self._clock, step)


def _abandon(loop: WakeLoop) -> None:
    loop.stop()
    if loop.task:
        loop.task.cancel()
