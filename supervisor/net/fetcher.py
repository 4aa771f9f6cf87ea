"""Carries out a guest's request, hop by hop, within its permissions and limits."""

from __future__ import annotations

import asyncio
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final, Protocol

from hookrun.protocol.calls.http import (
    FetchRequest,
    FetchResponse,
    HttpRequest,
    HttpResponse,
    ResponseHeader,
)
from hookrun.protocol.codes import HttpCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.hosts import Target
from hookrun.protocol.text import well_formed
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.net.hops import as_the_standard_says, first_hop, next_hop, with_cookies
from hookrun.supervisor.net.policy import NetworkPolicy
from hookrun.supervisor.net.route import Hop, Incoming, Location, Route, header_bytes
from hookrun.supervisor.tools.threads import in_thread

if TYPE_CHECKING:
    import httpx

    from hookrun.supervisor.runtime.instance import Instance

CONNECTIONS: Final = 16


class CookieJar(Protocol):
    async def header_for(self, location: Location) -> str: ...

    async def remember(self, location: Location, set_cookies: list[str]) -> None: ...


@dataclass(frozen=True)
class Caller:
    share: Share
    may_reach: Callable[[Target], bool]
    jar: CookieJar | None
    # A larger body is not worth reading. Whether a smaller one fits, only the worker can tell.
    heap_bytes: int


class Share:
    """What one plugin's requests in flight may hold of the host's sockets and memory."""

    def __init__(self, policy: NetworkPolicy) -> None:
        self.policy = policy
        # Further requests wait their turn, within their own timeout.
        self.connections = asyncio.Semaphore(CONNECTIONS)
        self._max_bytes = policy.settings.max_buffered_bytes
        self._held = 0

    @contextmanager
    def holding(self) -> Iterator[Callable[[int], None]]:
        """Gives a function that charges bytes to the plugin until the block ends.

        It refuses rather than waits: half-read bodies would wait for one another for ever.
        """
        mine = 0

        def hold(size: int) -> None:
            nonlocal mine
            if self._held + size > self._max_bytes:
                raise HookError(
                    HttpCode.BUFFER_FULL,
                    f"this plugin's requests in flight would hold more than {self._max_bytes} "
                    "bytes (`network.max_buffered_bytes`); make fewer at once",
                )
            mine += size
            self._held += size

        try:
            yield hold
        finally:
            self._held -= mine


class Fetcher:
    def __init__(
        self, policy: NetworkPolicy, clock: Clock, transport: httpx.AsyncBaseTransport | None = None
    ) -> None:
        self._policy = policy
        self._clock = clock
        self._transport = transport
        self._tenants_policy = policy.for_named_tenants()
        # A connection that one policy allowed is never used under the other.
        self._routes: dict[NetworkPolicy, Route] = {}
        self._opening = asyncio.Lock()

    def new_share(self, instance: Instance) -> Share:
        return Share(self._tenants_policy if instance.tenant.prefix else self._policy)

    async def fetch(
        self, caller: Caller, request: HttpRequest, body: bytes | None
    ) -> tuple[HttpResponse, bytes]:
        hop = first_hop(request, body)
        _check_permission(caller, hop)
        share, loop = caller.share, asyncio.get_running_loop()
        try:
            async with asyncio.timeout(None) as deadline:
                timer = self._clock.call_later(
                    request.timeout, lambda: deadline.reschedule(loop.time())
                )
                try:
                    with share.holding() as hold:
                        hold(len(body or b""))
                        async with share.connections:
                            return await self._follow(caller, request, hop, hold)
                finally:
                    timer.cancel()
        except TimeoutError:
            late = f"{hop.location.authority} did not finish answering in {request.timeout:g} s"
            raise HookError(HttpCode.TIMEOUT, late) from None

    async def close(self) -> None:
        for route in self._routes.values():
            await route.close()

    async def _follow(
        self, caller: Caller, request: HttpRequest, hop: Hop, hold: Callable[[int], None]
    ) -> tuple[HttpResponse, bytes]:
        policy = caller.share.policy
        route = self._routes.get(policy) or await self.open_route(policy)
        jar = caller.jar if request.cookies == "jar" else None
        for redirects in range(request.max_redirects + 1):
            sent = with_cookies(hop, await jar.header_for(hop.location)) if jar else hop
            async with route.send(sent) as incoming:
                if jar:
                    await jar.remember(hop.location, incoming.values("set-cookie"))
                if incoming.moved_to is None or request.redirect == "manual":
                    limit = self._body_limit(caller, request)
                    response = _response(request, hop, incoming, redirects > 0, limit[0])
                    if request.response_type == "none":
                        return response, b""
                    return response, await _read(hop, incoming, limit, hold)
            if request.redirect == "error":
                moved = f'{hop.location.authority} redirected, and `redirect` is "error"'
                raise HookError(HttpCode.REDIRECT_NOT_ALLOWED, moved)
            hop = next_hop(hop, incoming.moved_to)
            if isinstance(request, FetchRequest):
                hop = as_the_standard_says(hop, incoming.status)
            _check_permission(caller, hop)
        endless = f"redirected more than {request.max_redirects} times"
        raise HookError(HttpCode.TOO_MANY_REDIRECTS, endless)

    def _body_limit(self, caller: Caller, request: HttpRequest) -> tuple[int, str]:
        """The tightest limit, and what to do about it."""
        asked = (
            "`fetch` reads"
            if isinstance(request, FetchRequest)
            else "`maxBodyBytes` allows; raise it"
        )
        return min(
            (request.body_limit, asked),
            (caller.heap_bytes, "the plugin's heap can take; raise `requestedHeapMB`"),
            (self._policy.settings.max_buffered_bytes, "`network.max_buffered_bytes` allows"),
        )

    async def open_route(self, policy: NetworkPolicy) -> Route:
        async with self._opening:
            if policy not in self._routes:
                self._routes[policy] = await in_thread(self._build_route, policy)
            return self._routes[policy]

    def _build_route(self, policy: NetworkPolicy) -> Route:
        # Imported at the first request, and off the loop: most hosts never make one.
        if self._transport is not None:
            from hookrun.supervisor.net.adapter import AdapterRoute

            return AdapterRoute(policy, self._transport)
        from hookrun.supervisor.net.sockets import SocketRoute, preload

        preload()
        return SocketRoute(policy)


def _response(
    request: HttpRequest, hop: Hop, incoming: Incoming, redirected: bool, limit: int
) -> HttpResponse:
    status, url = incoming.status, hop.location.href
    if not isinstance(request, FetchRequest):
        headers = [ResponseHeader(name, well_formed(it)) for name, it in incoming.headers]
        return HttpResponse(status=status, headers=headers, final_url=url, redirected=redirected)
    return FetchResponse(
        status=status,
        status_text=incoming.reason.decode("latin-1"),
        headers=[
            ResponseHeader(name, header_bytes(it).decode("latin-1"))
            for name, it in incoming.headers
        ],
        final_url=url,
        redirected=redirected,
        body_limit=limit,
    )


def _check_permission(caller: Caller, hop: Hop) -> None:
    target = Target.parse(hop.location.href)
    if target is None or not caller.may_reach(target):
        # No query: a redirect's may hold a credential that was not meant for this plugin.
        place = hop.location.href.partition("?")[0][:512]
        outside = f"{place} is outside the plugin's `hostPermissions`, or the operator's `hosts`"
        raise HookError(HttpCode.HOST_NOT_PERMITTED, outside)


async def _read(
    hop: Hop, incoming: Incoming, limit: tuple[int, str], hold: Callable[[int], None]
) -> bytes:
    most, advice = limit

    def check(size: int) -> None:
        if size > most:
            excess = f"the response is larger than the {most} bytes that {advice}, or use `range`"
            raise HookError(HttpCode.RESPONSE_TOO_LARGE, excess)

    if hop.method != "HEAD" and incoming.status not in (204, 304):
        for length in incoming.values("content-length"):
            check(int(length[:20]) if length.isdecimal() else 0)
    body = io.BytesIO()
    async for piece in incoming.body:
        check(body.tell() + len(piece))
        hold(len(piece))
        body.write(piece)
    return body.getvalue()
