"""The arithmetic of `crypto.subtle`.

It runs in the worker, so a hostile key is parsed in confinement, and slow work, such as making a
large RSA key, is ended by the plugin's own deadline. The guest has checked each key's usages.
"""

from base64 import b64decode
from typing import Any, Final

# Some versions import this within their functions.
import cryptography.hazmat.backends.openssl.backend  # noqa: F401
import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, hmac, keywrap
from cryptography.hazmat.primitives.asymmetric import ec, padding, utils
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.kdf.pbkdf2 import PBKDF2HMAC
from cryptography.hazmat.primitives.padding import PKCS7
from msgspec import Struct

from hookrun.protocol.limits import MIB
from hookrun.sandbox_worker.services import keys
from hookrun.sandbox_worker.services.spool import Spool

_HASHES: Final = {
    "SHA-1": hashes.SHA1(),
    "SHA-256": hashes.SHA256(),
    "SHA-384": hashes.SHA384(),
    "SHA-512": hashes.SHA512(),
}
_TAG_BITS: Final = (32, 64, 96, 104, 112, 120, 128)
_BLOCK_BYTES: Final = 16
_MOST_DERIVED_BITS: Final = 8 * MIB


class _Job(Struct, frozen=True, rename="camel"):
    """An algorithm's parameters, and its key's."""

    name: str
    material: bytes = b""
    hash: str = ""
    iv: bytes = b""
    additional_data: bytes = b""
    tag_length: int = 128
    counter: bytes = b""
    length: int = 0
    salt_length: int = 0
    label: bytes = b""
    salt: bytes = b""
    info: bytes = b""
    iterations: int = 0
    public: bytes = b""


class Subtle:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool

    def perform(self, operation: str, *args: Any) -> tuple[object, ...]:
        """The result alone, or None with the name and the message of a `DOMException`."""
        try:
            return (self._perform(operation, *args),)
        except MemoryError:
            raise
        # A panic in the library's Rust is no `Exception`.
        except BaseException as error:
            name = "DataError" if operation == "import" else "OperationError"
            return None, name, str(error) or "the data is damaged, or the key is not the right one"

    def _perform(self, operation: str, first: Any, *rest: Any) -> object:
        match operation:
            case "generate":
                return keys.generate(msgspec.convert(first, keys.KeyKind))
            case "import":
                return keys.import_key(msgspec.convert(first, keys.KeyKind), *rest)
            case "exportRaw":
                return keys.export_raw(first)
            case "exportJwk":
                return keys.export_jwk(first, *rest)
        job = msgspec.convert(first, _Job)
        if operation == "derive":
            return self._spool.give(_derive(job, *rest))
        if operation == "verify":
            return _verify(job, self._spool.take(), b64decode(rest[0]))
        work = {"digest": _digest, "sign": _sign, "encrypt": _encrypt, "decrypt": _decrypt}
        return self._spool.give(work[operation](job, self._spool.take()))


def _digest(job: _Job, data: bytes) -> bytes:
    digest = hashes.Hash(_HASHES[job.name])
    digest.update(data)
    return digest.finalize()


def _mac(job: _Job, data: bytes) -> hmac.HMAC:
    mac = hmac.HMAC(job.material, _HASHES[job.hash])
    mac.update(data)
    return mac


def _scheme(job: _Job) -> tuple[object, ...]:
    """What a key's `sign` and `verify` take after the data."""
    if job.name == "Ed25519":
        return ()
    digest = _HASHES[job.hash]
    if job.name == "ECDSA":
        return (ec.ECDSA(digest),)
    if job.name == "RSA-PSS":
        return padding.PSS(padding.MGF1(digest), job.salt_length), digest
    return padding.PKCS1v15(), digest


def _sign(job: _Job, data: bytes) -> bytes:
    if job.name == "HMAC":
        return _mac(job, data).finalize()
    key = keys.load("private", job.material)
    signature: bytes = key.sign(data, *_scheme(job))
    if job.name != "ECDSA":
        return signature
    size = keys.coordinate_bytes(key)
    return b"".join(half.to_bytes(size) for half in utils.decode_dss_signature(signature))


def _verify(job: _Job, data: bytes, signature: bytes) -> bool:
    try:
        if job.name == "HMAC":
            _mac(job, data).verify(signature)
            return True
        key = keys.load("public", job.material)
        if job.name == "ECDSA":
            if len(signature) != 2 * (size := keys.coordinate_bytes(key)):
                return False
            halves = int.from_bytes(signature[:size]), int.from_bytes(signature[size:])
            signature = utils.encode_dss_signature(*halves)
        key.verify(signature, data, *_scheme(job))
    except InvalidSignature:
        return False
    return True


def _encrypt(job: _Job, data: bytes) -> bytes:
    match job.name:
        case "AES-GCM":
            sealing = Cipher(algorithms.AES(job.material), modes.GCM(job.iv)).encryptor()
            sealing.authenticate_additional_data(job.additional_data)
            return sealing.update(data) + sealing.finalize() + sealing.tag[: _tag_bytes(job)]
        case "AES-CBC":
            padded = _through(PKCS7(8 * _BLOCK_BYTES).padder(), data)
            return _through(_aes(job, modes.CBC(job.iv)).encryptor(), padded)
        case "AES-CTR":
            return _count(job, data)
        case "AES-KW":
            return keywrap.aes_key_wrap(job.material, data)
    sealed: bytes = keys.load("public", job.material).encrypt(data, _oaep(job))
    return sealed


def _decrypt(job: _Job, data: bytes) -> bytes:
    match job.name:
        case "AES-GCM":
            size = _tag_bytes(job)
            opening = _aes(job, modes.GCM(job.iv, data[-size:], size)).decryptor()
            opening.authenticate_additional_data(job.additional_data)
            return _through(opening, data[:-size])
        case "AES-CBC":
            padded = _through(_aes(job, modes.CBC(job.iv)).decryptor(), data)
            return _through(PKCS7(8 * _BLOCK_BYTES).unpadder(), padded)
        case "AES-CTR":
            return _count(job, data)
        case "AES-KW":
            return keywrap.aes_key_unwrap(job.material, data)
    opened: bytes = keys.load("private", job.material).decrypt(data, _oaep(job))
    return opened


def _aes(job: _Job, mode: modes.Mode) -> Cipher[Any]:
    return Cipher(algorithms.AES(job.material), mode)


def _through(context: Any, data: bytes) -> bytes:
    output: bytes = context.update(data) + context.finalize()
    return output


def _tag_bytes(job: _Job) -> int:
    if job.tag_length not in _TAG_BITS:
        raise ValueError(f"`tagLength` must be one of {_TAG_BITS}")
    return job.tag_length // 8


def _oaep(job: _Job) -> padding.OAEP:
    digest = _HASHES[job.hash]
    return padding.OAEP(padding.MGF1(digest), digest, job.label or None)


def _count(job: _Job, data: bytes) -> bytes:
    """Counter mode in which only the last `length` bits count, and wrap without a carry."""
    if len(job.counter) != _BLOCK_BYTES or not 0 < job.length <= 8 * _BLOCK_BYTES:
        raise ValueError("`counter` must be 16 bytes, and `length` from 1 to 128")
    block, period = int.from_bytes(job.counter), 1 << job.length
    if len(data) > period * _BLOCK_BYTES:
        raise ValueError("the counter would repeat: raise `length`")
    wraps_at = (period - block % period) * _BLOCK_BYTES
    runs = (block, data[:wraps_at]), (block - block % period, data[wraps_at:])
    return b"".join(
        _through(_aes(job, modes.CTR(start.to_bytes(_BLOCK_BYTES))).encryptor(), run)
        for start, run in runs
    )


def _derive(job: _Job, bits: int | None) -> bytes:
    if job.public:
        agreement = [ec.ECDH()] if job.name == "ECDH" else []
        other = keys.load("public", job.public)
        secret: bytes = keys.load("private", job.material).exchange(*agreement, other)
        if bits is None:
            return secret
        if (spare := 8 * len(secret) - bits) < 0:
            raise ValueError(f"{job.name} gives at most {8 * len(secret)} bits with this key")
        kept = int.from_bytes(secret) >> spare << spare
        return kept.to_bytes(len(secret))[: (bits + 7) // 8]
    if bits is None or bits % 8 or bits > _MOST_DERIVED_BITS:
        raise ValueError(f"the length must be a multiple of 8, up to {_MOST_DERIVED_BITS}")
    if job.name == "PBKDF2" and not job.iterations:
        raise ValueError("`iterations` cannot be 0")
    if not bits:
        return b""
    digest = _HASHES[job.hash]
    if job.name == "HKDF":
        return HKDF(digest, bits // 8, job.salt, job.info).derive(job.material)
    return PBKDF2HMAC(digest, bits // 8, job.salt, job.iterations).derive(job.material)
