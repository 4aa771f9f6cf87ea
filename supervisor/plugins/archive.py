"""The `.moext` format: a plain ZIP, read and written in memory."""

import hashlib
import io
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Final

from hookrun.protocol.codes import InstallCode, ManifestCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.limits import MIB
from hookrun.protocol.manifest.model import (
    MANIFEST_FILE,
    MANIFEST_FILES,
    SHORT_MANIFEST_FILE,
    ManifestFile,
)

BUNDLE: Final = "dist/plugin.js"

# By manifest: the most that a package may be, packed or not, and its bundle.
PACKAGE_BYTES: Final = {MANIFEST_FILE: 5 * MIB, SHORT_MANIFEST_FILE: 32 * MIB}
BUNDLE_BYTES: Final = {MANIFEST_FILE: MIB, SHORT_MANIFEST_FILE: 8 * MIB}
ARCHIVE_BYTES: Final = max(PACKAGE_BYTES.values())
ENTRIES: Final = 4096
NAME_BYTES: Final = 255
DEPTH: Final = 16
SIGNATURE_BYTES: Final = 1024

# The origins that are no address.
LOCAL: Final = "local"
BUNDLED: Final = "bundled"

# Python inflates the other methods with no bound on the output.
_METHODS: Final = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_DAMAGE: Final = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OverflowError, RuntimeError)

Files = Mapping[str, bytes]


@dataclass(frozen=True, kw_only=True)
class Fetched:
    """An archive's bytes, not yet trusted."""

    archive: bytes
    # For people to read. It holds no query or credentials.
    source: str
    # An upgrade from another origin needs new consent.
    origin: str = LOCAL
    # Each as the content of a `.sig` file.
    signatures: tuple[bytes, ...] = ()
    from_folder: bool = False
    must_be_signed: bool = False
    # The id and version that the source says the archive has.
    announced: tuple[str, str] | None = None

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.archive).hexdigest()


def check_digest(what: str, data: bytes, expected: str) -> None:
    if (found := hashlib.sha256(data).hexdigest()) != expected:
        raise HookError(
            InstallCode.SHA256_MISMATCH,
            f"{what} has the SHA-256 {found}, not {expected}. Check the digest with its publisher.",
            details={"expected": expected, "found": found},
        )


def too_large(what: str, limit: int) -> HookError:
    return HookError(ManifestCode.TOO_LARGE, f"{what} is larger than the limit of {limit:,} bytes.")


def read_archive(data: bytes) -> Files:
    """Every file in the archive, by a name that is safe to create beneath a folder."""
    if len(data) > ARCHIVE_BYTES:
        raise too_large("The archive", ARCHIVE_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = [entry for entry in archive.infolist() if entry.orig_filename != "./"]
            for entry in entries:
                # `tar -a -cf plugin.zip .` starts every name so.
                entry.filename = entry.filename.removeprefix("./")
            _check_entries(entries, len(data))
            return {
                entry.filename: _inflate(archive, entry) for entry in entries if not _is_dir(entry)
            }
    except _DAMAGE as error:
        raise HookError(
            InstallCode.ZIP_INVALID,
            f"This is not a readable ZIP archive ({error}). Download it again, rebuild it with"
            " `hookctl pack`, or name the plugin's folder.",
        ) from None


def write_archive(files: Files, *, deflated: bool = False) -> bytes:
    """The same files give the same bytes anywhere, unless they are deflated: zlibs differ."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3
            entry.external_attr = (stat.S_IFREG | 0o644) << 16
            archive.writestr(entry, files[name], zipfile.ZIP_DEFLATED if deflated else None)
    return buffer.getvalue()


def _is_dir(entry: zipfile.ZipInfo) -> bool:
    return entry.filename.endswith("/")


def _check_entries(entries: list[zipfile.ZipInfo], packed: int) -> None:
    most = PACKAGE_BYTES[manifest_among([entry.filename for entry in entries])]
    if packed > most:
        raise too_large("The archive", most)
    if len(entries) > ENTRIES:
        raise _too_many()
    if sum(entry.file_size for entry in entries) > most:
        raise too_large("The unpacked archive", most)
    for entry in entries:
        name = entry.orig_filename
        check_name(name.removeprefix("./").removesuffix("/"))
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise HookError(
                InstallCode.ZIP_SYMLINK, f"{name!r} is a link or a device. Pack a plain file."
            )
        if entry.compress_type not in _METHODS or entry.flag_bits & 1:
            raise HookError(
                InstallCode.ZIP_INVALID,
                f"{name!r} is encrypted, or compressed by a method other than deflate.",
            )
    _check_collisions(entry.filename for entry in entries)


def manifest_among(names: Collection[str]) -> ManifestFile:
    """Which of the files in an archive is its manifest."""
    for file in MANIFEST_FILES:
        if file in names:
            return file
    nested = [
        name for name in names if name.replace("\\", "/").rpartition("/")[2] in MANIFEST_FILES
    ]
    found = f"It is at {min(nested, key=len)[:NAME_BYTES]!r}. Zip" if nested else "Zip"
    raise HookError(
        InstallCode.MANIFEST_NOT_AT_ROOT,
        f"The archive has no {' or '.join(MANIFEST_FILES)} at its top level. {found} what is inside"
        " the plugin's folder rather than the folder itself, or run `hookctl pack` on it.",
    )


def check_name(name: str) -> None:
    parts = name.split("/")
    if len(name.encode(errors="replace")) > NAME_BYTES or len(parts) > DEPTH:
        fault = f"is longer than {NAME_BYTES} bytes or deeper than {DEPTH} levels"
    elif "\\" in name:
        fault = "has a backslash, where a ZIP needs `/`"
    elif not {"", ".", ".."}.isdisjoint(parts) or name[1:2] == ":":
        fault = "is not a plain relative path"
    elif any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        fault = "has a control character, or is not UTF-8"
    else:
        return
    raise HookError(
        InstallCode.ZIP_SLIP,
        f"The name {name[:NAME_BYTES]!r} {fault}. Build the archive with `hookctl pack`.",
    )


def _check_collisions(names: Iterable[str]) -> None:
    """Names must differ even on a volume that ignores case and Unicode form."""
    seen: dict[str, str] = {}
    for name in names:
        folders = [name[: at + 1] for at, letter in enumerate(name) if letter == "/"]
        for path in dict.fromkeys([*folders, name]):
            key = unicodedata.normalize("NFC", path.removesuffix("/")).casefold()
            if key in seen and (seen[key] != path or not path.endswith("/")):
                raise HookError(
                    InstallCode.PATH_COLLISION,
                    f"{seen[key]!r} and {path!r} would be the same file. Rename or remove one.",
                )
            seen[key] = path
        if len(seen) > ENTRIES:
            raise _too_many()


def _too_many() -> HookError:
    return HookError(ManifestCode.TOO_LARGE, f"The package has more than {ENTRIES:,} entries.")


def _inflate(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    # A sized read bounds the inflater, so an entry that understates its size fails its CRC cheaply.
    with archive.open(entry) as stream:
        data = stream.read(entry.file_size + 1)
    if len(data) != entry.file_size:
        raise zipfile.BadZipFile(f"{entry.filename!r} is not the size it declares")
    return data
