"""The rules of a plugin's cookie jar."""

import re
from bisect import bisect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from itertools import accumulate
from typing import Any, Final

from hookrun.journal.store.cookies import Cookie, StoreCookies, live_cookies
from hookrun.journal.store.store import Store
from hookrun.journal.writer.cells import Claim
from hookrun.protocol.text import well_formed
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.net.policy import literal
from hookrun.supervisor.net.route import Location, header_bytes

COOKIE_BYTES: Final = 4096
COOKIES_PER_RESPONSE: Final = 128
COOKIE_HEADER_BYTES: Final = 64 * 1024

_CONTROL: Final = re.compile("[\x00-\x08\x0a-\x1f\x7f]")
_SECONDS: Final = re.compile("-?[0-9]+")
_LONGEST_AGE: Final = 10**10
_ATTRIBUTES: Final = 16


@dataclass(frozen=True)
class Jar:
    """One plugin's cookies, with the authority of one invocation."""

    store: Store
    clock: Clock
    plugin_id: str
    claims: Callable[[], Sequence[Claim]]
    from_database: Callable[[Awaitable[Any]], Awaitable[Any]]

    async def header_for(self, location: Location) -> str:
        now = unix_ms(self.clock)
        reading = self.store.read(live_cookies, self.plugin_id, location.origin.host, now)
        return cookie_header(await self.from_database(reading), location)

    async def remember(self, location: Location, set_cookies: list[str]) -> None:
        now = unix_ms(self.clock)
        lines = set_cookies[:COOKIES_PER_RESPONSE]
        parsed = (parse_set_cookie(line, location.origin.host, now) for line in lines)
        if cookies := [cookie for cookie in parsed if cookie]:
            write = StoreCookies(self.plugin_id, cookies, now)
            await self.from_database(self.store.writer.write(write, self.claims()))


def parse_set_cookie(line: str, host: str, now_ms: int) -> Cookie | None:
    """None for a line that a browser would ignore as well."""
    pair, *rest = line.split(";", _ATTRIBUTES + 1)[: _ATTRIBUTES + 1]
    name, equals, value = (part.strip(" \t") for part in pair.partition("="))
    too_long = len(header_bytes(line)) > COOKIE_BYTES
    if not (name and equals) or too_long or _CONTROL.search(name + value):
        return None
    parts = (attribute.partition("=") for attribute in rest)
    attributes = {key.strip().lower(): text.strip() for key, _, text in parts}

    domain = attributes.get("domain", "").lower().removeprefix(".")
    # An address has no subdomains, and a top-level domain is nobody's site.
    shared = "." in domain and _within(host, domain) and not literal(host)
    if domain and domain != host and not shared:
        return None
    path = attributes.get("path", "")
    return Cookie(
        domain=domain if shared else host,
        path=well_formed(path) if path.startswith("/") else "/",
        name=name,
        value=value,
        host_only=not shared,
        secure="secure" in attributes,
        expires_at=_expiry(attributes, now_ms),
    )


def cookie_header(cookies: Iterable[Cookie], location: Location) -> str:
    path, encrypted = location.target.partition("?")[0], location.origin.scheme == "https"
    sent = [c for c in cookies if _covers(c.path, path) and (encrypted or not c.secure)]
    sent.sort(key=lambda cookie: (-len(cookie.path), cookie.name))
    pairs = [f"{cookie.name}={cookie.value}" for cookie in sent]
    ends = list(accumulate(len(header_bytes(pair)) + 2 for pair in pairs))
    return "; ".join(pairs[: bisect(ends, COOKIE_HEADER_BYTES + 2)])


def applies(cookie: Cookie, host: str, now_ms: int) -> bool:
    """For cookies held in memory, what `live_cookies` decides for stored ones."""
    live = cookie.expires_at is None or cookie.expires_at > now_ms
    return live and (host == cookie.domain if cookie.host_only else _within(host, cookie.domain))


def _within(host: str, domain: str) -> bool:
    return f".{host}".endswith(f".{domain}")


def _covers(prefix: str, path: str) -> bool:
    return path == prefix or path.startswith(prefix if prefix.endswith("/") else f"{prefix}/")


def _expiry(attributes: dict[str, str], now_ms: int) -> int | None:
    if age := _SECONDS.fullmatch(attributes.get("max-age", "")):
        return now_ms + max(0, min(int(age[0]), _LONGEST_AGE)) * 1000
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(attributes.get("expires", ""))
        return int(date.replace(tzinfo=date.tzinfo or UTC).timestamp() * 1000)
    return None
