"""Bounded GET requests over TLS, and the source that is one pinned URL."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Final, NamedTuple

from msgspec.structs import replace

from hookrun.protocol.codes import HttpCode, InstallCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.net.policy import NetworkPolicy
from hookrun.supervisor.net.route import Hop, Location
from hookrun.supervisor.net.sockets import SocketRoute
from hookrun.supervisor.plugins.archive import ARCHIVE_BYTES, SIGNATURE_BYTES, Fetched, too_large
from hookrun.supervisor.plugins.signatures import decoded
from hookrun.supervisor.settings.network import NetworkSettings
from hookrun.supervisor.settings.packages import PackageSettings

REDIRECTS: Final = 5


class Response(NamedTuple):
    status: int
    # Empty unless the status is 200.
    body: bytes
    moved_to: str | None
    # Its `WWW-Authenticate` and `Link` headers.
    challenges: str
    links: str


class HttpsClient:
    """Sends no cookie or credential of its own accord."""

    def __init__(self, route: SocketRoute) -> None:
        self._route = route

    async def get(self, at: Location, limit: int, headers: dict[str, str]) -> Response:
        if at.origin.scheme != "https":
            raise HookError(InstallCode.SOURCE_INVALID, f"{shown(at)} is not an HTTPS URL.")
        body = bytearray()
        hop = Hop("GET", at, {"user-agent": "hookrun", **headers}, None)
        async with self._route.send(hop) as got:
            if got.status == 200:
                async for piece in got.body:
                    body += piece
                    if len(body) > limit:
                        raise too_large(shown(at), limit)
            challenges, links = (", ".join(got.values(it)) for it in ("www-authenticate", "link"))
            return Response(got.status, bytes(body), got.moved_to, challenges, links)

    async def follow(
        self, at: Location, limit: int, check: Callable[[Location], None] = lambda _: None
    ) -> Response:
        """With no headers on any hop. A digest makes it safe, wherever the bytes come from."""
        for _ in range(REDIRECTS + 1):
            check(at)
            response = await self.get(at, limit, {})
            if response.moved_to is None:
                return response
            at = Location.parse(response.moved_to, at)
        raise unavailable(f"it was redirected more than {REDIRECTS} times", retryable=False)


@asynccontextmanager
async def connect(
    settings: PackageSettings, network: NetworkSettings
) -> AsyncIterator[HttpsClient]:
    # `network.private` restrains plugins. This address is the operator's own choice.
    policy = NetworkPolicy(replace(network, private="allow"))
    route = SocketRoute(policy)
    try:
        async with asyncio.timeout(settings.fetch_timeout):
            yield HttpsClient(route)
    except TimeoutError:
        late = f"it took longer than `packages.fetch_timeout`, {settings.fetch_timeout:g} s"
        raise unavailable(late) from None
    except HookError as error:
        if error.code == HttpCode.NETWORK:
            raise unavailable(error.message) from None
        if error.code in tuple(HttpCode):
            advice = f"Cannot fetch the package: {error.message}."
            raise HookError(InstallCode.SOURCE_INVALID, advice) from None
        raise
    finally:
        await route.close()


def shown(at: Location) -> str:
    """A query may hold a token."""
    return at.href.partition("?")[0]


def unavailable(why: str, *, retryable: bool = True) -> HookError:
    return HookError(
        InstallCode.SOURCE_UNAVAILABLE, f"Cannot fetch the package: {why}.", retryable=retryable
    )


def refused(at: Location, status: int, advice: str = "") -> HookError:
    passing = status >= 500 or status in (408, 429)
    return unavailable(f"{shown(at)} answered {status}{advice}", retryable=passing)


async def fetch_https(url: str, settings: PackageSettings, network: NetworkSettings) -> Fetched:
    async with connect(settings, network) as client:
        at = Location.parse(url)
        archive = await client.follow(at, ARCHIVE_BYTES)
        if archive.status != 200:
            raise refused(at, archive.status)
        signature = await _signature_beside(client, at)
    return Fetched(
        archive=archive.body,
        source=shown(at),
        origin=f"https://{at.authority}",
        # Some servers answer every path with a page.
        signatures=(signature,) if decoded(signature) else (),
    )


async def _signature_beside(client: HttpsClient, at: Location) -> bytes:
    """Empty if there is none. A fault that may pass must not make a signed package unsigned."""
    try:
        beside = Location.parse(f"{shown(at)}.sig")
        found = await client.follow(beside, SIGNATURE_BYTES)
    except HookError as error:
        if error.code == HttpCode.NETWORK:
            raise
        return b""
    if (refusal := refused(beside, found.status)).retryable:
        raise refusal
    return found.body
