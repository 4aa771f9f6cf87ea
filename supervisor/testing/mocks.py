"""The network as a plugin on trial sees it: canned answers, and a record of what was asked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

import httpx

from hookrun.protocol.records import Record


class SentRequest(Record, frozen=True, kw_only=True):
    method: str
    url: str
    headers: dict[str, str]
    body: str
    # None if no mock matched.
    status: int | None


@dataclass(frozen=True, kw_only=True)
class Mock:
    # A whole URL, in which `*` stands for anything.
    pattern: str
    method: str | None = None
    status: int = 200
    headers: Mapping[str, str]
    body: bytes

    def matches(self, request: httpx.Request) -> bool:
        glob = re.sub(r"[?\[]", r"[\g<0>]", self.pattern)
        return self.method in (None, request.method) and fnmatchcase(str(request.url), glob)


class MockNetwork(httpx.AsyncBaseTransport):
    def __init__(self) -> None:
        self.mocks: list[Mock] = []
        self.sent: list[SentRequest] = []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        mock = next((mock for mock in reversed(self.mocks) if mock.matches(request)), None)
        self.sent.append(
            SentRequest(
                method=request.method,
                url=str(request.url),
                headers=dict(request.headers),
                body=request.content.decode(errors="replace"),
                status=mock.status if mock else None,
            )
        )
        if mock is None:
            raise httpx.ConnectError("a trial has no network, and no mock matches the URL")
        body = b"" if request.method == "HEAD" else mock.body
        headers = {"content-length": str(len(mock.body)), **mock.headers}
        return httpx.Response(mock.status, headers=headers, stream=httpx.ByteStream(body))
