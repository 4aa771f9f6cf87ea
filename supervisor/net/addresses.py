"""What kind of place an IP address is."""

from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from typing import Final, Literal

Address = IPv4Address | IPv6Address
Scope = Literal["public", "private", "link-local"]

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
