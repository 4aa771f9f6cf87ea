"""How a command reaches the home.

with reading() as host:                 # reports: never becomes the owner
with writing() as host:                 # through the owner's socket, or else as the owner
with writing(Purpose.TASKS) as host:    # the same, and as the owner it delivers before leaving
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

import click

from hookrun.cli.home import choose_home
from hookrun.cli.output import say
from hookrun.journal import inbox
from hookrun.protocol.codes import HostCode, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.api.blocking_client import BlockingSocket
from hookrun.supervisor.api.operations.declare import Arguments, Blocking, Channel, Declared
from hookrun.supervisor.api.purpose import Purpose as Purpose
from hookrun.supervisor.api.surface import Api
from hookrun.supervisor.home import Home

if TYPE_CHECKING:
    from hookrun.supervisor.api.blocking import OwnerThread

T = TypeVar("T")

_RETRY_SECONDS = 0.05


def current_home() -> Home:
    return choose_home(click.get_current_context().find_root().obj)


@contextmanager
def reading() -> Iterator[Api[Blocking]]:
    from hookrun.supervisor.api.reader import Reader

    yield Api(Reader(current_home()))


def asking(question: Callable[[Api[Blocking]], T]) -> T:
    """A report to which a listening owner can add what only it knows."""
    try:
        return question(Api(BlockingSocket(current_home())))
    except HookError as error:
        if error.code not in (HostCode.NOT_RUNNING, HostCode.CONNECTION_LOST):
            raise
    with reading() as host:
        return question(host)


@contextmanager
def writing(
    purpose: Purpose = Purpose.ADMINISTER, home: Home | None = None
) -> Iterator[Api[Blocking]]:
    home = home or current_home()
    channel = _ClientOrOwner(home, purpose)
    reports_before = _reports(home)
    host: Api[Blocking] = Api(channel)
    try:
        try:
            yield host
        except HookError:
            # A task that failed has an onError to deliver.
            _deliver(host, channel)
            raise
        _deliver(host, channel)
    finally:
        if channel.owner:
            channel.owner.close()
            # An adapter may have given up waiting for the lock while we held it.
            if _reports(home) - reports_before and not inbox.is_watched(home.inbox):
                with suppress(HookError), writing(Purpose.TASKS, home) as successor:
                    successor.inbox.drain()


@contextmanager
def scratch() -> Iterator[Api[Blocking]]:
    """A throwaway home with the real one's settings, for authors' commands."""
    from tempfile import TemporaryDirectory

    from msgspec.structs import replace

    from hookrun.supervisor import BlockingSupervisor
    from hookrun.supervisor.settings.tree import load_settings

    # With the shared inboxes, it would take the real home's reports and throw them away.
    settings = replace(load_settings(current_home().settings_file), ingest={})
    with (
        TemporaryDirectory(prefix="hookrun-") as home,
        BlockingSupervisor(home, settings=settings) as host,
    ):
        yield host


def _reports(home: Home) -> set[str]:
    with suppress(OSError):
        return set(inbox.waiting(home.inbox))
    return set()


def _deliver(host: Api[Blocking], channel: _ClientOrOwner) -> None:
    delivers = channel.owner and channel.purpose is Purpose.TASKS
    if delivers and (remaining := host.deliveries.drain().remaining):
        advice = "Run `hookctl serve`, or `hookctl deliveries drain` later."
        say(f"Deliveries awaiting a retry: {remaining}. {advice}")


class _ClientOrOwner:
    """Decides at each call, since an owner that is only another command may leave at any time."""

    def __init__(self, home: Home, purpose: Purpose) -> None:
        self.purpose = purpose
        self.owner: OwnerThread | None = None
        self._home = home
        self._socket = BlockingSocket(home)

    def call(self, declared: Declared, arguments: Arguments) -> Any:
        def send(channel: Channel) -> Any:
            # A command's callbacks only draw progress, which it can do without.
            unsendable = () if channel is self.owner else declared.signature.callbacks
            return channel.call(
                declared, {k: v for k, v in arguments.items() if k not in unsendable}
            )

        return self._through_either(send)

    def iterate(self, declared: Declared, arguments: Arguments) -> Any:
        return (self.owner or self._socket).iterate(declared, arguments)

    def _through_either(self, send: Callable[[Channel], Any]) -> Any:
        began = time.monotonic()
        while self.owner is None:
            try:
                return send(self._socket)
            except HookError as error:
                if error.code != HostCode.NOT_RUNNING:
                    raise
            self._try_to_own(began)
        return send(self.owner)

    def _try_to_own(self, waiting_since: float) -> None:
        from hookrun.supervisor.api.blocking import OwnerThread
        from hookrun.supervisor.api.supervisor import Owner
        from hookrun.supervisor.settings.tree import load_settings

        # No waiting on the lock: whoever holds it may be about to listen.
        owner = OwnerThread(
            Owner(self._home, {"lock_timeout": 0}, {}, listen=True, purpose=self.purpose)
        )
        try:
            owner.start()
            self.owner = owner
        except HookError as error:
            waited = time.monotonic() - waiting_since
            patience = load_settings(self._home.settings_file).lock_timeout
            if error.code != StorageCode.HOME_LOCKED or waited >= patience:
                raise
            time.sleep(_RETRY_SECONDS)
