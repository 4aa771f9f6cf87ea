"""Checks a value against a schema that a plugin declared.

The schema is walked once, and each keyword is tried on all the values that stand at its place, so
the cost is in step with the value's size. General validators do not suit untrusted schemas: those
in Python take seconds for a long list, and jsonschema-rs cannot be interrupted, though an `enum`
of fractions keeps it busy for 20 s.
"""

import asyncio
import json
import math
import time
from bisect import bisect
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import accumulate, chain, islice
from typing import Any, Final

from hookrun.protocol.codes import CommandCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.document import quoted
from hookrun.protocol.manifest.locales import PLACEHOLDER
from hookrun.protocol.manifest.model import Schema
from hookrun.protocol.text import clipped, printable
from hookrun.supervisor.capabilities.patterns import Patterns
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.tools.threads import Threads

# Of the checking thread's own CPU, so that a busy or suspended host costs a plugin nothing.
CPU_SECONDS: Final = 1.0

_REPORTED: Final = 16
_PROBLEM_BYTES: Final = 600
# A value this small is checked in less time than the trip to a thread takes.
_INLINE_BYTES: Final = 256
_NUMBERS: Final = (int, float)
_TYPES: Final[dict[str, tuple[tuple[type, ...], str]]] = {
    "string": ((str,), "text"),
    "number": (_NUMBERS, "a number"),
    "integer": ((int,), "a whole number"),
    "boolean": ((bool,), "true or false"),
    "object": ((dict,), "an object"),
    "array": ((list,), "a list"),
    "null": ((type(None),), "null"),
}

# Which of the values is at fault, the path within it, and the rule that it breaks.
Fault = tuple[int, str, str]


class _Checking:
    """A part of an instance, so that one plugin's slow checks hold up no other's."""

    def __init__(self, _: Instance | None) -> None:
        self.thread = Threads(1)
        self.pattern_turn = asyncio.Lock()


class Schemas:
    def __init__(self, patterns: Patterns) -> None:
        self._patterns = patterns
        self._unowned = _Checking(None)

    async def problems(
        self, schema: Schema, value: Any, asker: Instance | None = None, size: int | None = None
    ) -> list[str]:
        """What is wrong with decoded JSON, each with its path. The value is never quoted.

        `asker` is the plugin whose thread does the work, and `size` the value's length as JSON.
        """
        check = SchemaCheck(schema, value, asker.id if asker else None)
        own = asker.part(_Checking) if asker else self._unowned
        if size is not None and size <= _INLINE_BYTES:
            problems = check.run()
        else:
            problems = await own.thread.run(check.run)
        if problems or not check.texts:
            return problems
        texts = {pattern: list(each) for pattern, each in check.texts.items()}
        async with own.pattern_turn:
            verdicts = await self._patterns.test(texts)
        if all(map(all, verdicts)):
            return []
        for (pattern, each), found in zip(texts.items(), verdicts, strict=True):
            check.texts[pattern] = dict(zip(each, found, strict=True))
        return await own.thread.run(check.run)


class SchemaCheck:
    def __init__(self, schema: Schema, value: Any, plugin_id: str | None = None) -> None:
        self._schema = schema
        self._value = value
        self._plugin_id = plugin_id
        self._deadline = 0.0
        # By pattern, whether each text matches. It is taken to, until a worker has tried it.
        self.texts: defaultdict[str, dict[str, bool]] = defaultdict(dict)

    def run(self) -> list[str]:
        self._deadline = time.thread_time() + CPU_SECONDS
        faults = islice(self._faults(self._schema, [self._value]), _REPORTED)
        return [clipped(printable(f"`${at}` {rule}"), _PROBLEM_BYTES) for _, at, rule in faults]

    def _faults(self, node: Schema, values: list[Any]) -> Iterator[Fault]:
        if time.thread_time() > self._deadline:
            slow = f"the schema took over {CPU_SECONDS:g} s on this value; simplify it"
            raise HookError(CommandCode.SCHEMA_COMPILE_FAILED, slow, plugin_id=self._plugin_id)
        yield from _type_and_range_faults(node, values)
        if "enum" in node:
            members = set(map(_hashable, node["enum"]))
            for n, value in enumerate(map(_hashable, values)):
                if value not in members:
                    yield n, "", f"must be one of: {_listed(node['enum'])}"
        if "pattern" in node:
            for n, value in enumerate(values):
                if type(value) is str and not self.texts[node["pattern"]].setdefault(value, True):
                    yield n, "", _pattern_in_words(node)
        if "items" in node:
            yield from self._item_faults(node["items"], values)
        if node.keys() & {"properties", "required", "additionalProperties"}:
            yield from self._member_faults(node, values)

    def _item_faults(self, node: Schema, values: list[Any]) -> Iterator[Fault]:
        lists = [value if type(value) is list else () for value in values]
        starts = [0, *accumulate(map(len, lists))]
        for item, path, rule in self._faults(node, list(chain.from_iterable(lists))):
            n = bisect(starts, item) - 1
            yield n, f"[{item - starts[n]}]{path}", rule

    def _member_faults(self, node: Schema, values: list[Any]) -> Iterator[Fault]:
        known, others = node.get("properties", {}), node.get("additionalProperties", True)
        required = dict.fromkeys(node.get("required", ()))
        # Where the members of each known key stand, and under None those of all the others.
        places: defaultdict[str | None, list[tuple[int, str]]] = defaultdict(list)
        for n, value in enumerate(values):
            if type(value) is dict:
                for key in required:
                    if key not in value:
                        yield n, "", f"needs the key {quoted(key)}"
                for key in value:
                    places[key if key in known else None].append((n, key))
        for name, held in places.items():
            child = others if name is None else known[name]
            if child is False:
                for n, key in held:
                    yield n, "", f"has the unknown key {quoted(key)}; it can have: {_listed(known)}"
            elif child is not True:
                for member, path, rule in self._faults(child, [values[n][key] for n, key in held]):
                    n, key = held[member]
                    yield n, f".{key[:64]}{path}", rule


def _type_and_range_faults(node: Schema, values: list[Any]) -> Iterator[Fault]:
    if "type" in node:
        types, words = _TYPES[node["type"]]
        for n, value in enumerate(values):
            # JavaScript cannot tell 1.0 from 1.
            if type(value) not in types and not (
                int in types and type(value) is float and value.is_integer()
            ):
                yield n, "", f"must be {words}"
    if "minimum" in node or "maximum" in node:
        least, most = node.get("minimum", -math.inf), node.get("maximum", math.inf)
        for n, value in enumerate(values):
            if type(value) in _NUMBERS and not least <= value <= most:
                yield n, "", f"must be {_span(least, most)}"
    if "minLength" in node or "maxLength" in node:
        least, most = node.get("minLength", -math.inf), node.get("maxLength", math.inf)
        for n, value in enumerate(values):
            if type(value) is str and not least <= len(value) <= most:
                yield n, "", f"must have a length of {_span(least, most)}"


def _hashable(value: Any) -> Hashable:
    """Equal for the same JSON: 1 is 1.0, and is not true."""
    if type(value) is list:
        return tuple(map(_hashable, value))
    if type(value) is dict:
        return frozenset(zip(value, map(_hashable, value.values()), strict=True))
    return (bool, value) if type(value) is bool else value


def _pattern_in_words(node: Schema) -> str:
    words = node.get("description")
    if not words or PLACEHOLDER.fullmatch(words):
        return f"must match the regular expression {node['pattern']}"
    return f"has the wrong form: {words.removesuffix('.')}"


def _span(least: float, most: float) -> str:
    if least == -math.inf:
        return f"at most {most}"
    return f"at least {least}" if most == math.inf else f"{least} to {most}"


def _listed(values: Iterable[Any]) -> str:
    return ", ".join(json.dumps(value, ensure_ascii=False) for value in values) or "none"
