"""Queueing an install for the recovery job, and holding the job to what was approved."""

import re
import uuid
from collections.abc import Collection

from hookrun.journal.store.install_requests import InstallRequest, RequestInstall, request_id
from hookrun.journal.store.roles import require_packages_role
from hookrun.journal.store.store import Store
from hookrun.journal.store.tenants import KeepTenant
from hookrun.journal.writer.cells import Cell, Claim
from hookrun.protocol.codes import InstallCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import id_of
from hookrun.protocol.manifest.structure import PLUGIN_ID
from hookrun.protocol.plugins import Installation, Review
from hookrun.supervisor.plugins.repository import PluginRepository
from hookrun.supervisor.runtime.registry import Registry


async def queue_install(
    repository: PluginRepository,
    registry: Registry,
    key: str,
    source: str,
    approved: bool,
    grants: Collection[str],
) -> Installation:
    """It asks no registry, and reads no credentials."""
    from hookrun.supervisor.plugins.oci import parse_locator

    require_packages_role(repository.store.db, "Queueing an install")
    parse_locator(source)
    if not re.fullmatch(PLUGIN_ID, id_of(key)):
        raise HookError(InstallCode.SOURCE_INVALID, "A plugin's id reads publisher.name.")
    tenant, installed = registry.tenant, await repository.find(key)
    if not (installed or approved):
        advice = "A new plugin needs approval. Pass `--yes` or `approve=True`."
        raise HookError(InstallCode.CONSENT_REQUIRED, advice, plugin_id=id_of(key))
    request = InstallRequest(
        id=uuid.uuid4().hex,
        key=key,
        source=source,
        approved=approved,
        grants=sorted(grants),
        generation=installed.row.generation if installed else 0,
    )
    keep = KeepTenant(tenant.name, repository.now())
    await repository.store.writer.write(RequestInstall(request, keep), [tenant.cell.claim()])
    return Installation(
        plugin_id=id_of(key),
        id=request.id,
        version="",
        state="queued",
        updated_at=keep.now_ms,
        tenant=tenant.name,
    )


async def claim_request(store: Store, request: InstallRequest, review: Review) -> Claim:
    """It holds for as long as the request is queued."""
    plugin_id = id_of(request.key)
    if review.id != plugin_id:
        advice = f"The package that was queued is {review.id}. Abandon this install."
        raise HookError(InstallCode.SOURCE_INVALID, advice, plugin_id=plugin_id)
    standing = await store.read(request_id, request.key) == request.id
    if not standing or review.installed_generation != request.generation:
        advice = "The installed plugin has changed since this was queued. Queue it again."
        raise HookError(InstallCode.CHANGED_SINCE_STAGING, advice, plugin_id=plugin_id)
    return Cell(f"the queued install of {plugin_id}", request.standing()).claim()
