"""One finalize: quiesce, hold the download, run the chain, commit.

The host's own trouble sets the task back, to be finalized again. Any other failure ends it in
error, once the download is held; before that, a task adopted only for this call is forgotten.

In every case the download is where it was, or the journal says where it is.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from os.path import basename, join, split
from typing import Final

from msgspec.structs import replace

from hookrun.journal.finalize.contents import members_of
from hookrun.journal.finalize.errors import unsettled
from hookrun.journal.finalize.finalizer import HeldDownload
from hookrun.journal.finalize.libraries import Library
from hookrun.journal.finalize.planning import HookPlan, PluginOutput
from hookrun.protocol.codes import Fault, FinalizeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import Preview, Progress
from hookrun.protocol.tasks import FinalizeMode, Task
from hookrun.supervisor.downloads.files.fs_task import TaskFile
from hookrun.supervisor.downloads.files.plan import FilePlan
from hookrun.supervisor.downloads.files.staging import StagedOutputs
from hookrun.supervisor.downloads.hooks.before_finalize import FinalizeChain
from hookrun.supervisor.downloads.hooks.contributors import Contributors, until_trusted
from hookrun.supervisor.downloads.hooks.selection import passed_over
from hookrun.supervisor.downloads.tasks.admission import task_error
from hookrun.supervisor.downloads.tasks.file_work import FileWork, watching
from hookrun.supervisor.downloads.tasks.intake import Intake
from hookrun.supervisor.downloads.tasks.leases import Lease
from hookrun.supervisor.downloads.tasks.recovery import Recovery
from hookrun.supervisor.downloads.tasks.states import TaskStates
from hookrun.supervisor.hooks.chains import Chains
from hookrun.supervisor.tools.threads import Threads

# A callback that hangs keeps its thread, so there are many.
_QUIESCE_THREADS: Final = 256


@dataclass(kw_only=True)
class FinalizeCall:
    task: Task
    adopted: bool
    source: str
    mode: FinalizeMode
    quiesce: Callable[[], object] | None
    progress: Callable[[Progress], object] | None
    intake: Intake | None = None
    held: bool = False

    @property
    def reported(self) -> bool:
        return self.intake is not None


@dataclass(frozen=True, kw_only=True)
class Finalizing:
    chains: Chains
    work: FileWork
    new_staging: Callable[[], StagedOutputs]
    libraries: Callable[[], Mapping[str, Library]]
    states: TaskStates
    recovery: Recovery
    quiesce_timeout: float
    _quiescing: Threads = field(default_factory=lambda: Threads(_QUIESCE_THREADS))

    async def run(self, lease: Lease, call: FinalizeCall) -> Task:
        try:
            started = replace(
                call.task,
                status="finalizing",
                file_path=call.source,
                updated_at=self.states.now(),
            )
            await self.states.save(lease, started)
            completed = await self._finalize(lease, call, started)
        except HookError as error:
            try:
                await self._record_failure(lease, call, error)
            except HookError:
                # The caller needs the first error. The status is put right once storage works.
                self.recovery.defer(lease.task_id)
            raise
        except Exception:
            self.recovery.defer(lease.task_id)
            raise
        if (entry := await self.recovery.entry(lease)) and entry.state == "open":
            self.recovery.defer(lease.task_id)
        return completed

    async def preview(self, lease: Lease, call: FinalizeCall) -> Preview:
        """Runs the chain for a task that is never stored."""
        task = replace(call.task, status="finalizing", file_path=call.source)
        finalizer, run = self.work.finalizer, self.work.threads.run
        name = basename(_proposed_target(task, call))
        async with (
            self.work.volume_turn(lease, call.source, task.save_dir),
            self._staging() as staging,
        ):
            download, members = await run(
                finalizer.glance, call.source, task.save_dir, name, resolved=call.reported
            )
            size = sum(each.size for each in members)
            task = replace(task, total_bytes=size, file_count=len(members))
            files = FilePlan(lambda: members, self.libraries())
            source = TaskFile(
                download.path, task.save_dir, None, staging, resolved=True, plan=files
            )
            asked = await lease.unless_stopped(
                partial(self._plan, lease, task, source, call, Contributors())
            )
            return await run(finalizer.preview, download, asked, watching(lease, call.progress))

    async def _finalize(self, lease: Lease, call: FinalizeCall, task: Task) -> Task:
        if call.quiesce:
            await lease.unless_stopped(partial(self._quiesce, call.quiesce))
        return await until_trusted(partial(self._attempt, lease, call, task))

    async def _attempt(
        self, lease: Lease, call: FinalizeCall, task: Task, contributors: Contributors
    ) -> Task:
        # An earlier attempt could not put the download back yet.
        if call.held and (entry := await self.recovery.entry(lease)):
            raise unsettled(entry)
        watch = watching(lease, call.progress)
        async with (
            self.work.volume_turn(lease, call.source, task.save_dir),
            self.work.holding(
                lease, call.source, task.save_dir, watch, resolved=call.reported
            ) as hold,
            self._staging() as staging,
        ):
            call.held = True
            plan = await lease.unless_stopped(
                partial(self._plan_held, lease, task, hold, staging, call, contributors)
            )
            contributors.check()
            committer = self.states.committer(lease, contributors.claims)
            return await self.work.commit(lease, hold, plan, committer)

    @asynccontextmanager
    async def _staging(self) -> AsyncIterator[StagedOutputs]:
        staging = self.new_staging()
        try:
            yield staging
        finally:
            if staging.close():
                await self.work.threads.clean_up(staging.discard)

    async def _quiesce(self, stop_writers: Callable[[], object]) -> None:
        """Fails closed: a writer that is not known to have stopped may still be writing."""
        call, seconds = (
            asyncio.create_task(self._quiescing.call(stop_writers)),
            self.quiesce_timeout,
        )
        expired = asyncio.get_running_loop().create_future()
        timer = self.states.clock.call_later(seconds, partial(expired.set_result, None))
        try:
            await asyncio.wait([call, expired], return_when=asyncio.FIRST_COMPLETED)
            if not call.done():
                raise _not_quiet(f"did not return within {seconds:g} s (finalize.quiesce_timeout)")
        finally:
            # Late work is not waited for, since it may ignore this too.
            timer.cancel()
            call.cancel()
        if call.cancelled():
            raise _not_quiet("was cancelled")
        if error := call.exception():
            raise _not_quiet(f"raised {error!r}") from error

    async def _plan_held(
        self,
        lease: Lease,
        task: Task,
        hold: HeldDownload,
        staging: StagedOutputs,
        call: FinalizeCall,
        contributors: Contributors,
    ) -> HookPlan:
        sizes = {"total_bytes": hold.identity.size, "file_count": hold.identity.files}
        call.task = replace(call.task, **sizes)
        task = replace(task, error=None, finished_at=None, **sizes)
        name = basename(_proposed_target(task, call))
        files = FilePlan(
            partial(members_of, hold.path, name, hold.identity.entries), self.libraries()
        )
        digest = hold.identity.sha256 if hold.identity.kind == "file" else None
        source = TaskFile(hold.path, task.save_dir, digest, staging, resolved=True, plan=files)
        return await self._plan(lease, task, source, call, contributors)

    async def _plan(
        self,
        lease: Lease,
        task: Task,
        source: TaskFile,
        call: FinalizeCall,
        contributors: Contributors,
    ) -> HookPlan:
        assert source.plan
        target = _proposed_target(task, call)
        chain, registry = (
            FinalizeChain(task, source, target, lease.steps, contributors, self.states.clock),
            self.states.registry,
        )
        asked = chain.candidates(registry.snapshot)
        lease.steps += passed_over(
            registry.snapshot, asked, chain.spec.name, task.type, self.states.now()
        )
        verdict = chain.result(await self.chains.run(registry, chain, asked))
        staged = verdict.replacement
        plan = HookPlan(
            task=replace(
                task, metadata=verdict.metadata, warnings=[*task.warnings, *verdict.warnings]
            ),
            target=verdict.file_path,
            fallback=verdict.fallback,
            mode=call.mode,
            replacement=PluginOutput(staged.plugin_id, staged.draft.path) if staged else None,
            contributors=[each.id for each in contributors],
            placed_by=verdict.placed_by,
            files=verdict.files,
            libraries=source.plan.libraries,
        )
        if call.intake:
            return await self.work.threads.run(call.intake.applied_to, plan, source.plan)
        return plan

    async def _record_failure(self, lease: Lease, call: FinalizeCall, error: HookError) -> None:
        if entry := await self.recovery.entry(lease):
            await self.recovery.reflect(lease, entry)
            return
        task = replace(call.task, file_path=call.source) if call.held else call.task
        if error.fault is Fault.HOST or not (call.held or call.adopted):
            await self.states.set_back(lease, task, task_error(error))
        elif call.held:
            await self.states.fail(lease, task, task_error(error))
        else:
            await self.states.remove(lease)


def _not_quiet(how: str) -> HookError:
    message = f"`quiesce` {how}, so nothing was moved. Stop the download, then finalize again."
    return HookError(FinalizeCode.QUIESCE_FAILED, message)


def _proposed_target(task: Task, call: FinalizeCall) -> str:
    assert task.file_path
    folder, name = split(task.file_path)
    inside = task.file_path.startswith(join(task.save_dir, ""))
    if inside and call.reported:
        return task.file_path
    stays = inside and call.mode == "in_place"
    return join(folder if stays else task.save_dir, task.filename or name)
