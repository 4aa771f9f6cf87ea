"""A download's life, from request to result. Every step may be repeated, even concurrently."""

import os
from collections.abc import Callable
from functools import partial
from typing import Final

from msgspec.structs import replace

from hookrun.journal.finalize.disk import FinalizePolicy
from hookrun.journal.finalize.errors import unsettled
from hookrun.journal.finalize.finalizer import Finalizer
from hookrun.journal.store.store import Store
from hookrun.journal.store.tasks import unknown_task
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import JournalEntry, Progress, RecoveryAction
from hookrun.protocol.tasks import (
    Facts,
    FinalizeMode,
    Request,
    Status,
    Task,
    TaskError,
    new_task_id,
)
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.downloads.tasks import admission
from hookrun.supervisor.downloads.tasks.finalizing import Attempt, Finalizing
from hookrun.supervisor.downloads.tasks.leases import Lease, Leases
from hookrun.supervisor.downloads.tasks.ledger import Ending, Ledger
from hookrun.supervisor.downloads.tasks.recovery import Recovery
from hookrun.supervisor.downloads.tasks.renaming import Renaming
from hookrun.supervisor.downloads.tasks.resolving import Resolving, SourcePolicy
from hookrun.supervisor.downloads.tasks.sizes import measured, with_transfer
from hookrun.supervisor.files.service import Files
from hookrun.supervisor.hooks.chains import Chains
from hookrun.supervisor.logs.plugin_logs import PluginLogs

ENDED: Final = ("completed", "error")
CANCELLED: Final = TaskError(code=HostCode.TASK_CANCELLED.value, message="The task was cancelled.")


class Tasks:
    admit = staticmethod(admission.admit_request)

    def __init__(
        self,
        *,
        store: Store,
        chains: Chains,
        finalizer: Finalizer,
        files: Files,
        terminal: Ending,
        logs: PluginLogs,
        clock: Clock,
        policy: FinalizePolicy,
        source_policy: SourcePolicy | None = None,
    ) -> None:
        self._leases = Leases()
        self._ledger = Ledger(store, terminal, clock, chains.not_asked)
        self._resolving = Resolving(chains, logs, source_policy)
        self._recovery = Recovery(finalizer, self._ledger, self._leases, clock)
        self.renaming = Renaming(self._leases, self._ledger, finalizer, self._recovery)
        self._finalizing = Finalizing(
            chains=chains,
            finalizer=finalizer,
            files=files,
            ledger=self._ledger,
            recovery=self._recovery,
            quiesce_timeout=policy.quiesce_timeout,
        )

    def start(self) -> None:
        """Call before admitting work: whatever comes later waits for its task's recovery."""
        self._recovery.start()

    async def close(self, budget: float) -> None:
        self._recovery.close()
        await self._leases.close(budget)

    async def resolve(self, request: Request) -> Request:
        task_id = new_task_id()
        request, asked = await self._resolving.run(task_id, request, "http")
        self._resolving.dispatched(task_id, request, asked)
        return request

    async def create(self, task_id: str | None, request: Request, facts: Facts) -> Task:
        facts = admission.admit_facts(facts)
        # The caller's metadata is there for `beforeCreate` to read, and to change.
        request = replace(request, metadata=admission.with_metadata({}, facts.metadata))
        task_type = facts.type or admission.type_of(request.source_url)
        facts = replace(facts, metadata=None)

        async def work(lease: Lease) -> Task:
            if stored := self._ledger.stored(lease):
                return stored
            resolve = partial(self._resolving.run, lease.task_id, request, task_type, lease.steps)
            resolved, asked = await lease.unless_stopped(resolve)
            task = admission.new_task(lease.task_id, resolved, facts, self._ledger.now())
            await self._ledger.save(lease, task)
            self._resolving.dispatched(task.id, task, asked)
            return task

        return await self._leases.run(admission.admit_id(task_id or new_task_id()), work)

    async def finalize(
        self,
        task_id: str,
        source: str,
        facts: Facts,
        mode: FinalizeMode,
        quiesce: Callable[[], object] | None,
        progress: Callable[[Progress], object] | None,
        *,
        reported: bool = False,
    ) -> Task:
        facts, source = admission.admit_facts(facts), admission.admit_path("path", source)

        async def work(lease: Lease) -> Task:
            stored = await self._settled(lease, unless=("completed",))
            if stored and stored.status == "completed":
                return stored
            attempt = Attempt(
                task=replace(await self._described(lease, stored, facts), mode=mode),
                adopted=stored is None,
                source=source,
                mode=mode,
                quiesce=quiesce,
                progress=progress,
                reported=reported,
            )
            return await self._finalizing.run(lease, attempt)

        return await self._leases.run(admission.admit_id(task_id), work)

    async def fail(
        self, task_id: str, code: str, message: str, path: str | None, facts: Facts
    ) -> Task:
        error, facts = admission.admit_error(code, message), admission.admit_facts(facts)
        path = path and admission.admit_path("path", path)

        async def work(lease: Lease) -> Task:
            stored = await self._settled(lease, unless=ENDED)
            if stored and stored.status == "error":
                return stored
            if stored and stored.status == "completed":
                advice = "The task has already completed, so it cannot fail. Use a new id."
                raise HookError(HostCode.TASK_CONFLICT, advice)
            task = await self._described(lease, stored, facts)
            task = replace(task, file_path=path or task.file_path)
            task = await lease.in_thread(partial(measured, task))
            return await self._ledger.fail(lease, task, with_transfer(error, task, facts))

        return await self._leases.run(admission.admit_id(task_id), work)

    async def cancel(self, task_id: str) -> Task:
        async def work(lease: Lease) -> Task:
            if (task := self._ledger.stored(lease)) and task.status not in ENDED:
                await self._recovery.abandon(lease)
            task = await self._settled(lease, unless=ENDED)
            if task is None:
                raise unknown_task(task_id)
            if task.status in ENDED:
                return task
            task = await lease.in_thread(partial(measured, task))
            return await self._ledger.fail(lease, task, CANCELLED)

        return await self._leases.run(task_id, work, preempt=True)

    async def remove(self, task_id: str) -> None:
        async def work(lease: Lease) -> None:
            # Recovery needs the task for as long as the journal holds a row of it.
            if self._recovery.entry(lease):
                await self._recovery.abandon(lease)
                await self._recovery.settle(lease)
            if entry := self._recovery.entry(lease):
                raise unsettled(entry)
            if not await self._ledger.remove(lease):
                raise unknown_task(task_id)

        await self._leases.run(task_id, work, preempt=True)

    def end_nothing(self, gate_shut: HookError) -> None:
        """For an owner that mends a home whose plugins cannot be loaded."""
        self._recovery.gate_shut = gate_shut

    async def recover(self, entry: JournalEntry, action: RecoveryAction = "resume") -> JournalEntry:
        """Act on a journal row for an operator, under its task's lease."""
        return await self._leases.run(entry.task_id, partial(self._recovery.act, entry.id, action))

    async def _settled(self, lease: Lease, *, unless: tuple[Status, ...]) -> Task | None:
        """The stored task, once any earlier attempt on it has been recovered."""
        task = self._ledger.stored(lease)
        if task and task.status in unless:
            return task
        await self._recovery.require_settled(lease)
        return self._ledger.stored(lease)

    async def _described(self, lease: Lease, stored: Task | None, facts: Facts) -> Task:
        if stored is None:
            if facts.save_dir is None:
                raise unknown_task(lease.task_id, "Create it, or pass `save_dir` to adopt it.")
            return admission.adopted(lease.task_id, facts, self._ledger.now())
        given, own = facts.save_dir, stored.save_dir
        if given and given != own and not await lease.in_thread(lambda: _same_place(given, own)):
            advice = (
                f"The task saves to {own}, not to {given}. Leave out `save_dir`, or use a new id."
            )
            raise HookError(HostCode.TASK_CONFLICT, advice)
        return admission.updated(stored, facts)


def _same_place(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)
