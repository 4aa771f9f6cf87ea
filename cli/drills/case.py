"""A piece of work to interrupt, and the promise that must hold however it is interrupted."""

import asyncio
import json
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Final

from hookrun.cli.drills.promises import require
from hookrun.cli.drills.steps import DrillStep, Steps
from hookrun.journal.effects.seam import Effects
from hookrun.supervisor.api.operations.declare import Blocking
from hookrun.supervisor.api.reader import Reader
from hookrun.supervisor.api.supervisor import Supervisor
from hookrun.supervisor.api.surface import Api
from hookrun.supervisor.home import Home

NOTE_COMMAND: Final = "app.drill.note"
URL: Final = "https://example.org/download"
QUICK_RETRIES: Final = {"delivery": {"base_delay": 0.1}}


@dataclass(frozen=True)
class TrialSite:
    """Where one trial takes place."""

    home: Path
    # Downloads, plugin sources and whatever else a case needs.
    folder: Path
    # The outside world, which remembers what it was told whatever happens to the supervisor.
    diary: Path

    def note(self, kind: str, value: Any = None) -> None:
        with self.diary.open("a") as diary:
            diary.write(json.dumps([kind, value]) + "\n")

    def notes(self, kind: str) -> list[Any]:
        lines = self.diary.read_text().splitlines() if self.diary.exists() else []
        return [value for each, value in map(json.loads, lines) if each == kind]

    def reports(self) -> Api[Blocking]:
        """What hookctl can say of the home, with no supervisor."""
        return Api(Reader(Home(self.home, "")))


class Case(ABC):
    """Each check raises `BrokenPromise`."""

    name: str

    def obstacle(self) -> str | None:
        """Why the case cannot run on this machine."""
        return None

    def settings(self) -> dict[str, Any]:
        return {}

    def volume(self, site: TrialSite) -> Effects:
        return Effects()

    @abstractmethod
    async def prepare(self, host: Supervisor, site: TrialSite) -> None:
        """Once, to make the home that each trial gets a copy of."""

    @abstractmethod
    def lay_out(self, site: TrialSite) -> None:
        """Fill a trial's empty folder."""

    async def lead_up(self, site: TrialSite) -> None:
        """Work that comes before the case's own, and is never interrupted."""
        return

    @abstractmethod
    async def act(self, host: Supervisor, site: TrialSite) -> None: ...

    @abstractmethod
    def check_after_kill(self, site: TrialSite) -> None:
        """Straight after a kill, before anything is mended."""

    @abstractmethod
    async def await_recovery(self, host: Supervisor, site: TrialSite) -> None:
        """Wait for what a newly started supervisor does by itself."""

    @abstractmethod
    async def check(self, host: Supervisor, site: TrialSite) -> str:
        """After recovery. Says in a word or two which of the allowed endings it found."""

    @asynccontextmanager
    async def supervised(self, site: TrialSite, steps: Steps) -> AsyncIterator[Supervisor]:
        commands: dict[str, Callable[[Any], None]] = {
            NOTE_COMMAND: partial(side_effect, site, steps)
        }
        async with Supervisor(
            site.home,
            database="",
            settings=self.settings(),
            effects=steps.effects,
            commands=commands,
        ) as host:
            yield host


async def deliver_all(host: Supervisor) -> None:
    """Retries included, which needs `QUICK_RETRIES`."""
    while (drained := await host.deliveries.drain()).remaining:
        due = (drained.next_attempt_at or 0) / 1000
        require(0 < due < time.time() + 5, "a delivery is left waiting")
        await asyncio.sleep(due - time.time())


def side_effect(site: TrialSite, steps: Steps, value: Any) -> None:
    """What a plugin does to the outside world is a step too."""
    with steps.take(DrillStep("side effect")):
        site.note("side effect", value)
