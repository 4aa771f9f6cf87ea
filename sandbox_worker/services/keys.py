"""Key pairs in Web Crypto's formats. The guest keeps each half as DER: SPKI, or PKCS #8."""

from base64 import b64decode, urlsafe_b64encode
from functools import lru_cache
from typing import Any, Final, Literal

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa, x25519
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat
from msgspec import Struct

KeyType = Literal["public", "private"]

_CURVES: Final = {"P-256": ec.SECP256R1(), "P-384": ec.SECP384R1(), "P-521": ec.SECP521R1()}
_CURVE_NAMES: Final = {curve.name: name for name, curve in _CURVES.items()}
# The private class, then the public one.
_OCTET_KEYS: Final[dict[str, tuple[Any, Any]]] = {
    "Ed25519": (ed25519.Ed25519PrivateKey, ed25519.Ed25519PublicKey),
    "X25519": (x25519.X25519PrivateKey, x25519.X25519PublicKey),
}
_RSA_BITS: Final = range(1024, 16_384 + 1)
# A JWK's members for a private key, and their names in `RSAPrivateNumbers`.
_RSA_MEMBERS: Final = {"p": "p", "q": "q", "d": "d", "dp": "dmp1", "dq": "dmq1", "qi": "iqmp"}


class KeyKind(Struct, frozen=True, rename="camel"):
    name: str
    named_curve: str = ""
    modulus_length: int = 0
    # In hexadecimal.
    public_exponent: str = ""


def generate(kind: KeyKind) -> list[dict[str, object]]:
    """The private half, then the public one."""
    key: Any
    if kind.name in _OCTET_KEYS:
        key = _OCTET_KEYS[kind.name][0].generate()
    elif kind.named_curve:
        key = ec.generate_private_key(_CURVES[kind.named_curve])
    elif kind.modulus_length in _RSA_BITS:
        key = rsa.generate_private_key(int(kind.public_exponent, 16), kind.modulus_length)
    else:
        raise ValueError(f"`modulusLength` must be from {_RSA_BITS[0]} to {_RSA_BITS[-1]}")
    return [_described(key), _described(key.public_key())]


def import_key(kind: KeyKind, form: str, data: Any) -> dict[str, object]:
    key: Any
    if form == "jwk":
        key = _from_jwk(kind, data)
    elif form == "pkcs8":
        key = serialization.load_der_private_key(b64decode(data), None)
    elif form == "spki":
        key = serialization.load_der_public_key(b64decode(data))
    elif kind.named_curve:
        curve = _CURVES[kind.named_curve]
        key = ec.EllipticCurvePublicKey.from_encoded_point(curve, b64decode(data))
    else:
        key = _OCTET_KEYS[kind.name][1].from_public_bytes(b64decode(data))
    wanted = kind.named_curve or (kind.name if kind.name in _OCTET_KEYS else "RSA")
    if _curve_or_rsa(key) != wanted:
        raise ValueError(f"this is not a key for {wanted}")
    return _described(key)


@lru_cache(maxsize=32)
def load(key_type: KeyType, material: bytes) -> Any:
    if key_type == "public":
        return serialization.load_der_public_key(material)
    # It was checked when it was imported, and that takes longer than a hundred signatures.
    return serialization.load_der_private_key(material, None, unsafe_skip_rsa_key_validation=True)


def export_raw(material: str) -> bytes:
    key = load("public", b64decode(material))
    is_point = isinstance(key, ec.EllipticCurvePublicKey)
    form = Encoding.X962, PublicFormat.UncompressedPoint
    raw: bytes = key.public_bytes(*form) if is_point else key.public_bytes_raw()
    return raw


def export_jwk(key_type: KeyType, material: str) -> dict[str, str]:
    key = load(key_type, b64decode(material))
    private = key if key_type == "private" else None
    public, curve = key.public_key() if private else key, _curve_or_rsa(key)
    if curve == "RSA":
        numbers = {"n": public.public_numbers().n, "e": public.public_numbers().e}
        if private:
            secret = private.private_numbers()
            numbers |= {member: getattr(secret, name) for member, name in _RSA_MEMBERS.items()}
        return {member: _text(_shortest(number)) for member, number in numbers.items()}
    if curve in _OCTET_KEYS:
        members = {"x": public.public_bytes_raw(), "d": private and private.private_bytes_raw()}
    else:
        point, size = public.public_numbers(), coordinate_bytes(key)
        secret = private and private.private_numbers().private_value.to_bytes(size)
        members = {"x": point.x.to_bytes(size), "y": point.y.to_bytes(size), "d": secret}
    return {"crv": curve} | {member: _text(data) for member, data in members.items() if data}


def coordinate_bytes(key: Any) -> int:
    size: int = (key.curve.key_size + 7) // 8
    return size


def _from_jwk(kind: KeyKind, jwk: dict[str, str]) -> Any:
    def member(name: str, size: int | None = None) -> bytes:
        if name not in jwk:
            raise ValueError(f"the JWK has no `{name}`")
        text = jwk[name].rstrip("=")
        data = b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
        if size not in (None, len(data)):
            raise ValueError(f"the JWK's `{name}` is not {size} bytes long")
        return data

    def number(name: str, size: int | None = None) -> int:
        return int.from_bytes(member(name, size))

    if not kind.named_curve and kind.name not in _OCTET_KEYS:
        modulus = rsa.RSAPublicNumbers(number("e"), number("n"))
        if "d" not in jwk:
            return modulus.public_key()
        secret = {name: number(each) for each, name in _RSA_MEMBERS.items()}
        return rsa.RSAPrivateNumbers(**secret, public_numbers=modulus).private_key()
    if jwk.get("crv") != (curve_name := kind.named_curve or kind.name):
        raise ValueError(f"the JWK's `crv` is not {curve_name}")
    if curve := _CURVES.get(curve_name):
        size = (curve.key_size + 7) // 8
        point = ec.EllipticCurvePublicNumbers(number("x", size), number("y", size), curve)
        if "d" not in jwk:
            return point.public_key()
        return ec.EllipticCurvePrivateNumbers(number("d", size), point).private_key()
    private_class, public_class = _OCTET_KEYS[curve_name]
    if "d" not in jwk:
        return public_class.from_public_bytes(member("x"))
    key = private_class.from_private_bytes(member("d"))
    if key.public_key().public_bytes_raw() != member("x"):
        raise ValueError("the JWK's `x` and `d` are not a pair")
    return key


def _curve_or_rsa(key: Any) -> str:
    if isinstance(key, rsa.RSAPrivateKey | rsa.RSAPublicKey):
        return "RSA"
    if isinstance(key, ec.EllipticCurvePrivateKey | ec.EllipticCurvePublicKey):
        return _CURVE_NAMES.get(key.curve.name, "")
    return next((name for name, classes in _OCTET_KEYS.items() if isinstance(key, classes)), "")


def _described(key: Any) -> dict[str, object]:
    """The members of the guest's key that depend on its material."""
    if hasattr(key, "private_bytes"):
        public = key.public_key()
        der = key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, serialization.NoEncryption())
    else:
        public, der = key, key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    if not isinstance(public, rsa.RSAPublicKey):
        return {"material": der}
    exponent = _shortest(public.public_numbers().e).hex()
    return {"material": der, "modulusLength": public.key_size, "publicExponent": exponent}


def _shortest(number: int) -> bytes:
    return number.to_bytes((number.bit_length() + 7) // 8)


def _text(data: bytes) -> str:
    return urlsafe_b64encode(data).rstrip(b"=").decode()
