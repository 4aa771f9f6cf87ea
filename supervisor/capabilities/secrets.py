"""Secret settings at rest: AES-GCM under one key, which lives in a file beside the database."""

import base64
import os
import threading
from importlib import import_module
from pathlib import Path
from typing import Any, Final

import msgspec

from hookrun.journal.effects import trees
from hookrun.journal.effects.seam import Effects
from hookrun.journal.store.plugins import Sealed
from hookrun.protocol.codes import ConfigCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import id_of

KEY_BYTES: Final = 32
NONCE_BYTES: Final = 12


class Secrets:
    def __init__(self, key_file: Path, effects: Effects) -> None:
        self._key_file = key_file
        self._effects = effects
        self._key: bytes | None = None
        self._creating = threading.Lock()

    def load(self) -> None:
        """Blocks. A key is made only when a secret is saved, so a lost one can be put back."""
        try:
            self._key = self._key_file.read_bytes()
        except FileNotFoundError:
            self._key = None
        except OSError as error:
            raise self._unusable(f"cannot be read ({error.strerror})") from error
        else:
            # Now, or the first `reveal` would import it on the event loop.
            import_module("cryptography.hazmat.primitives.ciphers.aead")

    def seal(self, plugin_key: str, name: str, value: Any) -> Sealed:
        """Blocks."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(NONCE_BYTES)
        cipher = AESGCM(self._key_to_seal())
        body = cipher.encrypt(nonce, msgspec.json.encode(value), _binding(plugin_key, name))
        return Sealed(base64.b64encode(nonce + body).decode())

    def reveal(self, plugin_key: str, name: str, value: Any) -> Any:
        if not isinstance(value, Sealed):
            return value
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        try:
            raw = base64.b64decode(value.ciphertext)
            nonce, body = raw[:NONCE_BYTES], raw[NONCE_BYTES:]
            plain = AESGCM(self._key or b"").decrypt(nonce, body, _binding(plugin_key, name))
        except (ValueError, InvalidTag):
            raise HookError(
                ConfigCode.SECRET_KEY_MISSING,
                f"The secret setting `{name}` cannot be decrypted. Restore the home's"
                f" {self._key_file.name} and restart, or set the value again.",
                plugin_id=id_of(plugin_key),
            ) from None
        return msgspec.json.decode(plain)

    def _key_to_seal(self) -> bytes:
        with self._creating:
            if self._key is None:
                self.load()
            if self._key is None:
                key = os.urandom(KEY_BYTES)
                try:
                    trees.replace_file(self._effects, self._key_file, key)
                except OSError as error:
                    raise self._unusable(f"cannot be written ({error.strerror})") from error
                self._key = key
        if len(self._key) != KEY_BYTES:
            raise self._unusable("is damaged. Restore it, or delete it to start a new one")
        return self._key

    def _unusable(self, why: str) -> HookError:
        return HookError(ConfigCode.SECRET_KEY_MISSING, f"The secret key {self._key_file} {why}.")


def _binding(plugin_key: str, name: str) -> bytes:
    """Ciphertext copied to another tenant, plugin or setting does not decrypt."""
    return f"{plugin_key}\0{name}".encode()
