"""The places in the home where plugins' files go."""

from hookrun.journal.effects.seam import Effects
from hookrun.protocol.codes import CapabilityCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.files.drafts import Drafts
from hookrun.supervisor.files.private import PrivateFolder
from hookrun.supervisor.home import Home
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.settings.tree import Settings


class Files:
    def __init__(self, home: Home, effects: Effects, settings: Settings, node: str) -> None:
        self.staged_drafts = Drafts(effects, home.staging)
        # Beside the private folders, so that a rename can finish one. No plugin id is like this.
        self._private_drafts = Drafts(effects, home.plugin_data / f".drafts{node}")
        self._home = home
        self._effects = effects
        self._quota = settings.files.storage_bytes
        self._shared = bool(node)
        self._offered = not node or settings.cluster.shared_volume is not None

    def folder(self, instance: Instance) -> PrivateFolder:
        return instance.part(self._open)

    def _open(self, instance: Instance) -> PrivateFolder:
        if not self._offered:
            advice = "fs.storage needs a volume that all nodes share (cluster.shared_volume)"
            raise HookError(CapabilityCode.UNAVAILABLE, advice)
        root = self._home.plugin_data / instance.key
        drafts = self._private_drafts
        return PrivateFolder(root, drafts, self._effects, self._quota, shared=self._shared)

    def sweep(self) -> None:
        """Blocks. Call it before any plugin runs."""
        self.staged_drafts.sweep()
        self._private_drafts.sweep()
