"""Digests and ciphers. Each call's input and its result are the attachments.

    crypto.hash    Hash + data -> the raw digest
    crypto.hmac    Hmac + data -> the raw digest
    crypto.aes     Aes + data  -> the ciphertext or plaintext

The guest SDK has already encoded text as UTF-8. `crypto.randomBytes` never leaves the worker.
"""

from typing import Final, Literal

from hookrun.protocol.dto import Dto

RANDOM_BYTES: Final = 4096
_KEY_BYTES: Final = (16, 32)
_IV_BYTES: Final = {"cbc": 16, "gcm": 12}


class Hash(Dto, frozen=True):
    algorithm: Literal["md5", "sha1", "sha256", "sha384", "sha512"]


class Hmac(Dto, frozen=True):
    algorithm: Literal["sha1", "sha256", "sha384", "sha512"]
    key: bytes


class Aes(Dto, frozen=True, kw_only=True):
    """CBC uses PKCS#7 padding. GCM puts its 16-byte tag after the ciphertext."""

    mode: Literal["cbc", "gcm"]
    op: Literal["encrypt", "decrypt"]
    key: bytes
    iv: bytes
    aad: bytes | None = None

    def __post_init__(self) -> None:
        if len(self.key) not in _KEY_BYTES:
            raise ValueError("`key` must be 16 or 32 bytes")
        if len(self.iv) != _IV_BYTES[self.mode]:
            raise ValueError(f"`iv` must be {_IV_BYTES[self.mode]} bytes in {self.mode} mode")
        if self.aad and self.mode != "gcm":
            raise ValueError("`aad` is only authenticated in gcm mode")
