"""The places in the home where plugins' files go."""

from hookrun.journal.effects.seam import Effects
from hookrun.supervisor.files.drafts import Drafts
from hookrun.supervisor.files.private import PrivateFolder
from hookrun.supervisor.home import Home
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.settings.files import FileSettings


class Files:
    def __init__(self, home: Home, effects: Effects, settings: FileSettings) -> None:
        self.staged_drafts = Drafts(effects, home.staging)
        # Beside the private folders, so that a rename can finish one. No plugin id is like this.
        self._private_drafts = Drafts(effects, home.plugin_data / ".drafts")
        self._home = home
        self._effects = effects
        self._quota = settings.storage_bytes

    def folder(self, instance: Instance) -> PrivateFolder:
        return instance.part(self._open)

    def _open(self, instance: Instance) -> PrivateFolder:
        root = self._home.plugin_data / instance.key
        return PrivateFolder(root, self._private_drafts, self._effects, self._quota)

    def sweep(self) -> None:
        """Blocks. Call it before any plugin runs."""
        self.staged_drafts.sweep()
        self._private_drafts.sweep()
