"""Bytes to text, in the encodings that `TextDecoder` offers."""

import codecs
from base64 import b64decode
from collections.abc import Callable
from typing import Final

# On the web, the five bytes that Python leaves undefined stand for themselves.
_WINDOWS_1252: Final = "".join(
    bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256)
)
_DECODERS: Final[dict[str, Callable[[bytes, str, bool], tuple[str, int]]]] = {
    "utf-8": codecs.utf_8_decode,
    "utf-16le": codecs.utf_16_le_decode,
    "utf-16be": codecs.utf_16_be_decode,
    "windows-1252": lambda data, errors, _: codecs.charmap_decode(data, errors, _WINDOWS_1252),
}


def decode(encoding: str, data: str, fatal: bool, final: bool) -> tuple[str, int] | None:
    """The text, and how many bytes it took: unless `final`, a cut character is left for later."""
    try:
        return _DECODERS[encoding](b64decode(data), "strict" if fatal else "replace", final)
    except UnicodeDecodeError:
        return None
