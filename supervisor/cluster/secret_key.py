"""The one key that all nodes seal secrets with. The database holds only its fingerprint."""

import hmac
from pathlib import Path

from hookrun.journal.store.nodes import agree_on_key
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import StorageCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.capabilities.secrets import KEY_BYTES
from hookrun.supervisor.home import KEY_FILE_VARIABLE

_HOW = f"`head -c {KEY_BYTES} /dev/urandom > FILE` makes one, for all nodes to share."


def require_shared_key(db: Database, file: Path | None) -> None:
    """Blocks."""
    if file is None:
        raise _wrong(f"A node needs {KEY_FILE_VARIABLE} to name its secret key. {_HOW}")
    try:
        with file.open("rb") as stream:
            key = stream.read(KEY_BYTES + 1)
    except OSError as error:
        raise _wrong(f"The secret key {file} cannot be read ({error.strerror}).") from error
    if len(key) != KEY_BYTES:
        raise _wrong(f"The secret key {file} is not {KEY_BYTES} bytes long. {_HOW}")
    if not agree_on_key(db, hmac.digest(key, b"hookrun's key", "sha256").hex()):
        raise _wrong(f"The secret key {file} is not this cluster's. Use the other nodes' file.")


def _wrong(message: str) -> HookError:
    return HookError(StorageCode.WRONG_KEY, message)
