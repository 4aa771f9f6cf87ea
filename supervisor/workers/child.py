"""A process that the fork server made for us: how to kill it, and how to learn that it ended."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Final

from hookrun.supervisor.workers import death
from hookrun.supervisor.workers.death import Death

# How long after SIGKILL we wait for proof. It takes this long only if the fork server is stuck.
REAP_SECONDS: Final = 2.0


class Child:
    def __init__(self, pid: int, pidfd: int | None, ask_server_to_kill: Callable[[], None]) -> None:
        self.pid = pid
        self._pidfd = pidfd
        self._ask_server_to_kill = ask_server_to_kill
        self._loop = asyncio.get_running_loop()
        self._deadline: asyncio.TimerHandle | None = None
        self._presumed = death.KILLED
        self.ended: asyncio.Future[Death] = self._loop.create_future()

    def kill(self, reason: Death = death.KILLED) -> None:
        """The first reason given is the one that `ended` reports."""
        if self._deadline or self.ended.done():
            return
        self._presumed = reason
        self._deadline = self._loop.call_later(REAP_SECONDS, self._finish, reason)
        if self._pidfd is None:
            self._ask_server_to_kill()
        else:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._pidfd, signal.SIGKILL)

    def reaped(self, status: int) -> None:
        self._finish(self._presumed if self._deadline else death.by_status(status))

    def orphaned(self) -> None:
        """The fork server is gone. The kernel kills its children, and nobody will report it."""
        self.kill(death.SERVER_LOST)
        if self._pidfd is None:
            self._finish(self._presumed)
        else:
            self._loop.add_reader(self._pidfd, self._finish, self._presumed)

    def _finish(self, how: Death) -> None:
        if self.ended.done():
            return
        if self._deadline:
            self._deadline.cancel()
        if self._pidfd is not None:
            self._loop.remove_reader(self._pidfd)
            os.close(self._pidfd)
            self._pidfd = None
        self.ended.set_result(how)
