"""Reading plugins from the tables: for the registry, and for people."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import DecodeError
from msgspec.structs import asdict

from hookrun.journal.store.installations import PackageLock
from hookrun.journal.store.plugins import PluginRow, Sealed, damaged, get_plugin, stored_config
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import ConfigCode, HostCode, ManifestCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.hosts import is_broad
from hookrun.protocol.keys import hookctl, id_of
from hookrun.protocol.manifest.engines import parse_version, satisfies
from hookrun.protocol.manifest.locales import (
    FALLBACK_LANGUAGE,
    localized,
    read_messages,
    tags_to_read,
)
from hookrun.protocol.manifest.model import Manifest
from hookrun.protocol.plugins import Package, Plugin
from hookrun.protocol.tasks import Notice
from hookrun.supervisor.home import Home


@dataclass(frozen=True)
class Stored:
    row: PluginRow
    manifest: Manifest
    directory: Path
    config: dict[str, Any]

    @property
    def key(self) -> str:
        return self.row.lock.key

    def missing_settings(self) -> list[str]:
        return self.manifest.missing_settings(self.config)

    def problem(self, host_version: str) -> Notice | None:
        if self.manifest.is_motrix:
            return self.incompatibility(host_version)
        if missing := self.missing_settings():
            message = f"It does not run until these settings are set: {', '.join(missing)}."
            return Notice(
                code=ConfigCode.INCOMPLETE.value, message=message, plugin_id=self.manifest.id
            )
        return None

    def incompatibility(self, host_version: str) -> Notice | None:
        wanted = self.manifest.engines.motrix
        if satisfies(parse_version(host_version) or (), wanted):
            return None
        return Notice(
            code=ManifestCode.ENGINE_TOO_OLD.value,
            message=f"It needs Motrix {wanted}, and `packages.motrix_version` is {host_version}.",
            plugin_id=self.manifest.id,
        )


def find(
    db: Database,
    home: Home,
    key: str,
    read_manifest: Callable[[PackageLock], Manifest] = PackageLock.read_manifest,
) -> Stored | None:
    if not key.isascii() or (row := get_plugin(db, key)) is None:
        return None
    try:
        manifest = read_manifest(row.lock)
    except HookError as error:
        raise damaged(key, error.message) from None
    try:
        config = stored_config(db, key)
    except DecodeError:
        raise damaged(key, "a setting is not JSON") from None
    return Stored(row, manifest, home.packages / manifest.id / row.lock.digest, config)


def require(db: Database, home: Home, key: str) -> Stored:
    if stored := find(db, home, key):
        return stored
    raise unknown_plugin(key)


def unknown_plugin(key: str) -> HookError:
    advice = f"It is not installed. {hookctl('plugins list', key)} shows what is."
    return HookError(HostCode.UNKNOWN_PLUGIN, advice, plugin_id=id_of(key))


def locale_file(manifest: Manifest, language: str = FALLBACK_LANGUAGE) -> str | None:
    """The name, inside the package, of the file that holds a language's messages."""
    return manifest.l10n and Path(manifest.l10n, f"{language}.json").as_posix()


def translated(manifest: Manifest, language: str, read: Callable[[str], bytes | None]) -> Manifest:
    messages: dict[str, str] = {}
    for tag in tags_to_read(language):
        if name := locale_file(manifest, tag):
            with suppress(OSError):
                messages |= read_messages(read(name) or b"")
    return localized(manifest, messages)


def describe_package(lock: PackageLock, manifest: Manifest) -> Package:
    return Package(
        id=manifest.id,
        name=manifest.name,
        version=manifest.version,
        description=manifest.description,
        digest=lock.digest,
        bundle_digest=lock.bundle_digest,
        source=lock.source,
        builtin=lock.builtin,
        signed_by=lock.signed_by,
        hooks=dict(manifest.hooks),
        commands=list(manifest.commands),
        public_commands=[command.id for command in manifest.commands.values() if command.public],
        invokes_commands=list(manifest.invokes_commands),
        permissions=list(manifest.permissions),
        optional_permissions=list(manifest.optional_permissions),
        host_permissions=list(manifest.host_permissions),
        broad_hosts=list(filter(is_broad, manifest.host_permissions)),
        heap_mb=manifest.requested_heap_mb,
        engine_range=manifest.engines.motrix,
        subscriptions=manifest.subscriptions,
        manifest_file=manifest.file,
    )


def describe(stored: Stored, host_version: str, language: str) -> Plugin:
    """Blocks: it reads locale files."""
    row, folder = stored.row, stored.directory
    manifest = translated(stored.manifest, language, lambda name: (folder / name).read_bytes())
    secrets = [
        key
        for key, value in stored.config.items()
        if isinstance(value, Sealed) or key in manifest.secret_keys
    ]
    config = manifest.defaults | stored.config
    return Plugin(
        **asdict(describe_package(row.lock, manifest)),
        enabled=row.policy.enabled,
        quarantined=row.policy.quarantine_reason is not None,
        quarantine_reason=row.policy.quarantine_reason,
        problem=stored.problem(host_version),
        granted=sorted(row.policy.granted),
        config_schema=manifest.config_schema,
        config={key: value for key, value in config.items() if key not in secrets},
        secrets=secrets,
        missing_settings=stored.missing_settings(),
        secret_settings=sorted({*secrets, *manifest.secret_keys}),
        generation=row.generation,
        installed_at=row.installed_at,
        updated_at=row.updated_at,
    )
