"""The shelf as the installer sees it: a stager and a publisher that keep off the event loop."""

import asyncio

from hookrun.journal.store.installations import PackageLock
from hookrun.supervisor.plugins.admission import still_signed
from hookrun.supervisor.plugins.installer import BadEvidence
from hookrun.supervisor.plugins.shelf import Shelf
from hookrun.supervisor.settings.packages import PackageSettings


class Staging:
    def __init__(self, shelf: Shelf, settings: PackageSettings) -> None:
        self._shelf = shelf
        self._settings = settings

    async def stage(self, lock: PackageLock) -> None:
        await asyncio.to_thread(self._stage, lock)

    async def staged(self, lock: PackageLock) -> str:
        return await asyncio.to_thread(self._shelf.staged, lock)

    async def publish(self, lock: PackageLock) -> None:
        await asyncio.to_thread(self._shelf.publish, lock)

    async def published(self, lock: PackageLock) -> bool:
        return await asyncio.to_thread(self._shelf.published, lock)

    def _stage(self, lock: PackageLock) -> None:
        archive = self._shelf.kept_archive(lock)
        if not still_signed(lock, archive, self._settings):
            raise BadEvidence("its signature does not hold under the keys that are trusted now")
        self._shelf.unpack(lock.plugin_id, lock.digest, archive)
