"""What a report may look at."""

from __future__ import annotations

import time
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from hookrun.supervisor.home import Home

if TYPE_CHECKING:
    from hookrun.journal.writer.operation import Database
    from hookrun.supervisor.api.host import Host
    from hookrun.supervisor.settings.tree import Settings

T = TypeVar("T")


class View:
    """A home as seen from any thread, with or without its owner."""

    def __init__(self, home: Home, db: Callable[[], Database], host: Host | None = None) -> None:
        self.home = home
        self._db = db
        self._host = host

    @property
    def db(self) -> Database:
        """A read-only connection."""
        return self._db()

    @property
    def settings(self) -> Settings:
        """The owner's, or else what the home's file says."""
        from hookrun.supervisor.settings.tree import load_settings

        return self._host.settings if self._host else load_settings(self.home.settings_file)

    def now_ms(self) -> int:
        return int((self._host.clock.time() if self._host else time.time()) * 1000)

    def ask(self, question: Callable[[Host], Coroutine[Any, Any, T]]) -> T | None:
        """Run `question` on the owner's loop. None when this process is not the owner."""
        if self._host is None:
            return None
        import asyncio

        return asyncio.run_coroutine_threadsafe(question(self._host), self._host.loop).result()
