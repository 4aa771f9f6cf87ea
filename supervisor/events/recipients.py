"""Who a delivery is made out to, and whether the plugin installed now may receive it."""

from collections.abc import Set

from hookrun.journal.store.deliveries import Recipient
from hookrun.journal.writer.cells import CellStatus
from hookrun.protocol.codes import Reason
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.model import GRANTABLE
from hookrun.supervisor.registry import InstalledPlugin, Registry


def recipient(plugin: InstalledPlugin) -> Recipient:
    return Recipient(
        plugin_id=plugin.id,
        version=plugin.version,
        digest=plugin.digest,
        generation=plugin.generation,
        # A receipt keeps both for replay, so they must not grow with the manifest.
        required=GRANTABLE.intersection(plugin.manifest.permissions),
        permissions=GRANTABLE & plugin.permissions,
    )


def standing(plugin: InstalledPlugin | None, required: Set[str] = frozenset()) -> Reason | None:
    """What keeps the plugin from receiving anything, if something does."""
    if plugin is None:
        return Reason.UNINSTALLED
    if plugin.quarantined:
        return Reason.QUARANTINED
    if not plugin.enabled:
        return Reason.DISABLED
    if not (plugin.runnable and required <= plugin.permissions):
        return Reason.PERMISSION_REVOKED
    return None


def overtaken(error: HookError, registry: Registry) -> bool:
    """Whether a write was refused only because a policy change came after its snapshot."""
    cell = registry.cell
    will_reopen = cell.status in (CellStatus.READY, CellStatus.PENDING)
    return will_reopen and error.details.get("cell") == cell.name


async def policy_settled(registry: Registry) -> None:
    async with registry.changing:
        pass
