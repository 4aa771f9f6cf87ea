"""The bounded subset of JSON Schema that describes settings and command payloads."""

import json
from collections.abc import Iterator
from typing import Any, Final

from hookrun.protocol.codes import ManifestCode
from hookrun.protocol.limits import SAFE_INTEGER
from hookrun.protocol.manifest.document import member, misspelling_of, quoted
from hookrun.protocol.manifest.model import Problem, Schema
from hookrun.protocol.manifest.shapes import (
    ANYTHING,
    BOOLEAN,
    NUMBER,
    STRING,
    Shape,
    integer,
    invalid,
    list_of,
    object_of,
    one_of,
    text,
)

# Of the compact JSON, in UTF-16 units as JavaScript counts them.
SCHEMA_LENGTH: Final = 8192
SCHEMA_DEPTH: Final = 8
SCHEMA_ENUM_MEMBERS: Final = 256
SCHEMA_PROPERTIES: Final = 128


# JSON Schema's other constraints. To pass one over would admit values that its author ruled out.
_UNSUPPORTED: Final = frozenset(
    {
        *("$ref", "$dynamicRef", "$recursiveRef", "allOf", "anyOf", "oneOf", "not"),
        *("if", "then", "else", "const", "multipleOf", "exclusiveMinimum", "exclusiveMaximum"),
        *("minItems", "maxItems", "uniqueItems", "prefixItems", "additionalItems"),
        *("contains", "minContains", "maxContains", "unevaluatedItems", "unevaluatedProperties"),
        *("minProperties", "maxProperties", "patternProperties", "propertyNames"),
        *("dependencies", "dependentRequired", "dependentSchemas"),
    }
)


def is_ignored(keyword: str) -> bool:
    """Whether a keyword is unknown, constrains nothing, and is no slip for one that does."""
    if keyword in _KEYWORDS or keyword in _UNSUPPORTED:
        return False
    return misspelling_of(keyword, _KEYWORDS) in (None, "title", "description")


def _node(value: Any, path: str) -> Iterator[Problem]:
    if isinstance(value, dict):
        for key in sorted(_UNSUPPORTED.intersection(value)):
            advice = f"is not supported; a schema can use: {', '.join(_KEYWORDS)}"
            yield invalid(member(path, key), advice)
        value = {k: v for k, v in value.items() if k not in _UNSUPPORTED and not is_ignored(k)}
    yield from _NODE(value, path)


def _flag_or_node(value: Any, path: str) -> Iterator[Problem]:
    if isinstance(value, dict):
        yield from _node(value, path)
    elif not isinstance(value, bool):
        yield invalid(path, "must be true, false or a schema")


_LENGTH = integer(0, SAFE_INTEGER, "a whole number, 0 or more")
_KEYWORDS: Final[dict[str, Shape]] = {
    "type": one_of("string", "number", "integer", "boolean", "object", "array", "null"),
    "properties": object_of({}, {}, others=_node),
    "items": _node,
    "required": list_of(STRING),
    "enum": list_of(ANYTHING),
    "pattern": STRING,
    "minimum": NUMBER,
    "maximum": NUMBER,
    "minLength": _LENGTH,
    "maxLength": _LENGTH,
    "additionalProperties": _flag_or_node,
    "default": ANYTHING,
    "secret": BOOLEAN,
    "title": text(128),
    "description": text(512),
}
_NODE = object_of({}, _KEYWORDS)


def nodes(schema: Schema, path: str, depth: int = 1) -> Iterator[tuple[Schema, str, int]]:
    """Each node of a well-formed schema, with its field path and depth."""
    yield schema, path, depth
    for name, child in schema.get("properties", {}).items():
        yield from nodes(child, member(f"{path}.properties", name), depth + 1)
    for keyword in ("items", "additionalProperties"):
        if isinstance(child := schema.get(keyword), dict):
            yield from nodes(child, f"{path}.{keyword}", depth + 1)


def bounded_schema(value: Any, path: str) -> Iterator[Problem]:
    compact = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if (length := len(compact.encode("utf-16-le")) // 2) > SCHEMA_LENGTH:
        yield _refused(
            path, f"is {length} characters as compact JSON; the limit is {SCHEMA_LENGTH}"
        )
        return
    if malformed := list(_node(value, path)):
        yield from malformed
        return
    members = 0
    for node, node_path, depth in nodes(value, path):
        members += len(node.get("enum", ()))
        if depth == SCHEMA_DEPTH + 1:
            yield _refused(node_path, f"is nested deeper than {SCHEMA_DEPTH} schemas")
        if len(node.get("properties", ())) > SCHEMA_PROPERTIES:
            yield _refused(node_path, f"has more than {SCHEMA_PROPERTIES} properties")
    if members > SCHEMA_ENUM_MEMBERS:
        yield _refused(path, f"has {members} enum members; the limit is {SCHEMA_ENUM_MEMBERS}")


def public_schema_problems(schema: Schema, path: str) -> Iterator[Problem]:
    """Other plugins rely on a public command's schemas, so those may leave nothing implied."""
    for node, node_path, _ in nodes(schema, path):
        if "secret" in node:
            yield _refused(f"{node_path}.secret", "is for settings only; remove it")
        if "properties" in node and "type" not in node:
            yield _refused(node_path, 'has `properties`, so it needs `"type": "object"`')
        for name in node.get("required", ()):
            if name not in node.get("properties", ()):
                yield _refused(
                    f"{node_path}.required", f"names {quoted(name)}; add it to `properties`"
                )


def _refused(field: str, message: str) -> Problem:
    return invalid(field, message, ManifestCode.SCHEMA_INVALID)
