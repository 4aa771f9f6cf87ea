"""Recognising credentials by name, and masking them in URLs and text.

A URL is edited as text, never parsed and rebuilt, so whatever is not masked keeps its exact bytes.
"""

import re
from functools import lru_cache
from typing import Final
from urllib.parse import unquote

MASK: Final = "[redacted]"

# A name is a credential's if one of its words is in the first set, or it holds one of the stems.
_WORDS: Final = frozenset(
    {"auth", "bearer", "hmac", "jwt", "otp", "pass", "pwd", "session", "sid", "sig", "sign"}
)
_STEMS: Final = re.compile(
    "authorization|cookie|credential|passphrase|passwd|password|secret|sessid|sessionid|signature"
    "|token|(?:access|api|app|auth|encryption|license|pass|private|signing|subscription)key"
)
# Too common as field names to mask there, but they are credentials in a query.
_QUERY_NAMES: Final = frozenset({"code", "key", "ticket"})

_WORD: Final = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# One pass finds all three, so that a parameter of a URL is not also taken for an assignment.
_SUSPECT: Final = re.compile(
    r"""
      (?P<url> (?: :// | \bmagnet:(?=\?) ) [^\s"<>]* )
    | (?P<scheme> \b (?: Bearer | [Aa]uthorization:\ ?Basic ) \ ) [\w.~+/=-]{8,}
    | (?<![\w-]) (?P<name> [\w-]{1,64} ) (?P<sign> = | ":\ ?" )
    """,
    re.VERBOSE,
)
_BARE_VALUE: Final = re.compile(r""""[^"]*"|'[^']*'|[^\s&;,]*""")
_QUOTED_VALUE: Final = re.compile(r'(?:[^"\\]|\\.)*')
_USERINFO: Final = re.compile("://[^/?#]*@")
_PARAMETER: Final = re.compile("(?<![^?&;])([^?&;=]*)=")
_LONGEST_NAME: Final = 256
_LONGEST_CACHED: Final = 2048


def is_credential(name: str) -> bool:
    return _is_credential(name[-_LONGEST_NAME:])


@lru_cache(maxsize=1024)
def _is_credential(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    return not _WORDS.isdisjoint(words) or _STEMS.search("".join(words)) is not None


def mask_text(text: str, *, every_value: bool = False) -> str:
    """Mask the URLs, `name=value` pairs, JSON members and bearer tokens in free text."""
    if "=" not in text and ":" not in text and "Bearer" not in text:
        return text
    mask = _mask_recent if len(text) <= _LONGEST_CACHED else _mask
    return mask(text, every_value)


def _mask(text: str, every_value: bool) -> str:
    pieces, position = [], 0
    while found := _SUSPECT.search(text, position):
        pieces.append(text[position : found.start()])
        position = found.end()
        if found["url"]:
            pieces.append(_mask_url(found["url"], every_value))
        elif found["scheme"]:
            pieces.append(found["scheme"] + MASK)
        else:
            pieces.append(found[0])
            pattern = _BARE_VALUE if found["sign"] == "=" else _QUOTED_VALUE
            value = is_credential(found["name"]) and pattern.match(text, position)
            if value and value[0]:
                pieces.append(MASK)
                position = value.end()
    return "".join(pieces) + text[position:]


# One task's URL is logged on its way into and out of every plugin in the chain.
_mask_recent: Final = lru_cache(maxsize=256)(_mask)


def _mask_url(url: str, every_value: bool) -> str:
    address, mark, query = url.partition("#")[0].partition("?")
    if "@" in address:
        address = _USERINFO.sub("://", address)
    if ";" in address:
        start, *parameters = address.split(";")
        address = ";".join([start, *(_mask_parameter(pair, False) for pair in parameters)])
    if query:
        query = "&".join([_mask_parameter(pair, every_value) for pair in query.split("&")])
    return address + mark + query


def _mask_parameter(pair: str, every_value: bool) -> str:
    name, equals, value = pair.partition("=")
    if every_value and name and not equals:
        return MASK
    if value and (every_value or _is_secret_parameter(name) or _wraps_credential(value)):
        return f"{name}={MASK}"
    return pair


def _is_secret_parameter(name: str) -> bool:
    name = unquote(name)
    return name.lower() in _QUERY_NAMES or is_credential(name)


def _wraps_credential(value: str) -> bool:
    """Whether a value, such as the target of a redirect, is itself a URL with a credential."""
    value = unquote(value)
    if "@" in value and _USERINFO.search(value):
        return True
    return "=" in value and any(map(_is_secret_parameter, _PARAMETER.findall(value)))


def without_userinfo(proxy: str) -> str:
    """For a proxy, which may be written with no scheme and then does not look like a URL."""
    return proxy if "://" in proxy else proxy.rpartition("@")[2]
