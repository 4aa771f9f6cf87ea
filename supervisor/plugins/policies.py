"""What the operator allows an installed plugin to do."""

from collections.abc import Callable, Collection

from msgspec.structs import replace

from hookrun.journal.store.plugins import Policy, SetPolicy
from hookrun.journal.store.roles import require_packages_role
from hookrun.protocol.codes import GrantCode, Reason
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import tenant_of
from hookrun.protocol.manifest.model import Manifest
from hookrun.protocol.plugins import Plugin
from hookrun.protocol.text import well_formed
from hookrun.supervisor.plugins.catalog import Stored
from hookrun.supervisor.plugins.consent import check_grantable
from hookrun.supervisor.plugins.repository import PluginRepository, unchanged, until_unchanged


def reason_to_retire(manifest: Manifest, policy: Policy) -> Reason | None:
    """Why a plugin under this policy can take no deliveries, if it cannot."""
    if policy.quarantine_reason is not None:
        return Reason.QUARANTINED
    if not policy.enabled:
        return Reason.DISABLED
    return None if policy.granted.issuperset(manifest.permissions) else Reason.PERMISSION_REVOKED


class Policies:
    def __init__(self, repository: PluginRepository) -> None:
        self._repository = repository

    async def set_enabled(self, key: str, enabled: bool) -> Plugin:
        return await self._set(key, lambda now: replace(now.row.policy, enabled=enabled))

    async def set_quarantine(self, key: str, reason: str | None) -> Plugin:
        reason = reason and well_formed(reason)
        return await self._set(key, lambda now: replace(now.row.policy, quarantine_reason=reason))

    async def set_granted(self, key: str, names: Collection[str], granted: bool) -> Plugin:
        def edit(now: Stored) -> Policy:
            if now.row.lock.builtin:
                advice = "A builtin has every permission it asks for. Disable it instead."
                raise HookError(GrantCode.NOT_SUPPORTED, advice, plugin_id=now.manifest.id)
            check_grantable(now.manifest, names)
            held = now.row.policy.granted
            after = held.union(names) if granted else held.difference(names)
            return replace(now.row.policy, granted=after)

        return await self._set(key, edit)

    async def put(self, stored: Stored, policy: Policy) -> None:
        """The caller holds the plugin's turn. A policy that is already in force changes nothing."""
        repository, key, before = self._repository, stored.key, stored.row.policy
        if policy == before:
            # Another node may have stored it only just now.
            await repository.registries.peers.spread(tenant_of(key))
            return
        if replace(policy, quarantine_reason=before.quarantine_reason) != before:
            require_packages_role(repository.store.db, "Changing what a plugin may do")
        reason = reason_to_retire(stored.manifest, policy)
        retire = repository.retire(key, reason) if reason else None
        # A plugin that is losing trust must not get one more turn with what it is losing.
        forced = reason is Reason.QUARANTINED or not policy.granted >= before.granted
        write = SetPolicy(key, policy, retire, repository.now())
        await repository.change(key, write, [unchanged(key, stored)], forced=forced)

    async def _set(self, key: str, edit: Callable[[Stored], Policy]) -> Plugin:
        async def change() -> Plugin:
            stored = await self._repository.require(key)
            await self.put(stored, edit(stored))
            return await self._repository.describe(key)

        return await self._repository.turns.take(key, lambda: until_unchanged(change))
