"""The shelf as the installer sees it: a stager and a publisher that keep off the event loop."""

from hookrun.journal.store.installations import PackageLock
from hookrun.supervisor.plugins.admission import still_signed
from hookrun.supervisor.plugins.installer import BadEvidence
from hookrun.supervisor.plugins.shelf import Shelf
from hookrun.supervisor.settings.packages import PackageSettings
from hookrun.supervisor.tools.threads import in_thread


class Staging:
    def __init__(self, shelf: Shelf, settings: PackageSettings) -> None:
        self._shelf = shelf
        self._settings = settings

    async def stage(self, lock: PackageLock) -> None:
        await in_thread(self._stage, lock)

    async def staged(self, lock: PackageLock) -> str:
        return await in_thread(self._shelf.staged, lock)

    async def publish(self, lock: PackageLock) -> None:
        await in_thread(self._shelf.publish, lock)

    async def published(self, lock: PackageLock) -> bool:
        return await in_thread(self._shelf.published, lock)

    def _stage(self, lock: PackageLock) -> None:
        archive = self._shelf.kept_archive(lock)
        if not still_signed(lock, archive, self._settings):
            raise BadEvidence("its signature does not hold under the keys that are trusted now")
        self._shelf.unpack(lock.plugin_id, lock.digest, archive)
