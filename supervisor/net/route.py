"""One request and its response: what every way of reaching a server has in common."""

import re
from collections.abc import AsyncIterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from string import punctuation
from typing import NamedTuple, Protocol
from urllib.parse import quote, urlsplit

import ada_url

from hookrun.protocol.codes import HttpCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.hosts import DEFAULT_PORTS
from hookrun.protocol.limits import URL_BYTES

RESPONSE_HEADERS = 512
REDIRECTS = frozenset({301, 302, 303, 307, 308})
# A header's bytes that are not UTF-8 become lone surrogates, and go back as they came.
_KEEP = "surrogateescape"
# No name server takes such a host, and converting it to punycode would hold up the event loop.
_LONG_HOST = re.compile(
    r"[\x00- ]*+(?:[^:/\\?#]*+:|(?:[/\\][\t\n\r]*+){2})[/\\\t\n\r]*+[^/\\?#]{512}"
)


class Origin(NamedTuple):
    scheme: str
    # Without an IPv6 address's brackets, or a name's trailing dot.
    host: str
    port: int


@dataclass(frozen=True, slots=True)
class Location:
    """A normalised URL, in the pieces that a request needs. It has no fragment."""

    href: str
    origin: Origin
    authority: str
    # The path and the query.
    target: str

    @classmethod
    def parse(cls, text: str, base: "Location | None" = None) -> "Location":
        if len(text) > URL_BYTES:
            raise HookError(HttpCode.INVALID_URL, f"the URL is longer than {URL_BYTES} bytes")
        if _LONG_HOST.match(text):
            raise HookError(HttpCode.INVALID_URL, "the URL's host is too long")
        try:
            url = ada_url.URL(text, base.href if base else None)
        except ValueError:
            raise HookError(HttpCode.INVALID_URL, "the URL is not valid and absolute") from None
        scheme = url.protocol[:-1]
        if scheme not in DEFAULT_PORTS:
            only = f"only http and https URLs can be fetched, not {scheme[:16]}"
            raise HookError(HttpCode.SCHEME_NOT_ALLOWED, only)
        if url.username or url.password or _has_userinfo(text):
            advice = "a URL may not hold credentials; send an Authorization header"
            raise HookError(HttpCode.HOST_NOT_PERMITTED, advice)
        href, authority = url.href.partition("#")[0], url.host
        host = url.hostname.strip("[]").removesuffix(".")
        origin = Origin(scheme, host, int(url.port or DEFAULT_PORTS[scheme]))
        return cls(href, origin, authority, href.removeprefix(f"{scheme}://{authority}"))


def _has_userinfo(text: str) -> bool:
    """Parsing drops an empty one without trace."""
    try:
        return "@" in urlsplit(text).netloc
    except ValueError:
        return False


@dataclass(frozen=True, slots=True)
class Hop:
    method: str
    location: Location
    # Names are lower-case.
    headers: dict[str, str]
    body: bytes | None

    def wire_headers(self) -> list[tuple[bytes, bytes]]:
        headers = {"host": self.location.authority, **self.headers}
        if self.body is not None or self.method in ("POST", "PUT", "PATCH"):
            headers["content-length"] = str(len(self.body or b""))
        return [(name.encode(), header_bytes(value)) for name, value in headers.items()]


@dataclass(frozen=True, slots=True)
class Incoming:
    status: int
    # Names are lower-case.
    headers: list[tuple[str, str]]
    body: AsyncIterable[bytes]
    # The words after the status.
    reason: bytes = b""

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.headers if key == name]

    @property
    def moved_to(self) -> str | None:
        return next(iter(self.values("location")), None) if self.status in REDIRECTS else None


def header_text(headers: list[tuple[bytes, bytes]]) -> list[tuple[str, str]]:
    if len(headers) > RESPONSE_HEADERS:
        raise too_many_headers()
    named = [(name.decode().lower(), value) for name, value in headers]
    # A redirect leads to its exact bytes, in whatever encoding the server names its files.
    return [
        (name, quote(value, punctuation) if name == "location" else header_text_of(value))
        for name, value in named
    ]


def header_text_of(value: bytes) -> str:
    return value.decode(errors=_KEEP)


def header_bytes(value: str) -> bytes:
    return value.encode(errors=_KEEP)


def too_many_headers() -> OSError:
    return OSError(f"its answer has more than {RESPONSE_HEADERS} headers")


def network_failure(hop: Hop, error: Exception) -> HookError:
    cause = str(error) or type(error).__name__
    return HookError(HttpCode.NETWORK, f"the request to {hop.location.authority} failed: {cause}")


class Route(Protocol):
    def send(self, hop: Hop) -> AbstractAsyncContextManager[Incoming]:
        """Apply the network policy and send. Any failure, the body's too, is a HookError."""

    async def close(self) -> None: ...
