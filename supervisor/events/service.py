"""Deliveries as a whole: the parts wired together, and what the public API asks of them."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any, Final, TypeVar, get_args

from hookrun.journal.store.delivery_admission import EnqueueCommand, enqueued_under
from hookrun.journal.store.delivery_policy import JITTER, DeliveryPolicy
from hookrun.journal.store.delivery_replay import ADVICE, ReplayDeadLetters, ReplayTarget
from hookrun.journal.store.delivery_reports import DeliveryFilter, latest_outcome, outcomes_after
from hookrun.journal.store.occurrences import list_occurrences
from hookrun.journal.store.store import Store
from hookrun.journal.writer.failures import storage_errors
from hookrun.journal.writer.operation import WriteOperation
from hookrun.protocol.codes import CommandCode, Reason
from hookrun.protocol.deliveries import Delivery, Occurrence, Replayed
from hookrun.protocol.dto import PostHook, TaskType
from hookrun.protocol.errors import HookError
from hookrun.supervisor.capabilities.commands import owner_of
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.events.attempt import Attempts, Carrier
from hookrun.supervisor.events.changes import Changes
from hookrun.supervisor.events.clock_watch import ClockWatch
from hookrun.supervisor.events.recipients import overtaken, policy_settled, recipient, standing
from hookrun.supervisor.events.scheduler import Scheduler
from hookrun.supervisor.events.sweeper import Sweeper
from hookrun.supervisor.events.terminal import Terminal
from hookrun.supervisor.registry import InstalledPlugin, Registry, Snapshot

T = TypeVar("T")

_PAGE: Final = 256


class DeliveryService:
    """Build it on the supervisor's loop. Nothing is delivered before `start` or a drain."""

    def __init__(
        self,
        store: Store,
        registry: Registry,
        carrier: Carrier,
        settled: Callable[[str], Awaitable[object]],
        policy: DeliveryPolicy,
        clock: Clock,
        jitter: Callable[[], float] | None = None,
    ) -> None:
        self._store = store
        self._registry = registry
        self._carrier = carrier
        self._policy = policy
        self._clock = clock
        self._changes = Changes()
        self._watch = watch = ClockWatch(store, clock)
        self._sweeper = Sweeper(store.writer, policy, clock, watch)
        self._sweeping: asyncio.Task[None] | None = None
        jitter = jitter or partial(random.uniform, *JITTER)
        attempts = Attempts(carrier, settled, policy, clock, jitter)
        self.scheduler = Scheduler(store, registry, attempts, policy, clock, watch, self._changes)
        self.terminal = Terminal(store.writer, registry, policy, clock, self._committed)
        registry.before_change.append(self.scheduler.flush)
        # A policy change may have retired deliveries, or closed a breaker.
        registry.listeners.append(self._committed)

    async def start(self) -> None:
        await self.scheduler.start()
        self._sweeping = self._sweeping or asyncio.create_task(self._sweeper.run())

    async def close(self, budget: float) -> None:
        try:
            await self.scheduler.close(budget)
        finally:
            self._changes.close()
            if self._sweeping:
                self._sweeping.cancel()
                await asyncio.wait([self._sweeping])

    async def enqueue(self, command_id: str, args: Any, key: str | None) -> Delivery:
        """What could never run is refused now, while the caller is there to hear."""
        with storage_errors():
            if earlier := enqueued_under(self._store.db, command_id, key):
                return earlier
        payload = await self._carrier.vet(self._owner(command_id), command_id, args)
        return await self._admit(
            lambda _: EnqueueCommand(
                command_id=command_id,
                args=payload,
                key=key,
                recipient=recipient(self._owner(command_id)),
                now_ms=unix_ms(self._clock),
                policy=self._policy,
            )
        )

    async def replay(
        self, ids: tuple[str, ...] | None, wanted: DeliveryFilter, *, upgrade: bool
    ) -> Replayed:
        return await self._admit(
            lambda snapshot: ReplayDeadLetters(
                ids=ids,
                wanted=wanted,
                upgrade=upgrade,
                plugins=_replay_targets(snapshot),
                now_ms=unix_ms(self._clock),
                policy=self._policy,
            )
        )

    async def occurrences(self, after: str | None) -> AsyncIterator[Occurrence]:
        """Watchers read the tables, so a slow one costs no memory and misses nothing."""
        while True:
            changed = self._changes.next()
            with storage_errors():
                page = list_occurrences(self._store.db, after=after, limit=_PAGE)
            for occurrence in page:
                yield occurrence
                after = occurrence.id
            if len(page) == _PAGE:
                await asyncio.sleep(0)
            elif self._changes.closed:
                return
            else:
                await changed.wait()

    async def outcomes(self, *, history: bool) -> AsyncIterator[Delivery]:
        with storage_errors():
            seen = 0 if history else latest_outcome(self._store.db)
        while True:
            changed = self._changes.next()
            with storage_errors():
                seen, page = outcomes_after(self._store.db, seen, _PAGE)
            for delivery in page:
                yield delivery
            if page:
                await asyncio.sleep(0)
            elif self._changes.closed:
                return
            else:
                await changed.wait()

    def _owner(self, command_id: str) -> InstalledPlugin:
        plugin = self._registry.require(owner_of(command_id))
        if reason := standing(plugin):
            message = f"nothing was queued: {ADVICE[reason]}"
            raise HookError(CommandCode.NOT_AVAILABLE, message, plugin_id=plugin.id)
        return plugin

    async def _admit(self, build: Callable[[Snapshot], WriteOperation[T]]) -> T:
        """Write rows made out to the plugins of one registry revision."""
        while True:
            snapshot = self._registry.snapshot()
            try:
                return await self._store.writer.write(build(snapshot), [snapshot.claim])
            except HookError as error:
                if not overtaken(error, self._registry):
                    raise
            finally:
                self._committed()
            await policy_settled(self._registry)

    def _committed(self, may_be_due: bool = True) -> None:
        self._watch.look()
        self._sweeper.count_commit()
        self._changes.announce()
        if may_be_due:
            self.scheduler.wake()


def _replay_targets(snapshot: Snapshot) -> dict[str, ReplayTarget | Reason]:
    handled: dict[str, set[tuple[str, str]]] = {
        plugin.id: {("command", command_id) for command_id in plugin.manifest.commands}
        for plugin in snapshot.plugins.values()
    }
    for hook in get_args(PostHook):
        for task_type in get_args(TaskType):
            for plugin in snapshot.candidates(hook, task_type):
                handled[plugin.id].add((hook, task_type))
    return {
        plugin.id: standing(plugin)
        or ReplayTarget(recipient(plugin), frozenset(handled[plugin.id]))
        for plugin in snapshot.plugins.values()
    }
