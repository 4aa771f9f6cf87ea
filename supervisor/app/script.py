"""Packages that an application holds in memory."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, Final

from msgspec import Struct

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.model import SHORT_MANIFEST_FILE

_MAIN: Final = "plugin.js"


class _Optional(Struct, frozen=True, kw_only=True, tag=True):
    permissions: Sequence[str] = ()
    # Each is a host such as `example.com`, or a pattern. Any implies the permission `http`.
    hosts: Sequence[str] = ()
    # The JSON Schema of its settings.
    config: dict[str, Any] | None = None
    # By default `0.0.0+` and a digest of the source.
    version: str | None = None


class Script(_Optional, frozen=True):
    """A plugin that needs no folder. Installing other source under its id is an upgrade."""

    id: str
    source: str

    def files(self) -> dict[str, bytes]:
        """As a folder would hold them. The manifest's rules judge the fields."""
        try:
            source = str.encode(self.source)
        except (TypeError, UnicodeError):
            raise _invalid("`source` must be valid Unicode text") from None
        version = self.version
        manifest = {
            "id": self.id,
            "version": f"0.0.0+{hashlib.sha256(source).hexdigest()[:8]}"
            if version is None
            else version,
            "main": _MAIN,
            "permissions": self.permissions,
            "hosts": self.hosts,
            **({} if self.config is None else {"config": self.config}),
        }
        for name, value in manifest.items():
            try:
                json.dumps(value)
            except (TypeError, ValueError, RecursionError) as error:
                raise _invalid(f"`{name}` cannot be JSON: {error}") from None
        return {SHORT_MANIFEST_FILE: json.dumps(manifest).encode(), _MAIN: source}


class Archive(Struct, frozen=True, tag=True):
    """The bytes of a `.moext`, in a form that the control socket cannot take for a path."""

    data: bytes


def _invalid(problem: str) -> HookError:
    return HookError(HostCode.INVALID_ARGUMENT, f"Script: {problem}")
