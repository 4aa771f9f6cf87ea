"""Making a copy of an entry's message and fields that is bounded and safe to keep."""

import re
from dataclasses import dataclass
from itertools import islice
from typing import Any, Final

import msgspec

from hookrun.protocol.logs import LogEntry
from hookrun.protocol.text import well_formed
from hookrun.supervisor.logs.credentials import MASK, is_credential, mask_text, without_userinfo
from hookrun.supervisor.logs.secret_values import without_secrets

STRING_CHARACTERS: Final = 16_384
DEPTH: Final = 8
MEMBERS: Final = 256
# With JSON's worst escaping, an entry still fits half of the smallest log.
ENTRY_CHARACTERS: Final = 65_536
TRUNCATED: Final = "[truncated]"

# Each value is charged this as well, which bounds a crowd of numbers or empty containers.
_VALUE_CHARACTERS: Final = 24
# Most names and values are short words, with nothing to mask or cut.
_is_plain: Final = re.compile(r"[A-Za-z0-9_.-]{0,64}").fullmatch
# Tools that flatten an entry must not let these shadow its own members.
_RESERVED: Final = frozenset({"ts", "time", "level", "msg"})


@dataclass(frozen=True)
class Strictness:
    masks: bool
    masks_every_query_value: bool
    omitted: frozenset[str]


_BODIES: Final = frozenset({"body", "requestbody", "responsebody"})
_HEADERS: Final = frozenset({"headers", "requestheaders", "responseheaders"})
VERBOSE: Final = Strictness(False, False, frozenset())
NORMAL: Final = Strictness(True, False, _BODIES)
EXPORT: Final = Strictness(True, True, _BODIES | _HEADERS)


def scrub(
    message: str, fields: Any, strictness: Strictness, secrets: tuple[str, ...] = ()
) -> tuple[str, dict[str, Any]]:
    """`secrets` are masked at any strictness: an export could not find them later."""
    scrubber = _Scrubber(strictness, secrets)
    message = scrubber.text(message)
    if fields is None:
        return message, {}
    copy = scrubber.members(fields if isinstance(fields, dict) else {"value": fields}, 1)
    if not _RESERVED.isdisjoint(copy):
        copy = {f"_{name}" if name in _RESERVED else name: item for name, item in copy.items()}
    return message, copy


def redacted(entry: LogEntry) -> LogEntry:
    """The entry as it may be shared, however it was captured."""
    message, fields = scrub(entry.message, entry.fields, EXPORT)
    return msgspec.structs.replace(entry, message=message, fields=fields, raw=False)


class _Scrubber:
    __slots__ = ("room", "secrets", "strictness")

    def __init__(self, strictness: Strictness, secrets: tuple[str, ...]) -> None:
        self.secrets = secrets
        self.strictness = strictness
        self.room = ENTRY_CHARACTERS

    def text(self, text: str) -> str:
        if self.secrets:
            text = without_secrets(text, self.secrets)
        if _is_plain(text):
            self.room -= len(text)
            return text
        most = max(min(STRING_CHARACTERS, self.room), len(TRUNCATED))
        too_long = len(text) > 2 * most
        if self.strictness.masks:
            # Masked before the cut, which could part a password from the `@` that reveals it.
            text = mask_text(text[: 2 * most], every_value=self.strictness.masks_every_query_value)
        if too_long or len(text) > most:
            text = text[: most - len(TRUNCATED)] + TRUNCATED
        self.room -= len(text)
        return well_formed(text)

    def value(self, value: Any, depth: int) -> Any:
        self.room -= _VALUE_CHARACTERS
        if isinstance(value, str):
            return self.text(value)
        if self.secrets and isinstance(value, int | float) and str(value) in self.secrets:
            return MASK
        if value is None or isinstance(value, float):
            return value
        if isinstance(value, int):
            return value if value.bit_length() < 64 else TRUNCATED
        if depth >= DEPTH:
            return TRUNCATED
        if isinstance(value, dict):
            return self.members(value, depth + 1)
        if isinstance(value, list | tuple):
            return self.items(value, depth + 1)
        return self.value(msgspec.to_builtins(value, enc_hook=str), depth)

    def members(self, members: dict[Any, Any], depth: int) -> dict[str, Any]:
        if "value" in members and self.names_credential(members.get("name")):
            members = {**members, "value": MASK}
        copy: dict[str, Any] = {}
        for count, key in enumerate(members):
            if count == MEMBERS or self.room <= 0:
                copy[TRUNCATED] = True
                break
            name, value = self.text(str(key)), members[key]
            if name == "proxy" and isinstance(value, str) and self.strictness.masks:
                value = without_userinfo(value)
            if name.lower().replace("_", "") not in self.strictness.omitted:
                hidden = value is not None and self.names_credential(name)
                copy[name] = self.value(MASK if hidden else value, depth)
        return copy

    def items(self, items: list[Any] | tuple[Any, ...], depth: int) -> list[Any]:
        if len(items) == 2 and _is_header_name(items[0]) and self.names_credential(items[0]):
            items = (items[0], MASK)
        copy = []
        for item in islice(items, MEMBERS):
            if self.room <= 0:
                break
            copy.append(self.value(item, depth))
        return copy if len(copy) == len(items) else [*copy, TRUNCATED]

    def names_credential(self, name: object) -> bool:
        return self.strictness.masks and isinstance(name, str) and is_credential(name)


def _is_header_name(item: object) -> bool:
    """Tells a `[name, value]` pair from a list of two URLs."""
    return isinstance(item, str) and item.replace("-", "_").isidentifier()
