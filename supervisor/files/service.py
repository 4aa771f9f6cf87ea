"""The places in the home where plugins' files go."""

from hookrun.journal.effects.seam import Effects
from hookrun.supervisor.downloads.files.staging import StagedOutputs
from hookrun.supervisor.files.drafts import Drafts
from hookrun.supervisor.files.private import PrivateFolder
from hookrun.supervisor.files.threads import FileThread
from hookrun.supervisor.home import Home
from hookrun.supervisor.settings.files import FileSettings


class Files:
    def __init__(self, home: Home, effects: Effects, settings: FileSettings) -> None:
        self._settings = settings
        self._staged_drafts = Drafts(effects, home.staging)
        # Beside the private folders, so that a rename can finish one. No plugin id is like this.
        self._private_drafts = Drafts(effects, home.plugin_data / ".drafts")
        self._home = home
        self._effects = effects
        self._threads: dict[str, FileThread] = {}
        self._folders: dict[str, PrivateFolder] = {}

    def thread(self, plugin_id: str) -> FileThread:
        if plugin_id not in self._threads:
            self._threads[plugin_id] = FileThread()
        return self._threads[plugin_id]

    def folder(self, plugin_id: str) -> PrivateFolder:
        if plugin_id not in self._folders:
            root, quota = self._home.plugin_data / plugin_id, self._settings.storage_bytes
            self._folders[plugin_id] = PrivateFolder(
                root, self._private_drafts, self._effects, quota
            )
        return self._folders[plugin_id]

    def new_staging(self) -> StagedOutputs:
        return StagedOutputs(self._staged_drafts, self._settings.staging_bytes)

    def sweep(self) -> None:
        """Blocks. Call it before any plugin runs."""
        self._staged_drafts.sweep()
        self._private_drafts.sweep()

    def close(self) -> None:
        while self._threads:
            self._threads.popitem()[1].close()
