"""The settings in force, and those of them that can change while the host runs."""

import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Final

from msgspec.structs import asdict, replace

from hookrun.protocol.status import Reloaded
from hookrun.supervisor.settings.runtime import PluginSettings
from hookrun.supervisor.settings.tree import Overrides, Settings, load_settings
from hookrun.supervisor.tools.locks import Turns
from hookrun.supervisor.tools.threads import in_thread

_LIVE: Final = ("timeouts", "plugins", "ingest", "libraries")

_logger = logging.getLogger("hookrun.settings")


class LiveSettings:
    def __init__(self, file: Path, overrides: Overrides | None) -> None:
        """Blocks."""
        self.current = load_settings(file, overrides)
        self.listeners: list[Callable[[Settings], Awaitable[None]]] = []
        self._file = file
        self._overrides = overrides
        self._turns = Turns()

    def of_plugin(self, key: str) -> PluginSettings:
        return self.current.of_plugin(key)

    async def reload(self) -> Reloaded:
        return await self._turns.take("settings", self._reload)

    async def close(self) -> None:
        await self._turns.close()

    async def _reload(self) -> Reloaded:
        fresh = await in_thread(load_settings, self._file, self._overrides)
        before = asdict(self.current)
        changed = {name: table for name, table in asdict(fresh).items() if table != before[name]}
        live = {name: table for name, table in changed.items() if name in _LIVE}
        self.current = replace(self.current, **live)
        for listener in self.listeners:
            await listener(self.current)
        reloaded = Reloaded(applied=list(live), needs_restart=[n for n in changed if n not in live])
        _logger.info("Reloaded. Applied: %s.", ", ".join(live) or "no change")
        if reloaded.needs_restart:
            _logger.warning("Restart to apply: %s.", ", ".join(reloaded.needs_restart))
        return reloaded
