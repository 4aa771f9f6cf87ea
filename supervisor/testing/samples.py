"""A plain value of an application's type, for a first trial or a first test."""

import math
from collections.abc import Mapping
from typing import Any, Final

from hookrun.supervisor.app.shapes import Shape

_DEEPEST: Final = 12
_FORMATS: Final = {
    "date-time": "2030-01-02T03:04:05Z",
    "date": "2030-01-02",
    "time": "03:04:05Z",
    "partial-time": "03:04:05",
    "duration": "PT1S",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "decimal": "1.00",
    "email": "someone@example.com",
    "uri": "https://example.com/",
}
# A schema does not always say that text must be a time, or a number.
_GUESSES: Final = ("text", _FORMATS["date-time"], "1")


def sample_of(shape: Shape[Any]) -> Any:
    """In JSON's types. A pattern or a validator may still refuse it."""
    schema = shape.schema(written=False)
    samples = [_Sampler(schema.get("$defs", {}), text).value(schema, 0) for text in _GUESSES]
    return next((each for each in samples if fits(shape, each)), samples[0])


def fits(shape: Shape[Any], value: Any) -> bool:
    try:
        shape.write("value", value)
    except ValueError:
        return False
    return True


class _Sampler:
    def __init__(self, definitions: Mapping[str, Any], text: str) -> None:
        self._definitions = definitions
        self._text = text
        self._entered: list[str] = []

    def value(self, schema: Any, depth: int) -> Any:
        if not isinstance(schema, Mapping) or depth > _DEEPEST:
            return None
        if listed := schema.get("examples") or schema.get("enum"):
            return listed[0]
        if "const" in schema:
            return schema["const"]
        if "$ref" in schema:
            return self._named(schema["$ref"].rpartition("/")[2], depth)
        if options := schema.get("anyOf") or schema.get("oneOf"):
            values = (self.value(each, depth + 1) for each in options)
            return next((each for each in values if each is not None), None)
        return self._of_kind(schema, depth + 1)

    def _named(self, name: str, depth: int) -> Any:
        """A type that holds itself is left out the second time."""
        if name in self._entered:
            return None
        self._entered.append(name)
        value = self.value(self._definitions.get(name), depth)
        self._entered.pop()
        return value

    def _of_kind(self, schema: Mapping[str, Any], depth: int) -> Any:
        match schema.get("type"):
            case "object":
                fields, required = schema.get("properties", {}), schema.get("required", ())
                return {
                    name: self.value(fields[name], depth) for name in fields if name in required
                }
            case "array" if "prefixItems" in schema:
                return [self.value(each, depth) for each in schema["prefixItems"]]
            case "array":
                item = self.value(schema.get("items"), depth)
                return [] if item is None else [item] * max(schema.get("minItems", 1), 1)
            case "string":
                text = _FORMATS.get(schema.get("format", ""), self._text)
                return text.ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
            case "integer" | "number":
                least = schema.get("minimum", math.floor(schema.get("exclusiveMinimum", 0)) + 1)
                return min(max(least, 1), schema.get("maximum", math.inf))
            case "boolean":
                return False
        return None
