"""`host.logs`"""

import builtins

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.logs import LogEntry, VerboseMode
from hookrun.protocol.messages import LogLevel
from hookrun.supervisor.api.operations.declare import Mode, Namespace, operation, report
from hookrun.supervisor.api.operations.signature import Limit


class Logs(Namespace[Mode]):
    @report
    def list(
        self,
        plugin_id: str | None = None,
        *,
        task_id: str | None = None,
        level: LogLevel = "trace",
        redact: bool = False,
        after: int | None = None,
        limit: Limit = 100,
    ) -> builtins.list[LogEntry]:
        """The latest entries at `level` or above, or those that follow the id `after`.

        They come oldest first. `redact` masks them for sharing, raw ones included.
        """
        from hookrun.supervisor.logs.files import read_entries
        from hookrun.supervisor.logs.scrub import redacted

        self._view.ask(lambda core: core.logs.flush())
        try:
            entries = read_entries(
                self._view.home.logs / self._prefix,
                plugin_id,
                task_id=task_id,
                level=level,
                after=after,
                limit=limit,
            )
        except OSError as error:
            raise HookError(HostCode.HOME_UNUSABLE, f"cannot read the logs: {error}") from error
        return [redacted(entry) for entry in entries] if redact else entries

    @report
    def plugins(self) -> builtins.list[str]:
        """The ids of the plugins that have a log."""
        from hookrun.supervisor.logs.files import logged_plugins

        return logged_plugins(self._view.home.logs / self._prefix)

    @operation
    async def verbose(self, plugin_id: str, enabled: bool | None = None) -> VerboseMode:
        """Capture a plugin's entries unmasked for an hour, or stop. None only asks."""
        instance = (await self._registry()).require(plugin_id)
        expires_at = await self._core.logs.verbose(instance.key, enabled)
        return VerboseMode(plugin_id=plugin_id, expires_at=expires_at)
