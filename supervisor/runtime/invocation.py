"""One entry into a plugin, from admission to its outcome, and all the authority it carries."""

from __future__ import annotations

import asyncio
import itertools
import secrets
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from msgspec import Raw

from hookrun.journal.writer.cells import Cell, Claim
from hookrun.protocol.codes import HookCode
from hookrun.protocol.dto import Hook
from hookrun.protocol.errors import HookError
from hookrun.protocol.messages import Entry
from hookrun.supervisor.downloads.files.staging import StagedOutputs
from hookrun.supervisor.registry import InstalledPlugin, Reach
from hookrun.supervisor.runtime.deadline import Deadline
from hookrun.supervisor.settings.runtime import Timeouts

Phase = Literal[
    Hook, "command", "load", "activate", "deactivate", "timers", "configChanged", "localeChanged"
]

# The key under `timeouts` that bounds each kind of entry.
BUDGETS: dict[Phase, str] = {
    "beforeCreate": "before_create",
    "beforeFinalize": "before_finalize",
    "afterComplete": "post_hook",
    "onError": "post_hook",
    "command": "command",
    "load": "activation",
    "activate": "activation",
    "deactivate": "deactivation",
    "timers": "command",
    "configChanged": "command",
    "localeChanged": "command",
}

# Inside an application's command, the guest entry that called it: calls made there join its chain.
CALLER: ContextVar[Invocation | None] = ContextVar("caller", default=None)


def invocation_ids() -> Callable[[], str]:
    """Ids that no other supervisor, before or after this one, gives out."""
    prefix, counter = secrets.token_hex(6), itertools.count(1)
    return lambda: f"{prefix}-{next(counter):08x}"


@dataclass(frozen=True, slots=True)
class Standing:
    """What one generation of a plugin may do."""

    plugin: InstalledPlugin
    hosts: Reach
    claim: Claim
    timeouts: Timeouts


@dataclass(frozen=True, slots=True)
class Artifact:
    """The file or tree that `fs.task` is bound to."""

    path: str
    save_dir: str
    # Only during `beforeFinalize`: a file's digest, and where output for the save folder goes.
    sha256: str | None = None
    staging: StagedOutputs | None = None
    # The path had no link in it when it was checked, so one that is there now is not followed.
    resolved: bool = False


class Invocation:
    # Class-level defaults keep the common path from paying for what it does not use.
    aborted: HookError | None = None
    ended = False
    deadline: Deadline | None = None
    # Set by whatever holds the invocation now: the lane's queue, then the open entry.
    on_abort: Callable[[HookError], None] | None = None
    started: float | None = None
    activation_time = 0.0
    # The home's database failed one of its calls, so a throw is not the guest's fault.
    storage_fault: HookError | None = None
    _cell: Cell | None = None
    _closers: tuple[Callable[[], object], ...] = ()

    def __init__(
        self,
        invocation_id: str,
        standing: Standing,
        phase: Phase,
        message: Entry,
        *,
        task_id: str | None = None,
        artifact: Artifact | None = None,
        ceiling: frozenset[str] | None = None,
        parent: Invocation | None = None,
    ) -> None:
        self.id = invocation_id
        self.standing = standing
        self.plugin = plugin = standing.plugin
        self.phase = phase
        self.message = message
        self.task_id = task_id
        self.artifact = artifact
        self.permissions = plugin.permissions if ceiling is None else plugin.permissions & ceiling
        self.parent = parent
        self.chain: tuple[str, ...] = (*parent.chain, plugin.id) if parent else (plugin.id,)
        self.children: set[Invocation] = set()
        self.outcome: asyncio.Future[Raw | HookError] = asyncio.get_running_loop().create_future()

    @property
    def hosts(self) -> Reach:
        return self.standing.hosts

    @property
    def budget(self) -> float:
        seconds: float = getattr(self.standing.timeouts, BUDGETS[self.phase])
        return seconds

    def error(
        self, code: str, message: str, *, retryable: bool = True, **details: object
    ) -> HookError:
        return HookError(
            code,
            message,
            plugin_id=self.plugin.id,
            task_id=self.task_id,
            retryable=retryable,
            details={"phase": self.phase, **details},
        )

    def check_live(self) -> None:
        if self.aborted or self.ended:
            raise self.error(HookCode.ABORTED, f"{self.phase} has been aborted or has ended")

    def claims(self) -> tuple[Claim, Claim]:
        """What a write on the guest's behalf depends on."""
        self.check_live()
        if self._cell is None:
            self._cell = Cell(f"invocation {self.id}")
        return self.standing.claim, self._cell.claim()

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

    def abandon(self) -> None:
        self.abort(self.error(HookCode.ABORTED, "its caller was cancelled"))

    def settle(self, outcome: Raw | HookError) -> None:
        self.ended = True
        self.on_abort = None
        self._withdraw_authority()
        if self.parent:
            self.parent.children.discard(self)
        for release in self._closers:
            release()
        self._closers = ()
        if not self.outcome.done():
            self.outcome.set_result(outcome)

    def _withdraw_authority(self) -> None:
        if self._cell:
            self._cell.revoke_nowait()
        while self.children:
            child = self.children.pop()
            child.abort(child.error(HookCode.ABORTED, "its caller has ended"))
