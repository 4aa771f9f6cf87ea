"""The `network` and `notify` tables: what may leave the machine."""

import os
import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Final, Literal

from msgspec import Meta

from hookrun.protocol.limits import MIB
from hookrun.supervisor.settings.table import Seconds, Table

# The last label starts with a letter, so that a mistyped address is not taken for a name.
_NAME: Final = re.compile(r"(\*\.)?([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*")
_Url = Annotated[
    str,
    Meta(
        pattern=r"\A[A-Za-z0-9]{1,32}://[^\r\n]*\Z", description="a URL such as ntfys://host/topic"
    ),
]


class NetworkSettings(Table, frozen=True, kw_only=True):
    # Whether plugins' requests, and the URLs that their hooks produce, may reach loopback and other
    # addresses that are not public.
    private: Literal["allow", "deny"] = "allow"
    # The same for named tenants. `"allow"` has no effect while `private` is `"deny"`.
    tenants_private: Literal["allow", "deny"] = "deny"
    # The exceptions to `"deny"`: addresses, CIDR ranges, host names and `*.suffix`.
    allow: list[str] = []
    # An HTTP or HTTPS proxy for plugins, package downloads and `hookctl get`. A task's own proxy
    # comes first, and environment variables are ignored.
    proxy: str | None = None
    # A file of PEM certificates that those requests trust, beside the system's and certifi's.
    ca_file: str | None = None
    # The request and response bodies that one plugin may have in memory at once.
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


class NotifySettings(Table, frozen=True, kw_only=True):
    # Up to 32 of Apprise's URLs. They need the extra `hookrun[library]`.
    urls: Annotated[list[_Url], Meta(max_length=32)] = []
    # The seconds for each notification. Keep it short of a hook's deadline.
    timeout: Seconds = 8


def parse_exception(entry: str) -> IPv4Network | IPv6Network | str:
    name = entry.lower().removesuffix(".")
    if _NAME.fullmatch(name):
        return name
    try:
        return ip_network(entry, strict=False)
    except ValueError:
        forms = "an address, a CIDR range, an ASCII host name or `*.suffix`"
        raise ValueError(f"`allow` holds {entry!r}, which is not {forms}") from None
