"""A sandbox's `fetch`. Only a sandbox that has `hosts` imports this.

Whoever writes an address or `localhost` in `hosts` means it. A name is another matter: its owner
can point it anywhere, so it reaches a private address only if `network` allows that.
"""

from typing import Final

from hookrun.protocol.calls.http import FetchRequest
from hookrun.protocol.codes import HttpCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.hosts import HostPattern, Target
from hookrun.protocol.limits import MIB
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.net.fetcher import Caller, Fetcher, Share
from hookrun.supervisor.net.policy import Address, NetworkPolicy, literal, scope_of
from hookrun.supervisor.runtime.capability import Attached
from hookrun.supervisor.sandbox.options import Setup
from hookrun.supervisor.settings.network import NetworkSettings

# The fetcher's words for a plugin, and ours.
_REWORDED: Final = {
    "the plugin's `hostPermissions`, or the operator's `hosts`": "the sandbox's `hosts`",
    "the plugin's heap can take; raise `requestedHeapMB`": "the heap can take; raise `memory_mb`",
    "plugin's requests": "sandbox's requests",
    "plugins": "sandboxes",
    ", or use `range`": "",
}
_SPEAK_OF_PLUGINS: Final = {
    HttpCode.HOST_NOT_PERMITTED,
    HttpCode.ADDRESS_REFUSED,
    HttpCode.RESPONSE_TOO_LARGE,
    HttpCode.BUFFER_FULL,
}


class _Policy(NetworkPolicy):
    def __init__(self, settings: NetworkSettings, named: set[str]) -> None:
        super().__init__(settings)
        self._named = named

    def permits(self, host: str, address: Address) -> bool:
        if host in self._named and (literal(host) or address.is_loopback):
            return scope_of(address) != "link-local"
        return super().permits(host, address)


class Network:
    def __init__(self, setup: Setup, clock: Clock) -> None:
        assert setup.network is not None
        self._patterns = [*filter(None, map(HostPattern.parse, setup.hosts))]
        exact = {each.host for each in self._patterns if each.host and not each.subdomains}
        self._named = {host for host in exact if host == "localhost" or literal(host)}
        policy = _Policy(setup.network, {host.strip("[]") for host in self._named})
        self._fetcher = Fetcher(policy, clock)
        self._caller = Caller(Share(policy), self._may_reach, None, setup.memory_mb * MIB)

    async def open(self) -> None:
        """Load the client now, and not on a call's time."""
        await self._fetcher.open_route(self._caller.share.policy)

    async def close(self) -> None:
        await self._fetcher.close()

    async def fetch(self, request: FetchRequest, body: bytes | None) -> Attached:
        try:
            return Attached(*await self._fetcher.fetch(self._caller, request, body))
        except HookError as error:
            if error.code in _SPEAK_OF_PLUGINS:
                # What comes before the first space is the guest's own host or URL.
                subject, _, rest = error.message.partition(" ")
                for theirs, ours in _REWORDED.items():
                    rest = rest.replace(theirs, ours)
                error.message = f"{subject} {rest}"
            raise

    def _may_reach(self, target: Target) -> bool:
        # Or a wildcard would open every port of a private host that is named with one.
        by_name = target.host in self._named
        return any(
            each.matches(target)
            for each in self._patterns
            if not by_name or (each.host == target.host and not each.subdomains)
        )
