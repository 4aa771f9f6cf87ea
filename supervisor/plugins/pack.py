"""From an author's folder to a `.moext` that is the same on every machine."""

import hashlib
from pathlib import Path

from hookrun.protocol.codes import HostCode, InstallCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.limits import KIB
from hookrun.protocol.manifest.model import Problem
from hookrun.protocol.manifest.parse import load_manifest
from hookrun.protocol.plugins import Packed
from hookrun.supervisor.plugins.admission import check_bundle
from hookrun.supervisor.plugins.archive import ARCHIVE_BYTES, read_archive, write_archive
from hookrun.supervisor.plugins.folder import read_folder, read_limited, read_manifest
from hookrun.supervisor.plugins.signatures import sign


def refuse_errors(problems: list[Problem]) -> None:
    if errors := [problem for problem in problems if problem.severity == "error"]:
        more = f" (and {len(errors) - 1} more; `hookctl check` lists them)" if errors[1:] else ""
        raise HookError(
            errors[0].code,
            f"Nothing was packed: {errors[0]}{more}",
            details={"field": errors[0].field, "problems": [each.to_dict() for each in problems]},
        )


def pack(folder: Path, into: Path, key: Path | None) -> Packed:
    """Write `<id>-<version>.moext` in the folder `into`, with a `.sig` beside it if given a key."""
    data, file = read_manifest(folder)
    manifest = load_manifest(data, file)
    archive = write_archive(read_folder(folder, data, manifest))
    check_bundle(manifest, read_archive(archive), published=True)
    signature = sign(archive, _read_key(key)) if key else None

    path = into / f"{manifest.id}-{manifest.version}.moext"
    beside = Path(f"{path}.sig")
    try:
        into.mkdir(parents=True, exist_ok=True)
        if signature is None and read_limited(path, ARCHIVE_BYTES) != archive:
            beside.unlink(missing_ok=True)  # It signs other bytes.
        path.write_bytes(archive)
        if signature:
            beside.write_bytes(signature)
    except OSError as error:
        raise HookError(InstallCode.FAILED, f"Cannot write {path}: {error.strerror}.") from error
    return Packed(
        id=manifest.id,
        version=manifest.version,
        path=str(path),
        size=len(archive),
        digest=hashlib.sha256(archive).hexdigest(),
        signature_path=str(beside) if signature else None,
    )


def _read_key(path: Path) -> bytes:
    if (pem := read_limited(path, 16 * KIB)) is None:
        raise HookError(HostCode.INVALID_ARGUMENT, f"There is no signing key at {path}.")
    return pem
