"""Reaches a home whether or not it has an owner. Beside one, it loads no more than a client."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Literal, TypeVar

from hookrun.journal import inbox
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError, shortages
from hookrun.supervisor.api.blocking_client import BlockingClient, BlockingSocket
from hookrun.supervisor.api.contender import Contender
from hookrun.supervisor.api.operations.declare import Arguments, Channel, Declared, Report
from hookrun.supervisor.api.purpose import Purpose
from hookrun.supervisor.api.search import RETRY_SECONDS, Search, Watch
from hookrun.supervisor.app.declarations import App
from hookrun.supervisor.app.runs import Run
from hookrun.supervisor.home import Home

T = TypeVar("T")


class ClientOrOwner(BlockingClient):
    """For one `with` block, on one thread. A home that it took is given up when the block ends."""

    # Whether it had to own the home, and the deliveries that it then left awaiting a retry.
    owned = False
    awaiting_retry = 0

    def __init__(self, home: Home, purpose: Purpose, app: App | None = None) -> None:
        self._home = home
        self._purpose = purpose
        self._contender = Contender(home, None, {"app": app} if app else {}, purpose)
        self._either = EitherChannel(self._contender)
        self._reports_before = _waiting_reports(home)
        super().__init__(self._either)

    def __exit__(self, *raised: object) -> None:
        if self._contender.owner is None:
            self._either.close()
            return
        self.owned = True
        try:
            # After a HookError too: a task that failed has an onError to deliver.
            if self._purpose is Purpose.TASKS and isinstance(raised[1], HookError | None):
                self.awaiting_retry = self.deliveries.drain().remaining
        finally:
            self._either.close()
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
    database: str | None = None,
) -> ClientOrOwner:
    """The API of the owner of `home`. If there is none, this process becomes it for the block.

    As the owner, `tasks` delivers what is due before it leaves, `administer` starts no delivery,
    and `repair` also works on a home whose unfinished installs keep a supervisor from starting.
    """
    if purpose not in ("tasks", "administer", "repair"):
        raise HookError(HostCode.INVALID_ARGUMENT, "`purpose` is tasks, administer or repair")
    return ClientOrOwner(Home(home, database), Purpose[purpose.upper()], app)


class EitherChannel:
    """Decides at each call, since the process that owns the home may leave at any time."""

    def __init__(self, contender: Contender) -> None:
        self._contender = contender
        self._socket = BlockingSocket(contender.home, contender.app)

    def start(self) -> None:
        self._contender.start()

    def close(self) -> None:
        try:
            self._contender.close()
        finally:
            self._socket.close()

    @shortages()
    def call(self, declared: Declared, arguments: Arguments) -> Any:
        contender = self._contender
        if isinstance(declared, Report) and not (contender.stays or contender.owner):
            return self._report(declared, arguments)
        search = Search(contender, declared, arguments)
        return search.result(
            self._reach(search, lambda channel: channel.call(declared, search.arguments))
        )

    @shortages()
    def run(self, run: Run) -> Any:
        return self._reach(Search(self._contender), lambda channel: channel.run(run))

    def iterate(self, declared: Declared, arguments: Arguments) -> Iterator[Any]:
        def begin(channel: Channel) -> tuple[Iterator[Any], Any]:
            items = channel.iterate(watch.declared, watch.arguments)
            return items, next(items, None)

        if not self._contender.stays:
            yield from (self._contender.owner or self._socket).iterate(declared, arguments)
            return
        watch = Watch(declared, arguments)
        while True:
            with watch.under_one_owner():
                items, item = self._reach(Search(self._contender), begin)
                while item is not None and not self._contender.closed:
                    yield from watch.take(item)
                    item = next(items, None)
            if self._contender.closed:
                return
            time.sleep(RETRY_SECONDS)

    def _reach(self, search: Search, ask: Callable[[Channel], T]) -> T:
        while True:
            try:
                return ask(self._contender.open() or self._socket)
            except HookError as error:
                search.check(error)
                if not search.found_after(error):
                    time.sleep(RETRY_SECONDS)

    def _report(self, declared: Declared, arguments: Arguments) -> Any:
        """It needs no owner, but one that listens can add what only it knows."""
        try:
            return self._socket.call(declared, arguments)
        except HookError as error:
            if error.code not in (HostCode.NOT_RUNNING, HostCode.CONNECTION_LOST):
                raise
        from hookrun.supervisor.api.reader import Reader

        return Reader(self._contender.home).call(declared, arguments)


def _waiting_reports(home: Home) -> set[str]:
    with suppress(OSError):
        return set(inbox.waiting(home.inbox))
    return set()
