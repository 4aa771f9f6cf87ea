"""Host permissions: `scheme://host/path-glob` patterns, matched one URL component at a time.

The same matcher selects `beforeCreate` plugins and guards each hop of a guest's request.
"""

import re
from collections.abc import Iterable
from typing import Final, NamedTuple

from ada_url import normalize_url

ALL_URLS: Final = "<all_urls>"

_SCHEMES: Final = {"http": ("http",), "https": ("https",), "*": ("http", "https")}
DEFAULT_PORTS: Final = {"http": 80, "https": 443}
_PATTERN = re.compile(
    r"(?P<scheme>\*|https?)://"
    r"(?:\*|(?P<subdomains>\*\.)?(?P<name>[^\s/\\?#@:*%\[\]]+)|(?P<ipv6>\[[0-9A-Fa-f:.]+\]))"
    r"(?::(?P<port>[0-9]{1,5}))?(?P<path>/[^\s#]*)"
)
_SERIALIZED = re.compile(r"(https?)://(\[[^\]]*\]|[^:/]*)(?::([0-9]+))?([^?#]*)(\?[^#]+)?")
# Looked for before parsing, which drops an empty user name and is quadratic in a Unicode host.
_USERINFO_OR_LONG_HOST = re.compile(r"[^:]*+:[/\\\t\n\r]*+(?:[^/\\?#@]*+@|[^/\\?#]{512})")
_ESCAPE = re.compile("%[0-9A-Fa-f]{2}")
_IPV4 = re.compile(r"[0-9]+(?:\.[0-9]+){3}")


class Target(NamedTuple):
    """The parts of an HTTP URL that a permission can speak of."""

    scheme: str
    host: str
    # With the query.
    path: str
    port: int

    @classmethod
    def parse(cls, url: str) -> "Target | None":
        """None unless `url` is a valid HTTP or HTTPS URL without credentials."""
        if _USERINFO_OR_LONG_HOST.match(url):
            return None
        try:
            parts = _SERIALIZED.match(normalize_url(url))
        except ValueError:
            return None
        if parts is None:
            return None
        scheme, host, port, path, query = parts.groups("")
        number = int(port) if port else DEFAULT_PORTS[scheme]
        return cls(scheme, host.removesuffix("."), _upper_escapes(path + query), number)


class HostPattern(NamedTuple):
    schemes: tuple[str, ...]
    # None for any host.
    host: str | None
    subdomains: bool
    # The literal pieces of the path, between its stars.
    pieces: tuple[str, ...]
    # None for any port.
    port: int | None

    @classmethod
    def parse(cls, pattern: str) -> "HostPattern | None":
        parts = _PATTERN.fullmatch("*://*/*" if pattern == ALL_URLS else pattern)
        if parts is None:
            return None
        host = None
        if written := parts["name"] or parts["ipv6"]:
            target = Target.parse(f"http://{written}/")
            if target is None or not target.host:
                return None
            host = target.host
            # Whoever consents to `0x7f.1` cannot see that it means this machine.
            if _IPV4.fullmatch(host) and host != written.removesuffix("."):
                return None
        pieces = tuple(_upper_escapes(parts["path"]).split("*"))
        port = int(parts["port"]) if parts["port"] else None
        return cls(_SCHEMES[parts["scheme"]], host, bool(parts["subdomains"]), pieces, port)

    def matches(self, target: Target) -> bool:
        scheme, host, path, port = target
        return (
            scheme in self.schemes
            and self.port in (None, port)
            and (
                self.host is None
                or host == self.host
                or (self.subdomains and host.endswith(f".{self.host}"))
            )
            and (self.pieces == ("/", "") or _glob_matches(self.pieces, path))
        )


class HostMatcher:
    """A set of patterns, parsed once. An invalid pattern matches nothing."""

    __slots__ = ("_patterns", "exact_hosts")

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = tuple(filter(None, map(HostPattern.parse, patterns)))
        exact = [p.host for p in self._patterns if p.host is not None and not p.subdomains]
        # Every host that can match, for use as an index; None if a wildcard leaves that open.
        self.exact_hosts = frozenset(exact) if len(exact) == len(self._patterns) else None

    def matches(self, target: Target | None) -> bool:
        if target is not None:
            for pattern in self._patterns:
                if pattern.matches(target):
                    return True
        return False


def as_pattern(host: str) -> str:
    """The pattern for a short form: `example.com`, `*.example.com` or `https://example.com:8443`."""
    scheme, _, rest = host.partition("://") if "://" in host else ("*", "", host)
    if host == ALL_URLS or "/" in rest.removesuffix("/"):
        return host if host == ALL_URLS else f"{scheme}://{rest}"
    return f"{scheme}://{rest.removesuffix('/')}/*"


def is_broad(pattern: str) -> bool:
    """Whether a pattern reaches every host, which a consent prompt must point out."""
    parsed = HostPattern.parse(pattern)
    return parsed is not None and parsed.host is None


def _upper_escapes(text: str) -> str:
    return _ESCAPE.sub(lambda escape: escape[0].upper(), text) if "%" in text else text


def _glob_matches(pieces: tuple[str, ...], text: str) -> bool:
    """Take each piece at its first occurrence: unlike a regex, this never backtracks."""
    if len(pieces) == 1:
        return text == pieces[0]
    first, *middle, last = pieces
    position, end = len(first), len(text) - len(last)
    if position > end or not text.startswith(first) or not text.endswith(last):
        return False
    for piece in middle:
        found = text.find(piece, position, end)
        if found < 0:
            return False
        position = found + len(piece)
    return True
