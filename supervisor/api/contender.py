"""This process's readiness to own a home that others may own too.

One that stays, as a shared supervisor does, watches for the owner's end from its first call. One
that passes, as a hookctl command does, takes the home only for a call that finds no owner.

A child must not open a database that its parent had open at the fork: SQLite would believe that
it still held the parent's locks. So an owner that stays hands the home on before it forks.
"""

from __future__ import annotations

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Final
from weakref import WeakSet

from hookrun.protocol.codes import HostCode, StorageCode
from hookrun.protocol.errors import HookError, shortages
from hookrun.protocol.pacing import Backoff

# Its hooks for a fork must be registered before ours, so that they run inside them.
from hookrun.supervisor.api import descriptors  # noqa: F401
from hookrun.supervisor.api.adapters import Adapters, check_keywords
from hookrun.supervisor.api.purpose import Purpose
from hookrun.supervisor.api.standby import show_standby
from hookrun.supervisor.app.functions import CALLED_BY
from hookrun.supervisor.home import Home

if TYPE_CHECKING:
    from hookrun.supervisor.api.blocking import OwnerThread
    from hookrun.supervisor.settings.tree import Overrides, Settings

_WATCH_SECONDS: Final = 0.1
# A process that forks is likely to fork again, so it lets the others go first.
_AFTER_A_FORK_SECONDS: Final = 0.5
_AFTER_A_FAILURE: Final = Backoff(first=0.1, longest=5)

_logger = logging.getLogger("hookrun.startup")


class Contender:
    def __init__(
        self,
        home: Home,
        settings: Overrides | None,
        adapters: Adapters,
        purpose: Purpose = Purpose.SERVE,
        adapt: Callable[[Adapters], Adapters] = lambda adapters: adapters,
    ) -> None:
        """`adapt` is applied on becoming the owner, when the application has declared all."""
        check_keywords(adapters)
        self.home = home
        self.app = adapters.get("app")
        self.stays = purpose is Purpose.SERVE
        self.closed = False
        # The owners that were running when this process was forked. They are never let go of,
        # since finalizing one would close the parent's database and unregister its sockets.
        self.inherited: list[OwnerThread] = []
        self._settings = settings
        self._adapters = partial(adapt, adapters)
        self._purpose = purpose
        self._reset()
        if self.stays:
            _staying.add(self)

    def _reset(self) -> None:
        self.owner: OwnerThread | None = None
        # One entry for each piece of the owner's work that needs the application's event loop.
        self.needing_loop: list[None] = []
        # Also while it is starting.
        self._latest: OwnerThread | None = None
        # Held to become the owner and to cease to be, and across a fork.
        self._changing = threading.Lock()
        self._forking_thread: int | None = None
        self._starting_watcher = threading.Lock()
        self._watcher: tuple[threading.Thread, threading.Event] | None = None
        self._standby: int | None = None
        self._not_before = 0.0

    def start(self) -> None:
        """Open now, so that bad settings or a home that cannot be used are found now."""
        self.closed = False
        try:
            self.settings()
            self.try_to_own()
        except BaseException:
            self.close()
            raise
        self.open()

    def open(self) -> OwnerThread | None:
        """The owner, if that is this process. Never blocks."""
        if self.closed:
            raise HookError(HostCode.NOT_RUNNING, "the supervisor is not running; call start()")
        if self.stays and not self._watcher and not self.inherited:
            self._start_watching()
        return self.owner

    def close(self, *, hurried: bool = False) -> None:
        if owner := self.owner:
            owner.check_caller()
        self.closed = self.stays
        with self._starting_watcher:
            watcher, self._watcher = self._watcher, None
        if watcher:
            thread, stop = watcher
            stop.set()
            thread.join()
        with self._changing:
            self._hide()
            self._give_up(hurried=hurried)

    def settings(self) -> Settings:
        from hookrun.supervisor.settings.tree import load_settings

        return load_settings(self.home.settings_file, self._settings)

    def holder(self) -> int | None:
        """The process that has the home's lock, as far as can be told."""
        from hookrun.journal.store.lock import home_owner

        try:
            return home_owner(self.home.root)
        except OSError:
            return None  # Trying to own it will say what is wrong.

    def try_to_own(self) -> bool:
        if self.inherited or not self._changing.acquire(blocking=False):
            return False
        try:
            if not (self.owner or self.closed) and self.holder() is None:
                self._own()
            if self.stays and not self.closed and self._standby is None:
                self._standby = show_standby(self.home)
            return self.owner is not None
        finally:
            self._changing.release()

    def _own(self) -> None:
        from hookrun.supervisor.api.blocking import OwnerThread
        from hookrun.supervisor.api.supervisor import Owner

        # No waiting on the lock: whoever holds it may be about to listen.
        owner = self._latest = OwnerThread(
            Owner(
                self.home,
                self._settings,
                self._adapters(),
                listen=True,
                purpose=self._purpose,
                waits=False,
            )
        )
        try:
            owner.start()
            self.owner = owner
        except HookError as error:
            if error.code != StorageCode.HOME_LOCKED:
                raise
        finally:
            self._latest = self.owner

    def _give_up(self, *, hurried: bool) -> None:
        try:
            if self.owner:
                self.owner.close(hurried=hurried)
        finally:
            self.owner = self._latest = None

    def _hide(self) -> None:
        standby, self._standby = self._standby, None
        if standby is not None:
            os.close(standby)

    @shortages()
    def _start_watching(self) -> None:
        with self._starting_watcher:
            if not (self._watcher or self.closed):
                stop = threading.Event()
                thread = threading.Thread(
                    target=self._watch, args=[stop], name="hookrun-standby", daemon=True
                )
                thread.start()
                self._watcher = thread, stop

    def _watch(self, stop: threading.Event) -> None:
        failures, pause = 0, 0.0
        while not stop.wait(pause):
            try:
                if time.monotonic() >= self._not_before:
                    self.try_to_own()
                failures, pause = 0, _WATCH_SECONDS
            except Exception as error:
                if not failures:
                    _logger.warning("Cannot own %s, and will try again: %s", self.home.root, error)
                failures += 1
                pause = _AFTER_A_FAILURE.delay(failures)

    def _before_fork(self) -> None:
        # The owner would wait for the very code that is forking.
        if (
            CALLED_BY.get()
            or threading.current_thread().name in ("hookrun", "hookrun-work")
            or (self.needing_loop and _on_a_loop())
        ):
            return
        self._changing.acquire()
        self._forking_thread = threading.get_ident()
        if self.owner:
            try:
                self._give_up(hurried=True)
            finally:
                self._not_before = time.monotonic() + _AFTER_A_FORK_SECONDS

    def _after_fork_in_parent(self) -> None:
        if self._forking_thread == threading.get_ident():
            self._forking_thread = None
            self._changing.release()

    def _after_fork_in_child(self) -> None:
        if self._latest:
            self.inherited.append(self._latest)
        self._hide()
        self._reset()


_staying: Final[WeakSet[Contender]] = WeakSet()


def _on_a_loop() -> bool:
    import asyncio

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _each(step: Callable[[Contender], None]) -> Callable[[], None]:
    def for_all() -> None:
        # In one order, since two threads that fork at once take the same locks.
        for contender in sorted(_staying, key=id):
            try:
                step(contender)
            except HookError as error:
                _logger.error("%s was not closed cleanly: %s", contender.home.root, error)

    return for_all


os.register_at_fork(
    before=_each(Contender._before_fork),
    after_in_parent=_each(Contender._after_fork_in_parent),
    after_in_child=_each(Contender._after_fork_in_child),
)
atexit.register(_each(lambda contender: contender.close(hurried=True)))
