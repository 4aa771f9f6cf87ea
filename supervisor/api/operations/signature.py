"""Checks the arguments of a public operation against its annotations."""

import inspect
import os
import re
from collections.abc import AsyncIterator, Callable
from types import UnionType
from typing import Annotated, Any, NewType, Union, get_args, get_origin, get_type_hints

import msgspec

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.mismatch import mismatch
from hookrun.supervisor.app.script import Archive, Script

# The body gets an absolute `str`: the owner's working directory may not be the caller's.
PathArg = str | os.PathLike[str]
# The id of a plugin that ships with hookrun is no path, and stays as it is.
BundledId = NewType("BundledId", str)
SourceArg = PathArg | BundledId | Script | bytes
Limit = Annotated[int, msgspec.Meta(ge=1, le=100_000)]


class Signature:
    def __init__(self, body: Callable[..., Any]) -> None:
        hints = get_type_hints(body, include_extras=True)
        parameters = list(inspect.signature(body).parameters.values())[1:]
        self._title = body.__name__.removeprefix("_")
        self._positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        self._paths: set[str] = set()
        self._path_lists: set[str] = set()
        self._sources: set[str] = set()
        self.callbacks: set[str] = set()
        fields: list[Any] = []
        for parameter in parameters:
            name, hint = parameter.name, hints[parameter.name]
            members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
            origins = [get_origin(member) for member in members]
            if Callable in origins:
                self.callbacks.add(name)
                hint = Any
            elif os.PathLike in origins:
                self._paths.add(name)
                hint = str | None if type(None) in members else str
                if BundledId in members:
                    self._sources.add(name)
                    hint = str | Script | Archive
            elif list[PathArg] in members:
                self._path_lists.add(name)
                hint = list[str] | None
            fields.append(
                (name, hint) if parameter.default is parameter.empty else (name, hint, None)
            )
        self._arguments = msgspec.defstruct(
            "Arguments", fields, kw_only=True, forbid_unknown_fields=True
        )
        result = hints["return"]
        self.result = get_args(result)[0] if get_origin(result) is AsyncIterator else result

    def check(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        given = dict(zip(self._positional, args, strict=False), **keywords)
        if len(given) != len(args) + len(keywords):
            raise self._invalid("too many arguments, or one given twice")
        for name in self._paths:
            if name in given:
                given[name] = self._as_path(name, given[name])
        for name in self._path_lists:
            if isinstance(paths := given.get(name), list | tuple):
                given[name] = [self._as_path(name, path) for path in paths]
        for name in self.callbacks:
            if given.get(name) is not None and not callable(given[name]):
                raise self._invalid(f"`{name}` must be callable")
        try:
            checked = msgspec.convert(given, self._arguments)
        except msgspec.ValidationError as error:
            raise self._invalid(mismatch(given, self._arguments) or str(error)) from None
        except ValueError as error:
            raise self._invalid(str(error)) from None
        return {name: getattr(checked, name) for name in given}

    def _as_path(self, name: str, given: object) -> object:
        if isinstance(given, str | os.PathLike):
            return self._absolute(name, os.fsdecode(given))
        if name in self._sources and isinstance(given, bytes | bytearray | memoryview):
            return Archive(bytes(given))
        return given

    def _absolute(self, name: str, path: str) -> str:
        if not path or "\0" in path:
            raise self._invalid(f"`{name}` is empty or holds a NUL")
        if name in self._sources and re.fullmatch(r"hookrun\.[a-z0-9-]+", path):
            return path
        path = os.path.expanduser(path)
        # Not `abspath`, whose reading of `..` is wrong after a symlink. A source may be a URL.
        return path if path[0] == "/" or "://" in path else os.path.join(os.getcwd(), path)

    def _invalid(self, problem: str) -> HookError:
        return HookError(HostCode.INVALID_ARGUMENT, f"{self._title}(): {problem}")
