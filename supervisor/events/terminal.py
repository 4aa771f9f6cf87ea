"""Ends a task: its state, its occurrence and its deliveries commit together or not at all."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress

from hookrun.journal.store.delivery_admission import HOOK_OF, EndTask
from hookrun.journal.store.delivery_policy import DeliveryPolicy
from hookrun.journal.writer.cells import Claim
from hookrun.journal.writer.operation import WriteOperation
from hookrun.journal.writer.writer import Writer
from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import Task
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.events.recipients import overtaken, policy_settled, recipient
from hookrun.supervisor.registry import Registry


class Terminal:
    """A policy change precedes the snapshot of candidates or follows the commit.

    If one comes between, the writer refuses, and we wait for it and take a new snapshot.
    Build this on the supervisor's loop. `ended` is told there whether deliveries may have come.
    """

    def __init__(
        self,
        writer: Writer,
        registry: Registry,
        policy: DeliveryPolicy,
        clock: Clock,
        ended: Callable[[bool], None],
    ) -> None:
        self._writer = writer
        self._registry = registry
        self._policy = policy
        self._clock = clock
        self._ended = ended
        self._loop = asyncio.get_running_loop()

    async def finish(
        self,
        task: Task,
        *,
        also: WriteOperation[object] | None = None,
        claims: Iterable[Claim] = (),
    ) -> Task:
        """Returns the task as stored: a warning is added for each candidate that was refused."""
        claims = tuple(claims)
        while True:
            ending, claim = self._snapshot(task, also)
            try:
                return await self._writer.write(ending, (*claims, claim))
            except HookError as error:
                if not overtaken(error, self._registry):
                    raise
            finally:
                # Also when cancelled or in doubt: the write may have committed.
                self._ended(bool(ending.recipients))
            await policy_settled(self._registry)

    def finish_blocking(
        self,
        task: Task,
        *,
        also: WriteOperation[object] | None = None,
        claims: Iterable[Claim] = (),
    ) -> Task:
        """`finish` for another thread. It needs the loop only to wait out a policy change."""
        claims = tuple(claims)
        while True:
            ending, claim = self._snapshot(task, also)
            try:
                return self._writer.write_blocking(ending, (*claims, claim))
            except HookError as error:
                if not overtaken(error, self._registry):
                    raise
            finally:
                # A loop that has closed has nobody left to wake.
                with suppress(RuntimeError):
                    self._loop.call_soon_threadsafe(self._ended, bool(ending.recipients))
            asyncio.run_coroutine_threadsafe(policy_settled(self._registry), self._loop).result()

    def _snapshot(self, task: Task, also: WriteOperation[object] | None) -> tuple[EndTask, Claim]:
        snapshot = self._registry.snapshot()
        candidates = snapshot.candidates(HOOK_OF[task.status], task.type)
        ending = EndTask(
            task=task,
            recipients=tuple(map(recipient, candidates)),
            also=also,
            now_ms=unix_ms(self._clock),
            policy=self._policy,
        )
        return ending, snapshot.claim
