"""The lock that says which archives are builtins."""

from pathlib import Path
from typing import Annotated, Final

import msgspec
from msgspec import Meta, Struct

from hookrun.journal.store.installations import PluginId, Sha256
from hookrun.protocol.codes import HostCode
from hookrun.protocol.dto import Hook
from hookrun.protocol.errors import HookError
from hookrun.supervisor.plugins.archive import ARCHIVE_BYTES

MOTRIX_KEY: Final = "MCowBQYDK2VwAyEAbjfyCWHmZ8THA3nyliDdV6ADjXdVKAo5DBFlu8Vv6SY="


class Builtin(Struct, frozen=True, forbid_unknown_fields=True):
    tag: str
    version: str
    file: str
    sha256: Sha256
    size: Annotated[int, Meta(gt=0, le=ARCHIVE_BYTES)]
    # Hooks whose failure is isolated, although their role would abort the chain.
    optional_hooks: list[Hook] = []


class BuiltinLock(Struct, frozen=True, forbid_unknown_fields=True):
    plugins: dict[PluginId, Builtin]
    repo: str = ""

    def __post_init__(self) -> None:
        for plugin_id, entry in self.plugins.items():
            tag, file = f"{plugin_id}@{entry.version}", f"{plugin_id}-{entry.version}.moext"
            if (entry.tag, entry.file) != (tag, file):
                raise ValueError(f"{plugin_id} must have the tag {tag} and the file {file}")


def load_builtins(own_lock: str | None) -> dict[str, Builtin]:
    path = Path(own_lock) if own_lock else Path(__file__).with_name("builtins.lock.json")
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=BuiltinLock).plugins
    except (OSError, ValueError) as error:
        raise HookError(
            HostCode.INVALID_SETTINGS, f"`packages.builtin_lock`: cannot use {path}: {error}"
        ) from error
