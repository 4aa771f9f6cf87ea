"""What the database promises of plugins, and the rest of the home does not hold. It blocks."""

import hashlib
import os
from collections.abc import Iterator
from functools import cache
from glob import iglob
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from hookrun.journal.effects.seam import Effects
from hookrun.journal.store.installations import PackageLock
from hookrun.journal.store.plugins import all_plugin_keys, is_known, plugin_keys
from hookrun.journal.store.tenants import tenant_name
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import ConfigCode, HookCode, HostCode, RuntimeCode, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import hookctl, id_of, tenant_of
from hookrun.protocol.manifest.model import Manifest
from hookrun.protocol.tasks import Notice
from hookrun.supervisor.capabilities.secrets import Secrets
from hookrun.supervisor.home import Home
from hookrun.supervisor.plugins import catalog
from hookrun.supervisor.plugins.package_files import POINTER


class Checkup:
    """One look. It reads a package once, however many tenants have it."""

    def __init__(self, db: Database, home: Home) -> None:
        self._db = db
        self._home = home
        self._code_fault = cache(_code_fault)
        self._manifests: dict[tuple[str, str], Manifest] = {}
        self._secrets = Secrets(home.secret_key, Effects())
        self._key_problems: list[Notice] = []
        try:
            self._secrets.load()
        except HookError as error:
            self._key_problems.append(Notice(code=error.code, message=error.message))

    def of_home(self) -> Iterator[Notice]:
        home = self._home
        for folder in (home.packages, home.plugin_data, home.logs, home.inbox):
            if os.path.lexists(folder) and not os.path.isdir(folder):
                advice = "If it is a link, mount the disk that it leads to."
                message = f"{folder} is not a folder. {advice}"
                yield Notice(code=HostCode.HOME_UNUSABLE.value, message=message)
        yield from self._key_problems

    def of_tenant(self, tenant: str, host_version: str) -> Iterator[Notice]:
        """Also whatever else keeps one of its enabled plugins from running."""
        for key in plugin_keys(self._db, tenant):
            yield from self._of_plugin(key, host_version)

    def of_everything(self) -> Iterator[Notice]:
        yield from self.of_home()
        keys = all_plugin_keys(self._db)
        for key in keys:
            for problem in self._of_plugin(key):
                name = tenant_name(self._db, tenant_of(key))
                whose = "" if name is None else f"In the tenant {name!r}: "
                yield replace(problem, message=whose + problem.message)
        packages = self._home.packages
        folders = chain(*(iglob(pattern, root_dir=packages) for pattern in ("*", "~*/*")))
        for key in sorted(set(folders).difference(keys)):
            pointed = os.path.exists(f"{packages}/{key}/{POINTER}")
            if pointed and key.isascii() and not is_known(self._db, key):
                message = (
                    f"The database does not know {packages / key}, so it is older than the rest of"
                    " the home. Install the plugin again, or remove that folder."
                )
                yield Notice(code=StorageCode.REPLACED.value, message=message)

    def _of_plugin(self, key: str, host_version: str | None = None) -> Iterator[Notice]:
        problems: list[Notice] = []
        try:
            if stored := catalog.find(self._db, self._home, key, self._manifest):
                problems += self._code_problems(stored)
                problems += _setting_problems(stored)
                if host_version and stored.row.policy.enabled:
                    problems += _obstacles(stored, host_version)
                for name, value in stored.config.items():
                    self._secrets.reveal(key, name, value)
        except HookError as error:
            problems.append(Notice(code=error.code, message=error.message))
        return (replace(problem, plugin_id=id_of(key)) for problem in problems)

    def _manifest(self, lock: PackageLock) -> Manifest:
        if (text := (lock.manifest_file, lock.manifest)) not in self._manifests:
            self._manifests[text] = lock.read_manifest()
        return self._manifests[text]

    def _code_problems(self, stored: catalog.Stored) -> Iterator[Notice]:
        lock = stored.row.lock
        # A node unpacks a package only when it needs it.
        if self._db.shared and not stored.directory.exists():
            return
        if fault := self._code_fault(stored.directory, stored.manifest.main, lock.bundle_digest):
            message = f"Its code {fault}. Install version {lock.version} again to mend it."
            yield Notice(code=RuntimeCode.IDENTITY_CHANGED.value, message=message)


def _setting_problems(stored: catalog.Stored) -> Iterator[Notice]:
    plugin_id = stored.manifest.id
    if stored.row.policy.enabled and (missing := stored.missing_settings()):
        message = (
            f"A required setting is unset: {', '.join(missing)}."
            f" Set it with {hookctl(f'plugins config {plugin_id}', stored.row.lock.key)}."
        )
        yield Notice(code=ConfigCode.INCOMPLETE.value, message=message)


def _obstacles(stored: catalog.Stored, host_version: str) -> Iterator[Notice]:
    manifest, policy, key = stored.manifest, stored.row.policy, stored.key
    if incompatible := manifest.is_motrix and stored.incompatibility(host_version):
        yield incompatible
    if policy.quarantine_reason is not None:
        message = f"It is in quarantine: {policy.quarantine_reason}"
        yield Notice(code=RuntimeCode.QUARANTINED.value, message=message)
    if revoked := " ".join(sorted(set(manifest.permissions) - policy.granted)):
        grant = hookctl(f"plugins grant {manifest.id} {revoked}", key)
        message = f"A permission that it requires is revoked. Run {grant}, or switch it off."
        yield Notice(code=HookCode.PERMISSION_DENIED.value, message=message)


def _code_fault(package: Path, main: str, digest: str) -> str | None:
    try:
        bundle = (package / main).read_bytes()
    except FileNotFoundError:
        return "is missing"
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    return None if hashlib.sha256(bundle).hexdigest() == digest else "has changed"
