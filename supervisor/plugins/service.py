"""Installing and uninstalling plugins, and bringing them back at start-up."""

import asyncio
import hashlib
import logging
import uuid
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from hookrun.journal.effects.seam import Effects
from hookrun.journal.store.installations import PackageLock, QueueInstallation
from hookrun.journal.store.plugins import (
    FinishRemoval,
    RecordSignature,
    RemovePlugin,
    get_plugin,
    is_known,
    pending_removals,
)
from hookrun.protocol.codes import InstallCode, Reason
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.model import Manifest, Problem
from hookrun.protocol.plugins import Outcome, PackageRecovery, Packed, Plugin, Review
from hookrun.supervisor.capabilities.schemas import Schemas
from hookrun.supervisor.capabilities.secrets import Secrets
from hookrun.supervisor.logs.plugin_logs import PluginLogs
from hookrun.supervisor.plugins import consent
from hookrun.supervisor.plugins.admission import Candidate, admit, check_succession, still_signed
from hookrun.supervisor.plugins.archive import Files
from hookrun.supervisor.plugins.catalog import Stored, unknown_plugin
from hookrun.supervisor.plugins.configuration import Configuration
from hookrun.supervisor.plugins.installer import BadEvidence, Installer
from hookrun.supervisor.plugins.package_files import PackageFiles, PackageStager, read_tree
from hookrun.supervisor.plugins.policies import Policies
from hookrun.supervisor.plugins.recovery import recover_packages
from hookrun.supervisor.plugins.repository import PluginRepository
from hookrun.supervisor.plugins.sources import fetch
from hookrun.supervisor.runtime.instance import InstalledPlugin
from hookrun.supervisor.settings.network import NetworkSettings
from hookrun.supervisor.settings.packages import PackageSettings
from hookrun.supervisor.tools.threads import in_thread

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
        self._repository = repository
        self._turns = repository.turns
        self._logs = logs
        self._schemas = schemas
        self._secrets = secrets
        self._settings = settings
        self._network = network
        self._files = PackageFiles(repository.home, effects)
        stager = PackageStager(self._files, settings)
        self._installer = Installer(repository, stager, stager)

    async def recover(self) -> PackageRecovery:
        """One cycle over unfinished installs, then the files that a crash left behind."""
        repository, settings = self._repository, self._settings
        recovery = await recover_packages(
            repository,
            self._recover_one,
            pages=settings.recovery_pages,
            page_size=settings.recovery_page_size,
        )
        folders = await in_thread(self._files.plugin_ids)
        for plugin_id in sorted({*folders, *pending_removals(repository.store.db)}):
            await self._turns.take(plugin_id, partial(self._tidy, plugin_id))
        return recovery

    async def pass_gate(self) -> None:
        recovery = await self.recover()
        if not recovery.safe_to_admit:
            raise recovery.as_exception()

    async def discover(self) -> None:
        await in_thread(self._secrets.load)
        plugins = await in_thread(self._repository.load_all)
        self._repository.registry.load(plugins)
        for plugin in plugins:
            await self._seal_exposed(plugin.id)

    async def close(self) -> None:
        """Wait for the changes whose callers have gone."""
        await self._turns.close()
        await self._repository.close()

    async def inspect(self, source: str, sha256: str | None) -> Review:
        candidate = await self._fetch(source, sha256)
        installed = self._repository.find(candidate.manifest.id)
        review = self._review(candidate, installed)
        if installed and review.already_installed:
            with suppress(OSError):
                if await in_thread(read_tree, installed.directory) == candidate.files:
                    return review
            return replace(review, mends=True)
        return review

    async def install(
        self, source: str, sha256: str | None, approval: consent.Approval, grants: Collection[str]
    ) -> Plugin:
        candidate = await self._fetch(source, sha256)
        repository, manifest = self._repository, candidate.manifest
        consent.check_grantable(manifest, grants)

        async def change() -> Plugin:
            # One that a failing disk left unfinished ends first, as it would at a restart.
            if head := await repository.head(manifest.id):
                await self._installer.recover(manifest.id, head.id)
            installed = repository.find(manifest.id)
            review = self._review(candidate, installed)
            consent.check_approval(review, approval)
            async with self._storing(manifest.id):
                if installed and review.already_installed:
                    await self._reinstall(candidate, installed, grants)
                else:
                    lock = replace(
                        candidate.lock,
                        installation_id=uuid.uuid4().hex,
                        generation=review.installed_generation,
                        grants=consent.granted_by(review, approval, grants),
                    )
                    await self._install(candidate, lock)
            await self._seal_exposed(manifest.id)
            return await repository.describe(manifest.id)

        return await self._turns.take(manifest.id, change)

    async def check(self, path: str, builtin: bool) -> list[Problem]:
        from hookrun.supervisor.plugins.check import examine, schema_problems

        found = await in_thread(examine, Path(path), self._settings, builtin=builtin)
        problems, manifest = found.problems, found.manifest

        async def load(manifest: Manifest, files: Files) -> None:
            # Whether this machine has ffmpeg is no problem of the package's.
            granted, manifest = manifest.permissions, replace(manifest, permissions=())
            async with self._storing(manifest.id):
                try:
                    await self._try_out(manifest, files, granted)
                except HookError as error:
                    found.note_load_failure(error)

        if manifest:
            problems += [problem async for problem in schema_problems(manifest, self._schemas)]
        if manifest and found.files:
            await self._turns.take(manifest.id, partial(load, manifest, found.files))
        return sorted(problems, key=lambda problem: problem.severity)

    async def pack(self, folder: str, into: str, key: str | None, builtin: bool) -> Packed:
        from hookrun.supervisor.plugins.pack import pack, refuse_errors

        refuse_errors(await self.check(folder, builtin))
        return await in_thread(pack, Path(folder), Path(into), Path(key) if key else None)

    async def uninstall(self, plugin_id: str) -> None:
        repository = self._repository

        async def change() -> None:
            if not (plugin_id.isascii() and is_known(repository.store.db, plugin_id)):
                raise unknown_plugin(plugin_id)
            retire = repository.retire(plugin_id, Reason.UNINSTALLED)
            await repository.change(plugin_id, RemovePlugin(plugin_id, retire), forced=True)
            try:
                await self._finish_removal(plugin_id)
            except OSError as error:
                raise HookError(
                    InstallCode.FAILED,
                    f"It is uninstalled, but some of its files are still there ({error}). Mend"
                    " that and uninstall it again.",
                    plugin_id=plugin_id,
                ) from error

        await self._turns.take(plugin_id, change)

    async def abandon(self, plugin_id: str) -> bool:
        async def change() -> bool:
            abandoned = plugin_id.isascii() and await self._abandon(plugin_id)
            if abandoned:
                await self._tidy(plugin_id)
            return abandoned

        return await self._turns.take(plugin_id, change)

    @asynccontextmanager
    async def _storing(self, plugin_id: str) -> AsyncIterator[None]:
        try:
            yield
        except (OSError, BadEvidence) as error:
            raise HookError(
                InstallCode.FAILED,
                f"The package could not be stored ({error}). Check the home's disk and try again;"
                " any version installed before is still in place.",
                plugin_id=plugin_id,
            ) from error
        finally:
            await self._tidy(plugin_id)

    async def _fetch(self, source: str, sha256: str | None) -> Candidate:
        fetched = await fetch(source, sha256, self._settings, self._network)
        return await in_thread(admit, fetched, self._settings)

    def _review(self, candidate: Candidate, installed: Stored | None) -> Review:
        before = installed.row.lock if installed else None
        check_succession(candidate, before)
        return consent.review(candidate, installed, self._repository.language)

    async def _reinstall(
        self, candidate: Candidate, installed: Stored, grants: Collection[str]
    ) -> None:
        """Changes nothing, but for damaged files, new grants, and a signature that is new."""
        lock, policy = candidate.lock, installed.row.policy
        await in_thread(self._files.unpack, lock.plugin_id, lock.digest, candidate.archive)
        before = installed.row.lock
        # A signer who is still trusted stays: only consent to an upgrade changes that.
        holds = partial(still_signed, before, candidate.archive, self._settings)
        if lock.signed_by and (before.signed_by is None or not await in_thread(holds)):
            signed = replace(before, signature=lock.signature, signed_by=lock.signed_by)
            await self._repository.store.writer.write(RecordSignature(signed))
        await self.policies.put(installed, replace(policy, granted=policy.granted.union(grants)))

    async def _install(self, candidate: Candidate, lock: PackageLock) -> None:
        repository, plugin_id = self._repository, lock.plugin_id
        await self._finish_removal(plugin_id)
        before = repository.registry.get(plugin_id)
        granted = [*lock.grants, *(before.plugin.permissions if before else ())]
        await self._try_out(candidate.manifest, candidate.files, granted)
        await in_thread(self._files.keep_archive, lock, candidate.archive)
        try:
            await repository.store.writer.write(QueueInstallation(lock, repository.now()))
            await self._installer.advance(plugin_id, lock.installation_id)
        except (OSError, BadEvidence, HookError):
            if not await self._settle(lock):
                raise
        else:
            if not await self._settle(lock):
                raise BadEvidence("its record changed meanwhile")

    async def _try_out(self, manifest: Manifest, files: Files, granted: Iterable[str]) -> None:
        """The caller holds the plugin's turn, and tidies up."""
        plugin = InstalledPlugin(
            manifest=manifest,
            digest=hashlib.sha256(files[manifest.main]).hexdigest(),
            directory=await in_thread(self._files.lay_out_trial, manifest.id, files),
            permissions=frozenset(granted),
        )
        await self._repository.runtime.trial(self._repository.registry.for_trial(plugin))

    async def _settle(self, lock: PackageLock) -> bool:
        """End our own installation one way or the other. True if it is active."""
        head = await self._repository.head(lock.plugin_id)
        if head is None or head.id != lock.installation_id:
            return False
        if head.state == "activating":
            # The pointer may have been published although the call failed.
            await self._installer.recover(lock.plugin_id, lock.installation_id)
        with suppress(HookError):  # Then it stays unfinished, for the next recovery.
            await self._abandon(lock.plugin_id)
        head = await self._repository.head(lock.plugin_id)
        return head is not None and head.state == "active"

    async def _abandon(self, plugin_id: str) -> bool:
        head = await self._repository.head(plugin_id)
        if head is None or head.settled:
            return False
        await self._repository.move(head, "failed")
        return True

    async def _recover_one(self, plugin_id: str, installation_id: str) -> Outcome:
        recover = partial(self._installer.recover, plugin_id, installation_id)
        return await self._turns.take(plugin_id, recover)

    async def _seal_exposed(self, plugin_id: str) -> None:
        try:
            await self.configuration.seal_exposed(
                self._repository.registry.require(plugin_id).plugin
            )
        except HookError as error:
            logger.warning("A secret setting of %s is still in the clear: %s", plugin_id, error)

    async def _finish_removal(self, plugin_id: str) -> None:
        store = self._repository.store
        if plugin_id in pending_removals(store.db):
            await asyncio.wrap_future(self._logs.forget(plugin_id))
            await in_thread(self._files.erase, plugin_id)
            await store.writer.write(FinishRemoval(plugin_id))

    async def _tidy(self, plugin_id: str) -> None:
        """Leftovers do no harm, so a failure to remove them waits for the next start."""
        try:
            await self._finish_removal(plugin_id)
            head = await self._repository.head(plugin_id)
            if head is None or head.settled:
                row = get_plugin(self._repository.store.db, plugin_id)
                active = row.lock.digest if row else None
                await in_thread(self._files.sweep, plugin_id, active, recorded=head is not None)
        except (OSError, HookError) as error:
            logger.warning("Old files of %s could not be removed: %s", plugin_id, error)
