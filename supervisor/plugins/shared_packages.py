"""A node's packages. The database holds the archives, and says which is active.

packages/<id>/<digest>/         unpacked from there when a tenant that has it is first needed
"""

import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from hookrun.journal.effects import trees
from hookrun.journal.effects.seam import Effects
from hookrun.journal.store.installations import PackageLock, stored_archive
from hookrun.journal.store.plugins import damaged
from hookrun.journal.store.store import Store
from hookrun.protocol.codes import InstallCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.home import Home
from hookrun.supervisor.plugins.package_files import PackageFiles


class SharedPackages(PackageFiles):
    def __init__(
        self, home: Home, effects: Effects, in_use: Callable[[str], bool], store: Store
    ) -> None:
        super().__init__(home, effects, in_use)
        self._store = store
        # Any thread that reads a tenant may have to unpack.
        self._changing = threading.RLock()

    def keep_archive(self, lock: PackageLock, archive: bytes) -> bytes:
        return archive

    def provide(self, lock: PackageLock) -> None:
        with self._changing:
            if (self._home.packages / lock.plugin_id / lock.digest).is_dir():
                return
            if not (archive := self._read_archive(lock)):
                raise damaged(lock.key, "its archive is missing")
            try:
                self.unpack(lock.plugin_id, lock.digest, archive)
            except OSError as error:
                advice = f"{lock.plugin_id} cannot be unpacked ({error}). Check the home's disk."
                raise HookError(InstallCode.FAILED, advice) from error
            except HookError as error:
                raise damaged(lock.key, error.message) from error

    def unpack(self, plugin_id: str, digest: str, archive: bytes) -> None:
        with self._changing:
            super().unpack(plugin_id, digest, archive)

    def staged(self, lock: PackageLock) -> str:
        """Another node may have staged it."""
        self.provide(lock)
        return super().staged(lock)

    def publish(self, lock: PackageLock) -> None:
        """The commit that makes it active is all there is to publish."""

    def published(self, lock: PackageLock) -> bool:
        return True

    def sweep(self, key: str, active: str | None, left: Iterable[str], *, recorded: bool) -> None:
        with self._changing:
            super().sweep(key, active, left, recorded=recorded)

    def evict(self, folder: Path) -> None:
        with self._changing:
            if not self._in_use(folder.name):
                # A folder under a digest's name is taken to be whole.
                trees.remove_tree(self._effects, draft := folder.with_name(".partial"))
                self._effects.rename(folder, draft)
                trees.remove_tree(self._effects, draft)

    def _read_archive(self, lock: PackageLock) -> bytes:
        return stored_archive(self._store.db, lock.digest) or b""
