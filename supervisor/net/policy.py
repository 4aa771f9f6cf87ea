"""Which addresses a guest may reach, and which a hook may send the downloader to."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from typing import Final, Literal

from msgspec.structs import replace

from hookrun.protocol.codes import HttpCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.hosts import Target
from hookrun.protocol.sources import SourceRefused
from hookrun.supervisor.settings.network import NetworkSettings, parse_exception
from hookrun.supervisor.tools.threads import Threads

Address = IPv4Address | IPv6Address
Scope = Literal["public", "private", "link-local"]
# From a host name to its IP addresses, best first. Raises OSError if it has none.
Resolver = Callable[[str], Awaitable[Sequence[str]]]

LOOKUP_SECONDS: Final = 10
_LOOKUP_THREADS: Final = 16
_NAT64: Final = IPv6Network("64:ff9b::/96")


def literal(host: str) -> Address | None:
    try:
        return ip_address(host.strip("[]"))
    except ValueError:
        return None


def unwrapped(address: Address) -> Address:
    """Where packets end up, for an IPv6 address that only carries an IPv4 one."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def scope_of(address: Address) -> Scope:
    address = unwrapped(address)
    if address.is_link_local:
        return "link-local"
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    special = site_local or address.is_multicast or address.is_reserved
    return "public" if address.is_global and not special else "private"


class NetworkPolicy:
    def __init__(self, settings: NetworkSettings, resolver: Resolver | None = None) -> None:
        self.settings = settings
        self.restricts_output = settings.private == "deny"
        exceptions = [parse_exception(entry) for entry in settings.allow]
        self._names = [entry for entry in exceptions if isinstance(entry, str)]
        self._ranges = [entry for entry in exceptions if not isinstance(entry, str)]
        self._given_resolver = resolver
        self._resolver = resolver or self._ask_the_system
        # A lookup cannot be cancelled, so stuck ones must hold up nothing else.
        self._lookups = Threads(_LOOKUP_THREADS)

    def for_named_tenants(self) -> "NetworkPolicy":
        """Never wider than this one."""
        private = "deny" if self.restricts_output else self.settings.tenants_private
        return NetworkPolicy(replace(self.settings, private=private), self._given_resolver)

    def permits(self, host: str, address: Address) -> bool:
        scope = scope_of(address)
        if scope == "private" and self.restricts_output:
            return self._excepts(host) or any(unwrapped(address) in span for span in self._ranges)
        return scope != "link-local"

    async def addresses(self, host: str) -> list[Address]:
        """Those of the host's addresses that we may connect to. There is at least one."""
        found = await self._resolve(host)
        if permitted := [address for address in found if self.permits(host, address)]:
            return permitted
        raise _refusal(host, found[0])

    async def admit_host(self, host: str) -> None:
        """Check a host that someone else connects to, by whichever address they like."""
        try:
            found = await self._resolve(host)
        except HookError:
            if self.restricts_output and not self._excepts(host):
                raise
            return  # A proxy may know names that we do not.
        for address in found:
            if not self.permits(host, address):
                raise _refusal(host, address)

    async def admit_output(self, url: str) -> None:
        """Check a URL that a hook produced."""
        if not self.restricts_output:
            return
        target = Target.parse(url)
        if target is None:
            raise SourceRefused("invalidHost", "the URL has no host that can be checked")
        try:
            await self.admit_host(target.host)
        except HookError as error:
            raise SourceRefused("privateNetwork", error.message) from None

    def _excepts(self, host: str) -> bool:
        return any(
            f".{host}".endswith(name[1:]) if name[0] == "*" else host == name
            for name in self._names
        )

    async def _resolve(self, host: str) -> list[Address]:
        if address := literal(host):
            return [address]
        try:
            async with asyncio.timeout(LOOKUP_SECONDS):
                found = [ip_address(text) for text in dict.fromkeys(await self._resolver(host))]
        except (OSError, UnicodeError) as error:
            cause = str(error) or "the lookup timed out"
            raise HookError(HttpCode.NETWORK, f"cannot resolve {host}: {cause}") from error
        if not found:
            raise HookError(HttpCode.NETWORK, f"cannot resolve {host}: it has no address")
        return found

    async def _ask_the_system(self, host: str) -> list[str]:
        lookup = self._lookups.run(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
        return [str(found[4][0]) for found in await lookup]


def _refusal(host: str, address: Address) -> HookError:
    # The address is left out: a guest must not learn the layout of a network it may not reach.
    if scope_of(address) == "link-local":
        why = "is at a link-local address, which plugins never reach"
    else:
        why = "is at a private address; add it to `network.allow` if plugins should reach it"
    return HookError(HttpCode.ADDRESS_REFUSED, f"{host} {why}")
