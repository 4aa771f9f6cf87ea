"""A second process that shares a trial's home, and outlives the supervisor that is killed."""

import os
from collections.abc import Callable
from typing import Self

from hookrun.cli.drills.case import TrialSite
from hookrun.cli.drills.child import ForkedCall
from hookrun.cli.drills.promises import as_broken, require
from hookrun.supervisor.tools.threads import in_thread


class Heir:
    """Make it before the supervisor starts. It works once told to, or once that one is dead.

    It holds the pipe on which a trial reports, so a killed trial is over only when its heir is.
    """

    def __init__(self, site: TrialSite, work: Callable[[], None]) -> None:
        wait, self._go = os.pipe()

        def live() -> None:
            os.close(self._go)
            os.read(wait, 1)
            try:
                work()
                site.note("heir", None)
            except Exception as error:
                site.note("heir", str(as_broken(error)))

        self._process = ForkedCall(live, outliving=True)
        os.close(wait)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.__exit__()
        os.close(self._go)

    async def work(self) -> None:
        os.write(self._go, b"!")
        await in_thread(self._process.result)


def check_heir(site: TrialSite) -> None:
    endings = site.notes("heir")
    require(endings == [None], f"the process that shared the home ended with {endings}")
