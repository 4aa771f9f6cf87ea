"""Makes one attempt at a delivery."""

from functools import partial
from typing import Any

from hookrun.journal.store.reports import is_reported
from hookrun.journal.store.store import Store
from hookrun.journal.store.tasks import get_task
from hookrun.journal.writer.failures import storage_errors
from hookrun.protocol.codes import CommandCode, HookCode
from hookrun.protocol.dto import PostHook, PostHookEvent
from hookrun.protocol.errors import HookError
from hookrun.protocol.messages import RunPostHook
from hookrun.supervisor.capabilities.commands import Commands, encoded
from hookrun.supervisor.logs.plugin_logs import PluginLogs
from hookrun.supervisor.registry import InstalledPlugin
from hookrun.supervisor.runtime.invocation import Artifact
from hookrun.supervisor.runtime.runtime import Runtime


class Courier:
    def __init__(
        self, runtime: Runtime, commands: Commands, store: Store, logs: PluginLogs
    ) -> None:
        self._runtime = runtime
        self._commands = commands
        self._store = store
        self._logs = logs

    async def post_hook(
        self,
        plugin: InstalledPlugin,
        hook: PostHook,
        event: PostHookEvent,
        permissions: frozenset[str],
        metadata: dict[str, Any],
    ) -> None:
        task_id, artifact = event.task.id, self._artifact(event, permissions)
        try:
            with self._runtime.trace(plugin, hook, task_id) as trace:
                try:
                    entry = RunPostHook(trace.id, metadata, hook, event)
                except ValueError as error:
                    problem = f"{hook} cannot be given this task: {error}"
                    raise HookError(HookCode.INPUT_INVALID, problem, plugin_id=plugin.id) from None
                await self._runtime.run(trace, hook, entry, artifact=artifact, ceiling=permissions)
        except HookError as error:
            self._log(plugin, hook, error, task_id, delivery=event.delivery.id)
            raise

    async def command(
        self, plugin: InstalledPlugin, command_id: str, args: Any, permissions: frozenset[str]
    ) -> None:
        try:
            payload = encoded("arguments", args)
            await self._commands.run(plugin, command_id, payload, ceiling=permissions)
        except HookError as error:
            self._log(plugin, "command", error, None, command=command_id)
            # The work is done, and nobody reads its result.
            if error.code not in (CommandCode.RESULT_TOO_LARGE, CommandCode.RESULT_INVALID):
                raise

    async def vet(self, plugin: InstalledPlugin, command_id: str, args: Any) -> bytes:
        payload = encoded("arguments", args)
        await self._commands.vet(plugin, command_id, payload, plugin.id)
        return bytes(payload)

    def _log(
        self, plugin: InstalledPlugin, what: str, error: HookError, task_id: str | None, **more: str
    ) -> None:
        fields = {"code": error.code, "error": error.message, **more, **error.details}
        self._logs.host(plugin.id, "error", f"{what}.error", fields, task_id=task_id)

    def _artifact(self, event: PostHookEvent, permissions: frozenset[str]) -> Artifact | None:
        if permissions.isdisjoint(("fs.task.read", "fs.task.write", "ffmpeg")):
            return None
        # The task's row has the path's exact bytes, and follows a rename. It may be gone,
        # and its id another task's by now.
        with storage_errors():
            task = get_task(self._store.db, event.task.id)
            at = partial(Artifact, resolved=is_reported(self._store.db, event.task.id))
        if task and task.file_path and task.created_at == event.task.created_at:
            return at(task.file_path, task.save_dir)
        return at(event.file_path, event.task.save_dir) if event.file_path else None
