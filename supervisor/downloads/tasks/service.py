"""A download's life, from request to result. Every step may be repeated, even concurrently."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Final

from msgspec.structs import replace

from hookrun.journal.finalize.errors import unsettled
from hookrun.journal.finalize.finalizer import Finalizer
from hookrun.journal.finalize.libraries import Library
from hookrun.journal.store.tasks import unknown_task
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import JournalEntry, Preview, Progress, RecoveryAction
from hookrun.protocol.tasks import (
    Facts,
    FinalizeMode,
    Request,
    Status,
    Task,
    TaskError,
    new_task_id,
)
from hookrun.supervisor.downloads.files.staging import StagedOutputs
from hookrun.supervisor.downloads.hooks.contributors import Contributors, until_trusted
from hookrun.supervisor.downloads.tasks import admission
from hookrun.supervisor.downloads.tasks.file_work import FileWork
from hookrun.supervisor.downloads.tasks.finalizing import FinalizeCall, Finalizing
from hookrun.supervisor.downloads.tasks.intake import Intake
from hookrun.supervisor.downloads.tasks.leases import Lease, Leases
from hookrun.supervisor.downloads.tasks.recovery import Recovery
from hookrun.supervisor.downloads.tasks.renaming import Renaming
from hookrun.supervisor.downloads.tasks.resolving import Resolving, log_dispatch
from hookrun.supervisor.downloads.tasks.sizes import measured, with_transfer
from hookrun.supervisor.downloads.tasks.states import TaskStates
from hookrun.supervisor.downloads.tasks.undoing import Undoing
from hookrun.supervisor.hooks.chains import Chains

ENDED: Final = ("completed", "error")
CANCELLED: Final = TaskError(code=HostCode.TASK_CANCELLED.value, message="The task was cancelled.")


class TaskService:
    admit = staticmethod(admission.admit_request)

    def __init__(
        self,
        *,
        states: TaskStates,
        resolving: Resolving,
        chains: Chains,
        finalizer: Finalizer,
        new_staging: Callable[[], StagedOutputs],
        libraries: Callable[[], Mapping[str, Library]],
        quiesce_timeout: float,
    ) -> None:
        self.libraries = libraries
        self._states = states
        self._resolving = resolving
        self._leases = Leases()
        self._work = FileWork(finalizer)
        self._recovery = Recovery(self._work, states, self._leases)
        self.renaming = Renaming(self._leases, states, self._work, self._recovery)
        self._undoing = Undoing(states, self._work, self._recovery)
        self._finalizing = Finalizing(
            chains=chains,
            work=self._work,
            new_staging=new_staging,
            libraries=libraries,
            states=states,
            recovery=self._recovery,
            quiesce_timeout=quiesce_timeout,
        )

    async def start(self) -> None:
        """Call before admitting work: whatever comes later waits for its task's recovery."""
        await self._recovery.start()

    async def close(self, budget: float) -> None:
        await self._recovery.loop.close()
        await self._leases.close(budget)

    async def resolve(self, request: Request) -> Request:
        task_id = new_task_id()
        request, asked = await until_trusted(partial(self._resolving.run, task_id, request, "http"))
        log_dispatch(task_id, request, asked)
        return request

    async def create(self, task_id: str | None, request: Request, facts: Facts) -> Task:
        facts = admission.admit_facts(facts)
        # The caller's metadata is there for `beforeCreate` to read, and to change.
        request = replace(request, metadata=admission.with_metadata({}, facts.metadata))
        task_type = facts.type or admission.type_of(request.source_url)
        facts = replace(facts, metadata=None)

        async def work(lease: Lease) -> Task:
            return await self._states.stored(lease) or await until_trusted(partial(attempt, lease))

        async def attempt(lease: Lease, contributors: Contributors) -> Task:
            resolve = partial(
                self._resolving.run, lease.task_id, request, task_type, contributors, lease.steps
            )
            resolved, asked = await lease.unless_stopped(resolve)
            task = admission.new_task(lease.task_id, resolved, facts, self._states.now())
            await self._states.save(lease, task, contributors.claims())
            log_dispatch(task.id, task, asked)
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
        intake: Intake | None = None,
    ) -> Task:
        facts, source = admission.admit_facts(facts), admission.admit_path("path", source)

        async def work(lease: Lease) -> Task:
            stored = await self._settled(lease, unless=("completed",))
            if stored and stored.status == "completed":
                return stored
            call = FinalizeCall(
                task=replace(await self._described(lease, stored, facts), mode=mode),
                adopted=stored is None,
                source=source,
                mode=mode,
                quiesce=quiesce,
                progress=progress,
                intake=intake,
            )
            return await self._finalizing.run(lease, call)

        return await self._leases.run(admission.admit_id(task_id), work)

    async def preview(
        self,
        source: str,
        facts: Facts,
        mode: FinalizeMode,
        progress: Callable[[Progress], object] | None,
        *,
        intake: Intake | None = None,
    ) -> Preview:
        facts, source = admission.admit_facts(facts), admission.admit_path("path", source)
        task = replace(admission.adopted(new_task_id(), facts, self._states.now()), mode=mode)
        call = FinalizeCall(
            task=task,
            adopted=True,
            source=source,
            mode=mode,
            quiesce=None,
            progress=progress,
            intake=intake,
        )
        return await self._leases.run(task.id, partial(self._finalizing.preview, call=call))

    async def undo(self, task_id: str, progress: Callable[[Progress], object] | None) -> Task:
        return await self._leases.run(task_id, partial(self._undoing.run, progress))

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
            task = await self._work.threads.run(measured, task)
            return await self._states.fail(lease, task, with_transfer(error, task, facts))

        return await self._leases.run(admission.admit_id(task_id), work)

    async def cancel(self, task_id: str) -> Task:
        async def work(lease: Lease) -> Task:
            if (task := await self._states.stored(lease)) and task.status not in ENDED:
                await self._recovery.abandon(lease)
            task = await self._settled(lease, unless=ENDED)
            if task is None:
                raise unknown_task(task_id)
            if task.status in ENDED:
                return task
            task = await self._work.threads.run(measured, task)
            return await self._states.fail(lease, task, CANCELLED)

        return await self._leases.run(task_id, work, preempt=True)

    async def remove(self, task_id: str) -> None:
        async def work(lease: Lease) -> None:
            # Recovery needs the task for as long as the journal holds a row of it.
            if await self._recovery.entry(lease):
                await self._recovery.abandon(lease)
                await self._recovery.settle(lease)
            if entry := await self._recovery.entry(lease):
                raise unsettled(entry)
            if not await self._states.remove(lease):
                raise unknown_task(task_id)

        await self._leases.run(task_id, work, preempt=True)

    def end_nothing(self, gate_shut: HookError) -> None:
        """For an owner that mends a home whose plugins cannot be loaded."""
        self._recovery.gate_shut = gate_shut

    async def recover(self, entry: JournalEntry, action: RecoveryAction = "resume") -> JournalEntry:
        """Act on a journal row for an operator, under its task's lease."""
        return await self._leases.run(entry.task_id, partial(self._recovery.act, entry, action))

    async def _settled(self, lease: Lease, *, unless: tuple[Status, ...]) -> Task | None:
        """The stored task, once any earlier attempt on it has been recovered."""
        task = await self._states.stored(lease)
        if task and task.status in unless:
            return task
        await self._recovery.require_settled(lease)
        return await self._states.stored(lease)

    async def _described(self, lease: Lease, stored: Task | None, facts: Facts) -> Task:
        if stored is None:
            if facts.save_dir is None:
                raise unknown_task(lease.task_id, "Create it, or pass `save_dir` to adopt it.")
            return admission.adopted(lease.task_id, facts, self._states.now())
        given, own = facts.save_dir, stored.save_dir
        if given and given != own and not await self._work.threads.run(_same_place, given, own):
            advice = (
                f"The task saves to {own}, not to {given}. Leave out `save_dir`, or use a new id."
            )
            raise HookError(HostCode.TASK_CONFLICT, advice)
        return admission.updated(stored, facts)


def _same_place(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)
