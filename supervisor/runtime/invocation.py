"""One entry into a plugin, from admission to its outcome, and all the authority it carries."""

from __future__ import annotations

import asyncio
import itertools
import secrets
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Literal, TypeVar

from msgspec import Raw

from hookrun.journal.writer.cells import Cell, Claim
from hookrun.protocol.codes import HookCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.messages import Entry, RunHook
from hookrun.supervisor.runtime.deadline import Deadline
from hookrun.supervisor.runtime.instance import Instance

T = TypeVar("T")

Phase = Literal[
    "hook", "command", "load", "activate", "deactivate", "timers", "configChanged", "localeChanged"
]

# The key under `timeouts` that bounds each kind of entry. A hook's is in its spec.
_TIMEOUTS: dict[Phase, str] = {
    "load": "activation",
    "activate": "activation",
    "deactivate": "deactivation",
}

# Inside an application's command, the guest entry that called it: calls made there join its chain.
CALLER: ContextVar[Invocation | None] = ContextVar("caller", default=None)


def invocation_ids() -> Callable[[], str]:
    """Ids that no other supervisor, before or after this one, gives out."""
    return map(f"{secrets.token_hex(6)}-%08x".__mod__, itertools.count(1)).__next__


class Invocation:
    # Class-level defaults keep the common path from paying for what it does not use.
    aborted: HookError | None = None
    ended = False
    deadline: Deadline | None = None
    # Set by whatever holds the invocation now: the lane's queue, then the open entry.
    on_abort: Callable[[HookError], None] | None = None
    started: float | None = None
    activation_time = 0.0
    # The one worker that may run it, if it is a chore or has been sent ahead.
    runner: object = None
    # An application's hook has so many seconds, its wait included.
    within: float | None = None
    # When those end, by a clock that stands still while the host loses time.
    due = 0.0
    # Hears of it if it proves to have overrun only after its caller went on.
    on_overrun: Callable[[str, HookError], None] | None = None
    # It ignored its abort.
    killed = False
    # The host failed one of its calls, so a throw is not the guest's fault.
    host_fault: HookError | None = None
    # The calls that it has made to other plugins, and that have not ended.
    children: frozenset[Invocation] = frozenset()
    # How many of its calls are waiting for the database, and since when none has been answered.
    _queries, _unanswered_since = 0, 0.0
    _cell: Cell | None = None
    _closers: tuple[Callable[[], object], ...] = ()

    def __init__(
        self,
        instance: Instance,
        phase: Phase,
        message: Entry,
        *,
        timeout: str | None = None,
        subject: str | None = None,
        scope: object = None,
        ceiling: frozenset[str] | None = None,
        parent: Invocation | None = None,
    ) -> None:
        self.id = message.invocation_id
        self.instance = instance
        self.plugin = plugin = instance.plugin
        self.phase = phase
        self.name: str = message.hook if isinstance(message, RunHook) else phase
        self.message = message
        self.timeout = timeout or _TIMEOUTS.get(phase, "command")
        # The id of what it is about, and what its hook's own capabilities may touch.
        self.subject = subject
        self.scope = scope
        self.permissions = plugin.permissions if ceiling is None else plugin.permissions & ceiling
        self.parent = parent
        # The keys of the plugins that are waiting for it, and then its own.
        self.chain: tuple[str, ...] = (*parent.chain, instance.key) if parent else (instance.key,)
        self.outcome: asyncio.Future[Raw | HookError] = asyncio.Future()

    @property
    def budget(self) -> float:
        seconds: float = self.within or getattr(self.instance.settings.timeouts, self.timeout)
        return seconds

    async def result(self) -> Raw:
        """Cancelling this aborts the entry."""
        try:
            outcome = await self.outcome
        except asyncio.CancelledError:
            self.caller_cancelled()
            raise
        if isinstance(outcome, HookError):
            raise outcome
        return outcome

    def caller_cancelled(self) -> None:
        self.abort(self.error(HookCode.ABORTED, "its caller was cancelled"))

    def error(self, code: str, message: str, **details: object) -> HookError:
        details = {"phase": self.name, **details}
        return HookError(code, message, task_id=self.subject, details=details).about(self.plugin.id)

    def share(self, cause: HookError, **details: object) -> None:
        """End with a failure that is not this entry's alone, and so counts only once."""
        shared = self.error(cause.code, cause.message, **cause.details | details)
        shared.retryable, shared.__cause__ = cause.retryable, cause
        self.abort(shared)

    def check_live(self) -> None:
        if self.aborted or self.ended:
            raise self.error(HookCode.ABORTED, f"{self.name} has been aborted or has ended")

    def claims(self) -> tuple[Claim, Claim]:
        """What a write on the guest's behalf depends on."""
        self.check_live()
        if self._cell is None:
            self._cell = Cell(f"invocation {self.id}")
        return self.instance.claim, self._cell.claim()

    async def from_database(self, answer: Awaitable[T]) -> T:
        """Await it, so that a timeout which the database causes is not held against the guest."""
        if not self._queries:
            self._unanswered_since = time.monotonic()
        self._queries += 1
        try:
            return await answer
        finally:
            self._queries -= 1
            self._unanswered_since = time.monotonic()

    @property
    def stalled_for(self) -> float:
        """Real seconds for which the database has now kept it waiting."""
        return time.monotonic() - self._unanswered_since if self._queries else 0.0

    def on_close(self, release: Callable[[], object]) -> None:
        """Call `release` when the invocation ends, however it does."""
        if self.ended:
            release()
        else:
            self._closers += (release,)

    def long_operation(self) -> Callable[[], None]:
        """A function to call, from any thread, each time a host job makes progress.

        The time since its last call, less what the guest computed, is not charged to the hook.
        """
        assert self.deadline is not None
        return self.deadline.meter()

    def abort(self, why: HookError) -> None:
        """End early, with every call that this one made. The first reason stands."""
        if self.aborted or self.ended:
            return
        self.aborted = why
        self._withdraw_authority()
        if self.on_abort:
            self.on_abort(why)

    def settle(self, outcome: Raw | HookError) -> None:
        self.ended = True
        self.on_abort = None
        if self._cell or self.children:
            self._withdraw_authority()
        if self.parent:
            self.parent.children -= {self}
        if self._closers:
            for release in self._closers:
                release()
            self._closers = ()
        if not self.outcome.done():
            self.outcome.set_result(outcome)

    def _withdraw_authority(self) -> None:
        if self._cell:
            self._cell.revoke_nowait()
        children, self.children = self.children, frozenset()
        for child in children:
            child.abort(child.error(HookCode.ABORTED, "its caller has ended"))
