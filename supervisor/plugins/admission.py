"""Whether a fetched archive may be installed, and with what trust. Nothing here is stored."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from hookrun.journal.store.installations import PackageLock
from hookrun.protocol.codes import GrantCode, HookCode, InstallCode, ManifestCode, TenantCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.document import quoted, suggestion
from hookrun.protocol.manifest.engines import parse_version
from hookrun.protocol.manifest.model import DEFAULT_ONLY, GRANTABLE, Manifest
from hookrun.protocol.manifest.parse import load_manifest, parse_manifest
from hookrun.protocol.messages import Loaded
from hookrun.protocol.runs import Offer
from hookrun.supervisor.plugins.archive import (
    BUNDLE,
    BUNDLE_BYTES,
    BUNDLED,
    Fetched,
    Files,
    manifest_among,
    read_archive,
)
from hookrun.supervisor.plugins.builtins import MOTRIX_KEY, Builtin, load_builtins
from hookrun.supervisor.settings.packages import PackageSettings


@dataclass(frozen=True)
class Candidate:
    """A verified package. Its lock is not yet bound to an installation or to any grants."""

    archive: bytes
    files: Files
    manifest: Manifest
    lock: PackageLock
    builtin: Builtin | None


def admit(fetched: Fetched, settings: PackageSettings, tenant: str) -> Candidate:
    files = read_archive(fetched.archive)
    data = files[file := manifest_among(files)]
    entry = _builtin_entry(fetched, data, settings)
    reserved = not tenant and (bool(entry) or fetched.origin == BUNDLED)
    manifest = parse_manifest(data, file, host_version=settings.motrix_version, builtin=reserved)
    check_bundle(manifest, files, published=not fetched.from_folder)
    if tenant:
        _check_named_tenant(manifest, builtin=bool(entry))
    if fetched.announced not in (None, (manifest.id, manifest.version)):
        raise HookError(
            InstallCode.SOURCE_INVALID,
            f"The archive holds version {manifest.version}, but the registry's config names"
            " another plugin or version. Publish it again.",
            plugin_id=manifest.id,
        )
    signature, signed_by = _verify(fetched, manifest.id, settings, builtin=bool(entry))
    lock = PackageLock(
        installation_id="",
        plugin_id=manifest.id,
        version=manifest.version,
        generation=0,
        source=fetched.source,
        origin=fetched.origin,
        size=len(fetched.archive),
        digest=fetched.digest,
        bundle_digest=hashlib.sha256(files[manifest.main]).hexdigest(),
        manifest=data.decode(),
        signature=signature,
        signed_by=signed_by,
        builtin=bool(entry),
        optional_hooks=entry.optional_hooks if entry else [],
        grants=[],
        tenant=tenant,
        manifest_file=file,
    )
    return Candidate(fetched.archive, files, manifest, lock, entry)


def check_bundle(manifest: Manifest, files: Files, *, published: bool) -> None:
    def refuse(code: str, message: str) -> HookError:
        return HookError(code, message, plugin_id=manifest.id, details={"field": "main"})

    main = manifest.main
    if main not in files:
        raise refuse(
            InstallCode.BUNDLE_MISSING, f"`main` names {main!r}, which is missing. Build it."
        )
    if published and manifest.is_motrix and BUNDLE not in files:
        raise refuse(
            InstallCode.BUNDLE_MISSING, f"An archive must hold {BUNDLE}. Make that `main`."
        )
    if max(len(files[main]), len(files.get(BUNDLE, b""))) > (most := BUNDLE_BYTES[manifest.file]):
        raise refuse(
            ManifestCode.TOO_LARGE, f"The bundle is larger than {most:,} bytes. Minify it."
        )


def check_offered(manifest: Manifest, loaded: Loaded, offer: Offer) -> None:
    """Whether the application has all that the plugin, now loaded, turns out to ask for."""
    for error in unoffered(manifest, loaded.subscriptions, offer):
        raise error


def unoffered(manifest: Manifest, handled: Collection[str], offer: Offer) -> Iterator[HookError]:
    if manifest.is_motrix:
        return

    def advice(name: str, known: Collection[str]) -> str:
        if offer.is_empty:
            return "; the home's owner was given no application, with `app=` or `--app`"
        return suggestion(name, known)

    known, permissions = offer.hooks | offer.events, GRANTABLE | offer.permissions
    for name in sorted(set(handled) - known):
        problem = (
            f"It handles {quoted(name)}, which is not one of the application's hooks or events"
        )
        yield HookError(
            HookCode.UNDECLARED,
            problem + advice(name, known),
            plugin_id=manifest.id,
            details={"hook": name},
        )
    for name in sorted(set(manifest.permissions) - permissions):
        yield HookError(
            GrantCode.UNKNOWN_PERMISSION,
            f"`permissions` names `{name}`, which does not exist{advice(name, permissions)}",
            plugin_id=manifest.id,
            details={"field": "permissions"},
        )


def _check_named_tenant(manifest: Manifest, *, builtin: bool) -> None:
    asked = [f"the hook `{name}`" for name in manifest.hooks]
    asked += [f"the permission `{name}`" for name in manifest.permissions if name in DEFAULT_ONLY]
    if asked or builtin:
        what = f"It asks for {asked[0]}, which" if asked else "It is a builtin, and so"
        problem = f"{what} belongs to the default tenant alone."
        raise HookError(TenantCode.DEFAULT_ONLY, problem, plugin_id=manifest.id)


def check_succession(candidate: Candidate, installed: PackageLock | None) -> None:
    """A builtin is first installed as the lock has it, and then only ever moves forward."""
    lock, entry = candidate.lock, candidate.builtin
    if entry is None or (installed and installed.digest == lock.digest):
        return
    if installed and installed.builtin:
        if _precedence(lock.version) <= _precedence(installed.version):
            raise HookError(
                InstallCode.BUILTIN_NOT_NEWER,
                f"Version {installed.version} is installed, and a builtin's update must be newer.",
                plugin_id=lock.plugin_id,
            )
    elif (lock.size, lock.digest) != (entry.size, entry.sha256):
        raise HookError(
            InstallCode.SHA256_MISMATCH,
            f"This is not the locked builtin. Install {entry.file} first ({entry.size:,} bytes,"
            f" SHA-256 {entry.sha256}).",
            plugin_id=lock.plugin_id,
        )


def still_signed(lock: PackageLock, archive: bytes, settings: PackageSettings) -> bool:
    """Whether the signature in a stored lock holds under the keys that are trusted now."""
    if lock.signature is None:
        return not lock.builtin and lock.signed_by is None
    return _signer(archive, lock.signature, settings, builtin=lock.builtin) == lock.signed_by


def _builtin_entry(fetched: Fetched, manifest: bytes, settings: PackageSettings) -> Builtin | None:
    builtins = load_builtins(settings.builtin_lock)
    plugin_id = None
    with suppress(HookError):  # Parsing it in earnest comes next, and reports every problem.
        plugin_id = load_manifest(manifest).id
    for locked_id, entry in builtins.items():
        if plugin_id not in (None, locked_id) and entry.sha256 == fetched.digest:
            raise HookError(
                InstallCode.BUILTIN_WRONG_ID,
                f"The builtin lock lists this archive as {locked_id}. Correct the lock.",
                plugin_id=plugin_id,
            )
    if plugin_id in builtins and fetched.from_folder:
        raise HookError(
            ManifestCode.RESERVED_PUBLISHER,
            "This id belongs to a builtin, which is installed from its signed archive.",
            plugin_id=plugin_id,
        )
    return builtins.get(plugin_id or "")


def _verify(
    fetched: Fetched, plugin_id: str, settings: PackageSettings, *, builtin: bool
) -> tuple[bytes | None, str | None]:
    if fetched.origin == BUNDLED:
        return None, None  # It is as trustworthy as the code that would check it.
    required = fetched.must_be_signed or settings.require_signature
    if not (builtin or required or (fetched.signatures and settings.trusted_keys)):
        return None, None
    for signature in fetched.signatures:
        if signed_by := _signer(fetched.archive, signature, settings, builtin=builtin):
            return signature, signed_by
    if fetched.signatures:
        code = InstallCode.BUILTIN_BAD_SIGNATURE if builtin else InstallCode.BAD_SIGNATURE
        keys = "a builtin key" if builtin else "a key in `packages.trusted_keys`"
        advice = f"Its signature was not made by {keys}, or the archive was changed afterwards."
    else:
        code = InstallCode.BUILTIN_NO_SIGNATURE if builtin else InstallCode.UNSIGNED
        where = "as a referrer" if fetched.must_be_signed else "in a .sig file beside the archive"
        advice = f"It must be signed, and no signature was found {where}."
    raise HookError(code, advice, plugin_id=plugin_id)


def _signer(
    archive: bytes, signature: bytes, settings: PackageSettings, *, builtin: bool
) -> str | None:
    from hookrun.supervisor.plugins.signatures import public_keys, signer

    if builtin:
        own = settings.builtin_keys
        keys = public_keys("builtin_keys", [MOTRIX_KEY] if own is None else own)
    else:
        keys = public_keys("trusted_keys", settings.trusted_keys)
    return signer(archive, signature, keys)


def _precedence(version: str) -> tuple[object, ...]:
    """Semantic versioning's order: a prerelease comes before its release."""
    prerelease = version.partition("+")[0].partition("-")[2]
    parts = [
        (0, len(part), part) if part.isdigit() else (1, 0, part) for part in prerelease.split(".")
    ]
    return parse_version(version) or (), not prerelease, parts
