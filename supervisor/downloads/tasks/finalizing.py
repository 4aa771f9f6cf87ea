"""One finalize: quiesce, hold the download, run the chain, commit.

What a failure does to the task depends on how far it got:

    before the chain    set back; a task adopted only for a hopeless call is forgotten
    in the chain        the task ends in error
    in the commit       set back if trying again may help, else the task ends in error

In every case the download is where it was, or the journal says where it is.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from os.path import join, split
from typing import Final, Literal

from msgspec.structs import replace

from hookrun.journal.finalize.finalizer import Finalizer, HeldDownload
from hookrun.journal.finalize.planning import HookPlan, PluginOutput
from hookrun.journal.finalize.watch import Watch
from hookrun.protocol.codes import HostCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import Progress
from hookrun.protocol.tasks import FinalizeMode, Task
from hookrun.supervisor.downloads.files.staging import StagedOutputs
from hookrun.supervisor.downloads.tasks.admission import task_error
from hookrun.supervisor.downloads.tasks.leases import Lease
from hookrun.supervisor.downloads.tasks.ledger import Ledger
from hookrun.supervisor.downloads.tasks.quiesce import quiesce
from hookrun.supervisor.downloads.tasks.recovery import Recovery
from hookrun.supervisor.files.service import Files
from hookrun.supervisor.hooks.chains import Chains
from hookrun.supervisor.runtime.invocation import Artifact

# These say nothing about the task, wherever they strike.
_INTERRUPTIONS: Final = frozenset({HostCode.TASK_CANCELLED, RuntimeCode.SHUTTING_DOWN})


@dataclass(kw_only=True)
class Attempt:
    task: Task
    adopted: bool
    source: str
    mode: FinalizeMode
    quiesce: Callable[[], object] | None
    progress: Callable[[Progress], object] | None
    # From a downloader's report: its paths are already resolved, so that a link put there since
    # leads nowhere, and a download in a subfolder stays there unless a plugin moves it.
    reported: bool = False
    stage: Literal["hold", "chain", "commit"] = "hold"


@dataclass(frozen=True, kw_only=True)
class Finalizing:
    chains: Chains
    finalizer: Finalizer
    files: Files
    ledger: Ledger
    recovery: Recovery
    quiesce_timeout: float

    async def run(self, lease: Lease, attempt: Attempt) -> Task:
        try:
            started = replace(
                attempt.task,
                status="finalizing",
                file_path=attempt.source,
                updated_at=self.ledger.now(),
            )
            await self.ledger.save(lease, started)
            completed = await self._finalize(lease, attempt, started)
        except HookError as error:
            try:
                await self._record_failure(lease, attempt, error)
            except HookError:
                # The caller needs the first error. The status is put right once storage works.
                self.recovery.defer(lease.task_id)
            raise
        except Exception:
            self.recovery.defer(lease.task_id)
            raise
        if (entry := self.recovery.entry(lease)) and entry.state == "open":
            self.recovery.defer(lease.task_id)
        return completed

    async def _finalize(self, lease: Lease, attempt: Attempt, task: Task) -> Task:
        if attempt.quiesce:
            stop_writers = partial(
                quiesce, attempt.quiesce, self.quiesce_timeout, self.ledger.clock
            )
            await lease.unless_stopped(stop_writers)
        report = _on_this_loop(attempt.progress) if attempt.progress else None
        watch = Watch(progress=report, cancelled=lease.stopping.is_set)
        hold = await lease.in_thread(
            partial(
                self.finalizer.hold,
                task.id,
                attempt.source,
                task.save_dir,
                watch,
                resolved=attempt.reported,
            )
        )
        staging = self.files.new_staging()
        try:
            attempt.stage = "chain"
            plan = await lease.unless_stopped(
                partial(self._plan, lease, task, hold, staging, attempt)
            )
            attempt.stage = "commit"
            committer = self.ledger.committer(lease)
            return await lease.in_thread(
                partial(self.finalizer.commit, hold, plan, committer, claims=lease.claims)
            )
        finally:
            await lease.in_thread(hold.close)
            if staging.close():
                await lease.in_thread(staging.discard)

    async def _plan(
        self, lease: Lease, task: Task, hold: HeldDownload, staging: StagedOutputs, attempt: Attempt
    ) -> HookPlan:
        sizes = {"total_bytes": hold.identity.size, "file_count": hold.identity.files}
        attempt.task = replace(attempt.task, **sizes)
        task = replace(task, error=None, finished_at=None, **sizes)
        target = _proposed_target(task, attempt)
        digest = hold.identity.sha256 if hold.identity.kind == "file" else None
        source = Artifact(hold.path, task.save_dir, digest, staging, resolved=True)
        verdict = await self.chains.before_finalize(task, source, target, lease.steps)
        staged = verdict.replacement
        return HookPlan(
            task=replace(
                task, metadata=verdict.metadata, warnings=[*task.warnings, *verdict.warnings]
            ),
            target=verdict.file_path,
            fallback=verdict.fallback,
            mode=attempt.mode,
            replacement=PluginOutput(staged.plugin_id, staged.draft.path) if staged else None,
            contributors=verdict.contributors,
        )

    async def _record_failure(self, lease: Lease, attempt: Attempt, error: HookError) -> None:
        if entry := self.recovery.entry(lease):
            await self.recovery.reflect(lease, entry)
            return
        hopeless = not error.retryable and error.code not in _INTERRUPTIONS
        task = attempt.task
        if attempt.stage == "hold":
            if hopeless and attempt.adopted:
                await self.ledger.remove(lease)
                return
        else:
            task = replace(task, file_path=attempt.source)
            if hopeless or (attempt.stage == "chain" and error.code not in _INTERRUPTIONS):
                await self.ledger.fail(lease, task, task_error(error))
                return
        await self.ledger.set_back(lease, task, task_error(error))


def _on_this_loop(callback: Callable[[Progress], object]) -> Callable[[Progress], object]:
    loop = asyncio.get_running_loop()
    return lambda progress: loop.call_soon_threadsafe(callback, progress)


def _proposed_target(task: Task, attempt: Attempt) -> str:
    assert task.file_path
    folder, name = split(task.file_path)
    inside = task.file_path.startswith(join(task.save_dir, ""))
    if inside and attempt.reported:
        return task.file_path
    stays = inside and attempt.mode == "in_place"
    return join(folder if stays else task.save_dir, task.filename or name)
