"""From a guest's options to its first request, and from a redirect to the next."""

import re
from dataclasses import replace
from typing import Final

from msgspec import UNSET

from hookrun.protocol.calls.http import FetchRequest, HttpRequest
from hookrun.protocol.codes import CapabilityCode, HttpCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.sources import SourceRefused, admit_headers
from hookrun.supervisor.net.route import Hop, Location, header_text_of

ORIGIN_BOUND_HEADERS: Final = frozenset({"authorization", "cookie"})
# These frame the message or choose the site. With them a guest could pass a second request off as
# a body, or reach another site behind a permitted address.
TRANSPORT_HEADERS: Final = frozenset(
    {
        "connection",
        "content-length",
        "expect",
        "host",
        "keep-alive",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)

_BODY_HEADERS: Final = frozenset(
    {"content-encoding", "content-language", "content-location", "content-type"}
)

_METHOD: Final = re.compile("[A-Z][A-Z_-]*")
_ANY_METHOD: Final = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
# The first opens a tunnel, and the second would echo a proxy's credentials.
_REFUSED_METHODS: Final = frozenset({"CONNECT", "TRACE"})


def first_hop(request: HttpRequest, body: bytes | None) -> Hop:
    if request.proxy is not UNSET:
        advice = "a plugin cannot choose a proxy; the operator sets `network.proxy`"
        raise HookError(HttpCode.GUEST_PROXY_NOT_ALLOWED, advice)
    if request.response_type is None:
        advice = 'set `responseType` to "text", "json", "bytes" or "none"'
        raise HookError(HttpCode.RESPONSE_TYPE_REQUIRED, advice)
    methods = _ANY_METHOD if isinstance(request, FetchRequest) else _METHOD
    if not methods.fullmatch(request.method) or request.method.upper() in _REFUSED_METHODS:
        raise HookError(CapabilityCode.BAD_ARGS, f"the method {request.method!r} cannot be sent")
    try:
        admit_headers(request.headers)
    except SourceRefused as refusal:
        raise HookError(CapabilityCode.BAD_ARGS, str(refusal)) from None

    given = {header.name.lower(): header.value.strip(" \t") for header in request.headers}
    headers = {name: value for name, value in given.items() if name not in TRANSPORT_HEADERS}
    if isinstance(request, FetchRequest):
        headers = {
            name: header_text_of(value.encode("latin-1", "replace"))
            for name, value in headers.items()
        }
    if request.range:
        headers["range"] = f"bytes={request.range.start}-{request.range.end}"
    return Hop(request.method, Location.parse(request.url), headers, body)


def next_hop(hop: Hop, redirect_to: str) -> Hop:
    """The method and the body stay whatever the status, as plugins see on Motrix."""
    location = Location.parse(redirect_to, hop.location)
    dropped = ORIGIN_BOUND_HEADERS if location.origin != hop.location.origin else ()
    headers = {name: value for name, value in hop.headers.items() if name not in dropped}
    return replace(hop, location=location, headers=headers)


def as_the_standard_says(hop: Hop, status: int) -> Hop:
    """What a redirect with this status makes of the method and the body, for `fetch`."""
    if status == 303 and hop.method in ("GET", "HEAD"):
        return hop
    if status == 303 or (status in (301, 302) and hop.method == "POST"):
        headers = {name: value for name, value in hop.headers.items() if name not in _BODY_HEADERS}
        return replace(hop, method="GET", headers=headers, body=None)
    return hop


def with_cookies(hop: Hop, cookies: str) -> Hop:
    headers = {name: value for name, value in hop.headers.items() if name != "cookie"}
    return replace(hop, headers={**headers, "cookie": cookies} if cookies else headers)
