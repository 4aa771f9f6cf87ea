"""`host.plugins`"""

import builtins
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, cast

from msgspec import Meta
from msgspec.structs import replace

from hookrun.protocol.manifest.model import Problem
from hookrun.protocol.plugins import (
    Installation,
    LanguageTag,
    PackageRecovery,
    Packed,
    Plugin,
    Review,
)
from hookrun.protocol.text import well_formed
from hookrun.supervisor.api.operations.declare import Mode, Namespace, operation, report
from hookrun.supervisor.api.operations.signature import Limit, PathArg, SourceArg

if TYPE_CHECKING:
    from hookrun.supervisor.plugins.sources import Source

Names = str | list[str]
Reason = Annotated[str, Meta(min_length=1, max_length=1024)]


def _listed(names: Names | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []


class Plugins(Namespace[Mode]):
    @report
    def list(
        self, *, enabled: bool | None = None, after: str | None = None, limit: Limit = 1000
    ) -> builtins.list[Plugin]:
        """Installed plugins in order of id, starting after the id `after`."""
        from hookrun.journal.store.plugins import plugin_keys
        from hookrun.supervisor.plugins import catalog

        view = self._view
        keys = plugin_keys(
            view.db, self._prefix, enabled=enabled, after=well_formed(after or ""), limit=limit
        )
        found = (catalog.find(view.db, view.home, key) for key in keys)
        settings = view.settings
        version = settings.packages.motrix_version
        return [catalog.describe(stored, version, settings.locale) for stored in found if stored]

    @report
    def get(self, plugin_id: str) -> Plugin:
        from hookrun.supervisor.plugins import catalog

        stored = catalog.require(self._view.db, self._view.home, self._key(plugin_id))
        settings = self._view.settings
        return catalog.describe(stored, settings.packages.motrix_version, settings.locale)

    @operation
    async def inspect(self, source: SourceArg, *, sha256: str | None = None) -> Review:
        """Fetch and verify a package, and say what it asks for. Stores nothing and runs nothing."""
        review = await self._core.packages.inspect(self._prefix, cast("Source", source), sha256)
        opened: dict[str, builtins.list[str]] = {}
        for name, function in self._core.app.functions.items():
            if function.permission and function.permission in review.permissions:
                opened.setdefault(function.permission, []).append(name)
        return replace(review, functions=opened)

    @operation
    async def install(
        self,
        source: SourceArg,
        *,
        approve: bool | str | Review = False,
        grants: Names | None = None,
        sha256: str | None = None,
    ) -> Plugin:
        """Install or upgrade from a `Script`, a folder, a `.moext`, an HTTPS URL or a registry.

        An archive may also be given as bytes. A plugin that ships with hookrun is named by its id.

        Approval grants the required permissions, and `grants` adds optional ones. A digest, or a
        review from `inspect`, approves exactly that package. The same package again changes
        nothing.
        """
        core, checked = self._core, cast("Source", source)
        return await core.packages.install(
            await self._registry(), checked, sha256, approve, _listed(grants), self._view.offer
        )

    @operation
    async def queue(
        self, plugin_id: str, source: str, *, approve: bool = False, grants: Names | None = None
    ) -> Installation:
        """Leave an install from an `oci://` source for `recover_packages` to fetch and activate.

        It needs no access to the registry. `approve` approves the package with that digest,
        whatever it asks for. It takes the place of an install of that plugin queued earlier.
        """
        from hookrun.supervisor.plugins.queued import queue_install

        registry, key = await self._registry(), self._key(plugin_id)
        return await queue_install(
            self._core.repository, registry, key, source, approve, _listed(grants)
        )

    @operation
    async def uninstall(self, plugin_id: str) -> None:
        """Remove a plugin with its settings, storage, cookies, task metadata and log."""
        await self._core.packages.uninstall(self._key(plugin_id))

    @operation
    async def configure(
        self, plugin_id: str, values: dict[str, Any] | None = None, *, unset: Names | None = None
    ) -> Plugin:
        """Merge `values` into the stored settings. Keys in `unset` go back to their defaults."""
        configuration = self._core.packages.configuration
        call = partial(self._core.commands.call, await self._registry())
        return await configuration.configure(
            self._key(plugin_id), values or {}, _listed(unset), call
        )

    @operation
    async def set_locale(self, locale: LanguageTag) -> None:
        """Switch the language that plugins see, such as to "pt-BR", until the supervisor closes."""
        self._require_default_tenant("The locale")
        await self._core.runtime.set_language(locale)

    @operation
    async def enable(self, plugin_id: str) -> Plugin:
        return await self._core.packages.policies.set_enabled(self._key(plugin_id), True)

    @operation
    async def disable(self, plugin_id: str) -> Plugin:
        """Stop running a plugin. Its unfinished deliveries become dead letters."""
        return await self._core.packages.policies.set_enabled(self._key(plugin_id), False)

    @operation
    async def grant(self, plugin_id: str, permissions: Names) -> Plugin:
        return await self._core.packages.policies.set_granted(
            self._key(plugin_id), _listed(permissions), True
        )

    @operation
    async def revoke(self, plugin_id: str, permissions: Names) -> Plugin:
        """Without a permission that it requires, a plugin does not run."""
        policies = self._core.packages.policies
        return await policies.set_granted(self._key(plugin_id), _listed(permissions), False)

    @operation
    async def quarantine(self, plugin_id: str, reason: Reason = "by the operator") -> Plugin:
        """Stop a plugin at once, without `onDeactivate`. Enabling or upgrading does not lift it."""
        return await self._core.packages.policies.set_quarantine(self._key(plugin_id), reason)

    @operation
    async def release(self, plugin_id: str) -> Plugin:
        return await self._core.packages.policies.set_quarantine(self._key(plugin_id), None)

    @operation
    async def check(self, path: PathArg, *, builtin: bool = False) -> builtins.list[Problem]:
        """Every problem of a folder or a `.moext`. Its bundle is loaded in a scratch worker."""
        return await self._core.packages.check(str(path), builtin, self._view.offer)

    @operation
    async def pack(
        self, folder: PathArg, into: PathArg, *, key: PathArg | None = None, builtin: bool = False
    ) -> Packed:
        """Check a folder, and write `<id>-<version>.moext` in `into`, signed if given a `key`."""
        core, signing = self._core, str(key) if key else None
        return await core.packages.pack(str(folder), str(into), signing, builtin, self._view.offer)

    @report
    def unfinished(self) -> builtins.list[Installation]:
        """Installs that are queued or under way, or that a crash interrupted."""
        from hookrun.journal.store.installations import unfinished_installations
        from hookrun.journal.store.roles import require_packages_role

        require_packages_role(self._view.db, "Listing installs")
        return unfinished_installations(self._view.db, self._prefix)

    @operation
    async def recover(self) -> PackageRecovery:
        """Run one cycle over the unfinished installs."""
        self._require_default_tenant("Recovery")
        return await self._core.packages.recover()

    @operation
    async def abandon(self, plugin_id: str) -> bool:
        """Give up an unfinished install, keeping any earlier version. False if there is none."""
        return await self._core.packages.abandon(self._key(plugin_id))
