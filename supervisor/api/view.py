"""What the body of an operation or a report may look at."""

from __future__ import annotations

import time
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from hookrun.supervisor.home import Home

if TYPE_CHECKING:
    from hookrun.journal.writer.operation import Database
    from hookrun.protocol.runs import Offer
    from hookrun.supervisor.api.assembly import Core
    from hookrun.supervisor.api.dispatch import Dispatcher
    from hookrun.supervisor.settings.tree import Settings

T = TypeVar("T")


class View:
    """A home as seen from any thread, with or without its owner."""

    def __init__(
        self,
        home: Home,
        db: Callable[[], Database],
        owner: Dispatcher | None = None,
        offer: Offer | None = None,
    ) -> None:
        self.home = home
        self._offer = offer
        self._db = db
        self._owner = owner

    @property
    def owner(self) -> Dispatcher:
        """For an operation, which only ever runs in the owner."""
        assert self._owner
        return self._owner

    @property
    def offer(self) -> Offer:
        """What the caller's application has declared, or else the owner's."""
        return self._offer or self.owner.core.app.offer

    @property
    def db(self) -> Database:
        """A read-only connection."""
        return self._db()

    @property
    def settings(self) -> Settings:
        """The owner's, or else what the home's file says."""
        from hookrun.supervisor.settings.tree import load_settings

        return (
            self._owner.core.settings.current
            if self._owner
            else load_settings(self.home.settings_file)
        )

    def now_ms(self) -> int:
        return int((self._owner.core.clock.time() if self._owner else time.time()) * 1000)

    def ask(self, question: Callable[[Core], Coroutine[Any, Any, T]]) -> T | None:
        """Run `question` on the owner's loop. None when this process is not the owner."""
        if self._owner is None:
            return None
        import asyncio

        return asyncio.run_coroutine_threadsafe(
            question(self._owner.core), self._owner.loop
        ).result()
