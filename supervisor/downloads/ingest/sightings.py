"""Looks for the folders that the settings name, though the volume of any of them may hang."""

import os
import time
from collections.abc import Iterable
from concurrent.futures import Future, wait
from typing import Final, NamedTuple

from hookrun.supervisor.tools.threads import Threads

_ANSWER_SECONDS: Final = 3


class Sighting(NamedTuple):
    # With links resolved, if its volume answered.
    path: str
    # The end of a sentence about it, unless all is well.
    trouble: str | None


class _Search(NamedTuple):
    result: Future[Sighting]
    deadline: float


# A volume that hangs costs one thread and one wait, however often it is asked about.
_searches: dict[str, _Search] = {}
os.register_at_fork(after_in_child=_searches.clear)


def sight(folders: Iterable[str]) -> dict[str, Sighting]:
    """Blocks, for a few seconds at most."""
    searches = {folder: _searches.get(folder) or _begin(folder) for folder in folders}
    for result, deadline in searches.values():
        wait([result], max(0, deadline - time.monotonic()))
    return {
        folder: result.result() if result.done() else Sighting(folder, "does not answer")
        for folder, (result, _) in searches.items()
    }


def _begin(folder: str) -> _Search:
    search = _Search(Threads(1).submit(_find, folder), time.monotonic() + _ANSWER_SECONDS)
    _searches[folder] = search
    search.result.add_done_callback(lambda _: _searches.pop(folder, None))
    return search


def _find(folder: str) -> Sighting:
    return Sighting(os.path.realpath(folder), None if os.path.isdir(folder) else "is not there")
