"""Reaches a home whether or not it has an owner. Beside one, it loads no more than a client."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Final, Literal

from hookrun.journal import inbox
from hookrun.protocol.codes import HostCode, StorageCode
from hookrun.protocol.errors import HookError, shortages
from hookrun.supervisor.api.blocking_client import BlockingClient, BlockingSocket
from hookrun.supervisor.api.operations.declare import Arguments, Channel, Declared, Report
from hookrun.supervisor.api.purpose import Purpose
from hookrun.supervisor.app.runs import Run
from hookrun.supervisor.home import Home

if TYPE_CHECKING:
    from hookrun.supervisor.api.adapters import Adapters
    from hookrun.supervisor.api.blocking import OwnerThread
    from hookrun.supervisor.app.declarations import App

_RETRY_SECONDS: Final = 0.05


class ClientOrOwner(BlockingClient):
    """For one `with` block, on one thread. A home that it took is given up when the block ends."""

    # Whether it had to own the home, and the deliveries that it then left awaiting a retry.
    owned = False
    awaiting_retry = 0

    def __init__(self, home: Home, purpose: Purpose, app: App | None = None) -> None:
        self._home = home
        self._purpose = purpose
        self._either = EitherChannel(home, partial(_passing_owner, home, purpose, app))
        self._reports_before = _waiting_reports(home)
        super().__init__(self._either)

    def __exit__(self, *raised: object) -> None:
        if (owner := self._either.owner) is None:
            return
        self.owned = True
        try:
            # After a HookError too: a task that failed has an onError to deliver.
            if self._purpose is Purpose.TASKS and isinstance(raised[1], HookError | None):
                self.awaiting_retry = self.deliveries.drain().remaining
        finally:
            self._either.owner = None
            owner.close()
            # An adapter may have given up waiting for the lock while we held it.
            arrived = _waiting_reports(self._home) - self._reports_before
            if arrived and not inbox.is_watched(self._home.inbox):
                with suppress(HookError), ClientOrOwner(self._home, Purpose.TASKS) as successor:
                    successor.inbox.drain()


def connect_or_own(
    home: str | os.PathLike[str],
    purpose: Literal["tasks", "administer", "repair"] = "tasks",
    *,
    app: App | None = None,
) -> ClientOrOwner:
    """The API of the owner of `home`. If there is none, this process becomes it for the block.

    As the owner, `tasks` delivers what is due before it leaves, `administer` starts no delivery,
    and `repair` also works on a home whose unfinished installs keep a supervisor from starting.
    `app` counts only if this process does become the owner.
    """
    if purpose not in ("tasks", "administer", "repair"):
        raise HookError(HostCode.INVALID_ARGUMENT, "`purpose` is tasks, administer or repair")
    return ClientOrOwner(Home(home), Purpose[purpose.upper()], app)


class EitherChannel:
    """Decides at each call, since another process that owns the home may leave at any time."""

    def __init__(self, home: Home, build_owner: Callable[[], OwnerThread]) -> None:
        self.owner: OwnerThread | None = None
        self._home = home
        self._build_owner = build_owner
        self._socket = BlockingSocket(home)

    @shortages()
    def call(self, declared: Declared, arguments: Arguments) -> Any:
        if self.owner is None and isinstance(declared, Report):
            return self._report(declared, arguments)
        # Progress can go undrawn. Any other callback is refused, since it may guard something.
        sendable = {name: value for name, value in arguments.items() if name != "progress"}
        return self._reach(
            lambda channel: channel.call(
                declared, sendable if channel is self._socket else arguments
            )
        )

    @shortages()
    def run(self, run: Run) -> Any:
        return self._reach(lambda channel: channel.run(run))

    def _reach(self, ask: Callable[[Channel], Any]) -> Any:
        # When each process was first found to hold the lock in silence.
        silent_since: dict[object, float] = {}
        while self.owner is None:
            try:
                return ask(self._socket)
            except HookError as error:
                if error.code != HostCode.NOT_RUNNING:
                    raise
                # An owner that is starting or stopping has deadlines of its own.
                if error.details.get("owned"):
                    silent_since.clear()
                elif self._try_to_own(silent_since):
                    continue
            time.sleep(_RETRY_SECONDS)
        return ask(self.owner)

    def iterate(self, declared: Declared, arguments: Arguments) -> Any:
        return (self.owner or self._socket).iterate(declared, arguments)

    def _report(self, declared: Declared, arguments: Arguments) -> Any:
        """It needs no owner, but one that listens can add what only it knows."""
        try:
            return self._socket.call(declared, arguments)
        except HookError as error:
            if error.code not in (HostCode.NOT_RUNNING, HostCode.CONNECTION_LOST):
                raise
        from hookrun.supervisor.api.reader import Reader

        return Reader(self._home).call(declared, arguments)

    def _try_to_own(self, silent_since: dict[object, float]) -> bool:
        from hookrun.supervisor.settings.tree import load_settings

        owner = self._build_owner()
        try:
            owner.start()
        except HookError as error:
            if error.code != StorageCode.HOME_LOCKED:
                raise
            since = silent_since.setdefault(error.details.get("pid"), time.monotonic())
            if time.monotonic() - since >= load_settings(self._home.settings_file).lock_timeout:
                raise
            return False
        self.owner = owner
        return True


def _passing_owner(home: Home, purpose: Purpose, app: App | None) -> OwnerThread:
    from hookrun.supervisor.api.blocking import OwnerThread
    from hookrun.supervisor.api.supervisor import Owner

    adapters: Adapters = {} if app is None else {"app": app}
    # No waiting on the lock: whoever holds it may be about to listen.
    return OwnerThread(Owner(home, {"lock_timeout": 0}, adapters, listen=True, purpose=purpose))


def _waiting_reports(home: Home) -> set[str]:
    with suppress(OSError):
        return set(inbox.waiting(home.inbox))
    return set()
