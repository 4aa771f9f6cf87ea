"""URLs, parsed by the library that the supervisor uses."""

from contextlib import suppress

from ada_url import URL


def parse(text: str, base: str | None) -> str | None:
    try:
        return URL(text, base).href
    except ValueError:
        return None


def get_field(href: str, field: str) -> str:
    value: str = getattr(URL(href), field)
    return value


def set_field(href: str, field: str, value: str) -> str:
    url = URL(href)
    # The standard has a setter ignore a value that it cannot use.
    with suppress(ValueError):
        setattr(url, field, value)
    return url.href
