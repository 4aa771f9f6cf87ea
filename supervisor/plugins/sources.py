"""From what the operator named to an archive in memory. A folder is packed on the way."""

import os
import re
from pathlib import Path
from typing import Final

from hookrun.protocol.codes import InstallCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.parse import parse_manifest
from hookrun.protocol.text import well_formed
from hookrun.supervisor.app.script import Archive, Script
from hookrun.supervisor.plugins.archive import (
    ARCHIVE_BYTES,
    BUNDLED,
    SIGNATURE_BYTES,
    Fetched,
    check_digest,
    write_archive,
)
from hookrun.supervisor.plugins.folder import read_folder, read_limited, read_manifest
from hookrun.supervisor.settings.network import NetworkSettings
from hookrun.supervisor.settings.packages import PackageSettings
from hookrun.supervisor.tools.threads import in_thread

Source = str | Script | Archive

# Plugins that ship with hookrun, each in a folder named by its id.
BUNDLED_FOLDER: Final = Path(__file__).with_name("bundled")


async def fetch(
    source: Source, sha256: str | None, settings: PackageSettings, network: NetworkSettings
) -> Fetched:
    """Text is an absolute path, a URL or a bundled id. `sha256` pins any source."""
    if not isinstance(source, str):
        fetched = await in_thread(_from_memory, source)
        if sha256 is not None:
            check_digest("The package", fetched.archive, _checked_pin(sha256))
        return fetched
    scheme = source.partition("://")[0].lower()
    pins = [sha256] if sha256 is not None else []
    if scheme == "https" and "#sha256=" in source:
        pins.append(source.partition("#sha256=")[2])
    pins = [_checked_pin(pin) for pin in pins]

    if source.startswith("/"):
        fetched = await in_thread(read_local, Path(source), settings.motrix_version)
    elif "://" not in source:
        fetched = await in_thread(_read_bundled, source, settings.motrix_version)
    elif scheme == "oci":
        from hookrun.supervisor.plugins.oci import fetch_oci

        fetched = await fetch_oci(source, settings, network)
    elif scheme == "https" and pins:
        from hookrun.supervisor.plugins.https import fetch_https

        fetched = await fetch_https(source, settings, network)
    else:
        raise HookError(
            InstallCode.SOURCE_INVALID,
            "A URL must be https://...#sha256=DIGEST or oci://REGISTRY/NAME@sha256:DIGEST, so that"
            " it can only ever mean one package.",
        )
    for pin in pins:
        check_digest("The package", fetched.archive, pin)
    return fetched


def read_local(path: Path, host_version: str) -> Fetched:
    source = well_formed(str(path))
    if os.path.isdir(path):
        archive = _packed(path, host_version, reserved=False)
        return Fetched(archive=archive, source=source, from_folder=True)
    found = read_limited(path, ARCHIVE_BYTES)
    if found is None:
        raise HookError(
            InstallCode.SOURCE_UNAVAILABLE,
            f"There is no plugin at {path}. Name a plugin's folder or a .moext file.",
        )
    signature = read_limited(Path(f"{path}.sig"), SIGNATURE_BYTES)
    return Fetched(archive=found, source=source, signatures=(signature,) if signature else ())


def _from_memory(source: Script | Archive) -> Fetched:
    if isinstance(source, Archive):
        return Fetched(archive=source.data, source="bytes")
    return Fetched(archive=write_archive(source.files()), source="script", from_folder=True)


def _read_bundled(plugin_id: str, host_version: str) -> Fetched:
    known = sorted(path.name for path in BUNDLED_FOLDER.glob("hookrun.*"))
    if plugin_id not in known:
        raise HookError(
            InstallCode.SOURCE_UNAVAILABLE,
            f"No plugin of this name ships with hookrun. These do: {', '.join(known) or 'none'}.",
            plugin_id=plugin_id,
        )
    archive = _packed(BUNDLED_FOLDER / plugin_id, host_version, reserved=True)
    return Fetched(archive=archive, source=BUNDLED, origin=BUNDLED, from_folder=True)


def _packed(folder: Path, host_version: str, *, reserved: bool) -> bytes:
    data, file = read_manifest(folder)
    manifest = parse_manifest(data, file, host_version=host_version, builtin=reserved)
    return write_archive(read_folder(folder, data, manifest))


def _checked_pin(pin: str) -> str:
    pin = pin.strip().lower().removeprefix("sha256:")
    if not re.fullmatch("[0-9a-f]{64}", pin):
        raise HookError(InstallCode.SOURCE_INVALID, "A SHA-256 is 64 hexadecimal digits.")
    return pin
