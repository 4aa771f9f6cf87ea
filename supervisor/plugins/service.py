"""Installing and uninstalling plugins, and bringing them back at start-up."""

import asyncio
import hashlib
import logging
import re
import uuid
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Final

from msgspec.structs import replace

from hookrun.journal.effects.seam import Effects
from hookrun.journal.store.install_requests import ForgetRequest, InstallRequest
from hookrun.journal.store.installations import (
    BeginInstallation,
    ForgetLeftovers,
    PackageLock,
    QueueInstallation,
    known_keys,
    leftovers,
    package_in_use,
    untidy_keys,
)
from hookrun.journal.store.plugins import (
    FinishRemoval,
    RecordSignature,
    RemovePlugin,
    get_plugin,
    is_being_removed,
    is_known,
)
from hookrun.journal.store.roles import require_packages_role
from hookrun.journal.store.tenants import KeepTenant, tenant_name
from hookrun.journal.writer.cells import Claim
from hookrun.protocol.codes import InstallCode, Reason, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import DEFAULT_TENANT, PREFIX, id_of, tenant_of
from hookrun.protocol.manifest.model import Manifest, Problem
from hookrun.protocol.manifest.structure import PLUGIN_ID
from hookrun.protocol.messages import Loaded
from hookrun.protocol.plugins import Outcome, PackageRecovery, Packed, Plugin, Review
from hookrun.protocol.runs import Offer
from hookrun.supervisor.capabilities.schemas import Schemas
from hookrun.supervisor.capabilities.secrets import Secrets
from hookrun.supervisor.logs.plugin_logs import PluginLogs
from hookrun.supervisor.plugins import consent
from hookrun.supervisor.plugins.admission import (
    Candidate,
    admit,
    check_offered,
    check_succession,
    still_signed,
)
from hookrun.supervisor.plugins.archive import Files
from hookrun.supervisor.plugins.catalog import Stored, unknown_plugin
from hookrun.supervisor.plugins.configuration import Configuration
from hookrun.supervisor.plugins.installer import BadEvidence, Installer, Publisher
from hookrun.supervisor.plugins.package_files import PackageFiles, PackageStager, read_tree
from hookrun.supervisor.plugins.policies import Policies
from hookrun.supervisor.plugins.queued import claim_request
from hookrun.supervisor.plugins.recovery import Pages, Recover, recover_packages
from hookrun.supervisor.plugins.repository import PluginRepository, unchanged, until_unchanged
from hookrun.supervisor.plugins.shared_packages import SharedPackages
from hookrun.supervisor.plugins.sources import Source, fetch
from hookrun.supervisor.runtime.instance import InstalledPlugin
from hookrun.supervisor.runtime.registry import Registry
from hookrun.supervisor.settings.network import NetworkSettings
from hookrun.supervisor.settings.packages import PackageSettings
from hookrun.supervisor.tools.locks import KeyedLock
from hookrun.supervisor.tools.threads import in_thread

_INSTALLS_PER_TENANT: Final = 2
# Between looks at another node's install of the same plugin.
_WAIT_SECONDS: Final = 0.05
# A stored key names folders to remove.
_KEY: Final = re.compile(PREFIX + PLUGIN_ID)

logger = logging.getLogger("hookrun.packages")


class Packages:
    def __init__(
        self,
        repository: PluginRepository,
        *,
        effects: Effects,
        logs: PluginLogs,
        schemas: Schemas,
        secrets: Secrets,
        settings: PackageSettings,
        network: NetworkSettings,
    ) -> None:
        self.policies = Policies(repository)
        self.configuration = Configuration(repository, schemas, secrets)
        self.registries = repository.registries
        self._repository = repository
        self._turns = repository.turns
        self._logs = logs
        self._schemas = schemas
        self._secrets = secrets
        self._settings = settings
        self._network = network
        store, home = repository.store, repository.home

        def in_use(digest: str) -> bool:
            return package_in_use(store.db, digest)

        self.files = (
            SharedPackages(home, effects, in_use, store)
            if store.shared
            else PackageFiles(home, effects, in_use)
        )
        repository.provide = self.files.provide
        self._stager = stager = PackageStager(self.files, settings)
        self.publish_with(stager)
        # Reading and trying out a package is costly, and is not counted against `max_active`.
        self._installs = KeyedLock(_INSTALLS_PER_TENANT)

    def publish_with(self, publisher: Publisher) -> None:
        self.publisher = publisher
        self._installer = Installer(self._repository, self._stager, publisher)

    async def recover(
        self, pages: Pages | None = None, recover: Recover | None = None
    ) -> PackageRecovery:
        """One cycle over unfinished installs, then the files that a crash left behind."""
        self._require_role("Package recovery")
        repository, settings, read = self._repository, self._settings, self._repository.store.read
        recovery = await recover_packages(
            pages or repository,
            recover or self.recover_one,
            pages=settings.recovery_pages,
            page_size=settings.recovery_page_size,
            tenant_named=lambda key: read(tenant_name, tenant_of(key)),
        )
        for key in sorted({*await read(known_keys, DEFAULT_TENANT), *await read(untidy_keys)}):
            if _KEY.fullmatch(key):
                await self._turns.take(key, partial(self._tidy, key))
        return recovery

    async def pass_gate(self) -> None:
        # The runtime role cannot see installs. Its nodes rely on the job that ran before them.
        if not self._repository.store.db.may_install:
            return
        recovery = await self.recover()
        if not recovery.safe_to_admit:
            raise recovery.as_exception()

    async def discover(self) -> None:
        """The default tenant's plugins. Any other's are read when it is first asked for."""
        await in_thread(self._secrets.load)
        await self.registries.load_default()
        for plugin_id in self.registries.default.snapshot.instances:
            await self._seal_exposed(plugin_id)

    async def close(self) -> None:
        """Wait for the changes whose callers have gone."""
        await self._turns.close()
        await self._repository.close()

    async def inspect(self, tenant: str, source: Source, sha256: str | None) -> Review:
        candidate = await self._fetch(tenant, source, sha256)
        installed = await self._repository.find(candidate.lock.key)
        review = self._review(candidate, installed)
        if installed and review.already_installed:
            with suppress(OSError):
                if await in_thread(read_tree, installed.directory) == candidate.files:
                    return review
            return replace(review, mends=True)
        return review

    async def install(
        self,
        registry: Registry,
        source: Source,
        sha256: str | None,
        approval: consent.Approval,
        grants: Collection[str],
        offer: Offer,
        request: InstallRequest | None = None,
    ) -> Plugin:
        """With a `request`, it installs only while that is still queued."""
        self._require_role("Installing a plugin")
        candidate = await self._fetch(registry.tenant.prefix, source, sha256)
        repository, key = self._repository, candidate.lock.key
        consent.check_grantable(candidate.manifest, grants)

        async def change() -> Plugin:
            while (head := await repository.head(key)) and repository.is_anothers(head):
                await asyncio.sleep(_WAIT_SECONDS)
            # One that a failing disk left unfinished ends first, as it would at a restart.
            if head:
                await self._installer.recover(key, head.id)
            installed = await repository.find(key)
            review = self._review(candidate, installed)
            claims = [unchanged(key, installed)]
            if request:
                claims.append(await claim_request(repository.store, request, review))
            consent.check_approval(review, approval)
            async with self._storing(key):
                if installed and review.already_installed:
                    await self._reinstall(candidate, installed, grants)
                else:
                    lock = replace(
                        candidate.lock,
                        installation_id=uuid.uuid4().hex,
                        generation=review.installed_generation,
                        grants=consent.granted_by(review, approval, grants),
                    )
                    await self._install(registry, candidate, lock, offer, claims)
            await self._seal_exposed(key)
            return await repository.describe(key)

        return await self._turns.take(key, partial(until_unchanged, change))

    async def check(self, path: str, builtin: bool, offer: Offer) -> list[Problem]:
        from hookrun.supervisor.plugins.check import check

        try_out = partial(self._try_out, self.registries.default)
        return await check(
            Path(path), self._settings, self._schemas, try_out, offer, builtin=builtin
        )

    async def pack(
        self, folder: str, into: str, key: str | None, builtin: bool, offer: Offer
    ) -> Packed:
        from hookrun.supervisor.plugins.pack import pack, refuse_errors

        refuse_errors(await self.check(folder, builtin, offer))
        return await in_thread(pack, Path(folder), Path(into), Path(key) if key else None)

    async def uninstall(self, key: str) -> None:
        self._require_role("Uninstalling a plugin")
        repository = self._repository

        async def change() -> None:
            if not (key.isascii() and await repository.store.read(is_known, key)):
                raise unknown_plugin(key)
            retire = repository.retire(key, Reason.UNINSTALLED)
            await repository.change(key, RemovePlugin(key, retire), forced=True)
            try:
                await self._finish_removal(key)
            except OSError as error:
                raise HookError(
                    InstallCode.FAILED,
                    f"It is uninstalled, but some of its files are still there ({error}). Mend"
                    " that and uninstall it again.",
                    plugin_id=id_of(key),
                ) from error

        await self._turns.take(key, change)

    async def abandon(self, key: str) -> bool:
        self._require_role("Abandoning an install")

        async def change() -> bool:
            if not key.isascii():
                return False
            withdrawn = await self._repository.store.writer.write(ForgetRequest(key))
            if abandoned := await self._abandon(key):
                await self._tidy(key)
            return abandoned or withdrawn

        return await self._turns.take(key, change)

    def _require_role(self, what: str) -> None:
        require_packages_role(self._repository.store.db, what)

    @asynccontextmanager
    async def _storing(self, key: str) -> AsyncIterator[None]:
        try:
            yield
        except (OSError, BadEvidence) as error:
            raise HookError(
                InstallCode.FAILED,
                f"The package could not be stored ({error}). Check the home's disk and try again;"
                " any version installed before is still in place.",
                plugin_id=id_of(key),
            ) from error
        finally:
            await self._tidy(key)

    async def _fetch(self, tenant: str, source: Source, sha256: str | None) -> Candidate:
        async with self._rationed(tenant):
            fetched = await fetch(source, sha256, self._settings, self._network)
            return await in_thread(admit, fetched, self._settings, tenant)

    def _rationed(self, tenant: str) -> AbstractAsyncContextManager[None]:
        return self._installs.hold(tenant) if tenant else nullcontext()

    def _review(self, candidate: Candidate, installed: Stored | None) -> Review:
        before = installed.row.lock if installed else None
        check_succession(candidate, before)
        return consent.review(candidate, installed, self._repository.language)

    async def _reinstall(
        self, candidate: Candidate, installed: Stored, grants: Collection[str]
    ) -> None:
        """Changes nothing, but for damaged files, new grants, and a signature that is new."""
        lock, policy = candidate.lock, installed.row.policy
        unpack = partial(self.files.unpack, lock.plugin_id, lock.digest, candidate.archive)
        await self._stager.change(lock.key, unpack)
        before = installed.row.lock
        # A signer who is still trusted stays: only consent to an upgrade changes that.
        holds = partial(still_signed, before, candidate.archive, self._settings)
        if lock.signed_by and (before.signed_by is None or not await in_thread(holds)):
            signed = replace(before, signature=lock.signature, signed_by=lock.signed_by)
            await self._repository.store.writer.write(
                RecordSignature(signed), [unchanged(lock.key, installed)]
            )
        await self.policies.put(installed, replace(policy, granted=policy.granted.union(grants)))

    async def _install(
        self,
        registry: Registry,
        candidate: Candidate,
        lock: PackageLock,
        offer: Offer,
        decided_on: list[Claim],
    ) -> None:
        repository, key, tenant = self._repository, lock.key, registry.tenant
        write, claims = repository.store.writer.write, [tenant.cell.claim()]
        await self._finish_removal(key)
        await self.registries.peers.catch_up(registry)
        before = registry.get(lock.plugin_id)
        granted = [*lock.grants, *(before.plugin.permissions if before else ())]
        loaded = await self._try_out(registry, candidate.manifest, candidate.files, granted)
        check_offered(candidate.manifest, loaded, offer)
        commands = [id for id in loaded.commands if id.startswith(f"{lock.plugin_id}.")]
        lock = replace(lock, subscriptions=loaded.subscriptions, commands=commands)
        await write(BeginInstallation(lock, KeepTenant(tenant.name, repository.now())), claims)
        keep = partial(self.files.keep_archive, lock, candidate.archive)
        queue = QueueInstallation(lock, repository.now(), await self._stager.change(key, keep))
        try:
            await write(queue, [*claims, *decided_on])
            # Once it is active, another node's install may replace its record at any moment.
            active = await self._installer.install(key, lock.installation_id)
        except (OSError, BadEvidence, HookError):
            if not await self._settle(lock):
                raise
        else:
            if not (active or await self._settle(lock)):
                raise BadEvidence("its record changed meanwhile")

    async def _try_out(
        self, registry: Registry, manifest: Manifest, files: Files, granted: Iterable[str]
    ) -> Loaded:
        plugin = InstalledPlugin(
            manifest=manifest,
            digest=hashlib.sha256(files[manifest.main]).hexdigest(),
            files=files,
            permissions=frozenset(granted),
        )
        async with self._rationed(registry.tenant.prefix):
            return await self._repository.runtime.trial(registry.for_trial(plugin))

    async def _settle(self, lock: PackageLock) -> bool:
        """End our own installation one way or the other. True if it is active."""
        head = await self._repository.head(lock.key)
        if head is None or head.id != lock.installation_id:
            return False
        if self._repository.is_anothers(head):
            taken = f"Another node has taken over the install of {lock.plugin_id}; try again."
            raise HookError(StorageCode.STALE, taken)
        if head.state == "activating":
            # The pointer may have been published although the call failed.
            await self._installer.recover(lock.key, lock.installation_id)
        with suppress(HookError):  # Then it stays unfinished, for the next recovery.
            await self._abandon(lock.key, only=lock.installation_id)
        head = await self._repository.head(lock.key)
        return head is not None and (head.id, head.state) == (lock.installation_id, "active")

    async def _abandon(self, key: str, only: str | None = None) -> bool:
        head = await self._repository.head(key)
        if head is None or head.settled or only not in (None, head.id):
            return False
        await self._repository.move(head, "failed")
        return True

    async def recover_one(self, key: str, installation_id: str) -> Outcome:
        recover = partial(self._installer.recover, key, installation_id)
        return await self._turns.take(key, recover)

    async def _seal_exposed(self, key: str) -> None:
        try:
            await self.configuration.seal_exposed(await self._repository.instance(key))
        except HookError as error:
            label = await self._repository.label(key)
            logger.warning("A secret setting of %s is still in the clear: %s", label, error)

    async def _finish_removal(self, key: str) -> None:
        store = self._repository.store
        if await store.read(is_being_removed, key):
            await asyncio.wrap_future(self._logs.forget(key))
            left = await store.read(leftovers, key)
            await self._stager.change(key, partial(self.files.erase, key, left))
            await store.writer.write(FinishRemoval(key))

    async def _tidy(self, key: str) -> None:
        """Leftovers do no harm, so a failure to remove them waits for the next start."""
        store = self._repository.store
        try:
            await self._finish_removal(key)
            head = await self._repository.head(key)
            if head is None or head.settled:
                row, left = await store.read(get_plugin, key), await store.read(leftovers, key)
                active = row.lock.digest if row else None
                sweep = partial(self.files.sweep, key, active, left, recorded=head is not None)
                await self._stager.change(key, sweep)
                if left:
                    await store.writer.write(ForgetLeftovers(key))
        except (OSError, HookError) as error:
            label = await self._repository.label(key)
            logger.warning("Old files of %s could not be removed: %s", label, error)
