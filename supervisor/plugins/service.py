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
from hookrun.journal.store.tenants import KeepTenant, tenant_limits, tenant_name
from hookrun.protocol.codes import InstallCode, Reason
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
from hookrun.supervisor.plugins.installer import BadEvidence, Installer
from hookrun.supervisor.plugins.package_files import PackageFiles, PackageStager, read_tree
from hookrun.supervisor.plugins.policies import Policies
from hookrun.supervisor.plugins.recovery import recover_packages
from hookrun.supervisor.plugins.repository import PluginRepository
from hookrun.supervisor.plugins.sources import Source, fetch
from hookrun.supervisor.runtime.instance import InstalledPlugin
from hookrun.supervisor.runtime.registry import Registry
from hookrun.supervisor.settings.network import NetworkSettings
from hookrun.supervisor.settings.packages import PackageSettings
from hookrun.supervisor.tools.locks import KeyedLock
from hookrun.supervisor.tools.threads import in_thread

_INSTALLS_PER_TENANT: Final = 2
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
        self.files = PackageFiles(
            repository.home, effects, lambda digest: package_in_use(repository.store.db, digest)
        )
        self._stager = stager = PackageStager(self.files, settings)
        self._installer = Installer(repository, stager, stager)
        # Reading and trying out a package is costly, and is not counted against `max_active`.
        self._installs = KeyedLock(_INSTALLS_PER_TENANT)

    async def recover(self) -> PackageRecovery:
        """One cycle over unfinished installs, then the files that a crash left behind."""
        repository, settings = self._repository, self._settings
        recovery = await recover_packages(
            repository,
            self._recover_one,
            pages=settings.recovery_pages,
            page_size=settings.recovery_page_size,
            tenant_named=lambda key: tenant_name(repository.store.db, tenant_of(key)),
        )
        db = repository.store.db
        for key in sorted({*known_keys(db, DEFAULT_TENANT), *untidy_keys(db)}):
            if _KEY.fullmatch(key):
                await self._turns.take(key, partial(self._tidy, key))
        return recovery

    async def pass_gate(self) -> None:
        recovery = await self.recover()
        if not recovery.safe_to_admit:
            raise recovery.as_exception()

    async def discover(self) -> None:
        """The default tenant's plugins. Any other's are read when it is first asked for."""
        await in_thread(self._secrets.load)
        plugins, registry = await in_thread(self._repository.load_all), self.registries.default
        registry.tenant.set_limits(tenant_limits(self._repository.store.db, DEFAULT_TENANT))
        registry.load(plugins)
        for plugin in plugins:
            await self._seal_exposed(plugin.id)

    async def close(self) -> None:
        """Wait for the changes whose callers have gone."""
        await self._turns.close()
        await self._repository.close()

    async def inspect(self, tenant: str, source: Source, sha256: str | None) -> Review:
        candidate = await self._fetch(tenant, source, sha256)
        installed = self._repository.find(candidate.lock.key)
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
    ) -> Plugin:
        candidate = await self._fetch(registry.tenant.prefix, source, sha256)
        repository, key = self._repository, candidate.lock.key
        consent.check_grantable(candidate.manifest, grants)

        async def change() -> Plugin:
            # One that a failing disk left unfinished ends first, as it would at a restart.
            if head := await repository.head(key):
                await self._installer.recover(key, head.id)
            installed = repository.find(key)
            review = self._review(candidate, installed)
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
                    await self._install(registry, candidate, lock, offer)
            await self._seal_exposed(key)
            return await repository.describe(key)

        return await self._turns.take(key, change)

    async def check(self, path: str, builtin: bool, offer: Offer) -> list[Problem]:
        from hookrun.supervisor.plugins.check import examine, offer_problems, schema_problems

        found = await in_thread(examine, Path(path), self._settings, builtin=builtin)
        problems, manifest, loaded = found.problems, found.manifest, None

        if manifest:
            problems += [problem async for problem in schema_problems(manifest, self._schemas)]
        if manifest and found.files:
            # Whether this machine has ffmpeg is no problem of the package's.
            lenient, registry = replace(manifest, permissions=()), self.registries.default
            try:
                loaded = await self._try_out(registry, lenient, found.files, manifest.permissions)
            except HookError as error:
                found.note_load_failure(error)
        if manifest:
            problems += offer_problems(manifest, loaded, offer)
        return sorted(problems, key=lambda problem: problem.severity)

    async def pack(
        self, folder: str, into: str, key: str | None, builtin: bool, offer: Offer
    ) -> Packed:
        from hookrun.supervisor.plugins.pack import pack, refuse_errors

        refuse_errors(await self.check(folder, builtin, offer))
        return await in_thread(pack, Path(folder), Path(into), Path(key) if key else None)

    async def uninstall(self, key: str) -> None:
        repository = self._repository

        async def change() -> None:
            if not (key.isascii() and is_known(repository.store.db, key)):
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
        async def change() -> bool:
            abandoned = key.isascii() and await self._abandon(key)
            if abandoned:
                await self._tidy(key)
            return abandoned

        return await self._turns.take(key, change)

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
            await self._repository.store.writer.write(RecordSignature(signed))
        await self.policies.put(installed, replace(policy, granted=policy.granted.union(grants)))

    async def _install(
        self, registry: Registry, candidate: Candidate, lock: PackageLock, offer: Offer
    ) -> None:
        repository, key, tenant = self._repository, lock.key, registry.tenant
        write, claims = repository.store.writer.write, [tenant.cell.claim()]
        await self._finish_removal(key)
        before = registry.get(lock.plugin_id)
        granted = [*lock.grants, *(before.plugin.permissions if before else ())]
        loaded = await self._try_out(registry, candidate.manifest, candidate.files, granted)
        check_offered(candidate.manifest, loaded, offer)
        commands = [id for id in loaded.commands if id.startswith(f"{lock.plugin_id}.")]
        lock = replace(lock, subscriptions=loaded.subscriptions, commands=commands)
        await write(BeginInstallation(lock, KeepTenant(tenant.name, repository.now())), claims)
        await self._stager.change(key, partial(self.files.keep_archive, lock, candidate.archive))
        try:
            await write(QueueInstallation(lock, repository.now()), claims)
            await self._installer.advance(key, lock.installation_id)
        except (OSError, BadEvidence, HookError):
            if not await self._settle(lock):
                raise
        else:
            if not await self._settle(lock):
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
        if head.state == "activating":
            # The pointer may have been published although the call failed.
            await self._installer.recover(lock.key, lock.installation_id)
        with suppress(HookError):  # Then it stays unfinished, for the next recovery.
            await self._abandon(lock.key)
        head = await self._repository.head(lock.key)
        return head is not None and head.state == "active"

    async def _abandon(self, key: str) -> bool:
        head = await self._repository.head(key)
        if head is None or head.settled:
            return False
        await self._repository.move(head, "failed")
        return True

    async def _recover_one(self, key: str, installation_id: str) -> Outcome:
        recover = partial(self._installer.recover, key, installation_id)
        return await self._turns.take(key, recover)

    async def _seal_exposed(self, key: str) -> None:
        try:
            await self.configuration.seal_exposed(await self._repository.instance(key))
        except HookError as error:
            logger.warning("A secret setting of %s is still in the clear: %s", key, error)

    async def _finish_removal(self, key: str) -> None:
        store = self._repository.store
        if is_being_removed(store.db, key):
            await asyncio.wrap_future(self._logs.forget(key))
            await self._stager.change(key, partial(self.files.erase, key, leftovers(store.db, key)))
            await store.writer.write(FinishRemoval(key))

    async def _tidy(self, key: str) -> None:
        """Leftovers do no harm, so a failure to remove them waits for the next start."""
        store = self._repository.store
        try:
            await self._finish_removal(key)
            head = await self._repository.head(key)
            if head is None or head.settled:
                row, left = get_plugin(store.db, key), leftovers(store.db, key)
                active = row.lock.digest if row else None
                sweep = partial(self.files.sweep, key, active, left, recorded=head is not None)
                await self._stager.change(key, sweep)
                if left:
                    await store.writer.write(ForgetLeftovers(key))
        except (OSError, HookError) as error:
            logger.warning("Old files of %s could not be removed: %s", key, error)
