"""What the guest SDK needs at once and the engine lacks: URLs, UTF-8 and random bytes.

Arguments and results are JSON values, with bytes as base64. None says that the input was invalid.
"""

import codecs
import os
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import parse_qsl

from ada_url import URL


def _parse_url(text: str, base: str | None) -> str | None:
    try:
        return URL(text, base).href
    except ValueError:
        return None


def _set_url_field(href: str, field: str, value: str) -> str:
    url = URL(href)
    # The standard has a setter ignore a value that it cannot use.
    with suppress(ValueError):
        setattr(url, field, value)
    return url.href


def _decode_utf8(data: str, fatal: bool, final: bool) -> tuple[str, int] | None:
    """The text, and how many bytes it took: unless `final`, a cut character is left for later."""
    try:
        return codecs.utf_8_decode(b64decode(data), "strict" if fatal else "replace", final)
    except UnicodeDecodeError:
        return None


SERVICES: dict[str, Callable[..., object]] = {
    "url.parse": _parse_url,
    "url.get": lambda href, field: getattr(URL(href), field),
    "url.set": _set_url_field,
    # ada_url raises on an escape that is not UTF-8, where the standard wants U+FFFD.
    "query.parse": lambda query: parse_qsl(query, keep_blank_values=True),
    "utf8.encode": str.encode,
    "utf8.decode": _decode_utf8,
    "random": os.urandom,
}
