"""An application's types, as JSON: msgspec reads them, or pydantic if they hold one of its own."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import inspect

from hookrun.protocol.exact_json import exact_json

T = TypeVar("T")

_exact = partial(exact_json, safe=True)


class Shape(Generic[T]):
    """Its methods raise ValueError, which names the field that is wrong.

    Each gives the value in its declared type, and the JSON of just that, so that a field which was
    never declared reaches no plugin.
    """

    def __init__(self, annotation: Any) -> None:
        """Raises TypeError for a type that JSON cannot hold."""
        self.annotation = annotation
        self._decode: Callable[[bytes], T]
        self._adapter: Any = None
        try:
            for unknown in _unknown_classes(inspect.type_info(annotation), set()):
                raise TypeError(f"{unknown.__name__} cannot be JSON")
            self._decode = msgspec.json.Decoder(annotation).decode
        except TypeError:
            # An application that has a model has imported pydantic.
            if "pydantic" not in sys.modules:
                raise
            self._adapter = _adapter(annotation)
            self._decode = partial(self._adapter.validate_json, strict=True)

    @property
    def is_pydantic(self) -> bool:
        return self._adapter is not None

    def read(self, field: str, data: bytes) -> tuple[T, bytes]:
        return self._checked(field, self._decode, data)

    def write(self, field: str, value: object) -> tuple[T, bytes]:
        if self._adapter:
            return self._checked(field, self._adapter.validate_python, value)
        return self.read(field, _exact(field, value))

    def _checked(self, field: str, check: Callable[[Any], T], given: object) -> tuple[T, bytes]:
        try:
            value = plain = check(given)
            if self._adapter:
                plain = self._adapter.dump_python(
                    value, mode="json", by_alias=True, warnings="error"
                )
        except RecursionError:
            raise ValueError(f"`{field}` is nested too deeply") from None
        except (ValueError, msgspec.DecodeError) as error:
            raise ValueError(_problem(field, error)) from None
        return value, _exact(field, plain)


def _adapter(annotation: Any) -> Any:
    pydantic = sys.modules["pydantic"]
    try:
        return pydantic.TypeAdapter(annotation)
    except pydantic.PydanticUserError:
        raise TypeError(f"{annotation} cannot be JSON") from None


def _unknown_classes(info: Any, seen: set[int]) -> Iterator[type]:
    if isinstance(info, inspect.CustomType):
        if info.cls is not object:
            yield info.cls
    elif isinstance(info, tuple | inspect.Type | inspect.Field) and id(info) not in seen:
        seen.add(id(info))
        for part in info if isinstance(info, tuple) else msgspec.structs.astuple(info):
            yield from _unknown_classes(part, seen)


def _problem(field: str, error: Exception) -> str:
    if errors := getattr(error, "errors", None):  # pydantic's
        first = errors()[0]
        path = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in first["loc"])
        return f"`{field}{path}`: {first['msg']}"
    problem, _, path = str(error).partition(" - at `$")
    return f"`{field}{path.removesuffix('`')}`: {problem}"
