"""The values of secret settings, so that they are masked wherever a plugin repeats them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Final
from urllib.parse import quote, quote_plus

from hookrun.supervisor.logs.credentials import MASK

# Of each setting. A plugin may still hold an earlier value, and is handed one when it changes.
_VALUES_KEPT: Final = 4
# Each is looked for in every string of the log.
_MOST_SPELLINGS: Final = 1024
# A shorter one is masked only as a whole word, or it would be found all over the text.
_SHORTEST_ANYWHERE: Final = 6


class SecretValues:
    """One plugin's. Added to on the event loop, and read from any thread."""

    def __init__(self) -> None:
        self._by_key: dict[str, list[frozenset[str]]] = {}
        self.spellings: tuple[str, ...] = ()

    def add(self, values: Mapping[str, Any]) -> None:
        for key, value in values.items():
            new = frozenset(islice(_spellings(value), _MOST_SPELLINGS))
            earlier = [each for each in self._by_key.get(key, ()) if each != new]
            self._by_key[key] = [new, *earlier][:_VALUES_KEPT]
        found = {text for kept in self._by_key.values() for each in kept for text in each}
        self.spellings = _longest_first(found)


class TenantSecrets:
    """Those of all a tenant's plugins, since one may put its secret in a URL that the next gets.

    They are for logs alone. Masking them in what a guest can read would confirm its guesses.
    """

    def __init__(self) -> None:
        self._plugins: set[SecretValues] = set()
        self._spellings: tuple[str, ...] | None = ()

    @property
    def spellings(self) -> tuple[str, ...]:
        if self._spellings is None:
            found = {text for each in self._plugins for text in each.spellings}
            self._spellings = _longest_first(s for s in found if len(s) >= _SHORTEST_ANYWHERE)
        return self._spellings

    def update(self, plugin: SecretValues) -> None:
        self._plugins.add(plugin)
        self._spellings = None

    def forget(self, plugin: SecretValues) -> None:
        self._plugins.discard(plugin)
        self._spellings = None


def without_secrets(text: str, spellings: tuple[str, ...]) -> str:
    for secret in spellings:
        if len(secret) >= _SHORTEST_ANYWHERE:
            text = text.replace(secret, MASK)
        elif secret in text:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, text)
    return text


def _longest_first(spellings: Iterable[str]) -> tuple[str, ...]:
    """Since one may hold another."""
    return tuple(sorted(spellings, key=len, reverse=True)[:_MOST_SPELLINGS])


def _spellings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _spellings(item)
    elif isinstance(value, str) and (text := value.strip()):
        # As it is, in JSON, from `encodeURIComponent`, and from `URLSearchParams`.
        yield text
        yield json.dumps(text, ensure_ascii=False)[1:-1]
        yield quote(text, safe="!*'()")
        yield quote_plus(text, safe="*").replace("~", "%7E")
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield str(value).removesuffix(".0")
