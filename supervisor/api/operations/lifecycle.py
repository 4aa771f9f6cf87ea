"""The operations at the top of every form of the API: a download from request to result."""

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta

from hookrun.protocol import limits
from hookrun.protocol.dto import CreatedBy, TaskType
from hookrun.protocol.finalize import Preview, Progress
from hookrun.protocol.inbox import Imported
from hookrun.protocol.tasks import TASK_ERROR, Facts, FinalizeMode, Metadata, Request, Task, TaskId
from hookrun.supervisor.api.operations.declare import Mode, Namespace, operation
from hookrun.supervisor.api.operations.signature import PathArg

Headers = dict[str, str] | list[tuple[str, str]]
Bytes = Annotated[int, Meta(ge=0, le=limits.SAFE_INTEGER)]
Connections = Annotated[int, Meta(ge=1, le=limits.REQUEST_CONNECTIONS)]


class Lifecycle(Namespace[Mode]):
    @operation
    async def resolve(
        self,
        uris: list[str],
        *,
        save_dir: PathArg,
        filename: str | None = None,
        headers: Headers | None = None,
        proxy: str | None = None,
        connections: Connections | None = None,
        created_by: CreatedBy = "api",
    ) -> Request:
        """Run `beforeCreate` and return what to download. Stores nothing."""
        tasks = self._downloads.tasks
        return await tasks.resolve(
            tasks.admit(uris, str(save_dir), filename, headers, proxy, connections, created_by)
        )

    @operation
    async def create(
        self,
        uris: list[str],
        *,
        save_dir: PathArg,
        filename: str | None = None,
        headers: Headers | None = None,
        proxy: str | None = None,
        connections: Connections | None = None,
        created_by: CreatedBy = "api",
        task_id: TaskId | None = None,
        type: TaskType | None = None,
        category: str | None = None,
        info_hash: str | None = None,
        metadata: Metadata | None = None,
    ) -> Task:
        """Run `beforeCreate` and store a task. Repeating a `task_id` returns the stored task.

        The type follows from the first URL unless given. Only `http` tasks run the hook.
        """
        tasks = self._downloads.tasks
        return await tasks.create(
            task_id,
            tasks.admit(uris, str(save_dir), filename, headers, proxy, connections, created_by),
            Facts(type=type, category=category, info_hash=info_hash, metadata=metadata),
        )

    @operation
    async def finalize(
        self,
        task_id: TaskId,
        path: PathArg,
        *,
        mode: FinalizeMode = "move",
        quiesce: Callable[[], object] | None = None,
        progress: Callable[[Progress], object] | None = None,
        save_dir: PathArg | None = None,
        filename: str | None = None,
        type: TaskType | None = None,
        category: str | None = None,
        info_hash: str | None = None,
        source_url: str | None = None,
        files: list[PathArg] | None = None,
        metadata: Metadata | None = None,
    ) -> Task:
        """Run `beforeFinalize`, put the file or folder at `path` in its place, complete the task.

        Returns a completed task or raises; a repeat returns the same task. `save_dir` adopts an
        unknown id. `quiesce`, plain or async, must stop every writer of `path`: leaving it out
        asserts that none remains. `progress` runs on the supervisor's loop and must not block.
        """
        facts = Facts(
            save_dir=None if save_dir is None else str(save_dir),
            filename=filename,
            type=type,
            category=category,
            info_hash=info_hash,
            source_url=source_url,
            files=None if files is None else [str(each) for each in files],
            metadata=metadata,
        )
        return await self._downloads.tasks.finalize(
            task_id, str(path), facts, mode, quiesce, progress
        )

    @operation
    async def preview(
        self,
        path: PathArg,
        *,
        save_dir: PathArg,
        mode: FinalizeMode = "move",
        progress: Callable[[Progress], object] | None = None,
        filename: str | None = None,
        type: TaskType | None = None,
        category: str | None = None,
        info_hash: str | None = None,
        source_url: str | None = None,
        metadata: Metadata | None = None,
    ) -> Preview:
        """Run `beforeFinalize`, and say what `finalize` would do. It stores and moves nothing."""
        facts = Facts(
            save_dir=str(save_dir),
            filename=filename,
            type=type,
            category=category,
            info_hash=info_hash,
            source_url=source_url,
            metadata=metadata,
        )
        return await self._downloads.tasks.preview(str(path), facts, mode, progress)

    @operation
    async def import_path(
        self,
        path: PathArg,
        *,
        mode: FinalizeMode = "link",
        dry_run: bool = False,
        save_dir: PathArg | None = None,
        category: str | None = None,
        type: TaskType | None = None,
        progress: Callable[[Progress], object] | None = None,
    ) -> Imported:
        """Apply the plugins to a file or folder that is already on disk, as one download.

        What is in its place already is skipped, so a repeat changes nothing and makes no task.
        `save_dir` is by default that of `ingest` which holds `path`, or else `path`'s own folder.
        """
        folder = None if save_dir is None else str(save_dir)
        facts = Facts(save_dir=folder, category=category, type=type)
        tables = self._core.settings.current.ingest
        return await self._downloads.ingest.by_hand.run(
            str(path), facts, mode, tables, progress, dry_run=dry_run
        )

    @operation
    async def undo(
        self, task_id: TaskId, *, progress: Callable[[Progress], object] | None = None
    ) -> Task:
        """Take back the finalize of a completed task, which is then queued. A repeat does nothing.

        Raises `host.undo_refused`, and changes nothing, if a file has changed since or if the only
        copy of something would be removed.
        """
        return await self._downloads.tasks.undo(task_id, progress)

    @operation
    async def fail(
        self,
        task_id: TaskId,
        *,
        code: str = TASK_ERROR,
        message: str = "The download failed.",
        path: PathArg | None = None,
        save_dir: PathArg | None = None,
        filename: str | None = None,
        type: TaskType | None = None,
        category: str | None = None,
        info_hash: str | None = None,
        source_url: str | None = None,
        metadata: Metadata | None = None,
        downloaded_bytes: Bytes | None = None,
        uploaded_bytes: Bytes | None = None,
        total_bytes: Bytes | None = None,
    ) -> Task:
        """End the task in error and queue `onError`. A task that has failed is returned as it is.

        `path` names what was downloaded so far, and is left alone. `save_dir` adopts an unknown id.
        `downloaded_bytes` is by default the size at `path`, and `total_bytes` the same.
        """
        facts = Facts(
            save_dir=None if save_dir is None else str(save_dir),
            filename=filename,
            type=type,
            category=category,
            info_hash=info_hash,
            source_url=source_url,
            metadata=metadata,
            downloaded_bytes=downloaded_bytes,
            uploaded_bytes=uploaded_bytes,
            total_bytes=total_bytes,
        )
        partial = None if path is None else str(path)
        return await self._downloads.tasks.fail(task_id, code, message, partial, facts)
