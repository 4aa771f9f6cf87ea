"""The `network` table."""

import os
import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Final, Literal

from msgspec import Meta

from hookrun.protocol.limits import MIB
from hookrun.supervisor.settings.table import Table

# The last label starts with a letter, so that a mistyped address is not taken for a name.
_NAME: Final = re.compile(r"(\*\.)?([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*")


class NetworkSettings(Table, frozen=True, kw_only=True):
    # Whether guests and hook-produced URLs may reach loopback and private ranges.
    private: Literal["allow", "deny"] = "allow"
    # The same for the plugins of named tenants.
    tenants_private: Literal["allow", "deny"] = "deny"
    # Exceptions to "deny": addresses, CIDR ranges, host names and `*.suffix` patterns.
    allow: list[str] = []
    proxy: str | None = None
    # Certificates to trust beside the usual ones.
    ca_file: str | None = None
    # The request and response bodies that one plugin may have in the host's memory at once.
    max_buffered_bytes: Annotated[int, Meta(ge=MIB, le=4096 * MIB)] = 64 * MIB

    def __post_init__(self) -> None:
        for entry in self.allow:
            parse_exception(entry)
        if self.ca_file is not None and not os.path.isabs(self.ca_file):
            raise ValueError("`ca_file` must be an absolute path")
        if self.proxy is not None:
            from hookrun.protocol.sources import SourceRefused, admit_proxy

            try:
                admit_proxy(self.proxy)
            except SourceRefused as refusal:
                raise ValueError(str(refusal)) from None


def parse_exception(entry: str) -> IPv4Network | IPv6Network | str:
    name = entry.lower().removesuffix(".")
    if _NAME.fullmatch(name):
        return name
    try:
        return ip_network(entry, strict=False)
    except ValueError:
        forms = "an address, a CIDR range, an ASCII host name or `*.suffix`"
        raise ValueError(f"`allow` holds {entry!r}, which is not {forms}") from None
