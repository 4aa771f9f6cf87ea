"""Removes from a node's home what other nodes' upgrades and uninstalls have left there."""

import asyncio
import re
from pathlib import Path
from typing import Final

from hookrun.journal.store.installations import unknown_keys, unused_packages
from hookrun.journal.store.store import Store
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import PREFIX
from hookrun.protocol.manifest.structure import PLUGIN_ID
from hookrun.supervisor.clock import SystemClock
from hookrun.supervisor.home import Home
from hookrun.supervisor.logs.plugin_logs import PluginLogs
from hookrun.supervisor.plugins.shared_packages import SharedPackages
from hookrun.supervisor.tools.threads import in_thread
from hookrun.supervisor.tools.waking import WakeLoop

_KEY: Final = re.compile(PREFIX + PLUGIN_ID)


class Tidier:
    """A thing goes once it has been found unused twice, an expiry apart.

    By then this node has followed the change that left it, or has stopped its workers.
    """

    def __init__(
        self, home: Home, store: Store, files: SharedPackages, logs: PluginLogs, expiry: float
    ) -> None:
        self._home = home
        self._store = store
        self._files = files
        self._logs = logs
        self._expiry = expiry
        self._found: set[Path | str] = set()
        self._loop = WakeLoop("Tidying the home", SystemClock(), self._tidy)

    def soon(self) -> None:
        self._loop.wake_within(self._expiry)

    async def close(self) -> None:
        await self._loop.close()

    async def _tidy(self) -> float | None:
        try:
            found = await in_thread(self._unused)
            for each in found & self._found:
                if isinstance(each, Path):
                    await in_thread(self._files.evict, each)
                else:
                    await asyncio.wrap_future(self._logs.forget(each))
        except (OSError, HookError):
            return self._expiry
        self._found = found - self._found
        return self._expiry if self._found else None

    def _unused(self) -> set[Path | str]:
        """Unpacked packages, and the keys of logs."""
        db, logs = self._store.db, self._home.logs
        folders = [*self._home.packages.glob(f"*/{'[0-9a-f]' * 64}")]
        digests = unused_packages(db, [folder.name for folder in folders])
        keys = (str(log.relative_to(logs)) for log in (*logs.glob("*"), *logs.glob("~*/*")))
        gone = unknown_keys(db, [*filter(_KEY.fullmatch, keys)])
        return {*(folder for folder in folders if folder.name in digests), *gone}
