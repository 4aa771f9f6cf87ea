"""Ed25519 over an archive's complete bytes, with no prefix or prehash."""

import base64
import hashlib
from collections.abc import Iterable

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError


def decoded(signature: bytes) -> bytes:
    """What the content of a `.sig` file stands for; nothing if it is not base64."""
    try:
        return base64.b64decode("".join(signature.decode("utf-8-sig").split()), validate=True)
    except ValueError:
        return b""


def signer(archive: bytes, signature: bytes, keys: Iterable[Ed25519PublicKey]) -> str | None:
    """The fingerprint of the key that made `signature`, the content of a `.sig` file."""
    raw = decoded(signature)
    for key in keys:
        try:
            key.verify(raw, archive)
        except InvalidSignature:
            continue
        return "ed25519:" + hashlib.sha256(key.public_bytes_raw()).hexdigest()[:32]
    return None


def sign(archive: bytes, private_pem: bytes) -> bytes:
    """The content of the archive's `.sig` file."""
    try:
        key = serialization.load_pem_private_key(private_pem, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise HookError(
            HostCode.INVALID_ARGUMENT,
            "The signing key must be an Ed25519 private key in PEM, with no password. Make one"
            " with `openssl genpkey -algorithm ed25519 -out key.pem`.",
        )
    return base64.b64encode(key.sign(archive)) + b"\n"


def public_keys(setting: str, texts: Iterable[str]) -> list[Ed25519PublicKey]:
    keys = []
    for index, text in enumerate(texts):
        body = "".join(line for line in text.splitlines() if "-----" not in line)
        try:
            key = serialization.load_der_public_key(base64.b64decode(body))
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PublicKey):
            raise HookError(
                HostCode.INVALID_SETTINGS,
                f"`packages.{setting}[{index}]` is not an Ed25519 public key. Give the text that"
                " `openssl pkey -in key.pem -pubout` prints.",
            )
        keys.append(key)
    return keys
