"""`http.request`, which the guest's `http.get` and `http.post` also send, and its `fetch`.

    http.request    HttpRequest + body, if any  -> HttpResponse + body
    http.fetch      FetchRequest + body, if any -> FetchResponse + body, still compressed

The guest SDK has already turned every form of body into bytes, and added the content type of a
JSON one. Unless `response_type` is "none", the reply has an attachment, even an empty one, with
`data_as` set to that type; the worker decodes and parses it. An aborted `signal` arrives as
`CancelCall`.
"""

from typing import Any, ClassVar, Final, Literal

from msgspec import UNSET

from hookrun.protocol import limits
from hookrun.protocol.bounds import check_text
from hookrun.protocol.dto import Count, Dto, Header, check_headers

DEFAULT_TIMEOUT_MS: Final = 30_000
MIN_TIMEOUT_MS: Final = 1_000
MAX_TIMEOUT_MS: Final = 300_000
DEFAULT_BODY_BYTES: Final = 50 * limits.MIB
MAX_REDIRECTS: Final = 10


class ByteRange(Dto, frozen=True):
    """Both ends are inclusive."""

    start: Count
    end: Count

    def __post_init__(self) -> None:
        if self.end < self.start:
            raise ValueError("`end` is before `start`")


class HttpRequest(Dto, frozen=True, kw_only=True):
    url: str
    # Upper case, but not yet known to be a token.
    method: str = "GET"
    # Names are lower case and distinct. Neither names nor values are yet known to be safe to send.
    headers: list[Header] = []
    # None is refused with `plugin.http.response_type_required`.
    response_type: Literal["text", "json", "bytes", "none"] | None = None
    timeout_ms: float | None = None
    max_body_bytes: float | None = None
    redirect: Literal["follow", "manual", "error"] = "follow"
    cookies: Literal["jar", "none"] = "none"
    range: ByteRange | None = None
    # Anything but UNSET is refused with `plugin.http.guest_proxy_not_allowed`.
    proxy: Any = UNSET

    max_redirects: ClassVar[int] = MAX_REDIRECTS

    def __post_init__(self) -> None:
        check_text("url", self.url, limits.URL_BYTES)
        check_text("method", self.method, limits.ID_BYTES)
        check_headers(self.headers)

    @property
    def timeout(self) -> float:
        """Seconds for all hops and the body together."""
        asked = DEFAULT_TIMEOUT_MS if self.timeout_ms is None else self.timeout_ms
        return min(max(asked, MIN_TIMEOUT_MS), MAX_TIMEOUT_MS) / 1000

    @property
    def body_limit(self) -> int:
        """The most response bytes to accept. Zero or less asks for the default."""
        if self.max_body_bytes is None or self.max_body_bytes <= 0:
            return DEFAULT_BODY_BYTES
        return int(min(self.max_body_bytes, limits.ATTACHMENT_BYTES))


class FetchRequest(HttpRequest, frozen=True, kw_only=True):
    """It follows the Fetch standard, in its redirects and in its Latin-1 headers."""

    response_type: Literal["bytes"] = "bytes"

    max_redirects: ClassVar[int] = 20


class ResponseHeader(Dto, frozen=True):
    name: str
    value: str


class HttpResponse(Dto, frozen=True, kw_only=True):
    status: int
    # Names are lower case, with an entry for each repeat.
    headers: list[ResponseHeader]
    final_url: str
    redirected: bool


class FetchResponse(HttpResponse, frozen=True, kw_only=True):
    status_text: str
    # The most that the body may expand to.
    body_limit: int
