"""The two cipher modes of `crypto.aes`."""

from typing import Final

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7, PaddingContext

from hookrun.protocol.calls.crypto import Aes
from hookrun.protocol.codes import CapabilityCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.limits import KIB

_TAG_BYTES: Final = 16
_PADDING: Final = PKCS7(128)
# The library holds the interpreter for each piece, and the event loop runs in between.
_PIECE_BYTES: Final = 256 * KIB


def encrypt(args: Aes, data: bytes) -> bytes:
    key = algorithms.AES(args.key)
    if args.mode == "cbc":
        return _through(
            Cipher(key, modes.CBC(args.iv)).encryptor(), _through(_PADDING.padder(), data)
        )
    gcm = Cipher(key, modes.GCM(args.iv)).encryptor()
    gcm.authenticate_additional_data(args.aad or b"")
    return _through(gcm, data) + gcm.tag


def decrypt(args: Aes, data: bytes) -> bytes:
    key = algorithms.AES(args.key)
    try:
        if args.mode == "cbc":
            padded = _through(Cipher(key, modes.CBC(args.iv)).decryptor(), data)
            return _through(_PADDING.unpadder(), padded)
        gcm = Cipher(key, modes.GCM(args.iv, data[-_TAG_BYTES:])).decryptor()
        gcm.authenticate_additional_data(args.aad or b"")
        return _through(gcm, data[:-_TAG_BYTES])
    except (ValueError, InvalidTag):
        why = "the data does not decrypt: it is damaged, or `key`, `iv` or `aad` is not its own"
        raise HookError(CapabilityCode.DECRYPTION_FAILED, why) from None


def _through(context: CipherContext | PaddingContext, data: bytes) -> bytes:
    starts = range(0, len(data), _PIECE_BYTES)
    pieces = [context.update(data[start : start + _PIECE_BYTES]) for start in starts]
    return b"".join([*pieces, context.finalize()])
