"""Addresses within the console, wherever it is mounted."""

from typing import NamedTuple
from urllib.parse import quote, unquote, urlencode


def segment(name: str) -> str:
    """Any text as one part of a path. Servers decode `%2F`, and browsers resolve `..`."""
    escaped = quote(name, safe="", errors="surrogatepass").replace("~", "%7E").replace("%", "~")
    return f"~2E{escaped[1:]}" if escaped.startswith(".") else escaped


def name_in(segment: str) -> str:
    return unquote(segment.replace("~", "%"))


class Links(NamedTuple):
    root: str

    def __call__(self, *names: str, **query: object) -> str:
        given = urlencode({name: it for name, it in query.items() if it not in (None, "")})
        return f"{self.root}/{'/'.join(map(segment, names))}{'?' * bool(given)}{given}"

    def of_tenant(self, name: str) -> "Links":
        return Links(self("tenants", name))
