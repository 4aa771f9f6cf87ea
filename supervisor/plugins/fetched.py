"""What every kind of source yields."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Final

from hookrun.protocol.codes import InstallCode
from hookrun.protocol.errors import HookError

SIGNATURE_BYTES: Final = 1024
LOCAL: Final = "local"
BUNDLED: Final = "bundled"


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
