"""Hears of a change at once. It only saves time: the next heartbeat would find the change too."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress

from hookrun.journal.drivers.postgres.driver import Postgres
from hookrun.journal.drivers.postgres.session import Session
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.tools.threads import in_thread


class Listener:
    def __init__(self, postgres: Postgres, heard: Callable[[], None]) -> None:
        self._postgres = postgres
        self._heard = heard
        self._connecting: asyncio.Task[None] | None = None
        self._open: tuple[Session, int] | None = None

    def start(self) -> None:
        """A repeat does nothing, unless the connection has been lost."""
        if self._open and self._open[0].doubtful:
            self._hang_up()
        if self._postgres.listens and not (self._open or self._connecting):
            self._connecting = asyncio.create_task(self._connect())

    async def close(self) -> None:
        if self._connecting:
            await self._connecting
        self._hang_up()

    async def _connect(self) -> None:
        try:
            with suppress(HookError):
                self._open = await in_thread(self._listen)
                asyncio.get_running_loop().add_reader(self._open[1], self._read)
                self._heard()
        finally:
            self._connecting = None

    def _listen(self) -> tuple[Session, int]:
        session = self._postgres.listen()
        try:
            # libpq closes its own when the connection breaks, before the loop could let go of it.
            return session, os.dup(session.fileno())
        except OSError as error:
            session.close()
            raise HookError(HostCode.EXHAUSTED, str(error)) from error

    def _read(self) -> None:
        assert self._open
        if not self._open[0].take_notifications():
            self._hang_up()
        self._heard()

    def _hang_up(self) -> None:
        if self._open:
            (session, descriptor), self._open = self._open, None
            asyncio.get_running_loop().remove_reader(descriptor)
            os.close(descriptor)
            session.close()
