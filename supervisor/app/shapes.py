"""An application's types, as JSON: msgspec reads them, or pydantic if they hold one of its own."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic, TypeVar, get_origin

import msgspec
from msgspec import NODEFAULT, inspect

from hookrun.protocol.exact_json import check_keys, exact_json, has_long_digits
from hookrun.supervisor.app.finishing import Finisher, parts_of

T = TypeVar("T")

_encode = msgspec.json.Encoder().encode


class Shape(Generic[T]):
    """Its methods raise ValueError, which names the field that is wrong.

    JSON is only ever made from the declared type, so a field that was never declared reaches no
    plugin.
    """

    def __init__(self, annotation: Any) -> None:
        """Raises TypeError for a type that JSON cannot hold."""
        self.annotation = annotation
        self._decode: Callable[[bytes], T]
        self._adapter: Any = None
        self._finish: Callable[[T], None] | None = None
        try:
            info = inspect.type_info(annotation)
            for part in parts_of(info):
                if isinstance(part, inspect.CustomType) and part.cls is not object:
                    raise TypeError(f"{part.cls.__name__} cannot be JSON")
            self._decode = msgspec.json.Decoder(annotation).decode
            if (finisher := Finisher(info)).needed:
                self._finish = finisher.finish
        except TypeError:
            # An application that has a model has imported pydantic.
            if "pydantic" not in sys.modules:
                raise
            self._adapter = _adapter(annotation)
            self._decode = partial(self._adapter.validate_json, strict=True)

    def read(self, field: str, data: bytes) -> T:
        """A guest's JSON, which holds no NaN."""
        value = self._decoded(field, self._decode, data)
        if has_long_digits(data):
            self.json_of(field, value)
        return value

    def write(self, field: str, value: object) -> tuple[T, bytes]:
        """The value in its declared type, and the JSON of just that."""
        if self._adapter:
            typed = self._decoded(field, self._adapter.validate_python, value)
            return typed, self.json_of(field, typed)
        given = exact_json(field, value, safe=True)
        typed = self._decoded(field, self._decode, given)
        if _encode(typed) == given:
            return typed, given
        check_keys(field, value)
        return typed, self.json_of(field, typed)

    def one_way_fields(self) -> list[str]:
        """Those that would be lost if it read what it had written."""
        return [*_one_way_fields(self._adapter.core_schema, {})] if self._adapter else []

    def schema(self, *, written: bool) -> dict[str, Any]:
        """The JSON Schema of what it reads, or of what it writes, where defaults are filled in."""
        if self._adapter:
            return _pydantic_schema(self._adapter, written)
        return _msgspec_schema(self.annotation, written)

    def json_of(self, field: str, value: T) -> bytes:
        if self._adapter:
            dump = partial(self._adapter.dump_python, mode="json", by_alias=True, warnings="error")
            value = self._decoded(field, dump, value)
        return exact_json(field, value, safe=True)

    def _decoded(self, field: str, check: Callable[[Any], T], given: object) -> T:
        try:
            value = check(given)
            if self._finish:
                self._finish(value)
            return value
        except RecursionError:
            raise ValueError(f"`{field}` is nested too deeply") from None
        except ValueError as error:
            raise ValueError(_problem(field, error)) from None


def _adapter(annotation: Any) -> Any:
    pydantic = sys.modules["pydantic"]
    try:
        return pydantic.TypeAdapter(annotation)
    except pydantic.PydanticUserError:
        raise TypeError(f"{annotation} cannot be JSON") from None


def _msgspec_schema(annotation: Any, written: bool) -> dict[str, Any]:
    # A schema does not tell a field with a default from one that may be absent. Its class does.
    classes = [
        part
        for part in parts_of(inspect.type_info(annotation))
        if written and hasattr(part, "fields") and not _omits_defaults(part.cls)
    ]
    (root, *references), definitions = msgspec.json.schema_components(
        [annotation, *(part.cls for part in classes)], schema_hook=lambda _: {"title": "object"}
    )
    for part, reference in zip(classes, references, strict=True):
        schema = definitions[reference["$ref"].removeprefix("#/$defs/")]
        if "prefixItems" in schema:
            schema["minItems"] = len(schema["prefixItems"])
        schema.setdefault("required", []).extend(
            field.encode_name
            for field in part.fields
            if field.default is not NODEFAULT or field.default_factory is not NODEFAULT
        )
    return {**root, "$defs": definitions}


def _omits_defaults(cls: Any) -> bool:
    config = getattr(get_origin(cls) or cls, "__struct_config__", None)
    return bool(config and config.omit_defaults)


def _pydantic_schema(adapter: Any, written: bool) -> dict[str, Any]:
    from pydantic.json_schema import GenerateJsonSchema

    class Generator(GenerateJsonSchema):
        def field_is_required(self, field: Any, total: bool) -> bool:
            if written and field["schema"]["type"] == "default":
                return not field.get("serialization_exclude_if")
            return super().field_is_required(field, total)

        def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
            return {}

        def emit_warning(self, kind: Any, detail: str) -> None:
            pass

    # Unlike `json_schema`, this leaves the outermost class among the definitions.
    wanted = (None, "serialization" if written else "validation")
    roots, document = adapter.json_schemas([(*wanted, adapter)], schema_generator=Generator)
    for schema in document.get("$defs", {}).values():
        if written and "prefixItems" in schema:
            schema["minItems"] = len(schema["prefixItems"])
    return {**roots[wanted], **document}


def _one_way_fields(schema: Any, config: dict[str, Any]) -> Iterator[str]:
    if isinstance(schema, dict):
        if schema.get("type") in ("model", "dataclass", "typed-dict"):
            config = schema.get("config", {})
        if schema.get("type") in ("model-fields", "dataclass-args", "typed-dict"):
            fields = schema["fields"]
            named = fields if isinstance(fields, dict) else {it["name"]: it for it in fields}
            yield from (name for name, it in named.items() if not _is_read_back(name, it, config))
        # In a table of fields, these two are names like any other.
        data = ("default", "metadata") if isinstance(schema.get("type"), str) else ()
        schema = [part for key, part in schema.items() if key not in data]
    for part in schema if isinstance(schema, list | tuple) else ():
        yield from _one_way_fields(part, config)


def _is_read_back(name: str, field: dict[str, Any], config: dict[str, Any]) -> bool:
    written, read = field.get("serialization_alias", name), field.get("validation_alias", name)
    by_name = config.get("validate_by_name") or config.get("populate_by_name")
    # An alias is a key, a path of keys, or a list of paths.
    fits = read in (written, [written]) or (isinstance(read, list) and [written] in read)
    return bool(fits or (by_name and written == name)) and not field.get("serialization_exclude")


def _problem(field: str, error: Exception) -> str:
    if errors := getattr(error, "errors", None):  # pydantic's
        first = errors()[0]
        path = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in first["loc"])
        return f"`{field}{path}`: {first['msg']}"
    problem, _, path = str(error).partition(" - at `$")
    return f"`{field}{path.removesuffix('`')}`: {problem}"
