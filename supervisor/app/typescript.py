"""An application's types and functions, as TypeScript declarations. They go by way of JSON Schema.

A class may need two declarations. What a plugin is given has every field that has a default, and
what it gives back may leave those out. The first is then `Cart` and the second `CartInit`.
"""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from textwrap import indent
from typing import Any, Final

from hookrun.supervisor.app.functions import Function, Parameter
from hookrun.supervisor.app.shapes import Shape

# These can name no type, or no parameter.
_KEYWORDS: Final = """
    any arguments as asserts await bigint boolean break case catch class const continue debugger
    default delete do else enum eval export extends false finally for function globalThis if
    implements import in infer instanceof interface intrinsic keyof let never new null number
    object package private protected public readonly return static string super switch symbol this
    throw true try typeof undefined unique unknown var void while with yield
"""
_RESERVED: Final = frozenset(_KEYWORDS.split())
_SCALARS: Final = {
    "string": "string",
    "integer": "number",
    "number": "number",
    "boolean": "boolean",
    "null": "null",
}
# Stands for a definition until all are known and can be named. Text is escaped, so holds no NUL.
_PLACEHOLDER: Final = re.compile(r"\0(\d+)\0")


def api_declaration(functions: Mapping[str, Function]) -> str:
    """A whole `.d.ts` for a global `api`. Its types are in a namespace, as in `api.Order`."""
    types = Declarations()
    api = f"declare const api: {types.api(functions)};\n"
    api, definitions = types.finish(api, taken={"Promise"}, prefix="api.")
    if not definitions:
        return api
    return f"{api}\ndeclare namespace api {{\n{indented(definitions)}}}\n"


@dataclass
class _Definition:
    title: str
    to_guest: bool
    comment: str
    body: str = ""


class Declarations:
    """Its methods give types with placeholders in them, which `finish` replaces with names."""

    def __init__(self) -> None:
        self._definitions: list[_Definition] = []

    def shape(self, shape: Shape[Any], *, to_guest: bool) -> str:
        return self.schema(shape.schema(written=to_guest), to_guest=to_guest)

    def schema(self, schema: Mapping[str, Any], *, to_guest: bool) -> str:
        return _Translator(schema, to_guest, self._definitions).type(schema)

    def api(self, functions: Mapping[str, Function]) -> str:
        tree: dict[str, Any] = {}
        for name, function in functions.items():
            *path, last = name.split(".")
            branch = tree
            for word in path:
                branch = branch.setdefault(word, {})
            branch[last] = function
        return self._branch(tree)

    def finish(self, text: str, *, taken: Collection[str], prefix: str = "") -> tuple[str, str]:
        """`text` with names in it, and the declarations of those names. None is in `taken`."""
        groups = self._groups()
        first: dict[int, _Definition] = {}
        pairs = zip(groups, self._definitions, strict=True)
        for group, definition in sorted(pairs, key=lambda pair: not pair[1].to_guest):
            first.setdefault(group, definition)
        names = _names(first, {*taken, *_RESERVED})

        def named(text: str, prefix: str = "") -> str:
            return _filled(text, lambda index: prefix + names[groups[index]])

        return named(text, prefix), "\n".join(
            f"{each.comment}export type {names[group]} = {named(each.body)};\n"
            for group, each in first.items()
        )

    def _groups(self) -> list[int]:
        """Those of one title share a number until they, or what they refer to, prove to differ."""
        groups = _numbered([(each.title, each.comment) for each in self._definitions])
        while True:
            bodies = [_filled(each.body, groups.__getitem__) for each in self._definitions]
            finer = _numbered(list(zip(groups, bodies, strict=True)))
            if finer == groups:
                return groups
            groups = finer

    def _branch(self, tree: dict[str, Any]) -> str:
        return braced(
            [
                f"readonly {key(word)}: {self._branch(each)};"
                if isinstance(each, dict)
                else f"{comment(each.doc)}readonly {key(word)}: {self._signature(each)};"
                for word, each in tree.items()
            ]
        )

    def _signature(self, function: Function) -> str:
        taken = {*_RESERVED}
        parameters = ", ".join(self._parameter(each, taken) for each in function.parameters)
        return f"({parameters}) => Promise<{self.shape(function.returns, to_guest=True)}>"

    def _parameter(self, parameter: Parameter, taken: set[str]) -> str:
        name, kind = _free(parameter.name, taken), self.shape(parameter.shape, to_guest=False)
        if parameter.variadic:
            return f"...{name}: {_operand(kind)}[]"
        return f"{name}{'?' * parameter.optional}: {kind}"


class _Translator:
    """Of one schema. What TypeScript cannot say, such as a pattern, is left to the run."""

    def __init__(
        self, root: Mapping[str, Any], to_guest: bool, definitions: list[_Definition]
    ) -> None:
        self._named = {f"#/$defs/{name}": each for name, each in root.get("$defs", {}).items()}
        self._to_guest = to_guest
        self._anything = "any" if to_guest else "unknown"
        self._definitions = definitions
        self._placeholders: dict[str, str] = {}

    def type(self, schema: Any) -> str:
        if not isinstance(schema, Mapping):
            return self._anything if schema else "never"
        if schema.get("$ref") in self._named:
            return self._reference(schema["$ref"])
        if "const" in schema or "enum" in schema:
            values = [schema["const"]] if "const" in schema else schema["enum"]
            return _union([json.dumps(value) for value in values])
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return _union([self.type(each) for each in options])
        if parts := schema.get("allOf"):
            return " & ".join(_operand(self.type(each)) for each in parts)
        kinds = schema.get("type", "object" if "properties" in schema else None)
        kinds = kinds if isinstance(kinds, list) else [kinds]
        return _union([self._of_kind(kind, schema) for kind in kinds])

    def _reference(self, reference: str) -> str:
        if reference not in self._placeholders:
            schema = self._named[reference]
            title = schema.get("title") or reference.rpartition("/")[2]
            definition = _Definition(title, self._to_guest, comment(schema.get("description")))
            self._placeholders[reference] = f"\0{len(self._definitions)}\0"
            self._definitions.append(definition)
            definition.body = self.type(schema)
        return self._placeholders[reference]

    def _of_kind(self, kind: str | None, schema: Mapping[str, Any]) -> str:
        if kind == "array":
            return self._array(schema)
        if kind == "object":
            return self._object(schema) if "properties" in schema else self._dictionary(schema)
        return _SCALARS.get(kind or "", self._anything)

    def _array(self, schema: Mapping[str, Any]) -> str:
        if "prefixItems" not in schema and schema.get("maxItems") != 0:
            return f"{_operand(self.type(schema.get('items', True)))}[]"
        items = [
            self.type(each) if at < schema.get("minItems", 0) else f"{_operand(self.type(each))}?"
            for at, each in enumerate(schema.get("prefixItems", ()))
        ]
        if rest := schema.get("items"):
            items.append(f"...{_operand(self.type(rest))}[]")
        return f"[{', '.join(items)}]"

    def _object(self, schema: Mapping[str, Any]) -> str:
        required, members = set(schema.get("required", ())), []
        for name, field in schema["properties"].items():
            notes = field if isinstance(field, Mapping) else {}
            optional = name not in required
            default = json.dumps(notes["default"]) if optional and "default" in notes else None
            members.append(
                f"{comment(notes.get('description'), default)}"
                f"{key(name)}{'?' * optional}: {self.type(field)};"
            )
        if schema.get("additionalProperties", False) is not False:
            members.append(f"[key: string]: {self._anything};")
        return braced(members)

    def _dictionary(self, schema: Mapping[str, Any]) -> str:
        values = [*schema.get("patternProperties", {}).values()]
        value = _union([*map(self.type, values or [schema.get("additionalProperties", True)])])
        keys = schema.get("propertyNames")
        if isinstance(keys, Mapping):
            listed = self._named.get(keys.get("$ref", ""), keys).get("enum")
            if listed and all(isinstance(each, str) for each in listed):
                return f"{{ [key in {self.type(keys)}]?: {value} }}"
        return f"{{ [key: string]: {value} }}"


def key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_$][\w$]*", name, re.ASCII) else json.dumps(name)


def comment(text: str | None, default: str | None = None) -> str:
    """JSDoc, with the end of its line. Nothing in `text` can close it, or be taken for a tag."""
    text = re.sub(r"(?<!\S)@", r"\\@", (text or "").strip())
    lines = [*text.splitlines(), *([f"@default {default}"] if default else [])]
    lines = [re.sub(r"[\0-\x08\x0e-\x1f]", " ", line).replace("*/", r"*\/") for line in lines]
    if len(lines) < 2:
        return "".join(f"/** {line} */\n" for line in lines)
    return "".join(["/**\n", *(f" * {line}".rstrip() + "\n" for line in lines), " */\n"])


def braced(members: list[str]) -> str:
    return "{\n" + indented("\n".join(members)) + "\n}" if members else "{}"


def indented(text: str) -> str:
    return indent(text, "  ")


def _union(options: list[str]) -> str:
    return " | ".join(dict.fromkeys(options)) or "never"


def _operand(kind: str) -> str:
    return f"({kind})" if " | " in kind or " & " in kind else kind


def _filled(text: str, name: Callable[[int], object]) -> str:
    return _PLACEHOLDER.sub(lambda found: str(name(int(found[1]))), text)


def _numbered(values: list[Any]) -> list[int]:
    numbers: dict[Any, int] = {}
    return [numbers.setdefault(value, len(numbers)) for value in values]


def _names(definitions: Mapping[int, _Definition], taken: set[str]) -> dict[int, str]:
    given = {each.title for each in definitions.values() if each.to_guest}
    return {
        group: _free(
            _identifier(each.title) + "Init" * (not each.to_guest and each.title in given), taken
        )
        for group, each in definitions.items()
    }


def _identifier(title: str) -> str:
    """`Page[list[shop.Order]]` becomes `Page_list_Order`."""
    plain = re.sub(r"[\w<>]+\.", "", title)
    name = "_".join("".join(c if f"_{c}".isidentifier() else " " for c in plain).split())
    return name if name.isidentifier() else f"_{name}"


def _free(name: str, taken: set[str]) -> str:
    """Takes the name that it gives."""
    free, number = name, 1
    while free in taken:
        number += 1
        free = f"{name}{number}"
    taken.add(free)
    return free
