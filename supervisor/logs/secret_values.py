"""The values of one plugin's secret settings, so that they are masked wherever it repeats them."""

import json
import re
from collections.abc import Iterator, Mapping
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
    """Added to on the event loop, and read from any thread."""

    def __init__(self) -> None:
        self._by_key: dict[str, list[frozenset[str]]] = {}
        # The longest first, since one may hold another.
        self.spellings: tuple[str, ...] = ()

    def add(self, values: Mapping[str, Any]) -> None:
        for key, value in values.items():
            new = frozenset(islice(_spellings(value), _MOST_SPELLINGS))
            earlier = [each for each in self._by_key.get(key, ()) if each != new]
            self._by_key[key] = [new, *earlier][:_VALUES_KEPT]
        found = {text for kept in self._by_key.values() for each in kept for text in each}
        self.spellings = tuple(sorted(found, key=len, reverse=True)[:_MOST_SPELLINGS])


def without_secrets(text: str, spellings: tuple[str, ...]) -> str:
    for secret in spellings:
        if len(secret) >= _SHORTEST_ANYWHERE:
            text = text.replace(secret, MASK)
        elif secret in text:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, text)
    return text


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
